//! A change on its way through the relay, and where it stands.

use std::cmp::Ordering;
use std::fmt;
use std::time::Duration;

use super::{Log, Reply};
use crate::message::{Change, Digest, Facts, Key, Message, Op, Order, Version};

/// Microseconds since 1970.
pub type Time = i64;

/// The time of a row that is never due.
pub const NEVER: Time = Time::MAX;

pub fn micros(span: Duration) -> Time {
    Time::try_from(span.as_micros()).unwrap_or(NEVER)
}

/// Names an entry for good, and orders entries by arrival.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryId {
    pub arrived: Time,
    /// Random for each process, so that no two need to agree on anything.
    pub writer: u64,
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:x}-{:x}", self.arrived, self.writer)
    }
}

/// Issues ids in rising order, whatever the clock does.
#[derive(Debug)]
pub struct Ids(EntryId);

impl Ids {
    pub fn new(writer: u64) -> Self {
        Self(EntryId { arrived: 0, writer })
    }

    pub fn next(&mut self, now: Time) -> EntryId {
        self.0.arrived = now.max(self.0.arrived + 1);
        self.0
    }

    /// Where the last id stands in the order of arrival.
    pub fn last(&self) -> Time {
        self.0.arrived
    }

    /// An id that no other entry has, with the place of `id` in the order of arrival. Adding less
    /// than 2^24 to its writer gives more of them.
    pub(super) fn beside(&mut self, id: EntryId, now: Time) -> EntryId {
        let fresh = self.next(now);
        EntryId {
            writer: fresh.writer.wrapping_add((fresh.arrived as u64) << 24),
            ..id
        }
    }
}

/// The list that an operator finds a stored entry in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum State {
    Orphan,
    Retry,
    Dead,
    Skipped,
    Delivered,
    /// Accepted, and kept in case it must be sent again as a repair.
    Kept,
}

impl State {
    /// Held entries take part in the rules. The others are history.
    pub fn is_held(self) -> bool {
        matches!(
            self,
            State::Orphan | State::Retry | State::Dead | State::Kept
        )
    }
}

/// Why an entry is in its state.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Reason {
    /// Stored before it was judged.
    Deferred,
    /// Nothing holds it back but its turn.
    Ready,
    /// An earlier change of its entity is held.
    Behind,
    MissingParent,
    /// The version before it has not been accepted.
    Gap,
    /// A master's delete, whose children go first.
    Children,
    Failed,
    Unanswered,
    Unwell,
    Rejected,
    /// Out of attempts.
    Exhausted,
    Unreadable,
    OrphanTimeout,
    Duplicate,
    Stale,
    Deleted,
    Conflict,
    Ignored,
    /// A create of something that the service turned out to have.
    Existing,
    Accepted,
    /// A delete of something that the service said it did not have.
    Absent,
    /// Its stored entry or message cannot be decoded.
    Damaged,
    /// An earlier request may land after it.
    Repair,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        match self {
            Reason::Deferred => "deferred",
            Reason::Ready => "ready",
            Reason::Behind => "behind",
            Reason::MissingParent => "missing-parent",
            Reason::Gap => "gap",
            Reason::Children => "children",
            Reason::Failed => "failed",
            Reason::Unanswered => "unanswered",
            Reason::Unwell => "unwell",
            Reason::Rejected => "rejected",
            Reason::Exhausted => "exhausted",
            Reason::Unreadable => "unreadable",
            Reason::OrphanTimeout => "orphan-timeout",
            Reason::Duplicate => "duplicate",
            Reason::Stale => "stale",
            Reason::Deleted => "deleted",
            Reason::Conflict => "conflict",
            Reason::Ignored => "ignored",
            Reason::Existing => "existing",
            Reason::Accepted => "accepted",
            Reason::Absent => "absent",
            Reason::Damaged => "damaged",
            Reason::Repair => "repair",
        }
    }
}

/// Where a stored entry stands, and what will move it on.
#[derive(Debug, Clone, PartialEq)]
pub struct Hold {
    pub state: State,
    pub reason: Reason,
    /// When a retry is due, when an orphan began to wait, or when the others were settled.
    pub at: Time,
    /// The entity that the service must have: a parent, or its own while a strict sequence has
    /// yet to start.
    pub awaits: Option<Key>,
}

impl Hold {
    pub fn new(state: State, reason: Reason, at: Time) -> Self {
        Self {
            state,
            reason,
            at,
            awaits: None,
        }
    }
}

/// The requests made for an entry so far.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Tries {
    /// Failures that count towards `--max-attempts`.
    pub attempts: u32,
    /// Failures that do not.
    pub excused: u32,
    /// How often the service was unwell for this entry after accepting another.
    pub strikes: u32,
    /// Its attempts, and the failures that would have been attempts outside a pause.
    pub refusals: u32,
    pub last_at: Time,
    pub not_before: Time,
    pub failure: Option<(Reason, Reply)>,
    /// No answer has come since a try that had none, which may still be running.
    pub unanswered: bool,
    /// Some try had no answer, so the service may have this version.
    pub maybe_applied: bool,
    /// The service accepted it while another relay was sending an older change.
    pub overlapped: bool,
}

/// Why an entry is sent again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Replay {
    #[default]
    No,
    /// Send it, unless a later change has been accepted.
    Allow,
    /// Send it, whatever the ledger says.
    Overrule,
    /// Send it again, and leave the ledger's versions and lists as they are.
    Journal,
    /// Read its message again under today's flags.
    Reread,
    /// A copy of an accepted change, which leaves the ledger's versions and lists as they are.
    Repair,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub id: EntryId,
    pub facts: Facts,
    pub hold: Hold,
    /// When it arrived, or was last replayed.
    pub since: Time,
    /// Its stretch of the entity's line, within which versions decide; `None` until it is admitted.
    pub(crate) stretch: Option<i64>,
    pub tries: Tries,
    /// Shared by the items that go in one request.
    pub batch: Option<EntryId>,
    /// An update that has superseded the create.
    pub(crate) as_create: bool,
    pub replay: Replay,
    /// The parents that an operator has let it go without; its own entity stands for a gap.
    pub waived: Vec<Key>,
    /// It has been an orphan.
    pub(crate) parked: bool,
    /// The broker had given it to a consumer before.
    pub redelivered: bool,
    /// About the size of its message, in bytes.
    pub size: usize,
    /// It has taken its turn in a log, which is then as this says.
    pub(crate) log: Option<Log>,
    /// At hand only on the way into the store or to the service.
    pub message: Option<Message>,
    /// Whether the store lacks the row, has it as it is here, or has an older form of it.
    pub(crate) saved: Saved,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Saved {
    No,
    Yes,
    Changed,
    /// The row cannot be decoded, and this only stands for it.
    Damaged,
}

impl Entry {
    pub(super) fn new(id: EntryId, facts: Facts, message: Message) -> Self {
        Self {
            id,
            facts,
            hold: Hold::new(State::Retry, Reason::Deferred, id.arrived),
            since: id.arrived,
            stretch: None,
            tries: Tries::default(),
            batch: None,
            as_create: false,
            replay: Replay::No,
            waived: Vec::new(),
            parked: false,
            redelivered: false,
            size: message.size(),
            log: None,
            message: Some(message),
            saved: Saved::No,
        }
    }

    /// An anonymous event is given a key that nothing else has.
    pub fn of(change: Change, id: EntryId) -> (Key, Self) {
        let key = match change.key.is_anonymous() {
            true => Key::event(&format!("#{id}")),
            false => change.key,
        };
        (key, Self::new(id, change.facts, change.message))
    }

    pub fn is_stored(&self) -> bool {
        self.saved != Saved::No
    }

    /// Whether the service has accepted it before, and may have lost it to an older request.
    pub fn is_repair(&self) -> bool {
        self.replay == Replay::Repair || self.tries.overlapped
    }

    /// The identity to look for, and to leave, among the receipts. A counter needs none.
    pub fn receipt(&self) -> Option<Digest> {
        let identity = self.facts.identity?;
        let needed = identity.trusted || !self.has_counter();
        (self.facts.origin.is_sendable() && needed).then_some(identity.digest)
    }

    pub(super) fn identity(&self) -> Option<Digest> {
        self.facts.identity.map(|identity| identity.digest)
    }

    pub(super) fn epoch(&self) -> u32 {
        self.log.map_or(0, |log| log.epoch)
    }

    pub(super) fn source_time(&self) -> Option<Time> {
        self.facts.source?.time
    }

    /// Whether nothing can tell it from an update with the same content, which may hold only an id.
    pub(super) fn is_bare_update(&self) -> bool {
        let facts = &self.facts;
        facts.op == Op::Update && facts.version.is_none() && facts.identity.is_none()
    }

    /// Whether its order of arrival alone says what it comes after.
    pub(super) fn is_in_turn(&self) -> bool {
        self.log.is_some() || self.facts.order == Order::Queue
    }

    /// Whether its version alone tells it from every other change of its entity.
    pub fn has_counter(&self) -> bool {
        self.facts.version.is_some() && matches!(self.facts.order, Order::Counter | Order::Strict)
    }

    pub(super) fn is_strict(&self) -> bool {
        self.facts.version.is_some() && self.facts.order == Order::Strict
    }

    pub(super) fn is_let_past_gap(&self) -> bool {
        // An entity is never among its own parents.
        self.waived
            .iter()
            .any(|key| !self.facts.parents.contains(key))
    }

    /// Whether it has been queued again since it was settled or died.
    pub(super) fn is_replayed(&self) -> bool {
        self.since != self.id.arrived
    }

    /// Whether an operator has queued it again on the condition that it undoes nothing.
    pub(super) fn is_replayed_unforced(&self) -> bool {
        self.is_replayed() && matches!(self.replay, Replay::No | Replay::Allow)
    }

    pub(super) fn is_snapshot(&self) -> bool {
        self.facts.order == Order::Snapshot
    }

    /// Its version, if every change below that is older than it, whenever that change comes.
    pub(super) fn firm_version(&self) -> Option<&Version> {
        let firm = !matches!(self.facts.order, Order::Snapshot | Order::Queue);
        self.facts.version.as_ref().filter(|_| firm)
    }

    /// Its op, once it has taken over from a create.
    pub(super) fn op(&self) -> Op {
        if self.as_create {
            Op::Create
        } else {
            self.facts.op
        }
    }

    /// `None` where either has no version, or the two cannot be compared.
    pub(super) fn compare(&self, version: Option<&Version>) -> Option<Ordering> {
        let (own, other) = self.facts.version.as_ref().zip(version)?;
        match self.facts.order {
            Order::Queue => None,
            Order::Position => own.compare_positions(other),
            _ => own.compare(other),
        }
    }

    /// Whether it has the lower version or, where versions do not say, the earlier arrival.
    pub(super) fn precedes(&self, version: Option<&Version>, arrived: Time) -> bool {
        let by_version = self
            .compare(version)
            .filter(|order| !self.is_in_turn() && (order.is_lt() || !self.is_snapshot()));
        let by_version = by_version.unwrap_or(Ordering::Equal);
        by_version.then(self.id.arrived.cmp(&arrived)).is_lt()
    }

    /// Its hold while the front of its line is in `state`.
    pub(super) fn behind(&self, state: State) -> Hold {
        Hold::new(
            state,
            Reason::Behind,
            if state == State::Orphan {
                self.since
            } else {
                NEVER
            },
        )
    }

    /// Notes that the stored row is out of date.
    pub(super) fn touch(&mut self) {
        if self.saved == Saved::Yes {
            self.saved = Saved::Changed;
        }
    }

    pub(super) fn set(&mut self, hold: Hold) {
        if self.hold != hold {
            self.hold = hold;
            self.touch();
        }
    }
}
