//! The tasks' locks: one round trip frees, takes and renews all that need it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::stage::Stage;
use super::{LockRequest, Map};
use crate::lock::{Exchange, Grant};
use crate::message::Key;

/// In milliseconds. Most holders are done by then, and a nacked message cannot spin.
const PAUSE: Range<u64> = 20..60;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// `patient` says that it is asked for once more if it is busy.
    Wanted {
        patient: bool,
    },
    Contended,
    /// Taken or renewed no earlier than this.
    Acquired(Instant),
}

#[derive(Debug, Clone, Copy)]
struct Lock {
    /// Tells it from an earlier lock of the same entity, whose release may be on its way.
    serial: u64,
    state: State,
}

/// What an exchange means for one task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Event {
    Acquired,
    Busy,
    /// It may be held again, but another relay may have had it meanwhile.
    Lost,
}

/// What an exchange says of Redis as a whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Health {
    /// The locks that were not reported lost were held when it began.
    Intact(Instant),
    /// Other relays may have lost their locks too, and not know it yet.
    Emptied,
    Unsure,
}

/// After an error, or the loss of one lock, no lock counts until all have been renewed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Check {
    Passed,
    Due,
    Running,
}

pub(super) struct Locks {
    locks: Map<Key, Lock>,
    /// A lock of the relay's own, renewed in every exchange, which shows that Redis was emptied.
    canary: Key,
    lease: Duration,
    /// Keeps the serial of each lock that is being taken.
    stage: Stage<Vec<u64>>,
    next: (LockRequest, Vec<u64>),
    contended: BinaryHeap<Reverse<(Instant, Key)>>,
    check: Check,
    renewal_due: bool,
    serials: u64,
    random: fastrand::Rng,
}

impl Locks {
    pub fn new(
        token: u64,
        lease: Duration,
        hasher: &FixedState,
        random: fastrand::Rng,
        now: Instant,
    ) -> Self {
        Self {
            locks: Map::with_hasher(hasher.clone()),
            canary: Key::event(&format!("@{token:x}")),
            lease,
            stage: Stage::new(now),
            next: Default::default(),
            contended: BinaryHeap::new(),
            check: Check::Passed,
            renewal_due: false,
            serials: 0,
            random,
        }
    }

    /// Asks for the lock unless that has been done. Says whether it is held.
    pub fn acquire(&mut self, key: &Key, patient: bool) -> bool {
        if let Some(lock) = self.locks.get(key) {
            return matches!(lock.state, State::Acquired(_));
        }
        self.serials += 1;
        let (serial, state) = (self.serials, State::Wanted { patient });
        self.locks.insert(key.clone(), Lock { serial, state });
        ask(&mut self.next, key, serial);
        false
    }

    pub fn release(&mut self, key: &Key) {
        if self
            .locks
            .remove(key)
            .is_some_and(|it| it.state != State::Contended)
        {
            self.next.0.release.push(key.clone());
        }
    }

    /// Locks are renewed at a third of the lease, so an older one than this is not being renewed.
    pub fn may_send(&self, key: &Key, now: Instant) -> bool {
        let state = self.locks.get(key).map(|lock| lock.state);
        matches!(state, Some(State::Acquired(since)) if now < since + self.lease * 2 / 3)
    }

    #[cfg(debug_assertions)]
    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.locks.keys()
    }

    pub fn is_failing(&self) -> bool {
        self.stage.is_failing()
    }

    pub fn is_unchecked(&self) -> bool {
        self.check != Check::Passed
    }

    pub fn invalidate(&mut self) {
        self.check = Check::Due;
    }

    /// Locks that cannot be freed expire.
    pub fn is_finished(&self) -> bool {
        self.is_failing() || self.stage.running().is_none() && self.next.0.release.is_empty()
    }

    pub fn tick(&mut self) {
        self.renewal_due = true;
    }

    pub fn next_start(&self, hurried: bool, now: Instant) -> Option<Instant> {
        let retry = self.contended.peek().map(|Reverse((at, _))| *at);
        let start = self.stage.next_start(hurried || self.is_unchecked(), now);
        retry.into_iter().chain(start).min()
    }

    /// The next exchange, if it is time for one. With `probe`, there is one even if no task needs it.
    pub fn start(&mut self, hurried: bool, probe: bool, now: Instant) -> Option<LockRequest> {
        while self
            .contended
            .peek()
            .is_some_and(|Reverse((at, _))| *at <= now)
        {
            if let Some(Reverse((_, key))) = self.contended.pop()
                && let Some(lock) = self.locks.get_mut(&key)
                && lock.state == State::Contended
            {
                lock.state = State::Wanted { patient: false };
                ask(&mut self.next, &key, lock.serial);
            }
        }
        // No request starts until the check has passed.
        let checks = self.check == Check::Due;
        if !self.stage.is_due(hurried || checks, now) {
            return None;
        }
        if mem::take(&mut self.renewal_due) || checks {
            let held = self
                .locks
                .iter()
                .filter_map(|(key, lock)| match lock.state {
                    State::Acquired(at) => Some((at, lock.serial, key)),
                    _ => None,
                });
            // The oldest is renewed every time, to notice a loss while nothing is freed.
            let oldest = held.clone().min().map(|(_, serial, _)| serial);
            for (at, serial, key) in held {
                if checks || Some(serial) == oldest || now >= at + self.lease / 3 {
                    ask(&mut self.next, key, serial);
                }
            }
        }
        if self.next.0.take.is_empty() && self.next.0.release.is_empty() && !checks && !probe {
            return None;
        }
        if checks {
            self.check = Check::Running;
        }
        let (mut request, serials) = mem::take(&mut self.next);
        request.take.push(self.canary.clone());
        self.stage.start(serials, now);
        Some(request)
    }

    pub fn end(
        &mut self,
        request: LockRequest,
        exchange: Option<Exchange>,
        now: Instant,
    ) -> (Vec<(Key, Event)>, Health) {
        let (began, checked) = (self.stage.started(), self.check == Check::Running);
        let asked = request
            .take
            .into_iter()
            .zip(self.stage.end(exchange.is_some(), now));
        let Some(Exchange { mut grants, missed }) = exchange else {
            // A task that has opened since may be about to take one of these again. Releases go
            // first within an exchange, so that does no harm.
            self.next.0.release.extend(request.release);
            for (key, serial) in asked {
                let wanted =
                    |it: &Lock| it.serial == serial && matches!(it.state, State::Wanted { .. });
                if self.locks.get(&key).is_some_and(wanted) {
                    ask(&mut self.next, &key, serial);
                }
            }
            self.check = Check::Due;
            // It may be a failover, to a server that has the canary and lacks newer locks.
            return (Vec::new(), Health::Emptied);
        };
        let emptied = grants.pop() != Some(Grant::Renewed);
        let mut events = Vec::with_capacity(grants.len());
        for ((key, serial), grant) in asked.zip(grants) {
            let event = self.granted(&key, serial, grant, began, now);
            events.extend(event.map(|event| (key, event)));
        }
        let lost = missed || events.iter().any(|(_, event)| *event == Event::Lost);
        if emptied || lost && !checked {
            self.check = Check::Due;
        } else if checked {
            self.check = Check::Passed;
        }
        let health = match self.check {
            _ if emptied => Health::Emptied,
            Check::Passed => Health::Intact(began),
            _ => Health::Unsure,
        };
        (events, health)
    }

    fn granted(
        &mut self,
        key: &Key,
        serial: u64,
        grant: Grant,
        began: Instant,
        now: Instant,
    ) -> Option<Event> {
        let Some(lock) = self.locks.get_mut(key) else {
            // Its task closed before the exchange began, and so its release went first.
            self.next
                .0
                .release
                .extend((grant != Grant::Busy).then(|| key.clone()));
            return None;
        };
        let (state, event) = match (lock.state, grant) {
            _ if lock.serial != serial => return None,
            (State::Contended, _) => return None,
            (State::Acquired(_), Grant::Renewed) => (Some(State::Acquired(began)), None),
            (State::Acquired(_), Grant::Taken) => (Some(State::Acquired(began)), Some(Event::Lost)),
            (State::Acquired(_), Grant::Busy) => (None, Some(Event::Lost)),
            (State::Wanted { patient: true }, Grant::Busy) => {
                let again = now + Duration::from_millis(self.random.u64(PAUSE));
                self.contended.push(Reverse((again, key.clone())));
                (Some(State::Contended), None)
            }
            (State::Wanted { .. }, Grant::Busy) => (None, Some(Event::Busy)),
            (State::Wanted { .. }, _) => (Some(State::Acquired(began)), Some(Event::Acquired)),
        };
        match state {
            Some(state) => lock.state = state,
            None => _ = self.locks.remove(key),
        }
        event
    }
}

fn ask((request, serials): &mut (LockRequest, Vec<u64>), key: &Key, serial: u64) {
    request.take.push(key.clone());
    serials.push(serial);
}
