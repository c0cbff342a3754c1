//! Counting what is held. A count reads a whole index, so it is made only for a scrape, and rests
//! in proportion to what it cost.

use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use super::read_only::ReadOnlyStore;
use crate::clock::now;
use crate::rules::{State, Time, Topic};
use crate::store::{Store, StoreError};

/// The rest after a count, as a multiple of the time that it took, and its bounds.
const REST: u32 = 200;
const REST_AFTER_FAILURE: u32 = 4;
const RESTS: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(300));
/// How long a scrape waits for a count before it makes do with the last.
const PATIENCE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone)]
pub(super) struct Shelf {
    pub state: State,
    pub entries: u64,
    /// The least [`crate::rules::Hold::at`].
    pub earliest: Option<Time>,
}

#[derive(Debug, Clone)]
pub(super) struct Count {
    pub at: Time,
    pub shelves: Vec<Shelf>,
    pub changed_version_sources: u64,
}

struct Latest {
    /// `None` while the store is away, as an old figure would pass for a true one.
    count: Option<Count>,
    rests_until: Instant,
}

pub(super) struct Census {
    wanted: Notify,
    latest: watch::Sender<Latest>,
}

impl Census {
    pub fn new() -> Self {
        Self {
            wanted: Notify::new(),
            latest: watch::Sender::new(Latest {
                count: None,
                rests_until: Instant::now(),
            }),
        }
    }

    pub async fn count(&self) -> Option<Count> {
        let mut latest = self.latest.subscribe();
        if latest.borrow().rests_until <= Instant::now() {
            self.wanted.notify_one();
            _ = timeout(PATIENCE, latest.changed()).await;
        }
        latest.borrow().count.clone()
    }

    /// Makes the counts that are wanted. Never returns.
    pub async fn keep(&self, read_only: &mut ReadOnlyStore) {
        loop {
            self.wanted.notified().await;
            if self.latest.borrow().rests_until > Instant::now() {
                continue;
            }
            let store = read_only.store().await;
            let started = Instant::now();
            // The pipeline reports a store that is away.
            let count = async { count(store?).await }.await.ok();
            let multiple = if count.is_some() {
                REST
            } else {
                REST_AFTER_FAILURE
            };
            let rest = (started.elapsed() * multiple).clamp(RESTS.0, RESTS.1);
            let rests_until = Instant::now() + rest;
            self.latest.send_replace(Latest { count, rests_until });
        }
    }
}

async fn count(store: &mut Store) -> Result<Count, StoreError> {
    let (at, mut shelves) = (now(), Vec::new());
    for state in [State::Orphan, State::Retry, State::Dead] {
        let first = store.page(state, None, 1).await?.pop();
        let entries = match first {
            Some(_) => store.count(state).await?,
            None => 0,
        };
        shelves.push(Shelf {
            state,
            entries,
            earliest: first.map(|stored| stored.entry.hold.at),
        });
    }
    Ok(Count {
        at,
        shelves,
        changed_version_sources: store.count_notes(Topic::FormerVersionSource).await?,
    })
}
