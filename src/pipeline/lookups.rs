//! Asking the service whether it has a parent that the ledger does not know.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

use super::Map;
use crate::message::Key;

const AT_ONCE: usize = 16;
/// Past this, a child parks unasked, and the sweep asks later.
const MAX_QUEUED: usize = 4096;
/// How long children wait in memory for an answer, and how long one serves those that follow.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Asked {
    Waiting,
    /// The service does not have it, or there is no way to ask.
    No,
    /// The lookup failed or is slow, or its yes has yet to be recorded.
    Unsure,
}

struct Lookup {
    state: Asked,
    since: Instant,
    ended: bool,
}

pub(super) struct Lookups {
    kinds: BTreeSet<String>,
    lookups: Map<Key, Lookup>,
    queued: VecDeque<Key>,
    running: usize,
}

impl Lookups {
    pub fn new(kinds: BTreeSet<String>, hasher: &FixedState) -> Self {
        Self {
            kinds,
            lookups: Map::with_hasher(hasher.clone()),
            queued: VecDeque::new(),
            running: 0,
        }
    }

    pub fn has_room(&self) -> bool {
        self.queued.len() < MAX_QUEUED / 4
    }

    /// Queues a lookup, unless one is running or has just ended.
    pub fn ask(&mut self, key: &Key, now: Instant) -> Asked {
        if !self.kinds.contains(key.kind()) {
            return Asked::No;
        }
        if let Some(lookup) = self.lookups.get(key) {
            return lookup.state;
        }
        if self.queued.len() >= MAX_QUEUED {
            return Asked::Unsure;
        }
        self.set(key, Asked::Waiting, now);
        self.queued.push_back(key.clone());
        Asked::Waiting
    }

    pub fn start(&mut self) -> Option<Key> {
        let key = self.queued.pop_front_if(|_| self.running < AT_ONCE)?;
        self.running += 1;
        Some(key)
    }

    /// Gives what was known until now.
    pub fn end(&mut self, key: &Key, state: Asked, now: Instant) -> Option<Asked> {
        self.running -= 1;
        self.set(key, state, now)
    }

    /// Gives the lookups that have become too slow to wait for.
    pub fn tick(&mut self, now: Instant) -> Vec<Key> {
        let mut slow = Vec::new();
        self.lookups.retain(|key, lookup| {
            let old = now >= lookup.since + PATIENCE;
            if old && lookup.state == Asked::Waiting {
                lookup.state = Asked::Unsure;
                slow.push(key.clone());
            }
            !(old && lookup.ended)
        });
        slow
    }

    fn set(&mut self, key: &Key, state: Asked, since: Instant) -> Option<Asked> {
        let lookup = Lookup {
            state,
            since,
            ended: state != Asked::Waiting,
        };
        self.lookups.insert(key.clone(), lookup).map(|it| it.state)
    }
}
