//! The recording service, and how it behaves from moment to moment.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use fastrand::Rng;
use kinrelay::message::{Digest, Key, Op};
use serde_json::Value;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::history::marks;
use crate::plan::{Keys, TIMEOUT};
use crate::service::{self, Api, Row};
use crate::support::{Gate, Reply, Request, Service};

#[derive(Clone, Copy)]
pub enum Mood {
    Well,
    /// Answers 503, and does no work.
    Unavailable,
    Slow,
    /// Answers after the relay has given up. Half the time, the work is done as late.
    Hanging,
    /// Does the work, and closes every other connection without an answer.
    Resetting,
}

pub struct State {
    pub mood: Mood,
    /// Whether it fails the messages that are fated to fail.
    pub broken: bool,
    /// Holds answers back, so that a backlog builds up.
    pub gate: Option<CancellationToken>,
    pub requests: usize,
    /// The marks of the plain events that it has accepted.
    pub events: HashSet<usize>,
    /// The indexes of the requests that it has applied, in that order.
    pub applied: Vec<usize>,
    pub model: service::Service,
}

pub struct Shop {
    pub service: Service,
    state: Arc<Mutex<State>>,
}

impl Shop {
    pub async fn open(keys: Keys, mut random: Rng) -> Self {
        let state = State {
            mood: Mood::Well,
            broken: false,
            gate: None,
            requests: 0,
            events: HashSet::new(),
            applied: Vec::new(),
            model: service::Service::new(Api::Upsert, keys == Keys::Honoured, BTreeMap::new()),
        };
        let (service, state) = (Service::tcp().await, Arc::new(Mutex::new(state)));
        let (shared, mut working) = (state.clone(), JoinSet::new());
        service.answer_with(move |request| {
            while working.try_join_next().is_some() {}
            let mut state = shared.lock().unwrap();
            let (reply, work) = state.begin(request, &mut random);
            let (gate, shared, done) = (state.gate.clone(), shared.clone(), Gate::default());
            let reply = reply.behind(&done);
            working.spawn(async move {
                if let Some(gate) = gate {
                    gate.cancelled().await;
                }
                if let Some(work) = work {
                    if !work.takes.is_zero() {
                        tokio::time::sleep(work.takes).await;
                    }
                    shared.lock().unwrap().finish(work);
                }
                done.open();
            });
            reply
        });
        Self { service, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }
}

/// It takes effect when it ends.
struct Work {
    index: usize,
    request: service::Request,
    takes: Duration,
}

impl State {
    fn begin(&mut self, request: &Request, random: &mut Rng) -> (Reply, Option<Work>) {
        let (index, text, asked) = (self.requests, request.text(), read(request));
        self.requests += 1;
        let decided = match self.mood {
            Mood::Unavailable => Some(503),
            _ if text.contains("Rejected") => Some(422),
            _ if text.contains("Failing") && self.broken => Some(500),
            _ => self.model.begin(&asked),
        };
        if let Some(status) = decided {
            return (Reply::status(status), None);
        }
        let (reply, takes) = match self.mood {
            // Long enough for a repeat and the next change to overtake it.
            Mood::Hanging if random.bool() => (Reply::ok(), TIMEOUT * 7 / 4),
            Mood::Hanging => (Reply::ok().after(TIMEOUT * 5 / 4), Duration::ZERO),
            Mood::Resetting if random.bool() => (Reply::reset(), Duration::ZERO),
            Mood::Slow => (Reply::ok(), Duration::from_millis(random.u64(50..400))),
            // Uneven, so that requests overtake one another and a race has room to show.
            _ => (
                Reply::ok(),
                Duration::from_millis(random.u64(..8).saturating_sub(5)),
            ),
        };
        if request.header("kinrelay-kind").is_empty() {
            self.events.extend(marks(text));
        }
        let work = Work {
            index,
            request: asked,
            takes,
        };
        (reply, Some(work))
    }

    fn finish(&mut self, work: Work) {
        assert_eq!(self.model.finish(&work.request), 200);
        self.applied.push(work.index);
    }
}

/// The rows have only a version, and so no foreign keys: the history deletes parents that have
/// children. The checker reports a request that is not as published.
fn read(request: &Request) -> service::Request {
    let (kind, key) = (
        request.header("kinrelay-kind"),
        request.header("idempotency-key"),
    );
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let items = body["prices"]
        .as_array()
        .map_or(std::slice::from_ref(&body), Vec::as_slice);
    let row = |item: &Value| {
        let version = item.get("version").or(item.get("changed"))?.clone();
        let row = Row::from_iter([("version".to_owned(), version)]);
        Some((Key::new(kind, &item["id"].to_string()), row))
    };
    let (op, rows) = match request.header("kinrelay-op") {
        _ if kind.is_empty() => (Op::Create, Vec::new()),
        // A line's delete has only its id.
        "delete" => {
            let gone = |item: &Value| (Key::new(kind, &item["id"].to_string()), Row::new());
            (Op::Delete, items.iter().map(gone).collect())
        }
        "create" => (Op::Create, items.iter().filter_map(row).collect()),
        _ => (Op::Update, items.iter().filter_map(row).collect()),
    };
    service::Request {
        op,
        rows,
        idempotency_key: (!key.is_empty()).then(|| Digest::of(&[key.as_bytes()])),
    }
}
