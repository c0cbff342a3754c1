//! Streams that are in order: a queue under `--order queue`, and a database's log under
//! `--consumers one`.
//!
//! Such a stream repeats itself only by going back and running on from there. Sending a replayed
//! change is therefore harmless, provided that all after it are sent too. So a change that cannot
//! be shown to be new starts a new *epoch*, in which the entity's earlier receipts do not count.

use std::cmp::Ordering;

use super::{Entry, Time};
use crate::message::{Digest, Op, Order, Source, Version};

const YEAR: Time = 365 * DAY;
pub(super) const DAY: Time = 86_400_000_000;

/// What is known of an entity's log, as of one change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Log {
    pub epoch: u32,
    /// The earliest and the latest source time of its changes.
    pub times: Option<(Time, Time)>,
    /// Until then, every one of its changes has a receipt that counts.
    pub remembered_until: Time,
    /// Its positions have been set back, so they do not order its whole history.
    pub was_reset: bool,
}

/// An entity's last change, whether that is accepted or waiting.
#[derive(Debug, Default)]
pub(super) struct Tail<'a> {
    /// `None` if the entity has had no change.
    pub log: Option<Log>,
    /// The last version that orders what follows it.
    pub mark: Option<Mark<'a>>,
    /// `None` for a delete.
    pub content: Option<Digest>,
    pub deleted: bool,
    pub is_snapshot: bool,
}

#[derive(Debug)]
pub(super) struct Mark<'a> {
    pub version: &'a Version,
    pub source: Option<Source>,
    /// When its change arrived; `None` if the version was imported.
    pub arrived: Option<Time>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    /// It has come before.
    Copy,
    /// It would leave the entity as the last change does, at the same position.
    Duplicate,
    Stale,
    /// It is out of order, and is placed and judged by its version.
    Late,
    /// It goes after all that came before it.
    InTurn(Log),
}

/// `seen` says that the entry's identity is known in the tail's epoch. A receipt that is written
/// now lasts until `remembered_until`.
pub(super) fn place(
    entry: &Entry,
    seen: bool,
    tail: &Tail,
    now: Time,
    remembered_until: Time,
) -> Place {
    let facts = &entry.facts;
    let order = tail
        .mark
        .as_ref()
        .map(|mark| entry.compare(Some(mark.version)));
    let repeats = match facts.op {
        Op::Delete => tail.deleted,
        _ => tail.content == Some(facts.content),
    };
    let (tied, positioned) = (
        order == Some(Some(Ordering::Equal)),
        facts.order == Order::Position,
    );
    // The changes of a compressed transaction share a position, and may be alike in all else.
    let may_be_twin = positioned && tied && !repeats && !tail.is_snapshot;
    if seen && !may_be_twin {
        return Place::Copy;
    }
    if tied && repeats {
        return Place::Duplicate;
    }
    let Some(mut log) = tail.log else {
        let log = Log {
            remembered_until,
            ..Log::default()
        };
        return match order {
            Some(Some(Ordering::Less)) => Place::Late,
            _ => Place::InTurn(log.after(entry)),
        };
    };
    match (order, &tail.mark) {
        (Some(Some(Ordering::Less)), Some(mark)) if is_reset(entry, tail, mark) => {
            log.was_reset = true
        }
        (Some(Some(Ordering::Less)), _) if log.was_reset || tail.is_snapshot => {
            return Place::Stale;
        }
        (Some(Some(Ordering::Less)), _) => return Place::Late,
        (Some(None), _) if facts.version.is_some() && facts.order == Order::Clock => {
            return Place::Late;
        }
        _ => {}
    }
    let ahead = positioned && order == Some(Some(Ordering::Greater)) && !log.was_reset;
    let remembered = now < log.remembered_until;
    let is_new = match (entry.source_time(), log.times) {
        (Some(time), Some((_, latest))) if time > latest => true,
        // The log may have been wound back to before the first change that came here.
        (Some(time), Some((earliest, _))) if time < earliest => false,
        _ => ahead || remembered,
    };
    if !is_new {
        (log.epoch, log.remembered_until) = (log.epoch.wrapping_add(1), 0);
    }
    Place::InTurn(log.after(entry))
}

/// Whether a change that is below `mark` was made after it all the same.
fn is_reset(entry: &Entry, tail: &Tail, mark: &Mark) -> bool {
    let (new, old) = (
        entry.facts.source.unwrap_or_default(),
        mark.source.unwrap_or_default(),
    );
    if !matches!(entry.facts.order, Order::Position | Order::Snapshot) {
        // A column of the row starts again only with the row. If this is a replay, the ledger
        // must go back with it, or the changes that follow would be sent without it.
        return tail.deleted && entry.facts.op == Op::Create;
    }
    // No shuffle reaches so far. A replay may, but then all that came after it follows.
    let far_back = (entry.facts.version.as_ref()).is_some_and(|it| it.is_files_from(mark.version));
    match (mark.source, mark.arrived) {
        (Some(_), _) => {
            let moved = new
                .server
                .zip(old.server)
                .is_some_and(|(new, old)| new != old);
            let later = |(new, old)| new > old || new == old && far_back;
            moved || new.time.zip(old.time).is_some_and(later)
        }
        // Format 1 has no source, and has a time in milliseconds for a flattened event.
        (None, Some(arrived)) => {
            let micros = mark
                .version
                .whole()
                .and_then(|ms| Time::try_from(ms).ok()?.checked_mul(1000));
            let is_time =
                micros.is_some_and(|at| (arrived - 10 * YEAR..arrived + DAY).contains(&at));
            is_time || far_back || new.time > Some(arrived)
        }
        (None, None) => false,
    }
}

impl Log {
    fn after(mut self, entry: &Entry) -> Self {
        if let Some(time) = entry.source_time() {
            let (earliest, latest) = self.times.unwrap_or((time, time));
            self.times = Some((earliest.min(time), latest.max(time)));
        }
        if entry.facts.identity.is_none() {
            self.remembered_until = 0;
        }
        self
    }
}
