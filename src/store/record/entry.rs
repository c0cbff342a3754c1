//! `kinrelay_messages.entry`. Fields never change, and variants are only added at the end.

use serde::{Deserialize, Serialize};

use super::{Record, Result};
use crate::message::Key;
use crate::message::stored::{Facts1, Facts2, stored_enum};
use crate::rules::{self, Entry, EntryId, Hold, Reply, Saved, Tries};

stored_enum!(State for rules::State: Orphan, Retry, Dead, Skipped, Delivered, Kept);
stored_enum!(Replay for rules::Replay: No, Allow, Overrule, Journal, Reread, Repair);
stored_enum!(Reason for rules::Reason:
    Deferred, Ready, Behind, MissingParent, Gap, Children, Failed, Unanswered, Unwell, Rejected,
    Exhausted, Unreadable, OrphanTimeout, Duplicate, Stale, Deleted, Conflict, Ignored, Existing,
    Accepted, Absent, Damaged, Repair,
);

#[derive(Serialize, Deserialize)]
pub(super) struct Id {
    arrived: i64,
    writer: u64,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Entry1 {
    id: Id,
    facts: Facts1,
    state: State,
    reason: Reason,
    at: i64,
    awaits: Option<Key>,
    since: i64,
    stretch: Option<i64>,
    attempts: u32,
    excused: u32,
    strikes: u32,
    last_at: i64,
    not_before: i64,
    failure: Option<(Reason, Option<u16>, String)>,
    unanswered: bool,
    maybe_applied: bool,
    /// No longer used.
    turn: Option<u64>,
    batch: Option<Id>,
    as_create: bool,
    replay: Replay,
    waived: Vec<Key>,
    parked: bool,
    size: usize,
}

#[derive(Default, Serialize, Deserialize)]
struct Entry2 {
    facts: Facts2,
    refusals: u32,
    log: Option<Log>,
    overlapped: bool,
    redelivered: bool,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Log {
    epoch: u32,
    times: Option<(i64, i64)>,
    remembered_until: i64,
    was_reset: bool,
}

impl Record for Entry {
    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let (hold, tries, facts) = (&self.hold, &self.tries, Facts1::split(&self.facts));
        let failure = tries.failure.clone();
        let first = Entry1 {
            id: self.id.into(),
            facts: facts.0,
            state: hold.state.into(),
            reason: hold.reason.into(),
            at: hold.at,
            awaits: hold.awaits.clone(),
            since: self.since,
            stretch: self.stretch,
            attempts: tries.attempts,
            excused: tries.excused,
            strikes: tries.strikes,
            last_at: tries.last_at,
            not_before: tries.not_before,
            failure: failure.map(|(reason, reply)| (reason.into(), reply.status, reply.text)),
            unanswered: tries.unanswered,
            maybe_applied: tries.maybe_applied,
            turn: None,
            batch: self.batch.map(Id::from),
            as_create: self.as_create,
            replay: self.replay.into(),
            waived: self.waived.clone(),
            parked: self.parked,
            size: self.size,
        };
        let second = Entry2 {
            facts: facts.1,
            refusals: tries.refusals,
            log: self.log.map(Log::from),
            overlapped: tries.overlapped,
            redelivered: self.redelivered,
        };
        super::encode(first, second, bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (first, second): (Entry1, Entry2) = super::decode(bytes)?;
        let failure =
            |(reason, status, text): (Reason, _, _)| (reason.into(), Reply { status, text });
        Ok(Self {
            id: first.id.into(),
            facts: first.facts.join(second.facts),
            hold: Hold {
                state: first.state.into(),
                reason: first.reason.into(),
                at: first.at,
                awaits: first.awaits,
            },
            since: first.since,
            stretch: first.stretch,
            tries: Tries {
                attempts: first.attempts,
                excused: first.excused,
                strikes: first.strikes,
                refusals: second.refusals,
                last_at: first.last_at,
                not_before: first.not_before,
                failure: first.failure.map(failure),
                unanswered: first.unanswered,
                maybe_applied: first.maybe_applied,
                overlapped: second.overlapped,
            },
            batch: first.batch.map(Id::into),
            as_create: first.as_create,
            replay: first.replay.into(),
            waived: first.waived,
            parked: first.parked,
            redelivered: second.redelivered,
            size: first.size,
            log: second.log.map(Log::into),
            message: None,
            saved: Saved::Yes,
        })
    }
}

impl From<EntryId> for Id {
    fn from(EntryId { arrived, writer }: EntryId) -> Self {
        Self { arrived, writer }
    }
}

impl From<Id> for EntryId {
    fn from(Id { arrived, writer }: Id) -> Self {
        Self { arrived, writer }
    }
}

impl From<rules::Log> for Log {
    fn from(log: rules::Log) -> Self {
        Self {
            epoch: log.epoch,
            times: log.times,
            remembered_until: log.remembered_until,
            was_reset: log.was_reset,
        }
    }
}

impl From<Log> for rules::Log {
    fn from(log: Log) -> Self {
        Self {
            epoch: log.epoch,
            times: log.times,
            remembered_until: log.remembered_until,
            was_reset: log.was_reset,
        }
    }
}
