//! Entity locks in Redis.

use std::time::Duration;

use crate::message::Key;

#[derive(Debug, Clone)]
pub struct Settings {
    pub ttl: Duration,
}

impl Settings {
    /// The `--lock-key` template, which relays of one name must share.
    pub fn template(&self) -> &str {
        todo!()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grant {
    /// It was free, and is now ours.
    Taken,
    /// It was ours already, and its lease starts again.
    Renewed,
    /// Someone else holds it.
    Busy,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct RedisAway(String);

/// Connects on first use, and again after an error.
pub struct Locks;

impl Locks {
    pub fn new(settings: Settings, name: &str) -> Self {
        todo!("{settings:?} {name}")
    }

    /// In one round trip, frees those of `release` that are ours, then takes or renews `take`.
    /// There is a grant for each of `take`, in its order.
    pub async fn exchange(
        &mut self,
        release: &[Key],
        take: &[Key],
    ) -> Result<Vec<Grant>, RedisAway> {
        todo!("{release:?} {take:?}")
    }

    /// Takes or renews this name's claim to use the store `ledger`, for one lease.
    /// `Busy` means that a relay of this name uses another store.
    pub async fn claim(&mut self, ledger: &str) -> Result<Grant, RedisAway> {
        todo!("{ledger}")
    }
}
