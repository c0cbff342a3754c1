//! Connections between uses.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::task::AbortOnDropHandle;

/// Holds no more than were once in use together, and drops each that has rested for `limit`.
pub struct Idle<T> {
    limit: Duration,
    shelf: Arc<Mutex<Shelf<T>>>,
}

struct Shelf<T> {
    /// With the time to drop each; the oldest first.
    resting: VecDeque<(Instant, T)>,
    /// Runs only while something rests.
    sweeper: Option<AbortOnDropHandle<()>>,
}

impl<T: Send + 'static> Idle<T> {
    pub fn new(limit: Duration) -> Self {
        let shelf = Arc::new(Mutex::new(Shelf {
            resting: VecDeque::new(),
            sweeper: None,
        }));
        Self { limit, shelf }
    }

    /// The one that was used last, so that those beyond need run out.
    pub fn take(&self) -> Option<T> {
        let (expiry, connection) = self.shelf.lock().resting.pop_back()?;
        (Instant::now() < expiry).then_some(connection)
    }

    pub fn put(&self, connection: T) {
        let expiry = Instant::now() + self.limit;
        let mut shelf = self.shelf.lock();
        shelf.resting.push_back((expiry, connection));
        shelf.sweeper.get_or_insert_with(|| {
            AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(&self.shelf))))
        });
    }
}

async fn sweep<T>(shelf: Weak<Mutex<Shelf<T>>>) {
    let next_expiry = move || {
        let shelf = shelf.upgrade()?;
        let (mut shelf, now) = (shelf.lock(), Instant::now());
        shelf.resting.retain(|(expiry, _)| now < *expiry);
        if shelf.resting.is_empty() {
            shelf.sweeper = None;
        }
        shelf.resting.front().map(|(expiry, _)| *expiry)
    };
    while let Some(expiry) = next_expiry() {
        sleep_until(expiry).await;
    }
}

impl<T> fmt::Debug for Idle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} idle", self.shelf.lock().resting.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_rests_too_long_is_dropped_unasked() {
        let second = Duration::from_secs(1);
        let (idle, connection) = (Idle::new(second * 2), Arc::new(()));
        for _ in 0..2 {
            idle.put(connection.clone());
            tokio::time::sleep(second).await;
            idle.put(idle.take().unwrap());
            tokio::time::sleep(second * 3 / 2).await;
            assert_eq!(Arc::strong_count(&connection), 2);
            tokio::time::sleep(second).await;
            assert_eq!(Arc::strong_count(&connection), 1);
        }
    }
}
