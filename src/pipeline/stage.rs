//! When a connection that does one batch at a time may start the next.

use std::time::{Duration, Instant};

use crate::rules::backoff::doubling;

/// While the service has a queue of work, nothing is gained by starting batches more often than
/// this, and each costs a round trip or a sync.
pub(super) const CADENCE: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

/// The wait before trying a dependency again, after `failures` in a row.
pub fn retry_wait(failures: u32) -> Duration {
    doubling(FIRST_RETRY, failures, SLOWEST_RETRY)
}

/// `B` is what is kept of a batch while that is out.
pub(super) struct Stage<B> {
    running: Option<B>,
    started: Instant,
    failures: u32,
    not_before: Instant,
}

impl<B> Stage<B> {
    pub fn new(now: Instant) -> Self {
        Self {
            running: None,
            started: now,
            failures: 0,
            not_before: now,
        }
    }

    pub fn running(&self) -> Option<&B> {
        self.running.as_ref()
    }

    /// When the last batch began.
    pub fn started(&self) -> Instant {
        self.started
    }

    /// `hurried` says that the service is short of work.
    pub fn is_due(&self, hurried: bool, now: Instant) -> bool {
        self.running.is_none() && now >= self.due(hurried)
    }

    /// When it will be due, unless it is busy or due already.
    pub fn next_start(&self, hurried: bool, now: Instant) -> Option<Instant> {
        Some(self.due(hurried)).filter(|&at| self.running.is_none() && at > now)
    }

    /// One failure may be a connection that had gone stale, which the next try replaces.
    pub fn is_failing(&self) -> bool {
        self.failures > 1
    }

    pub fn start(&mut self, batch: B, now: Instant) {
        debug_assert!(self.running.is_none());
        (self.running, self.started) = (Some(batch), now);
    }

    pub fn end(&mut self, succeeded: bool, now: Instant) -> B {
        if succeeded {
            self.failures = 0;
        } else {
            self.failures = self.failures.saturating_add(1);
            self.not_before = now + retry_wait(self.failures);
        }
        self.running.take().expect("a result follows a batch")
    }

    fn due(&self, hurried: bool) -> Instant {
        match hurried {
            true => self.not_before,
            false => self.not_before.max(self.started + CADENCE),
        }
    }
}
