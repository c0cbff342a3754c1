//! The lanes' locks: one round trip frees, takes and renews all that need it.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem;
use std::ops::Range;
use std::task::Context;
use std::time::{Duration, Instant};

use super::Relay;
use super::lane::{Lane, Lease, Shed};
use super::stage::Stage;
use crate::lock::{Exchange, Grant, Locks, RedisAway};
use crate::message::Key;
use crate::observe::Part;
use crate::rules::Time;

/// In milliseconds. Most holders are done by then, and a nacked message cannot spin.
const PAUSE: Range<u64> = 20..60;

#[derive(Default)]
struct Batch {
    release: Vec<Key>,
    take: Vec<Key>,
    /// The [`Lane::opened`] of each of `take`.
    takers: Vec<Time>,
}

pub(super) struct Leases {
    /// A grant comes with the time from which its lease counts.
    stage: Stage<Locks, Batch, (Instant, Exchange), RedisAway>,
    next: Batch,
    contended: BinaryHeap<Reverse<(Instant, Key)>>,
    renewal_due: bool,
    /// Every lock is to be renewed by the next exchange, or is being by this one.
    doubted: bool,
    checking: bool,
}

impl Leases {
    pub fn new(locks: Locks) -> Self {
        Self {
            stage: Stage::new(locks),
            next: Batch::default(),
            contended: BinaryHeap::new(),
            renewal_due: false,
            doubted: false,
            checking: false,
        }
    }

    pub fn is_away(&self) -> bool {
        self.stage.is_failing()
    }

    /// After an error, or the loss of one lock, Redis may have restarted or been emptied. Then no
    /// lock counts until all have been renewed.
    pub fn is_in_doubt(&self) -> bool {
        self.doubted || self.checking
    }

    pub fn doubt(&mut self) {
        self.doubted = true;
    }

    /// Locks that cannot be freed expire.
    pub fn is_finished(&self) -> bool {
        self.is_away() || self.stage.is_idle() && self.next.release.is_empty()
    }

    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        self.stage.next_due(now)
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.contended.peek().map(|Reverse((at, _))| *at)
    }

    pub fn release(&mut self, key: Key) {
        self.next.release.push(key);
    }

    fn take(&mut self, key: &Key, lane: &Lane) {
        self.next.take.push(key.clone());
        self.next.takers.push(lane.opened);
    }
}

impl Relay {
    /// Asks for the lease if the lane lacks it.
    pub(super) fn has_lease(&mut self, key: &Key, lane: &mut Lane) -> bool {
        if let (Lease::None, Some(leases)) = (lane.lease, &mut self.leases) {
            lane.lease = Lease::Wanted { again: false };
            leases.take(key, lane);
        }
        matches!(lane.lease, Lease::Unneeded | Lease::Held(_))
    }

    /// Leases are renewed at a third of their length, so an older one than this is not being renewed.
    pub(super) fn may_send_under(&self, lease: Lease) -> bool {
        match lease {
            Lease::Held(since) => self.instant < since + self.settings.lease * 2 / 3,
            lease => lease == Lease::Unneeded,
        }
    }

    pub(super) fn renew_leases(&mut self) {
        if let Some(leases) = &mut self.leases {
            leases.renewal_due = true;
        }
    }

    pub(super) fn start_leases(&mut self) {
        let hurried = self.is_hurried();
        let Some(leases) = &mut self.leases else {
            return;
        };
        while leases.next_retry().is_some_and(|at| at <= self.instant) {
            if let Some(Reverse((_, key))) = leases.contended.pop()
                && let Some(lane) = self
                    .lanes
                    .get_mut(&key)
                    .filter(|lane| lane.lease == Lease::Contended)
            {
                lane.lease = Lease::Wanted { again: true };
                leases.take(&key, lane);
            }
        }
        // No request starts while the locks are in doubt.
        if !leases.stage.is_due(hurried || leases.doubted, self.instant) {
            return;
        }
        let all = mem::take(&mut leases.doubted);
        if mem::take(&mut leases.renewal_due) || all {
            let held = self
                .lanes
                .iter()
                .filter_map(|(key, lane)| match lane.lease {
                    Lease::Held(since) => Some((since, key, lane)),
                    _ => None,
                });
            // The oldest is renewed every time, to notice an emptied Redis while nothing is freed.
            let oldest = held
                .clone()
                .min_by_key(|(since, ..)| *since)
                .map(|(_, key, _)| key);
            for (since, key, lane) in held {
                if all || Some(key) == oldest || self.instant >= since + self.settings.lease / 3 {
                    leases.take(key, lane);
                }
            }
        }
        if !leases.next.take.is_empty() || !leases.next.release.is_empty() || all {
            leases.checking = all;
            leases
                .stage
                .start(mem::take(&mut leases.next), async |locks, batch| {
                    Ok((
                        Instant::now(),
                        locks.exchange(&batch.release, &batch.take).await?,
                    ))
                });
        }
    }

    /// Says whether an exchange has ended.
    pub(super) fn poll_leases(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(leases) = &mut self.leases else {
            return false;
        };
        let Some((batch, result)) = leases.stage.poll(cx) else {
            return false;
        };
        let (failing, checked) = (leases.stage.is_failing(), mem::take(&mut leases.checking));
        self.report(Part::Locks, failing, &result);
        let takers = batch.take.into_iter().zip(batch.takers);
        let in_doubt = match result {
            Ok((since, Exchange { grants, mut missed })) => {
                for ((key, opened), grant) in takers.zip(grants) {
                    missed |= self.granted(key, opened, grant, since);
                }
                missed && !checked
            }
            Err(_) => {
                self.ask_again(batch.release, takers);
                true
            }
        };
        if let Some(leases) = &mut self.leases {
            leases.doubted |= in_doubt;
        }
        true
    }

    fn ask_again(&mut self, release: Vec<Key>, takers: impl Iterator<Item = (Key, Time)>) {
        let Some(leases) = &mut self.leases else {
            return;
        };
        // A lane that has opened since may be about to take one of these again. Releases go first
        // within an exchange, so that does no harm.
        leases.next.release.extend(release);
        for (key, opened) in takers {
            if let Some(lane) = self.lanes.get(&key)
                && lane.opened == opened
                && matches!(lane.lease, Lease::Wanted { .. })
            {
                leases.take(&key, lane);
            }
        }
    }

    /// Says whether it shows that a lock was lost.
    fn granted(&mut self, key: Key, opened: Time, grant: Grant, since: Instant) -> bool {
        let Some(leases) = &mut self.leases else {
            return false;
        };
        let Some(lane) = self
            .lanes
            .get_mut(&key)
            .filter(|lane| lane.opened == opened)
        else {
            // Its lane closed before the exchange began, and so its release went first.
            if grant != Grant::Busy && !self.lanes.contains_key(&key) {
                leases.release(key);
            }
            return false;
        };
        let held = if grant == Grant::Busy {
            Lease::None
        } else {
            Lease::Held(since)
        };
        let lost = matches!(lane.lease, Lease::Held(_)) && grant != Grant::Renewed;
        match (lane.lease, grant) {
            (Lease::Held(_), Grant::Renewed) => {
                lane.lease = held;
                return false;
            }
            (Lease::Held(_), _) => {
                self.observer.lock_lost(&key);
                lane.lease = held;
                lane.doubt();
            }
            (Lease::Wanted { again }, Grant::Busy) => {
                // A due row stays due, so there is no need to wait for it here.
                let due_only = lane.arrivals.is_empty()
                    && lane.call.as_ref().is_some_and(|call| call.parent.is_none());
                if again || due_only {
                    (lane.lease, lane.shed) = (Lease::None, Some(Shed::Contended));
                } else {
                    lane.lease = Lease::Contended;
                    leases.contended.push(Reverse((
                        self.instant + Duration::from_millis(fastrand::u64(PAUSE)),
                        key.clone(),
                    )));
                }
            }
            (Lease::Wanted { .. }, _) => {
                lane.lease = held;
                lane.stale |= lane.entity.is_some() || lane.reading;
            }
            _ => {}
        }
        self.stirred.push_back(key);
        lost
    }
}
