//! Asking the service whether it has a parent that the ledger does not know.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;

use super::Relay;
use crate::message::Key;
use crate::target::Lookups;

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

struct Ask {
    state: Asked,
    since: Instant,
    ended: bool,
}

pub(super) struct Asks {
    lookups: Arc<Lookups>,
    asks: HashMap<Key, Ask>,
    queued: VecDeque<Key>,
    running: FuturesUnordered<LocalBoxFuture<'static, (Key, Result<bool, String>)>>,
}

impl Asks {
    pub fn new(lookups: Arc<Lookups>) -> Self {
        Self {
            lookups,
            asks: HashMap::default(),
            queued: VecDeque::new(),
            running: FuturesUnordered::new(),
        }
    }

    pub fn has_room(&self) -> bool {
        self.queued.len() < MAX_QUEUED / 4
    }

    /// Starts a lookup, unless one is running or has just ended.
    pub fn ask(&mut self, key: &Key, now: Instant) -> Asked {
        if !self.lookups.covers(key.kind()) {
            return Asked::No;
        }
        if let Some(ask) = self.asks.get(key) {
            return ask.state;
        }
        if self.queued.len() >= MAX_QUEUED {
            return Asked::Unsure;
        }
        self.asks.insert(
            key.clone(),
            Ask {
                state: Asked::Waiting,
                since: now,
                ended: false,
            },
        );
        self.queued.push_back(key.clone());
        Asked::Waiting
    }
}

impl Relay {
    pub(super) fn start_asks(&mut self) {
        while self.draining.is_none() && self.asks.running.len() < AT_ONCE {
            let Some(key) = self.asks.queued.pop_front() else {
                return;
            };
            let lookups = self.asks.lookups.clone();
            self.asks.running.push(Box::pin(async move {
                let answer = lookups.exists(&key).await;
                (key, answer)
            }));
        }
    }

    /// Says whether a lookup has ended.
    pub(super) fn poll_asks(&mut self, cx: &mut Context<'_>) -> bool {
        let mut any = false;
        while let Poll::Ready(Some((key, answer))) = self.asks.running.poll_next_unpin(cx) {
            any = true;
            self.observer.lookup(&key, &answer);
            let state = if answer == Ok(false) {
                Asked::No
            } else {
                Asked::Unsure
            };
            let before = self.asks.asks.insert(
                key.clone(),
                Ask {
                    state,
                    since: self.instant,
                    ended: true,
                },
            );
            let parked =
                !self.stir_watchers(&key) || before.is_some_and(|ask| ask.state != Asked::Waiting);
            match answer {
                Ok(true) => self.lane(&key).found = true,
                // Children that parked without an answer can have their placeholder now.
                Ok(false) if parked && !self.settings.placeholders.is_empty() => {
                    self.backlog.wake(key)
                }
                _ => {}
            }
        }
        any
    }

    pub(super) fn tick_asks(&mut self) {
        let mut slow = Vec::new();
        self.asks.asks.retain(|key, ask| {
            let old = self.instant >= ask.since + PATIENCE;
            if old && ask.state == Asked::Waiting {
                ask.state = Asked::Unsure;
                slow.push(key.clone());
            }
            !(old && ask.ended)
        });
        for key in slow {
            self.stir_watchers(&key);
        }
    }
}
