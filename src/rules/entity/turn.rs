//! A change of a [log](crate::rules::log) takes its turn.

use std::cmp::Ordering;

use super::{Context, Entity};
use crate::message::{Consumers, Op, Order, Origin};
use crate::rules::log::{DAY, Mark, Place, Tail, place};
use crate::rules::{Entry, Replay, Standing, Time, micros};

impl Entity {
    /// Where `entry` belongs, if it comes from a log. `receipt` is the epoch of the one that it has.
    pub(super) fn place_in_log(
        &self,
        entry: &Entry,
        receipt: Option<u32>,
        cx: &Context,
    ) -> Option<Place> {
        let in_order = cx.reader.schema().consumers == Consumers::One;
        let logged = entry.facts.order == Order::Queue || in_order && entry.facts.source.is_some();
        if !logged || !is_from_producer(entry) || self.key().is_event() {
            return None;
        }
        let tail = self.tail();
        let epoch = tail.log.unwrap_or_default().epoch;
        let is_twin = |dead: &Entry| dead.identity() == entry.identity() && dead.epoch() == epoch;
        let seen = entry.identity().is_some()
            && (receipt == Some(epoch)
                || self.line.epoch_of_copy(entry) == Some(epoch)
                || self.dead.iter().any(|dead| is_twin(dead)));
        let remembered_until = cx.now.saturating_add(micros(cx.policy.remember));
        Some(match place(entry, seen, &tail, cx.now, remembered_until) {
            Place::Late if !self.has_room_for(entry) => Place::Stale,
            place => place,
        })
    }

    /// Whether a late change fills a gap above the ledger. At the position of another it may be a
    /// replay of the first of several, and the rest might come too late to follow it.
    fn has_room_for(&self, entry: &Entry) -> bool {
        let ties = |other: &Entry| entry.compare(other.firm_version()) == Some(Ordering::Equal);
        (entry.compare(self.ledger.version.as_ref())).is_none_or(Ordering::is_gt)
            && !self.line.iter().any(ties)
    }

    /// Whether more than its version says that a stale `entry` is a replay, so that it casts no
    /// doubt on the ledger.
    pub(super) fn is_known_to_be_old(&self, entry: &Entry, now: Time) -> bool {
        let latest = self.tail().mark.and_then(|mark| mark.source?.time);
        let times = entry.source_time().zip(latest);
        entry.is_replayed()
            || times.is_some_and(|(own, latest)| own <= latest && latest <= now + DAY)
    }

    /// Whether `entry` would be skipped as a copy of a delete that met a 404 and is the last change.
    pub(super) fn repeats_absent(&self, entry: &Entry, place: Option<Place>) -> bool {
        self.ledger.absent
            && entry.facts.op == Op::Delete
            && is_from_producer(entry)
            && self.line.front().is_none()
            && matches!(place, None | Some(Place::Copy | Place::Duplicate))
            && (entry.compare(self.ledger.version.as_ref())).is_none_or(Ordering::is_eq)
    }

    pub(super) fn tail(&self) -> Tail<'_> {
        let ledger = &self.ledger;
        let waiting = || self.line.iter().rev().filter(|it| is_from_producer(it));
        let ordering = |it: &&Entry| it.facts.order == Order::Queue || it.firm_version().is_some();
        let mark = match waiting().find(ordering) {
            Some(entry) => entry.firm_version().map(|version| Mark {
                version,
                source: entry.facts.source,
                arrived: Some(entry.id.arrived),
            }),
            None => ledger.version.as_ref().map(|version| Mark {
                version,
                source: ledger.source,
                arrived: (ledger.standing != Standing::Assumed).then_some(ledger.arrived),
            }),
        };
        let log = waiting().find_map(|entry| entry.log).or(ledger.log);
        let has_history = ledger.accepted > 0 || waiting().next().is_some();
        let deleted = ledger.standing == Standing::Deleted;
        let (content, deleted, is_snapshot) = match waiting().next() {
            Some(last) => (
                Some(last.facts.content),
                last.facts.op == Op::Delete,
                last.is_snapshot(),
            ),
            // The ledger lacks a dead change, so what follows one may be real whatever it holds.
            None if self.dead.iter().any(|it| it.id.arrived > ledger.arrived) => {
                (None, false, false)
            }
            None => (ledger.last, deleted, ledger.undated && !deleted),
        };
        Tail {
            log: log.or(has_history.then(Default::default)),
            mark,
            content: content.filter(|_| !deleted),
            deleted,
            is_snapshot,
        }
    }
}

fn is_from_producer(entry: &Entry) -> bool {
    matches!(entry.facts.origin, Origin::Message | Origin::Batch)
        && entry.replay == Replay::No
        && !entry.is_replayed()
}
