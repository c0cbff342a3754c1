//! Deliveries in, and acks and nacks out. Nothing else speaks to the broker.

use std::collections::hash_map;
use std::task::Context;
use std::time::Instant;

use foldhash::HashMap;

use super::Relay;
use super::lane::{Lane, Lease, Shed};
use super::pace::Window;
use super::reception::{Bulk, Freed, News, Received};
use crate::broker::Tag;
use crate::message::{Key, Origin};
use crate::observe::Part;
use crate::rules::{Entry, Gate};

/// A quorum queue deletes a message that comes back too often, and limits as low as 3 are in use.
const MANY_RETURNS: u32 = 2;
const PROBE_PREFETCH: u16 = 8;

/// One change's claim on its delivery, which is acked when every claim is settled.
#[derive(Debug, Clone, Copy)]
pub(super) struct Share {
    pub tag: Tag,
    pub received: Instant,
    /// It is the delivery's only change, and the queue has not had it back before.
    pub returnable: bool,
}

/// An unsettled delivery.
struct Open {
    shares: usize,
    returns: u32,
    bulk: Bulk,
}

pub(super) struct Shares {
    pub window: Window,
    open: HashMap<Tag, Open>,
    /// In this turn.
    freed: Freed,
    acks: Vec<Tag>,
    nacks: Vec<Tag>,
    prefetch: u16,
    /// Deliveries of earlier epochs are the broker's again.
    epoch: u32,
}

impl Shares {
    pub fn new(window: Window) -> Self {
        Self {
            window,
            open: HashMap::default(),
            freed: Freed::default(),
            acks: Vec::new(),
            nacks: Vec::new(),
            prefetch: 0,
            epoch: 0,
        }
    }

    pub fn is_lost(&self, share: &Share) -> bool {
        share.tag.epoch < self.epoch
    }

    /// Whether there are deliveries in hand, and none is near a quorum queue's delivery limit.
    pub fn may_all_return(&self) -> bool {
        let mut live = self.open.iter().filter(|(tag, _)| tag.epoch >= self.epoch);
        live.clone().next().is_some() && live.all(|(_, open)| open.returns < MANY_RETURNS)
    }

    pub fn deliveries(&self) -> usize {
        self.open.len()
    }

    /// The change's outcome is durable.
    pub fn settle(&mut self, share: Share) {
        if self.close(share) {
            self.acks.push(share.tag);
        }
    }

    /// Only for a share that is returnable.
    pub fn give_back(&mut self, share: Share) {
        if self.close(share) {
            self.nacks.push(share.tag);
        }
    }

    /// Drops a lane's lost arrivals, except those already under way. Says whether it had any.
    pub fn drop_lost(&mut self, lane: &mut Lane) -> bool {
        // They are the oldest.
        let first = lane.arrivals.iter().find_map(|arrival| arrival.share);
        if !first.is_some_and(|share| self.is_lost(&share)) {
            return false;
        }
        if lane.writes == 0 && !lane.is_sending() {
            // What the service has taken must still be recorded.
            lane.admitted = usize::from(lane.taken.is_some());
            lane.doubt();
        }
        for arrival in lane.arrivals.split_off(lane.admitted) {
            match arrival.share.filter(|share| self.is_lost(share)) {
                // The ack goes nowhere, but it closes the share.
                Some(share) => self.settle(share),
                None => lane.arrivals.push_back(arrival),
            }
        }
        true
    }

    /// Says whether it was the delivery's last.
    fn close(&mut self, share: Share) -> bool {
        let hash_map::Entry::Occupied(mut open) = self.open.entry(share.tag) else {
            return false;
        };
        self.freed.changes += 1;
        open.get_mut().shares -= 1;
        let last = open.get().shares == 0;
        if last {
            self.freed.deliveries.push(open.remove().bulk);
        }
        last
    }
}

impl Relay {
    pub(super) fn poll_deliveries(&mut self, cx: &mut Context<'_>) {
        // This ends, as the reception makes no more than there is room for.
        while let Some(news) = self.reception.poll(cx) {
            match news {
                News::Delivery(received) => self.receive(received),
                News::Lost { .. } => self.check_connection(),
                News::Obstacle(obstacle) => self.observer.note(Part::Broker, obstacle),
            }
        }
    }

    fn receive(&mut self, received: Received) {
        let Received {
            tag,
            redelivered,
            returns,
            at,
            changes,
            bulk,
        } = received;
        let shares = changes.len();
        if shares == 0 {
            return self.shares.acks.push(tag);
        }
        self.shares.open.insert(
            tag,
            Open {
                shares,
                returns,
                bulk,
            },
        );
        let share = Share {
            tag,
            received: at,
            returnable: shares == 1 && !redelivered,
        };
        if self.shares.is_lost(&share) {
            return (0..shares).for_each(|_| self.shares.settle(share));
        }
        let stalled = returns >= MANY_RETURNS || self.draining.is_some() || self.term.is_none();
        let mut batch = None;
        for change in changes {
            let (anonymous, message) = (change.key.is_anonymous(), change.message.clone());
            let (key, mut entry) = Entry::of(change, self.rules.ids.next(self.now));
            if entry.facts.origin == Origin::Batch {
                // A delivery may hold several messages, and a request has the envelope of one.
                batch.take_if(|(_, first)| !message.shares_envelope(first));
                let batch = batch.get_or_insert((entry.id, message)).0;
                entry.batch = Some(batch);
                self.gatherings.expect(batch, &key, self.instant);
            }
            let lane = self.lane(&key);
            if anonymous {
                // No copy of it can be known, so there is nothing to lock or to read.
                (lane.lease, lane.blank) = (Lease::Unneeded, true);
            }
            lane.push(entry, Some(share));
            if stalled {
                lane.shed = Some(Shed::Stalled);
            }
        }
    }

    /// The entity's lane, which is about to be given work.
    pub(super) fn lane(&mut self, key: &Key) -> &mut Lane {
        self.stirred.push_back(key.clone());
        let lease = if self.leases.is_some() {
            Lease::None
        } else {
            Lease::Unneeded
        };
        let opened = || Box::new(Lane::new(self.rules.ids.next(self.now).arrived, lease));
        let lane = self.lanes.entry(key.clone()).or_insert_with(opened);
        lane.leaving = false;
        lane
    }

    /// Drops the changes that the broker will deliver again.
    pub(super) fn check_connection(&mut self) {
        let epoch = self.reception.intake.first_live_epoch(self.instant);
        if std::mem::replace(&mut self.shares.epoch, epoch) == epoch {
            return;
        }
        for (key, lane) in &mut self.lanes {
            if self.shares.drop_lost(lane) {
                self.stirred.push_back(key.clone());
            }
        }
    }

    /// The window first, so that a cancelled consumer is not given what these free.
    pub(super) fn answer_broker(&mut self) {
        let starved = self.requests.is_starved(self.settings.concurrency);
        let gate = self.gate();
        let shares = &mut self.shares;
        let prefetch = match gate {
            Gate::Open => {
                let (finished, open) = (shares.acks.len(), shares.open.len());
                let unacked = match starved.then(|| self.reception.intake.stragglers()) {
                    None | Some(0) => open,
                    // They go in a steady trickle, so some of the prefetch is always under way.
                    Some(stragglers) => (open + stragglers) * 4 / 3,
                };
                shares.window.pace(self.instant, finished, unacked, starved)
            }
            // What is in hand when the round ends is stored untried, so that is kept small.
            Gate::Probe {
                width, fresh: true, ..
            } => width.min(PROBE_PREFETCH),
            _ => 0,
        };
        if gate != Gate::Open {
            shares.window.reset(self.instant);
        }
        if std::mem::replace(&mut shares.prefetch, prefetch) != prefetch {
            tracing::debug!(prefetch, "changing the window");
            self.reception.intake.set_window(prefetch);
        }
        self.reception.free(std::mem::take(&mut shares.freed));
        if !shares.acks.is_empty() {
            self.reception.intake.ack(&shares.acks);
            shares.acks.clear();
        }
        if !shares.nacks.is_empty() {
            self.reception.intake.nack(&shares.nacks);
            shares.nacks.clear();
        }
    }
}
