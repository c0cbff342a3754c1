//! The deliveries in hand, and the prefetch.

use std::collections::hash_map;
use std::mem;
use std::time::Instant;

use foldhash::HashMap;

use super::pace::Window;
use super::{Delivery, Settled};
use crate::broker::{Load, Tag};
use crate::rules::Gate;

/// A quorum queue deletes a message that comes back too often, and limits as low as 3 are in use.
pub(super) const MANY_RETURNS: u32 = 2;
const PROBE_PREFETCH: u16 = 8;

/// One change's claim on its delivery, which is acked when every claim is settled.
#[derive(Debug, Clone, Copy)]
pub(super) struct AckHandle {
    tag: Tag,
    pub received: Instant,
    /// It is the delivery's only change, and the queue has not had it back before.
    pub returnable: bool,
}

struct Unsettled {
    handles: usize,
    returns: u32,
    weight: u64,
}

pub(super) struct Acks {
    window: Window,
    prefetch: u16,
    unsettled: HashMap<Tag, Unsettled>,
    /// Since the last poll.
    settled: Settled,
    /// Deliveries of earlier epochs are the broker's again.
    epoch: u32,
    intake: Load,
}

impl Acks {
    pub fn new(window: Window) -> Self {
        Self {
            window,
            prefetch: 0,
            unsettled: HashMap::default(),
            settled: Settled::default(),
            epoch: 0,
            intake: Load::default(),
        }
    }

    /// The handle for each of its changes. `None` if there is nothing to do for it.
    pub fn open(&mut self, delivery: &Delivery) -> Option<AckHandle> {
        let (tag, handles, weight) = (delivery.tag, delivery.changes.len(), delivery.weight);
        if handles == 0 || tag.epoch < self.epoch {
            (self.settled.acks).extend((tag.epoch >= self.epoch).then_some(tag));
            self.settled.weight += weight + handles as u64;
            return None;
        }
        let unsettled = Unsettled {
            handles,
            returns: delivery.returns,
            weight,
        };
        self.unsettled.insert(tag, unsettled);
        Some(AckHandle {
            tag,
            received: delivery.received,
            returnable: handles == 1 && !delivery.redelivered,
        })
    }

    /// The change's outcome is durable, or its delivery is lost.
    pub fn ack(&mut self, handle: Option<AckHandle>) {
        let tag = handle.and_then(|handle| self.close(handle));
        self.settled.acks.extend(tag);
    }

    pub fn nack(&mut self, handle: AckHandle) {
        debug_assert!(handle.returnable);
        let tag = self.close(handle);
        self.settled.nacks.extend(tag);
    }

    /// The delivery's tag, if this was its last handle. Never that of a lost one, whose connection
    /// may have yet to be cut, and would then take an ack for a change that was dropped.
    fn close(&mut self, handle: AckHandle) -> Option<Tag> {
        let hash_map::Entry::Occupied(mut delivery) = self.unsettled.entry(handle.tag) else {
            return None;
        };
        self.settled.weight += 1;
        delivery.get_mut().handles -= 1;
        let tag = (delivery.get().handles == 0).then(|| {
            self.settled.weight += delivery.remove().weight;
            handle.tag
        });
        tag.filter(|tag| tag.epoch >= self.epoch)
    }

    pub fn lose_before(&mut self, epoch: u32) {
        self.epoch = epoch;
    }

    pub fn is_lost(&self, handle: Option<AckHandle>) -> bool {
        handle.is_some_and(|handle| handle.tag.epoch < self.epoch)
    }

    pub fn may_all_return(&self) -> bool {
        let mut live = (self.unsettled.iter()).filter(|(tag, _)| tag.epoch >= self.epoch);
        live.clone().next().is_some() && live.all(|(_, it)| it.returns < MANY_RETURNS)
    }

    #[cfg(debug_assertions)]
    pub fn handles(&self) -> usize {
        self.unsettled.values().map(|it| it.handles).sum()
    }

    pub fn note_intake(&mut self, intake: Load) {
        self.intake = intake;
    }

    pub fn intake(&self) -> Load {
        self.intake
    }

    /// Whether every delivery so far is settled, also those that are still being read.
    pub fn is_answered(&self) -> bool {
        self.unsettled.is_empty() && !self.intake.undecided
    }

    /// An idle window shrinks only if other replicas `share` the queues.
    pub fn tick(&mut self, now: Instant, shared: bool) {
        self.window.tick(now, self.unsettled.len(), shared);
    }

    /// The prefetch, if it is to change. `starved` says that a request slot is idle.
    pub fn next_prefetch(&mut self, gate: Gate, starved: bool, now: Instant) -> Option<u16> {
        let prefetch = match gate {
            Gate::Open => {
                let (finished, in_hand) = (self.settled.acks.len(), self.unsettled.len());
                let unacked = match self.intake.stragglers {
                    0 => in_hand,
                    // They go in a steady trickle, so some of the prefetch is always under way.
                    stragglers => (in_hand + stragglers) * 4 / 3,
                };
                self.window.pace(now, finished, unacked, starved)
            }
            // What is in hand when the round ends is stored untried, so that is kept small.
            Gate::Probe {
                width, fresh: true, ..
            } => width.min(PROBE_PREFETCH),
            _ => 0,
        };
        if gate != Gate::Open {
            self.window.reset(now);
        }
        (mem::replace(&mut self.prefetch, prefetch) != prefetch).then_some(prefetch)
    }

    pub fn take_settled(&mut self) -> Option<Settled> {
        let any = self.settled.weight > 0 || !self.settled.acks.is_empty();
        any.then(|| mem::take(&mut self.settled))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::Envelope;
    use crate::message::tests::reader;

    #[test]
    fn a_lost_delivery_is_freed_and_never_acked() {
        let now = Instant::now();
        let delivery = |number| Delivery {
            tag: Tag { epoch: 0, number },
            redelivered: false,
            returns: 0,
            received: now,
            changes: reader("").read(Envelope::default()).into(),
            weight: 0,
        };
        let mut acks = Acks::new(Window::new(1, None, now));
        let in_hand = acks.open(&delivery(1));
        acks.lose_before(1);
        acks.ack(in_hand);
        assert!(acks.open(&delivery(2)).is_none());
        let settled = acks.take_settled().unwrap();
        assert_eq!((settled.acks, settled.weight), (vec![], 2));
    }
}
