//! Getting and keeping the right to run under a name.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::lock::{Grant, Locks};
use crate::observe::{Observer, Part};
use crate::store::{Claim, Store, Tenure};

/// How often a relay that stands by tries again.
const STANDBY: Duration = Duration::from_millis(250);

/// An unbroken stretch of holding the name.
#[derive(Debug, Clone, Copy, Default)]
pub(super) enum Term {
    #[default]
    None,
    Until(u64, Instant),
    /// By a lock on the store's file, which lasts as long as the process.
    ForGood,
}

impl Term {
    /// Its number, if it lasts.
    pub fn at(&self, now: Instant) -> Option<u64> {
        match *self {
            Term::Until(number, end) if now < end => Some(number),
            Term::ForGood => Some(0),
            _ => None,
        }
    }
}

pub(super) struct Tenant {
    store: Store,
    tenure: Tenure,
    /// With Redis, the relays of a name must also agree on their store.
    locks: Option<Locks>,
    lease: Duration,
    file: Option<File>,
    joined: bool,
    term: watch::Sender<Term>,
    observer: Arc<Observer>,
}

impl Tenant {
    pub fn new(
        store: Store,
        tenure: Tenure,
        locks: Option<Locks>,
        lease: Duration,
        observer: Arc<Observer>,
    ) -> Self {
        Self {
            store,
            tenure,
            locks,
            lease,
            file: None,
            joined: false,
            term: watch::Sender::default(),
            observer,
        }
    }

    pub fn watch(&self) -> watch::Receiver<Term> {
        self.term.subscribe()
    }

    /// Never returns.
    pub async fn hold(&mut self) {
        for number in 1.. {
            let asked = Instant::now();
            // A connection that has gone silent must leave time to try another.
            let claim = timeout(self.lease.max(Duration::from_secs(3)) / 3, self.claim()).await;
            let claim =
                claim.unwrap_or_else(|_| Err("no answer from the store or Redis".to_owned()));
            let current = self.term.borrow().at(Instant::now());
            if claim.is_ok() || current.is_none() {
                self.observer.obstacle(Part::Name, claim.clone().err());
            }
            match claim {
                Ok(true) => {
                    self.term.send_replace(Term::ForGood);
                    return std::future::pending().await;
                }
                Ok(false) => {
                    // The last part of the lease is left for requests to end in.
                    self.term.send_replace(Term::Until(
                        current.unwrap_or(number),
                        asked + self.lease * 4 / 5,
                    ));
                    sleep(self.lease / 4).await;
                }
                Err(_) => sleep(STANDBY).await,
            }
        }
    }

    /// Says whether the claim is for good, or why there is none.
    async fn claim(&mut self) -> Result<bool, String> {
        let name = self.store.settings().name.clone();
        let refused = |holder| format!("standing by, as the name {name:?} is held by {holder}");
        let away = |error| format!("the store is away: {error}");
        if self.file.is_none() {
            match self
                .store
                .lock_file(&self.tenure)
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
                .lease(&self.tenure, Duration::ZERO)
                .await
                .map(|_| true)
                .map_err(away);
        }
        let redis_away = |error| format!("Redis is away: {error}");
        // Relays that hold the name renew their claim in their Redis, so a newcomer to the same one
        // finds it. Once it has joined, a missing claim only means that Redis was emptied.
        if let Some(locks) = self.locks.as_mut().filter(|_| !self.joined)
            && self.store.is_leased(&self.tenure).await.map_err(away)?
            && !locks.is_claimed().await.map_err(redis_away)?
        {
            // One that has only just started takes the name a moment before it makes its claim.
            sleep(STANDBY).await;
            if !locks.is_claimed().await.map_err(redis_away)? {
                return Err(refused("relays with another Redis".to_owned()));
            }
        }
        let claim = self.store.lease(&self.tenure, self.lease).await;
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

    /// Lets a relay that stands by take over at once.
    pub async fn leave(mut self) {
        if matches!(*self.term.borrow(), Term::Until(..)) && self.locks.is_none() {
            _ = timeout(
                Duration::from_millis(500),
                self.store.lease(&self.tenure, Duration::ZERO),
            )
            .await;
        }
        self.store.close().await;
    }
}
