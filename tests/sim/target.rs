//! Requests and lookups on their way to the service and back, as the relay's HTTP client makes them.

use std::cell::Cell;
use std::rc::Rc;

use kinrelay::message::{Change, Digest, Key, Op, Origin};
use kinrelay::pipeline::{Answered, Dispatch, Input, retry_wait};
use kinrelay::rules::{Answer, Criteria, Reply, Response, Time, micros};

use crate::faults::Server;
use crate::plan::{Api, Fault, LEASE, LONGEST_REQUEST, MS, TIMEOUT};
use crate::service::{Request, Row, Service, mark_of};
use crate::world::World;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Waiting,
    /// It has timed out, and its connection is still open.
    Listening,
    Over,
}

/// One [`Dispatch`], which a fallback makes two requests of.
struct Call {
    replica: usize,
    dispatch: Dispatch,
    began: Time,
    phase: Cell<Phase>,
    stalled: Cell<bool>,
}

#[derive(Clone)]
struct Exchange {
    call: Rc<Call>,
    request: Request,
    /// The status that this is the fallback for.
    after: Option<u16>,
}

fn body_of(change: &Change) -> Row {
    let mut body: Row = serde_json::from_slice(&change.message.payload()).unwrap();
    match body.remove("prices") {
        Some(mut items) => serde_json::from_value(items[0].take()).unwrap(),
        None => body,
    }
}

fn describe(row: &Row) -> String {
    let version = row.get("version").map(|it| format!("v{it} "));
    let mark = mark_of(row).map_or("(id only)".to_owned(), |it| format!("#{it}"));
    version.unwrap_or_default() + &mark
}

pub fn label(change: &Change) -> String {
    describe(&body_of(change))
}

impl World {
    pub fn send(&mut self, id: usize, dispatch: Dispatch) {
        self.arm_fault(id);
        let items = &dispatch.items;
        let keys = Vec::from_iter(items.iter().filter_map(|it| it.idempotency_key));
        let rows = items.iter().map(|it| &it.change);
        let request = Request {
            op: items[0].op,
            rows: rows.map(|it| (it.key.clone(), body_of(it))).collect(),
            idempotency_key: kinrelay::target::Request::joint_key(&keys),
        };
        self.check_request(&request, &dispatch);
        let call = Rc::new(Call {
            replica: id,
            dispatch,
            began: self.now,
            phase: Cell::new(Phase::Waiting),
            stalled: Cell::new(false),
        });
        if self.is_down(Server::Service, id) {
            let (delay, answer) = (self.hop(), Answer::Unreachable(Reply::cause("refused")));
            return self.inside(id, delay, move |world| world.answer(&call, answer, false));
        }
        let waiting = call.clone();
        self.inside(id, TIMEOUT, move |world| world.time_out(waiting));
        let after = None;
        self.transmit(Exchange {
            call,
            request,
            after,
        });
    }

    fn transmit(&mut self, exchange: Exchange) {
        let (id, item) = (exchange.call.replica, &exchange.call.dispatch.items[0]);
        let key = exchange.request.idempotency_key.map(|it| it.to_string());
        let key = key.as_ref().map_or("none", |it| &it[..4]);
        let repair = if item.is_repair { " as a repair" } else { "" };
        self.trace_request(&exchange, &format!("r{id} sends{repair}, key {key}:"));
        self.checker.requests_running += 1;
        let delay = self.hop();
        self.after(delay, move |world| {
            if world.strikes(Fault::ServiceErrors, 6) {
                let status = [500, 503][world.random.usize(..2)];
                return world.respond(exchange, status, "fails");
            }
            if let Some(status) = world.service.begin(&exchange.request) {
                return world.respond(exchange, status, "knows the key of");
            }
            let longest = match world.strikes(Fault::LateRequests, 8) {
                true => [2 * TIMEOUT, LONGEST_REQUEST][world.random.usize(..2)],
                false => [3 * MS, 30 * MS, TIMEOUT / 3][world.random.usize(..3)],
            };
            let done = world.now + world.random.i64(0..longest);
            world.work(exchange, done);
        });
    }

    /// Applies the request at `done`, or at the last moment at which the relay promises a repair.
    fn work(&mut self, exchange: Exchange, mut done: Time) {
        let stall = self.faults.stalls.get(&exchange.call.replica);
        if stall.is_some_and(|&at| exchange.call.began <= at)
            && !exchange.call.stalled.replace(true)
        {
            done += self.random.i64(0..LONGEST_REQUEST);
        }
        let found_dead = self.replicas[exchange.call.replica].heard_at + LEASE;
        let latest = (exchange.call.began + LONGEST_REQUEST).min(found_dead + TIMEOUT);
        let at = done.min(latest - MS);
        if self.now < at {
            return self.at(at, move |world| world.work(exchange, done));
        }
        let status = self.service.finish(&exchange.request);
        if status == 200 {
            self.check_applied(&exchange.request);
        }
        let verb = if status == 200 { "APPLIES" } else { "refuses" };
        self.respond(exchange, status, verb);
    }

    fn respond(&mut self, exchange: Exchange, status: u16, verb: &str) {
        let id = exchange.call.replica;
        self.checker.requests_running -= 1;
        self.checker.last_request = self.now;
        self.trace_request(&exchange, &format!("service ({status}) {verb} r{id}'s"));
        let mut delay = self.hop();
        if self.strikes(Fault::LostAnswers, 8) {
            match self.random.u8(..3) {
                0 => return,
                1 => return self.inside(id, delay, move |world| world.cut(&exchange.call)),
                _ => delay += self.random.i64(0..3 * TIMEOUT),
            }
        }
        self.inside(id, delay, move |world| world.receive(exchange, status));
    }

    fn receive(&mut self, exchange: Exchange, mut status: u16) {
        let (call, op) = (exchange.call.clone(), exchange.request.op);
        match call.phase.get() {
            Phase::Waiting => {}
            Phase::Listening => return self.stop_listening(&call, true),
            Phase::Over => return,
        }
        let item = &call.dispatch.items[0];
        let is_rest = Service::api_of(self.plan.api, item.change.key.kind()) == Api::Rest;
        let fallback = match (op, status) {
            (Op::Update, 404) if is_rest => Some(Op::Create),
            (Op::Create, 409) if is_rest && !item.first_try_runs => Some(Op::Update),
            _ => None,
        };
        match (fallback, exchange.after) {
            (None, _) => {}
            (Some(_), Some(first)) => status = first,
            (Some(_), None) if item.change.facts.origin == Origin::Placeholder => status = 200,
            (Some(op), None) => {
                let derived = |key: Digest| Digest::of(&[&key.0, op.as_str().as_bytes()]);
                let mut second = exchange;
                second.request.idempotency_key = second.request.idempotency_key.map(derived);
                (second.request.op, second.after) = (op, Some(status));
                return self.transmit(second);
            }
        }
        let response = Response {
            status,
            ..Response::default()
        };
        let is_delete = op == Op::Delete && call.dispatch.items.len() == 1;
        let answer = Criteria::default().judge(&response, is_delete);
        self.answer(&call, answer, false);
    }

    fn time_out(&mut self, call: Rc<Call>) {
        if call.phase.get() != Phase::Waiting {
            return;
        }
        let listen_for = call.dispatch.listen_for;
        let answer = Answer::Unanswered(Reply::cause("timeout"));
        self.answer(&call, answer, listen_for.is_some());
        if let Some(span) = listen_for {
            let delay = call.began + micros(span) - self.now;
            self.inside(call.replica, delay, move |world| world.cut(&call));
        }
    }

    fn cut(&mut self, call: &Call) {
        match call.phase.get() {
            Phase::Waiting => self.answer(call, Answer::Unanswered(Reply::cause("cut")), false),
            Phase::Listening => self.stop_listening(call, false),
            Phase::Over => {}
        }
    }

    fn answer(&mut self, call: &Call, answer: Answer, listening: bool) {
        (call.phase).set([Phase::Over, Phase::Listening][usize::from(listening)]);
        if let Answer::Unanswered(reply) | Answer::Unreachable(reply) = &answer {
            self.trace_call(call, &format!("has no answer: {}", reply.text));
        }
        let answered = Answered {
            request: call.dispatch.request,
            existing: Vec::new(),
            answer,
            listening,
        };
        self.tell(call.replica, Input::Answered(answered));
    }

    fn stop_listening(&mut self, call: &Call, answered: bool) {
        call.phase.set(Phase::Over);
        self.trace_call(call, &format!("stops listening, answered: {answered}"));
        let request = call.dispatch.request;
        self.tell(call.replica, Input::ListeningEnded { request, answered });
    }

    pub fn probe(&mut self, id: usize, failures: u32) {
        let delay = micros(retry_wait(failures));
        self.inside(id, delay, move |world| {
            match world.is_down(Server::Service, id) {
                true => world.probe(id, failures + 1),
                false => world.tell(id, Input::Connected),
            }
        });
    }

    pub fn look_up(&mut self, id: usize, key: Key) {
        let (there, back) = (self.hop(), self.hop());
        self.after(there, move |world| {
            let fails =
                world.is_down(Server::Service, id) || world.strikes(Fault::ServiceErrors, 4);
            let found = (!fails).then(|| world.service.rows.contains_key(&key));
            let text = format!("r{id} looks it up: {found:?}");
            world.trace.entity(world.now, &key, text);
            let input = Input::LookedUp(key, found.ok_or("simulated".to_owned()));
            world.inside(id, back, move |world| world.tell(id, input));
        });
    }

    fn trace_request(&mut self, exchange: &Exchange, what: &str) {
        for (key, row) in &exchange.request.rows {
            let text = format!("{what} {} {}", exchange.request.op.as_str(), describe(row));
            self.trace.entity(self.now, key, text);
        }
    }

    fn trace_call(&mut self, call: &Call, what: &str) {
        for item in &call.dispatch.items {
            let text = format!("r{}, for {}, {what}", call.replica, label(&item.change));
            self.trace.entity(self.now, &item.change.key, text);
        }
    }
}
