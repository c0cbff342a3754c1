//! A connection that does one batch at a time.

use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::rules::backoff::doubling;

/// While the service has a queue of work, nothing is gained by starting batches more often than
/// this, and each costs a round trip or a sync.
pub(super) const CADENCE: Duration = Duration::from_millis(20);
const FIRST_RETRY: Duration = Duration::from_millis(20);
const SLOWEST_RETRY: Duration = Duration::from_secs(1);

/// The wait before trying a dependency again, after `failures` in a row.
pub(super) fn retry_wait(failures: u32) -> Duration {
    doubling(FIRST_RETRY, failures, SLOWEST_RETRY)
}

type Work<C, B, R> = LocalBoxFuture<'static, (C, B, R)>;

/// `C` is the connection, `B` a batch and `R` what comes of it. A batch is given back with its
/// result, so that one that failed can be tried again.
pub(super) struct Stage<C, B, R, E> {
    idle: Option<C>,
    busy: Option<Work<C, B, Result<R, E>>>,
    failures: u32,
    started: Instant,
}

impl<C: 'static, B: 'static, R: 'static, E: 'static> Stage<C, B, R, E> {
    pub fn new(connection: C) -> Self {
        Self {
            idle: Some(connection),
            busy: None,
            failures: 0,
            started: Instant::now(),
        }
    }

    pub fn is_idle(&self) -> bool {
        self.idle.is_some()
    }

    /// Whether to start a batch now. `hurried` says that the service is short of work.
    pub fn is_due(&self, hurried: bool, now: Instant) -> bool {
        self.is_idle() && (hurried || now >= self.started + CADENCE)
    }

    /// When it will be due though nobody hurries it, unless it is busy or due already.
    pub fn next_due(&self, now: Instant) -> Option<Instant> {
        Some(self.started + CADENCE).filter(|&at| self.is_idle() && at > now)
    }

    /// One failure may be a connection that had gone stale, which the next try replaces.
    pub fn is_failing(&self) -> bool {
        self.failures > 1
    }

    /// Does nothing unless it is idle. After a failure, the work waits a little before it begins.
    pub fn start(
        &mut self,
        batch: B,
        work: impl AsyncFnOnce(&mut C, &B) -> Result<R, E> + 'static,
    ) {
        let Some(mut connection) = self.idle.take() else {
            return;
        };
        let failures = self.failures;
        self.started = Instant::now();
        self.busy = Some(Box::pin(async move {
            if failures > 0 {
                tokio::time::sleep(retry_wait(failures)).await;
            }
            let result = work(&mut connection, &batch).await;
            (connection, batch, result)
        }));
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Option<(B, Result<R, E>)> {
        let Poll::Ready((connection, batch, result)) = self.busy.as_mut()?.poll_unpin(cx) else {
            return None;
        };
        self.failures = if result.is_ok() {
            0
        } else {
            self.failures.saturating_add(1)
        };
        (self.idle, self.busy) = (Some(connection), None);
        Some((batch, result))
    }

    pub fn into_idle(self) -> Option<C> {
        self.idle
    }
}
