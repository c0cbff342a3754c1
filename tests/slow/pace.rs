//! What can only be seen against the clock. The bounds are wide; `make bench` gives the figures.

use std::time::{Duration, Instant};

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn defaults_keep_up_with_a_thousand_messages_a_second_on_a_quorum_queue() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    let relay = scene.listening_relay("");
    relay.wait_until_ready().await;
    let mut ticks = tokio::time::interval(Duration::from_millis(100));
    let mut stream = events(15_000);
    for published in (0..15_000).step_by(100) {
        ticks.tick().await;
        let backlog = published - scene.service.count(|_| true);
        assert!(backlog < 3000, "{backlog} behind after {published}");
        scene.queue.publish_all(stream.by_ref().take(100)).await;
    }
    scene.finish([relay], 15_000).await;
}

#[tokio::test]
async fn an_idle_relay_ends_within_a_second_of_sigterm() {
    let scene = Scene::new().await;
    let mut relay = scene.listening_relay("");
    relay.wait_until_ready().await;
    let start = Instant::now();
    relay.stop().await;
    assert!(
        start.elapsed() < Duration::from_secs(1),
        "{:?}",
        start.elapsed()
    );
}
