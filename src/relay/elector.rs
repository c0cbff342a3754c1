//! Getting and keeping the right to run under a name.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::lock::{Grant, Locks};
use crate::observe::{Observer, Part};
use crate::store::{Claim, LeaseKind, Store};

/// How often a relay that stands by tries again.
const STANDBY: Duration = Duration::from_millis(250);

/// An unbroken stretch of holding the name.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Epoch {
    #[default]
    None,
    /// Under `--consumers one`, it is another's turn to have the name alone.
    Standby,
    Until(u64, Instant),
    /// By a lock on the store's file, which needs no renewal.
    ForGood(u64),
}

impl Epoch {
    /// Its number, if it lasts.
    pub fn at(&self, now: Instant) -> Option<u64> {
        match *self {
            Epoch::Until(number, end) if now < end => Some(number),
            Epoch::ForGood(number) => Some(number),
            _ => None,
        }
    }
}

/// Why a relay does not have the name.
enum Denial {
    /// Like this relay, the holder runs alone.
    Peer(String),
    Other(String),
}

impl From<String> for Denial {
    fn from(cause: String) -> Self {
        Self::Other(cause)
    }
}

pub(super) struct Elector {
    store: Store,
    lease_kind: LeaseKind,
    /// With Redis, the relays of a name must also agree on their store.
    locks: Option<Locks>,
    lease: Duration,
    file: Option<File>,
    joined: bool,
    /// Where relays take turns: whether this one is to have the name, or leave it to a fitter one.
    wanted: Option<watch::Receiver<bool>>,
    epoch: watch::Sender<Epoch>,
    observer: Arc<Observer>,
}

impl Elector {
    pub fn new(
        store: Store,
        lease_kind: LeaseKind,
        locks: Option<Locks>,
        lease: Duration,
        observer: Arc<Observer>,
    ) -> Self {
        Self {
            store,
            lease_kind,
            locks,
            lease,
            file: None,
            joined: false,
            wanted: None,
            epoch: watch::Sender::default(),
            observer,
        }
    }

    pub fn watch(&self) -> watch::Receiver<Epoch> {
        self.epoch.subscribe()
    }

    /// From now on a relay that waits for a peer is ready, and has the name only while it is wanted.
    pub fn take_turns(&mut self) -> watch::Sender<bool> {
        let sender = watch::Sender::new(true);
        self.wanted = Some(sender.subscribe());
        sender
    }

    /// Never returns.
    pub async fn hold(&mut self) {
        for number in 1.. {
            if self.is_unwanted() {
                self.resign().await;
                sleep(STANDBY).await;
                continue;
            }
            let asked = Instant::now();
            // A connection that has gone silent must leave time to try another.
            let claim = timeout(self.lease.max(Duration::from_secs(3)) / 3, self.claim()).await;
            let silence = || Denial::Other("no answer from the store or Redis".to_owned());
            let claim = match claim.unwrap_or_else(|_| Err(silence())) {
                Err(Denial::Peer(_)) if self.wanted.is_some() => {
                    self.stand_by();
                    sleep(STANDBY).await;
                    continue;
                }
                claim => claim.map_err(|(Denial::Peer(cause) | Denial::Other(cause))| cause),
            };
            let current = self.epoch.borrow().at(Instant::now());
            if claim.is_ok() || current.is_none() {
                self.observer.obstacle(Part::Name, claim.clone().err());
            }
            match claim {
                Ok(true) => {
                    self.epoch.send_replace(Epoch::ForGood(number));
                    self.until_unwanted().await;
                }
                Ok(false) => {
                    // The last part of the lease is left for requests to end in.
                    self.epoch.send_replace(Epoch::Until(
                        current.unwrap_or(number),
                        asked + self.lease * 4 / 5,
                    ));
                    _ = timeout(self.lease / 4, self.until_unwanted()).await;
                }
                Err(_) => {
                    if matches!(*self.epoch.borrow(), Epoch::Standby) {
                        self.epoch.send_replace(Epoch::None);
                    }
                    sleep(STANDBY).await;
                }
            }
        }
    }

    fn is_unwanted(&self) -> bool {
        let wanted = self.wanted.as_ref();
        self.locks.is_none() && wanted.is_some_and(|wanted| !*wanted.borrow())
    }

    async fn until_unwanted(&mut self) {
        if let Some(wanted) = self.wanted.as_mut().filter(|_| self.locks.is_none())
            && wanted.wait_for(|wanted| !wanted).await.is_ok()
        {
            return;
        }
        std::future::pending().await
    }

    fn stand_by(&self) -> Epoch {
        self.observer.obstacle(Part::Name, None);
        let before = self.epoch.send_replace(Epoch::Standby);
        if !matches!(before, Epoch::Standby) {
            tracing::info!("standing by, and ready to take over the name");
        }
        before
    }

    async fn resign(&mut self) {
        let epoch = self.stand_by();
        self.release(epoch).await;
    }

    /// Lets a relay that stands by take over at once.
    async fn release(&mut self, epoch: Epoch) {
        if matches!(epoch, Epoch::Until(..)) && self.locks.is_none() {
            let releasing = self.store.lease(&self.lease_kind, Duration::ZERO);
            _ = timeout(Duration::from_millis(500), releasing).await;
        }
        self.file = None;
    }

    /// Says whether the claim is for good, or why there is none.
    async fn claim(&mut self) -> Result<bool, Denial> {
        let name = self.store.settings().name.clone();
        let sole = self.locks.is_none();
        let embedded = self.store.settings().location.file().is_some();
        let refused = |holder: String| {
            let cause = format!("standing by, as the name {name:?} is held by {holder}");
            match sole && (embedded || LeaseKind::is_sole(&holder)) {
                true => Denial::Peer(cause),
                false => Denial::Other(cause),
            }
        };
        let away = |error| Denial::Other(format!("the store is away: {error}"));
        if self.file.is_none() {
            match self
                .store
                .lock_file(&self.lease_kind)
                .map_err(|error| error.to_string())?
            {
                Some(Claim::Locked(file)) => self.file = Some(file),
                Some(Claim::Refused(holder)) => return Err(refused(holder)),
                _ => {}
            }
        }
        if self.file.is_some() && self.locks.is_none() {
            // Commands find the relay by its name.
            return self
                .store
                .lease(&self.lease_kind, Duration::ZERO)
                .await
                .map(|_| true)
                .map_err(away);
        }
        let redis_away = |error| Denial::Other(format!("Redis is away: {error}"));
        // Relays that hold the name renew their claim in their Redis, so a newcomer to the same one
        // finds it. Once it has joined, a missing claim only means that Redis was emptied.
        if let Some(locks) = self.locks.as_mut().filter(|_| !self.joined)
            && self.store.is_leased(&self.lease_kind).await.map_err(away)?
            && !locks.is_claimed().await.map_err(redis_away)?
        {
            // One that has only just started takes the name a moment before it makes its claim.
            sleep(STANDBY).await;
            if !locks.is_claimed().await.map_err(redis_away)? {
                return Err(refused("relays with another Redis".to_owned()));
            }
        }
        let claim = self.store.lease(&self.lease_kind, self.lease).await;
        self.joined |= matches!(claim, Ok(Claim::Leased { .. }));
        match (claim.map_err(away)?, &mut self.locks) {
            (Claim::Refused(holder), _) => Err(refused(holder)),
            (Claim::Leased { ledger }, Some(locks)) => match locks.claim(&ledger).await {
                Ok(Grant::Busy) => Err(refused(
                    "a relay with the same Redis and another store".to_owned(),
                )),
                Ok(_) => Ok(false),
                Err(error) => Err(redis_away(error)),
            },
            _ => Ok(false),
        }
    }

    pub async fn leave(mut self) {
        let epoch = *self.epoch.borrow();
        self.release(epoch).await;
        self.store.close().await;
    }
}
