//! What the service is known to have of one entity.

use std::cmp::Ordering;

use super::log::DAY;
use super::{Doubt, Entry, EntryId, Log, Reason, Replay, Time};
use crate::message::{Digest, Key, Op, Order, Origin, Source, Version};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Unknown = 0,
    /// Imported or looked up: the service has it, with a content that the relay never saw.
    Assumed = 1,
    Placeholder = 2,
    Live = 3,
    Deleted = 4,
}

impl Standing {
    /// Whether children may be sent.
    pub fn is_present(self) -> bool {
        matches!(
            self,
            Standing::Assumed | Standing::Placeholder | Standing::Live
        )
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Standing::Unknown => "unknown",
            Standing::Assumed => "assumed",
            Standing::Placeholder => "placeholder",
            Standing::Live => "live",
            Standing::Deleted => "deleted",
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Ledger {
    /// Rises with every write to this row or to the entity's judged entries; 0 before the first.
    pub revision: i64,
    pub standing: Standing,
    pub version: Option<Version>,
    /// The last change was a delete with no version or a row of a snapshot, so
    /// `version` is that of the change before.
    pub undated: bool,
    /// The content of the first create seen.
    pub first: Option<Digest>,
    /// The content of the last create or update accepted.
    pub last: Option<Digest>,
    pub accepted: u64,
    /// How often the service may have been changed otherwise: by a placeholder, a journal's copy,
    /// a repair or a request in doubt.
    pub resent: u64,
    pub doubts: Vec<Doubt>,
    /// When repairs were last queued.
    pub repaired: Time,
    /// When the last accepted change arrived.
    pub arrived: Time,
    /// When it was accepted, or the last of the child rows that it caused was made.
    pub updated: Time,
    /// The master whose list it was last in.
    pub master: Option<Key>,
    /// The children that its lists name, with the content of each.
    pub children: Vec<(Key, Digest)>,
    /// The first and last ids of its latest runs of child deletes, which its own delete waits for.
    pub removals: Vec<(EntryId, EntryId)>,
    /// Of the change that gave it its version.
    pub source: Option<Source>,
    /// As of the last change that took its turn in a log and has left the line.
    pub log: Option<Log>,
    /// How many changes have been stale since the last that was accepted.
    pub stale: u32,
    /// The last change was a delete that met a 404, and may have done nothing.
    pub absent: bool,
    /// A record that cannot be decoded. It stays as it is, and only the revision and the standing
    /// are known.
    pub damaged: Option<Box<[u8]>>,
}

/// Such a version would make every real change stale until its day had come.
pub(super) fn is_in_future(version: &Version, now: Time) -> bool {
    version.time().is_some_and(|time| time > now + DAY)
}

impl Ledger {
    /// Rises whenever the service may have applied a change.
    pub(super) fn sequence(&self) -> u64 {
        self.accepted.wrapping_add(self.resent)
    }

    /// Whether the service has accepted a later change than `entry`.
    pub(super) fn has_passed(&self, entry: &Entry) -> bool {
        let after_snapshot = self.undated && self.standing != Standing::Deleted;
        entry.precedes(self.version.as_ref(), self.arrived)
            || after_snapshot && entry.precedes(None, self.arrived)
    }

    /// Takes `version` if that is higher, and says whether it did.
    pub(super) fn raise(&mut self, version: Option<&Version>) -> bool {
        let higher = |new: &&Version| {
            self.version
                .as_ref()
                .is_none_or(|old| new.compare(old) == Some(Ordering::Greater))
        };
        let Some(version) = version.filter(higher) else {
            return false;
        };
        self.version = Some(version.clone());
        true
    }

    /// `entry` has left the line, accepted or dead.
    pub(super) fn follow_log(&mut self, entry: &Entry) {
        if entry.log.is_some() && !entry.is_replayed() {
            self.log = entry.log;
        }
    }

    /// Records that the service has taken `entry`.
    pub(super) fn accept(&mut self, entry: &Entry, now: Time) {
        let facts = &entry.facts;
        let revived = self.standing == Standing::Deleted && facts.op == Op::Create;
        self.standing = match (&facts.origin, facts.op) {
            (Origin::Placeholder, _) if self.standing.is_present() => self.standing,
            (Origin::Placeholder, _) => Standing::Placeholder,
            (_, Op::Delete) => Standing::Deleted,
            _ => Standing::Live,
        };
        self.absent = matches!(entry.tries.failure, Some((Reason::Absent, _)));
        self.updated = self.updated.max(now);
        if entry.replay == Replay::Journal || facts.origin == Origin::Placeholder {
            self.resent += 1;
            return;
        }
        self.accepted += 1;
        self.follow_log(entry);
        self.arrived = entry.id.arrived;
        self.undated = facts.op == Op::Delete && facts.version.is_none() || entry.is_snapshot();
        if let Origin::Listed { master } = &facts.origin {
            self.master = Some(master.clone());
        }
        // An operator's replay of a lower version moves the ledger back in one case: a create over
        // a tombstone, which says that the counter has restarted.
        let lower = entry.compare(self.version.as_ref()) == Some(Ordering::Less);
        let follows = entry.is_in_turn() && !entry.is_replayed();
        if lower && !revived && !follows {
            return;
        }
        let version = entry.firm_version().filter(|it| !is_in_future(it, now));
        if version.is_some() || facts.order == Order::Queue {
            (self.version, self.source) = (version.cloned(), facts.source);
        }
        if facts.op != Op::Delete {
            self.last = Some(facts.content);
        }
    }
}
