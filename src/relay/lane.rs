//! One entity's work in hand.

use std::collections::VecDeque;
use std::time::Instant;

use foldhash::HashMap;

use super::arrive::Share;
use crate::message::{Digest, Key, Message, Op};
use crate::rules::{Entity, Entry, EntryId, Taken, Time};

/// A change that is in memory only.
pub(super) struct Arrival {
    pub entry: Box<Entry>,
    /// A placeholder has none.
    pub share: Option<Share>,
}

/// Where the front of the line is on its way to the service.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Judging,
    /// Waiting for the other items of this batch.
    Gathered(Op, EntryId),
    /// Waiting for a request slot.
    Queued(Op),
    Sending(Op),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Lease {
    /// There is no Redis, or no other replica can have a copy of the change.
    Unneeded,
    None,
    Wanted {
        again: bool,
    },
    /// Someone else has it, and it will be tried once more.
    Contended,
    /// Taken or renewed no earlier than this.
    Held(Instant),
}

/// The stored entry for which the backlog opened a lane.
pub(super) struct Call {
    pub id: EntryId,
    pub size: usize,
    pub batch: Option<EntryId>,
    /// The parent that has arrived, where that is why.
    pub parent: Option<Key>,
}

/// Why a lane is to give up its arrivals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Shed {
    /// Another replica has the entity.
    Contended,
    /// They cannot be sent now, or must not go back to the broker.
    Stalled,
}

pub(super) struct Lane {
    /// Tells it from an earlier lane of the same entity.
    pub opened: Time,
    /// When it was last given work. What was seen of parents before that may be out of date.
    pub touched: Time,
    pub call: Option<Call>,

    /// They stay until their outcome is committed, so that a lost race can start over from them.
    pub arrivals: VecDeque<Arrival>,
    /// How many of them the entity has been given.
    pub admitted: usize,
    /// When the last delete among them arrived.
    pub last_delete: Option<EntryId>,

    /// Read under the lease, and ahead of the store by what is being committed.
    pub entity: Option<Box<Entity>>,
    /// The store is known to have nothing of it.
    pub blank: bool,
    pub was_present: bool,
    /// The epoch of each identity that has a receipt.
    pub receipts: HashMap<Digest, Option<u32>>,
    pub message: Option<(EntryId, Message)>,
    /// The answer to the last question about its children's deletes.
    pub children_held: Option<bool>,

    pub lease: Lease,
    pub phase: Phase,
    pub reading: bool,
    /// Its writes that have yet to be committed.
    pub writes: u32,
    /// The lane or lookup that its front waits for.
    pub watching: Option<Key>,

    /// The store has something that `entity` lacks.
    pub stale: bool,
    pub shed: Option<Shed>,
    /// It has nothing to do but see its writes through.
    pub leaving: bool,
    /// What the service has taken, until that is committed.
    pub taken: Option<Taken>,
    /// A lookup has found the entity, which the ledger has yet to say.
    pub found: bool,
    /// The parents for which it has asked for a placeholder.
    pub stand_ins: Vec<Key>,
}

impl Lane {
    pub fn new(opened: Time, lease: Lease) -> Self {
        Self {
            opened,
            touched: opened,
            call: None,
            arrivals: VecDeque::with_capacity(1),
            admitted: 0,
            last_delete: None,
            entity: None,
            blank: false,
            was_present: false,
            receipts: HashMap::default(),
            message: None,
            children_held: None,
            lease,
            phase: Phase::Judging,
            reading: false,
            writes: 0,
            watching: None,
            stale: false,
            shed: None,
            leaving: false,
            taken: None,
            found: false,
            stand_ins: Vec::new(),
        }
    }

    pub fn push(&mut self, entry: Entry, share: Option<Share>) {
        self.touched = entry.id.arrived;
        if entry.facts.op == Op::Delete {
            self.last_delete = Some(entry.id);
        }
        let entry = Box::new(entry);
        self.arrivals.push_back(Arrival { entry, share });
    }

    /// Has the entity read again before anything more is sent. A running request goes on.
    pub fn doubt(&mut self) {
        self.stale = true;
        if !self.is_sending() {
            (self.phase, self.watching) = (Phase::Judging, None);
        }
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.phase, Phase::Sending(_))
    }

    /// Drops what was read, and all that was made of it.
    pub fn start_over(&mut self) {
        (self.entity, self.blank) = (None, false);
        self.admitted = 0;
        self.receipts.clear();
        self.children_held = None;
        self.stale = false;
    }

    /// Whether it is known to have nothing left, in memory or in the store.
    pub fn is_spent(&self) -> bool {
        let empty = |entity: &Entity| entity.held().next().is_none();
        let idle = self.arrivals.is_empty() && self.taken.is_none() && !self.found;
        idle && self.entity.as_deref().is_some_and(empty)
    }

    pub fn front(&self) -> Option<&Entry> {
        self.entity.as_ref()?.front()
    }

    pub fn waiting(&self) -> impl Iterator<Item = &Entry> {
        self.arrivals
            .range(self.admitted..)
            .map(|arrival| &*arrival.entry)
    }

    /// Whether it has a delete in hand that arrived before `child`.
    pub fn will_delete_before(&self, child: EntryId) -> bool {
        let oldest = self.arrivals.front().map(|arrival| arrival.entry.id);
        self.last_delete
            .zip(oldest)
            .is_some_and(|(delete, oldest)| oldest <= delete && delete < child)
    }

    /// Whether the store is known to say that the service has the entity.
    pub fn is_present(&self) -> bool {
        self.entity.is_some() && self.was_present
    }
}
