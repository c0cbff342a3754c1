//! What is known of parents, and which task waits in memory for which.

use std::collections::BTreeSet;
use std::iter::successors;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use foldhash::fast::FixedState;

use super::lookups::Lookups;
use super::stage::CADENCE;
use crate::message::Key;
use crate::rules::{Standing, Time};

/// A cached standing serves the changes that had arrived when it was read, if they are judged about
/// this soon. It outlasts the wait for the next read, which may be for a child's other parent. Under
/// load, longer would only make the map too large for the processor's cache.
const CACHE_LIFE: Duration = CADENCE.saturating_add(Duration::from_millis(10));

struct Cached {
    standing: Standing,
    /// It was true at this point in the relay's ids, or later.
    at: Time,
    noted: Instant,
}

pub(super) struct Parents {
    pub lookups: Lookups,
    cache: HashMap<Key, Cached>,
    purged: Option<Instant>,
    /// The task or lookup that each task waits for, and the reverse.
    awaits: HashMap<Key, Key>,
    waiters: HashMap<Key, Vec<Key>>,
}

impl Parents {
    pub fn new(looked_up: BTreeSet<String>, hasher: &FixedState) -> Self {
        Self {
            lookups: Lookups::new(looked_up, hasher),
            cache: HashMap::default(),
            purged: None,
            awaits: HashMap::default(),
            waiters: HashMap::default(),
        }
    }

    pub fn note(&mut self, key: &Key, standing: Standing, at: Time, noted: Instant) {
        if self.cache.get(key).is_none_or(|known| known.at < at) {
            let cached = Cached {
                standing,
                at,
                noted,
            };
            self.cache.insert(key.clone(), cached);
        }
    }

    /// Unless it was read before `since`.
    pub fn standing(&self, key: &Key, since: Time) -> Option<Standing> {
        let cached = self.cache.get(key).filter(|cached| cached.at >= since);
        cached.map(|cached| cached.standing)
    }

    /// Only between reads, as a newer standing is what keeps the answer of an earlier read out. One
    /// that children wait on is kept, or a slow store and a slow lookup could outlast each other.
    pub fn purge(&mut self, now: Instant) {
        if self.purged.is_none_or(|at| now >= at + CACHE_LIFE) {
            self.purged = Some(now);
            let waiters = &self.waiters;
            (self.cache).retain(|key, it| now < it.noted + CACHE_LIFE || waiters.contains_key(key));
        }
    }

    /// Has `child` wait for `parent`, unless that is waiting for it. One parent at a time will do.
    /// Says whether it waits.
    pub fn wait(&mut self, child: &Key, parent: &Key) -> bool {
        if self.awaits.contains_key(child) {
            return true;
        }
        if self.waiters.contains_key(child) && self.chain(parent).skip(1).any(|it| it == child) {
            return false;
        }
        self.awaits.insert(child.clone(), parent.clone());
        let waiters = self.waiters.entry(parent.clone()).or_default();
        waiters.push(child.clone());
        true
    }

    pub fn stop_waiting(&mut self, child: &Key) {
        if !self.awaits.is_empty() {
            self.awaits.remove(child);
        }
    }

    /// Gives the tasks that were waiting for `parent`.
    pub fn release(&mut self, parent: &Key) -> Vec<Key> {
        let mut waiters = self.waiters.remove(parent).unwrap_or_default();
        waiters.retain(|child| {
            self.awaits.get(child) == Some(parent) && self.awaits.remove(child).is_some()
        });
        waiters
    }

    /// `key`, what it waits for, and so on. A task that waits for its own lookup ends it.
    pub fn chain<'a>(&'a self, key: &'a Key) -> impl Iterator<Item = &'a Key> {
        let next = |last: &&'a Key| self.awaits.get(*last).filter(|next| next != last);
        successors(Some(key), next).take(self.awaits.len() + 1)
    }
}
