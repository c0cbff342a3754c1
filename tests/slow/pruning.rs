//! Replicas that clear a large backlog of expired receipts while they work.

use std::time::Duration;

use crate::support::catalogue::*;
use crate::support::*;

/// `receipt` is SQL for sixteen bytes made from the number `n`.
async fn three_replicas_prune_a_million_receipts(engine: Engine, receipt: &str) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.command("migrate").await.success();
    let seed = format!(
        "INSERT INTO kinrelay_receipts (receipt, expires)
         WITH RECURSIVE thousand (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM thousand WHERE i < 999)
         SELECT {receipt}, n FROM (SELECT a.i * 1000 + b.i AS n FROM thousand a, thousand b) AS million"
    );
    scene.store.execute(&seed).await;
    assert_eq!(scene.store.count("kinrelay_receipts").await, 1_000_000);

    let relays = [(); 3].map(|()| scene.listening_relay(&format!("--redis {}", redis_url())));
    let (mut stream, mut published) = (events(usize::MAX), 0);
    eventually_within(Duration::from_secs(600), "they are pruned", async || {
        scene.queue.publish_all(stream.by_ref().take(100)).await;
        published += 100;
        scene.service.wait_for_accepted(published).await;
        let oldest = scene
            .store
            .numbers("SELECT MIN(expires) FROM kinrelay_receipts")
            .await;
        oldest[0] >= 1_000_000
    })
    .await;
    for relay in &relays {
        assert!(!relay.log().contains("WARN") && !relay.log().contains("ERROR"));
    }
    scene.finish(relays, published).await;
    assert_eq!(
        scene.store.count("kinrelay_receipts").await,
        published as i64
    );
}

#[tokio::test]
async fn on_postgres() {
    three_replicas_prune_a_million_receipts(Engine::Postgres, "decode(md5(n::text), 'hex')").await;
}

#[tokio::test]
async fn on_mysql() {
    three_replicas_prune_a_million_receipts(Engine::MySql, "UNHEX(LEFT(SHA2(n, 256), 32))").await;
}
