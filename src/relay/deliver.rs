//! Requests to the service, so many at once.

use std::collections::VecDeque;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use smallvec::smallvec;

use super::Relay;
use super::courier::{Courier, Ended, Few, Item, deliver, knock};
use super::lane::{Lane, Lease, Phase, Shed};
use super::leases::Leases;
use super::pace::Rate;
use crate::message::{Change, Key, Op, Origin};
use crate::observe::Part;
use crate::rules::{Answer, Cost, EntryId, Gate, Reply, Settlement, idempotency_key};

/// The fronts of the lanes that go in one request.
type Job = Few<(Key, EntryId)>;

pub(super) struct Requests {
    pub courier: Rc<Courier>,
    queued: VecDeque<Job>,
    running: FuturesUnordered<LocalBoxFuture<'static, Ended>>,
    rate: Option<Rate>,
    /// Ends when the service takes connections.
    knocking: Option<LocalBoxFuture<'static, ()>>,
    /// How often the service has been unreachable since it last answered.
    outages: u32,
}

impl Requests {
    pub fn new(courier: Courier, rate: Option<f64>, now: Instant) -> Self {
        let rate = rate.map(|per_second| Rate::new(per_second, now));
        Self {
            courier: Rc::new(courier),
            queued: VecDeque::new(),
            running: FuturesUnordered::new(),
            rate,
            knocking: None,
            outages: 0,
        }
    }

    pub fn queue(&mut self, job: Job) {
        self.queued.push_back(job);
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    /// Whether more changes in hand would mean more requests.
    pub fn is_starved(&self, concurrency: usize) -> bool {
        self.queued.is_empty() && self.running.len() < concurrency
    }

    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        self.rate
            .as_ref()
            .filter(|_| !self.queued.is_empty())
            .map(Rate::next)
            .filter(|&at| at > now)
    }
}

impl Relay {
    pub(super) fn enqueue(&mut self, key: &Key, lane: &mut Lane, op: Op) {
        let Some(front) = lane.front() else { return };
        lane.phase = match front.batch {
            Some(batch) => {
                self.gatherings.join(batch, key, self.instant);
                Phase::Gathered(op, batch)
            }
            None => {
                self.requests.queue(smallvec![(key.clone(), front.id)]);
                Phase::Queued(op)
            }
        };
    }

    pub(super) fn dispatch(&mut self) {
        self.gather();
        while self.gate() != Gate::Shut && self.has_slot() {
            let Some(job) = self.requests.queued.pop_front() else {
                return;
            };
            self.start_request(job);
        }
        // What cannot be sent is stored, which keeps its order and frees its lock for other replicas.
        if self.breaker.gate(self.now) == Gate::Shut
            || self.draining.is_some()
            || self.term.is_none()
        {
            for (key, _) in self.requests.queued.drain(..).flatten() {
                if let Some(lane) = self
                    .lanes
                    .get_mut(&key)
                    .filter(|lane| matches!(lane.phase, Phase::Queued(_)))
                {
                    lane.shed = Some(Shed::Stalled);
                    self.stirred.push_back(key);
                }
            }
        }
        if self.breaker.is_unreachable() && self.requests.knocking.is_none() {
            let knocking = knock(self.requests.courier.clone(), self.requests.outages);
            self.requests.knocking = Some(Box::pin(knocking));
            self.requests.outages += 1;
        }
    }

    /// Whether the requests that are queued would soon run out.
    pub(super) fn is_hurried(&self) -> bool {
        self.requests.queued.len() < 2 * self.settings.concurrency
    }

    fn has_slot(&self) -> bool {
        self.requests.running.len() < self.settings.concurrency
            && !self.leases.as_ref().is_some_and(Leases::is_in_doubt)
            && self.commits.has_room(self.settings.concurrency)
            && self
                .requests
                .rate
                .as_ref()
                .is_none_or(|rate| rate.next() <= self.instant)
    }

    fn start_request(&mut self, job: Job) {
        let mut attempt = 1;
        let mut items = Vec::with_capacity(job.len());
        for (key, id) in job {
            items.extend(self.item(key, id, &mut attempt));
        }
        if items.is_empty() {
            return;
        }
        self.breaker.request_started();
        if let Some(rate) = &mut self.requests.rate {
            rate.spend(self.instant);
        }
        let request = deliver(items, attempt, self.requests.courier.clone());
        self.requests.running.push(Box::pin(request));
    }

    /// `None` if the lane has moved on since it was queued, or must take its lock anew.
    fn item(&mut self, key: Key, id: EntryId, attempt: &mut u32) -> Option<Item> {
        let leased = self.may_send_under(self.lanes.get(&key)?.lease);
        let lane = self.lanes.get_mut(&key)?;
        let Phase::Queued(op) = lane.phase else {
            return None;
        };
        let entity = lane.entity.as_ref()?;
        let front = entity.front().filter(|front| front.id == id)?;
        if !leased {
            if matches!(lane.lease, Lease::Held(_)) {
                self.observer.lock_lost(&key);
                lane.lease = Lease::None;
            }
            lane.doubt();
            self.stirred.push_back(key);
            return None;
        }
        let message = front.message.clone()?;
        lane.phase = Phase::Sending(op);
        *attempt = front.tries.attempts + 1;
        let real_create = op == Op::Create
            && front.facts.op == Op::Create
            && front.facts.origin != Origin::Placeholder;
        Some(Item {
            op,
            idempotency_key: idempotency_key(&self.name, &key, front, entity.ledger()),
            look_first: real_create && self.settings.skip_existing.contains(key.kind()),
            change: Change {
                key,
                facts: front.facts.clone(),
                message,
            },
        })
    }

    /// Says whether anything has ended.
    pub(super) fn poll_requests(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        if self
            .requests
            .knocking
            .take_if(|knocking| knocking.poll_unpin(cx).is_ready())
            .is_some()
        {
            self.breaker.reached();
            if self.breaker.is_well() {
                self.report_service(None);
            }
            any = true;
        }
        // All the I/O first, as taking turns with it would push the rules out of the processor's cache.
        let mut all = Vec::new();
        while let Poll::Ready(Some(ended)) = self.requests.running.poll_next_unpin(cx) {
            all.push(ended);
        }
        for ended in all {
            any = true;
            let first = ended.sent.first().or(ended.existing.first());
            let settlement = self.weigh(first, ended.answer);
            for key in ended.existing {
                self.answered(key, &Settlement::Existing);
            }
            for key in ended.sent {
                self.answered(key, &settlement);
            }
        }
        any
    }

    /// Tells the breaker of the answer to a request whose first item is `key`.
    fn weigh(&mut self, key: Option<&Key>, answer: Answer) -> Settlement {
        let was_well = self.breaker.is_well();
        let front = key.and_then(|key| Some((key, self.lanes.get(key)?.front()?)));
        let cost = front.map_or(Cost::Nothing, |(key, front)| {
            self.breaker.observe(key, &front.tries, &answer, self.now)
        });
        if !matches!(answer, Answer::Unreachable(_)) {
            self.requests.outages = 0;
        }
        self.well_at.set(self.breaker.last_accepted());
        if was_well != self.breaker.is_well() {
            self.report_service(answer.failure());
        }
        Settlement::Answered {
            answer,
            cost,
            jitter: fastrand::u8(..),
            well_at: self.breaker.last_accepted(),
        }
    }

    fn report_service(&mut self, failure: Option<&Reply>) {
        let cause = |reply: &Reply| match reply.status {
            Some(status) => format!("paused, as it answers {status}"),
            None => format!("paused: {}", reply.text),
        };
        self.observer.obstacle(Part::Service, failure.map(cause));
    }

    fn answered(&mut self, key: Key, settlement: &Settlement) {
        let Some(mut lane) = self.lanes.remove(&key) else {
            return;
        };
        if let (Phase::Sending(op), Some(entity)) = (lane.phase, &mut lane.entity) {
            lane.taken = entity.taken(op, settlement);
            let mut cx = self.rules.at(self.now);
            entity.answered(op, settlement, &mut cx);
            (lane.phase, lane.children_held) = (Phase::Judging, None);
            if !self.save(&key, &mut lane) {
                self.stirred.push_back(key.clone());
            }
        }
        self.lanes.insert(key, lane);
    }
}
