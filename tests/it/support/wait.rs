//! Waiting on conditions.

use std::time::{Duration, Instant};

/// How long anything may take. Only a failing test waits this long, so it can suit a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(90);

/// How long to watch for something that must not happen.
pub const A_WHILE: Duration = Duration::from_millis(700);

const POLL: Duration = Duration::from_millis(25);

/// Waits until `condition` holds. `what` completes "gave up waiting until ...".
pub async fn eventually(what: &str, condition: impl AsyncFnMut() -> bool) {
    eventually_within(PATIENCE, what, condition).await;
}

pub async fn eventually_within(
    limit: Duration,
    what: &str,
    mut condition: impl AsyncFnMut() -> bool,
) {
    let start = Instant::now();
    let polling = async {
        while !condition().await {
            // Slow conditions are asked less often, as asking may start a process.
            tokio::time::sleep((start.elapsed() / 10).clamp(POLL, POLL * 20)).await;
        }
    };
    let result = tokio::time::timeout(limit, polling).await;
    assert!(
        result.is_ok(),
        "gave up after {limit:?} waiting until {what}"
    );
}

/// Checks that `condition` keeps holding: the way to show that something does not happen.
pub async fn throughout(period: Duration, what: &str, mut condition: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < period {
        assert!(
            condition().await,
            "after {:?} it no longer held that {what}",
            start.elapsed()
        );
        tokio::time::sleep(POLL).await;
    }
}

/// Runs asynchronous cleaning from a `Drop`. Its server may be gone, so failure is ignored.
pub(super) fn clean_up<T>(work: impl AsyncFnOnce() -> T + Send) {
    std::thread::scope(|scope| {
        let cleaning = scope.spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build();
            runtime.unwrap().block_on(async {
                let _ = tokio::time::timeout(Duration::from_secs(10), work()).await;
            });
        });
        let _ = cleaning.join();
    });
}
