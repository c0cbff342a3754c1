//! One read for all that the tasks lack, and a page of the backlog with it.

use std::mem;
use std::ops::Range;
use std::time::Instant;

use foldhash::HashSet;

use super::Few;
use super::stage::Stage;
use crate::message::{Digest, Key};
use crate::rules::{EntryId, Time};
use crate::store::{Page, Query};

/// Tells one task's part in a read from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Ticket(u64);

/// What one task wants from the store.
#[derive(Default)]
pub(super) struct Needs {
    pub entity: bool,
    pub message: Option<EntryId>,
    pub spans: Vec<(EntryId, EntryId)>,
    pub parents: Few<Key>,
    pub receipts: Few<Digest>,
}

impl Needs {
    pub fn is_empty(&self) -> bool {
        let lists = self.spans.len() + self.parents.len() + self.receipts.len();
        !self.entity && self.message.is_none() && lists == 0
    }
}

/// A task that waits for the read, and its parts of the query.
pub(super) struct Waiter {
    pub key: Key,
    pub ticket: Ticket,
    pub message: Option<EntryId>,
    pub spans: Range<usize>,
    pub receipts: Range<usize>,
}

#[derive(Default)]
pub(super) struct Batch {
    pub waiters: Vec<Waiter>,
    /// Parents that a child has just parked on.
    pub second_looks: Vec<Key>,
    /// The point in the relay's ids at which it began.
    pub at: Time,
}

pub(super) struct Reads {
    stage: Stage<Batch>,
    next: (Query, Batch),
    /// The next query's parents, as a set.
    parents: HashSet<Key>,
    failed: Option<(Query, Batch)>,
    tickets: u64,
}

impl Reads {
    pub fn new(now: Instant) -> Self {
        Self {
            stage: Stage::new(now),
            next: Default::default(),
            parents: HashSet::default(),
            failed: None,
            tickets: 0,
        }
    }

    /// A task that needs nothing waits for the read all the same, so as to overtake no earlier one.
    pub fn ask(&mut self, key: &Key, needs: Needs) -> Ticket {
        needs
            .parents
            .iter()
            .for_each(|parent| self.add_parent(parent));
        let (query, batch) = &mut self.next;
        let (spans, receipts) = (query.spans.len(), query.receipts.len());
        query.entities.extend(needs.entity.then(|| key.clone()));
        query.messages.extend(needs.message);
        query.spans.extend(needs.spans);
        let identities = needs.receipts.into_iter();
        query
            .receipts
            .extend(identities.map(|it| (key.clone(), it)));
        self.tickets += 1;
        batch.waiters.push(Waiter {
            key: key.clone(),
            ticket: Ticket(self.tickets),
            message: needs.message,
            spans: spans..query.spans.len(),
            receipts: receipts..query.receipts.len(),
        });
        Ticket(self.tickets)
    }

    /// A parent looks for children after its commit, and a child for its parent after its own. So
    /// whichever commits last sees the other.
    pub fn look_again(&mut self, parent: &Key) {
        self.add_parent(parent);
        self.next.1.second_looks.push(parent.clone());
    }

    /// Those that have yet to be answered.
    pub fn second_looks(&self) -> impl Iterator<Item = &Key> {
        let failed = self.failed.as_ref().map(|(_, batch)| batch);
        let batches = failed.into_iter().chain(self.stage.running());
        batches
            .chain([&self.next.1])
            .flat_map(|it| &it.second_looks)
    }

    fn add_parent(&mut self, parent: &Key) {
        if self.parents.insert(parent.clone()) {
            self.next.0.parents.push(parent.clone());
        }
    }

    pub fn has_waiters(&self) -> bool {
        !self.next.1.waiters.is_empty()
    }

    pub fn is_failing(&self) -> bool {
        self.stage.is_failing()
    }

    pub fn is_due(&self, hurried: bool, now: Instant) -> bool {
        self.stage.is_due(hurried, now)
    }

    pub fn next_start(&self, hurried: bool, now: Instant) -> Option<Instant> {
        self.stage.next_start(hurried, now)
    }

    /// The read that failed, which goes before any other.
    pub fn retry(&mut self, now: Instant) -> Option<Query> {
        let (query, batch) = self.failed.take()?;
        self.stage.start(batch, now);
        Some(query)
    }

    /// The next read, with `pages` and perhaps the `peers`' notes, unless it has nothing to read.
    pub fn start(
        &mut self,
        pages: Vec<Page>,
        peers: bool,
        at: Time,
        now: Instant,
    ) -> Option<Query> {
        let (query, batch) = &self.next;
        if batch.waiters.is_empty() && query.parents.is_empty() && pages.is_empty() && !peers {
            return None;
        }
        let (query, batch) = mem::take(&mut self.next);
        self.parents.clear();
        self.stage.start(Batch { at, ..batch }, now);
        Some(Query {
            pages,
            peers,
            ..query
        })
    }

    /// Gives the batch, and when it began.
    pub fn succeeded(&mut self, now: Instant) -> (Batch, Instant) {
        (self.stage.end(true, now), self.stage.started())
    }

    pub fn failed(&mut self, query: Query, now: Instant) {
        self.failed = Some((query, self.stage.end(false, now)));
    }
}
