//! The order of an entity's waiting changes.

use std::cmp::Ordering;
use std::collections::VecDeque;

use foldhash::HashSet;

use super::{Entry, Replay};
use crate::message::{Digest, Origin};

/// By version within a stretch, and by arrival where versions are equal. A change that cannot be
/// compared with the last one starts a new stretch, so it keeps its place by arrival.
#[derive(Debug, Default)]
pub(super) struct Line {
    entries: VecDeque<Box<Entry>>,
    /// Those of the entries behind the front, so that a line of one allocates no set.
    identities: HashSet<Digest>,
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
            _ => {
                last.stretch.unwrap_or(0) + i64::from(entry.compare(last.firm_version()).is_none())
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
            .extend(behind.and_then(|entry| digest(entry)));
        index
    }

    pub(super) fn remove(&mut self, index: usize) -> Option<Box<Entry>> {
        let entry = self.entries.remove(index)?;
        if let Some(digest) = digest(&entry) {
            self.identities.remove(&digest);
        }
        Some(entry)
    }

    /// Whether a copy of `entry` is waiting.
    pub(super) fn has_copy_of(&self, entry: &Entry) -> bool {
        if let Some(wanted) = digest(entry) {
            return self.identities.contains(&wanted)
                || self.front().and_then(digest) == Some(wanted);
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

fn digest(entry: &Entry) -> Option<Digest> {
    entry.facts.identity.map(|identity| identity.digest)
}

pub(super) fn is_copy(entry: &Entry, of: &Entry) -> bool {
    match entry.facts.identity {
        _ if entry.facts.origin == Origin::Placeholder => of.facts.origin == Origin::Placeholder,
        Some(_) => digest(entry) == digest(of),
        None => entry.facts.content == of.facts.content && entry.facts.version == of.facts.version,
    }
}
