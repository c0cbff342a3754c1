//! Changes that cannot go on now: back to the queue where that is safe, else into the store.

use std::time::Duration;

use super::Relay;
use super::lane::{Arrival, Lane, Shed};
use super::settle::Settles;
use crate::message::Key;
use crate::rules::{Write, micros};

/// Far below the broker's consumer timeout, which would return the whole prefetch.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// While the broker's socket is not being read, for want of memory.
const LONGEST_WAIT_WHEN_FULL: Duration = Duration::from_secs(5);
const CONTENDED_FOR: Duration = Duration::from_millis(250);

impl Relay {
    pub(super) fn shed_all(&mut self) {
        // A request that is running ends as usual, and then its lane is shed.
        self.shed_where(|_| true);
    }

    pub(super) fn shed_overdue(&mut self) {
        let longest = if self.reception.intake.is_full() {
            LONGEST_WAIT_WHEN_FULL
        } else {
            LONGEST_WAIT
        };
        let now = self.instant;
        self.shed_where(|lane| {
            let oldest = lane.arrivals.iter().find_map(|arrival| arrival.share);
            oldest.is_some_and(|share| now >= share.received + longest)
        });
    }

    fn shed_where(&mut self, wanted: impl Fn(&Lane) -> bool) {
        for (key, lane) in self.lanes.iter_mut().filter(|(_, lane)| wanted(lane)) {
            lane.shed = Some(Shed::Stalled);
            self.stirred.push_back(key.clone());
        }
    }

    /// Gives up all of a lane's arrivals, as it is only together that they keep their order.
    pub(super) fn shed(&mut self, key: &Key, lane: &mut Lane, why: Shed) {
        let sending = lane.is_sending();
        let unrecorded = !sending && lane.taken.is_some();
        // Stopping can wait for an outcome. So must an event that no lock would guard in the store.
        // And a turn must not pass while a request runs.
        let waits = self.draining.is_some() || key.is_event() || self.keeps_order();
        if unrecorded || sending && waits {
            return lane.shed = Some(why);
        }
        (lane.admitted, lane.leaving) = (0, !sending);
        lane.doubt();
        if let Some(entity) = lane.entity.as_mut().filter(|_| sending) {
            entity.front_was_stored();
        }
        let arrivals = std::mem::take(&mut lane.arrivals);
        let shares: Vec<_> = arrivals
            .iter()
            .filter_map(|arrival| arrival.share)
            .collect();
        // Some queues return a message to their back, so a stop keeps the order of an entity's changes
        // by storing them.
        let wanted = why == Shed::Contended || self.draining.is_some() && key.is_event();
        let wanted = wanted && !self.keeps_order();
        let returnable = |arrival: &Arrival| {
            wanted && !sending && arrival.share.is_some_and(|share| share.returnable)
        };
        if arrivals.iter().all(returnable) {
            for share in shares {
                if why == Shed::Contended {
                    self.observer.nacked(key);
                }
                self.shares.give_back(share);
            }
        } else {
            let due = self.now
                + if why == Shed::Contended {
                    micros(CONTENDED_FOR)
                } else {
                    0
                };
            let entries = arrivals.into_iter().map(|arrival| *arrival.entry);
            self.commit(
                lane,
                Write::deferring(key, entries, due),
                Settles::Deferred(shares),
            );
        }
    }
}
