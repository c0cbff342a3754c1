//! The promises, judged by what the service has seen and what it holds in the end.

use std::collections::{BTreeMap, BTreeSet};

use kinrelay::message::{Key, Op};
use kinrelay::pipeline::Dispatch;
use kinrelay::rules::{Reason, State, Time};
use kinrelay::store::Stored;

use crate::plan::{LEASE, SECOND, TIMEOUT};
use crate::service::{Request, Row, mark_of, parent_of};
use crate::world::{World, at_once};

/// With no request for so long, and nothing due, a run is at rest. It covers finding a relay dead.
const QUIET: Time = LEASE + 2 * TIMEOUT;
/// A run that is not at rest so long after its last fault never will be.
const PATIENCE: Time = 60 * SECOND;
/// Many times what a run needs. More is a loop that takes no time.
const MAX_EVENTS: u64 = 1_000_000;

pub struct Failure {
    pub entity: Option<Key>,
    pub cause: String,
}

impl Failure {
    pub fn general(cause: String) -> Self {
        let entity = None;
        Self { entity, cause }
    }

    fn of(key: &Key, cause: impl std::fmt::Display) -> Self {
        Self {
            entity: Some(key.clone()).filter(|it| !it.is_anonymous()),
            cause: format!("{key} {cause}"),
        }
    }
}

#[derive(Default)]
pub struct Checker {
    pub requests_running: usize,
    pub last_request: Time,
    /// The mark that was last applied to each entity. Marks rise through a history.
    newest: BTreeMap<Key, u64>,
    verdict: Option<Result<(), Failure>>,
}

impl Checker {
    pub fn verdict(&mut self, events: u64) -> Option<Result<(), Failure>> {
        if events > MAX_EVENTS {
            self.fail(Failure::general("the run spins".to_owned()));
        }
        self.verdict.take()
    }

    fn fail(&mut self, failure: Failure) {
        self.verdict.get_or_insert(Err(failure));
    }
}

impl World {
    pub fn check_request(&mut self, request: &Request, dispatch: &Dispatch) {
        for ((key, row), item) in request.rows.iter().zip(&dispatch.items) {
            let parent = parent_of(key, row).filter(|_| item.op != Op::Delete);
            if let Some(parent) = parent.filter(|it| !self.service.known.contains(it)) {
                let cause = format!("is sent before its parent {parent}");
                self.checker.fail(Failure::of(key, cause));
            }
        }
    }

    pub fn check_applied(&mut self, request: &Request) {
        if !self.plan.is_harmless() {
            return;
        }
        for (key, row) in request.rows.iter().filter(|(key, _)| !key.is_anonymous()) {
            // A listed row has no version. A master that comes after its rows were deleted for a
            // later one brings them back as they were.
            if key.kind() == "line" && request.op == Op::Delete {
                self.checker.newest.remove(key);
            }
            let Some(mark) = mark_of(row) else { continue };
            let before = self.checker.newest.insert(key.clone(), mark);
            if let Some(before) = before.filter(|before| *before >= mark) {
                let cause = format!("has #{mark} applied after #{before}, with no fault to blame");
                self.checker.fail(Failure::of(key, cause));
            }
        }
    }

    /// By its ack, a change has left a trace in the store or the service.
    pub fn check_ack(&mut self, id: usize, message: usize) {
        for change in (self.reader).read(self.broker.messages[message].envelope.clone()) {
            let text = format!("r{id} acks {}", crate::target::label(&change));
            self.trace.entity(self.now, &change.key, text);
            if change.key.is_event() {
                continue;
            }
            let entity = at_once(self.store.entities(vec![change.key.clone()])).remove(0);
            if entity.ledger().revision == 0 && entity.held().next().is_none() {
                let cause = "is acked, and the store knows nothing of it";
                self.checker.fail(Failure::of(&change.key, cause));
            }
        }
    }

    pub fn watch_for_rest(&mut self) {
        let quiet_at = self.faults.over.max(self.checker.last_request) + QUIET;
        if self.now >= self.faults.over + PATIENCE {
            let busy = || Err(Failure::general("requests never end".to_owned()));
            let end = self.check_rest().and_then(|()| self.check_end());
            self.checker.verdict = Some(end.and_then(|()| busy()));
        } else if self.now >= quiet_at && self.check_rest().is_ok() && self.check_end().is_ok() {
            self.checker.verdict = Some(Ok(()));
        }
        let next = quiet_at.clamp(self.now + SECOND / 2, self.now + QUIET);
        self.at(next, Self::watch_for_rest);
    }

    fn stored(&mut self, state: State) -> Vec<Stored> {
        at_once(self.store.page(state, None, 4096))
    }

    fn check_rest(&mut self) -> Result<(), Failure> {
        let due = [State::Retry, State::Kept].map(|state| self.stored(state));
        if let Some(Stored { key, entry }) = due.iter().flatten().next() {
            let cause = format!("never comes to rest: {:?}", entry.hold.reason);
            return Err(Failure::of(key, cause));
        }
        let cause = match (self.broker.depth(), self.checker.requests_running) {
            (0, 0) => return Ok(()),
            (depth, running) => format!("{depth} messages and {running} requests remain"),
        };
        Err(Failure::general(cause))
    }

    fn check_end(&mut self) -> Result<(), Failure> {
        if let Some(message) = self.broker.dropped.first() {
            let cause = format!("message {message} was returned past the delivery limit");
            return Err(Failure::general(cause));
        }
        for state in [State::Orphan, State::Dead] {
            let stored = BTreeSet::from_iter(self.stored(state).into_iter().map(|it| it.key));
            let (expected, history) = (state == State::Dead, &self.history);
            let expected = [&history.orphans, &history.rejected][usize::from(expected)];
            if let Some(key) = stored.symmetric_difference(expected).next() {
                let verb = if stored.contains(key) { "is" } else { "is not" };
                return Err(Failure::of(key, format!("{verb} left as {state:?}")));
            }
        }
        // The one limit that shows in the end: deltas are reported and not repaired.
        let mut reported = self.stored(State::Skipped);
        reported.retain(|it| it.key.kind() == "stock" && it.entry.hold.reason == Reason::Conflict);
        let (expected, actual) = (&self.history.rows, &self.service.rows);
        for key in expected.keys().chain(actual.keys()) {
            if expected.get(key) != actual.get(key) && !reported.iter().any(|it| it.key == *key) {
                let print = |row: Option<&Row>| serde_json::to_string(&row).unwrap();
                let (actual, expected) = (print(actual.get(key)), print(expected.get(key)));
                return Err(Failure::of(
                    key,
                    format!("ends as {actual}, not {expected}"),
                ));
            }
        }
        let mut required = self.history.required.iter();
        match required.find(|(mark, _)| !self.service.applied.contains(mark)) {
            Some((mark, key)) => Err(Failure::of(key, format!("has lost #{mark}"))),
            None => Ok(()),
        }
    }
}
