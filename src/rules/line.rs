//! The order of an entity's waiting changes.

use std::cmp::Ordering;
use std::collections::VecDeque;

use foldhash::HashMap;

use super::{Entry, Replay};
use crate::message::{Digest, Origin};

/// By version within a stretch, and by arrival where versions are equal. A change that cannot be
/// compared with the last one, or takes its turn in a log without being above it, starts a new
/// stretch, so it keeps its place by arrival.
#[derive(Debug, Default)]
pub(super) struct Line {
    entries: VecDeque<Box<Entry>>,
    /// Those of the entries behind the front, so that a line of one allocates no map. Each has the
    /// epoch of its entry.
    identities: HashMap<Digest, u32>,
}

impl Line {
    /// The stretch and the index that a newcomer would take.
    pub(super) fn place_for(&self, entry: &Entry) -> (i64, usize) {
        let (Some(front), Some(last)) = (self.entries.front(), self.entries.back()) else {
            return (0, 0);
        };
        let stretch = match (entry.stretch, &entry.facts.origin) {
            (Some(stretch), _) => stretch,
            // It sends nothing itself, and must not be taken for what it may turn out to be.
            _ if entry.replay == Replay::Reread => {
                front.stretch.unwrap_or(0) - i64::from(front.replay != Replay::Reread)
            }
            (_, Origin::Placeholder) if !front.tries.unanswered => front.stretch.unwrap_or(0) - 1,
            _ if last.replay == Replay::Repair => 0,
            _ => {
                let order = entry.compare(last.firm_version());
                let placed = order.is_some_and(|order| order.is_gt() || !entry.is_in_turn());
                last.stretch.unwrap_or(0) + i64::from(!placed)
            }
        };
        let index = self.entries.partition_point(|other| {
            let by_version = || {
                other
                    .compare(entry.facts.version.as_ref())
                    .unwrap_or(Ordering::Equal)
            };
            let order = other.stretch.cmp(&Some(stretch)).then_with(by_version);
            order.then(other.id.cmp(&entry.id)).is_lt() || other.tries.unanswered && order.is_eq()
        });
        (stretch, index)
    }

    pub(super) fn insert(&mut self, mut entry: Box<Entry>) -> usize {
        let (stretch, index) = self.place_for(&entry);
        entry.stretch.get_or_insert(stretch);
        self.entries.insert(index, entry);
        let behind = self.entries.get(index.max(1));
        self.identities
            .extend(behind.and_then(|entry| Some((entry.identity()?, entry.epoch()))));
        index
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<Box<Entry>> {
        let entry = self.entries.remove(index)?;
        if let Some(identity) = entry.identity()
            && self.identities.get(&identity) == Some(&entry.epoch())
        {
            self.identities.remove(&identity);
        }
        Some(entry)
    }

    /// The epoch of a waiting entry that has the identity of `entry`.
    pub(super) fn epoch_of_copy(&self, entry: &Entry) -> Option<u32> {
        let identity = entry.identity()?;
        let front = self.front().filter(|it| it.identity() == Some(identity));
        (self.identities.get(&identity).copied()).or(front.map(Entry::epoch))
    }

    /// Whether a copy of `entry` is waiting.
    pub(super) fn has_copy_of(&self, entry: &Entry) -> bool {
        if entry.identity().is_some() || entry.is_bare_update() {
            return self.epoch_of_copy(entry).is_some();
        }
        let (_, index) = self.place_for(entry);
        let neighbour = match entry.facts.origin {
            Origin::Placeholder => self.get(index),
            _ => index.checked_sub(1).and_then(|before| self.get(before)),
        };
        neighbour.is_some_and(|other| is_copy(entry, other))
    }

    pub(super) fn get(&self, index: usize) -> Option<&Entry> {
        self.entries.get(index).map(Box::as_ref)
    }

    pub(super) fn get_mut(&mut self, index: usize) -> Option<&mut Entry> {
        self.entries.get_mut(index).map(Box::as_mut)
    }

    pub(super) fn front(&self) -> Option<&Entry> {
        self.get(0)
    }

    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &Entry> {
        self.entries.iter().map(Box::as_ref)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Entry> {
        self.entries.iter_mut().map(Box::as_mut)
    }
}

pub(super) fn is_copy(entry: &Entry, of: &Entry) -> bool {
    match entry.facts.identity {
        _ if entry.facts.origin == Origin::Placeholder => of.facts.origin == Origin::Placeholder,
        Some(_) => entry.identity() == of.identity(),
        None => entry.facts.content == of.facts.content && entry.facts.version == of.facts.version,
    }
}
