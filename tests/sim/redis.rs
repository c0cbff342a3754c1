//! Locks that expire, as the relay's script keeps them.

use std::collections::{BTreeMap, BTreeSet};

use kinrelay::lock::{Exchange, Grant};
use kinrelay::message::Key;
use kinrelay::pipeline::LockRequest;
use kinrelay::rules::Time;

use crate::plan::LEASE;

#[derive(Default)]
pub struct Redis {
    /// The holder of each lock, and when that expires.
    locks: BTreeMap<Key, (usize, Time)>,
    /// The replicas whose next call finds its connection broken.
    pub broken: BTreeSet<usize>,
}

impl Redis {
    pub fn exchange(&mut self, replica: usize, request: &LockRequest, now: Time) -> Exchange {
        self.locks.retain(|_, (_, expires)| now < *expires);
        let mut missed = false;
        for key in &request.release {
            match self.locks.get(key) {
                Some((holder, _)) if *holder == replica => _ = self.locks.remove(key),
                _ => missed = true,
            }
        }
        let take = |key: &Key| {
            let grant = match self.locks.get(key) {
                None => Grant::Taken,
                Some((holder, _)) if *holder == replica => Grant::Renewed,
                Some(_) => return Grant::Busy,
            };
            self.locks.insert(key.clone(), (replica, now + LEASE));
            grant
        };
        let grants = request.take.iter().map(take).collect();
        Exchange { grants, missed }
    }

    pub fn empty(&mut self) {
        self.locks.clear();
    }

    /// To a server that lags, and so has the old locks but not all of the new.
    pub fn fail_over(&mut self, replicas: usize, random: &mut fastrand::Rng) {
        self.locks
            .retain(|key, _| key.id().starts_with('@') || random.bool());
        self.broken.extend(0..replicas);
    }

    /// As an eviction does.
    pub fn lose_one(&mut self, random: &mut fastrand::Rng) -> Option<Key> {
        let entities = self.locks.keys().filter(|key| !key.is_event());
        let key = random.choice(Vec::from_iter(entities))?.clone();
        self.locks.remove(&key);
        Some(key)
    }
}
