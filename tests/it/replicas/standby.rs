//! Relays that must not run together.

use super::replica;
use crate::support::catalogue::*;
use crate::support::*;

#[derive(Clone, Copy)]
enum End {
    Stopped,
    Killed,
}

/// A second relay, started with `second`, sends nothing until the first has ended.
async fn second_waits_for_first(scene: &Scene, first: &str, second: &str, end: End) {
    let spare = Service::tcp().await;
    let mut active = scene.listening_relay(first);
    active.wait_until_ready().await;
    let standby = scene.listening_relay(&format!("{second} --to {}", spare.url("/")));
    standby.wait_for_log("standing by").await;
    scene
        .queue
        .publish_all((0..20).map(|id| category(id, 1)))
        .await;
    active.wait_for_outcomes("accepted", 20).await;
    throughout(A_WHILE, "it stands by", async || !standby.is_ready().await).await;
    assert_eq!(standby.get("/healthz").await.status, 200);
    assert!(spare.requests().is_empty());

    match end {
        End::Stopped => active.stop().await,
        End::Killed => active.kill().await,
    }
    scene.queue.publish(category(20, 1)).await;
    spare.wait_for("category 20 v1").await;
    standby.wait_until_ready().await;
    assert_eq!(spare.requests().len(), 1);
}

async fn scene(engine: Engine) -> Scene {
    Scene::with(Queue::quorum().await, engine).await
}

#[tokio::test]
async fn without_redis_a_second_takes_over_when_the_first_stops() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql] {
        second_waits_for_first(&scene(engine).await, CATALOGUE, CATALOGUE, End::Stopped).await;
    }
}

#[tokio::test]
async fn without_redis_a_second_takes_over_when_the_first_dies() {
    second_waits_for_first(
        &scene(Engine::Postgres).await,
        CATALOGUE,
        CATALOGUE,
        End::Killed,
    )
    .await;
}

#[tokio::test]
async fn a_second_sqlite_file_on_the_same_queue_stands_by() {
    let other = Database::create(Engine::Sqlite).await;
    let second = format!("{CATALOGUE} --store {}", other.url());
    second_waits_for_first(
        &scene(Engine::Sqlite).await,
        CATALOGUE,
        &second,
        End::Stopped,
    )
    .await;
}

#[tokio::test]
async fn one_with_locks_waits_for_one_without() {
    second_waits_for_first(
        &scene(Engine::Postgres).await,
        CATALOGUE,
        &replica(),
        End::Stopped,
    )
    .await;
}

#[tokio::test]
async fn one_without_locks_waits_for_one_with() {
    second_waits_for_first(
        &scene(Engine::MySql).await,
        &replica(),
        CATALOGUE,
        End::Stopped,
    )
    .await;
}

#[tokio::test]
async fn one_with_other_lock_keys_waits() {
    let second = format!("{} --lock-key other:{{name}}:{{kind}}:{{id}}", replica());
    second_waits_for_first(
        &scene(Engine::Postgres).await,
        &replica(),
        &second,
        End::Stopped,
    )
    .await;
}

#[tokio::test]
async fn one_with_another_redis_waits() {
    let other = Server::start(ServerKind::Redis).await;
    let second = format!("{CATALOGUE} --redis {}", other.url());
    second_waits_for_first(
        &scene(Engine::Postgres).await,
        &replica(),
        &second,
        End::Stopped,
    )
    .await;
}

#[tokio::test]
async fn a_name_is_owned_across_queues() {
    let first = scene(Engine::Postgres).await;
    let second = first.with_own_queue().await;
    let mut active = first.listening_relay("");
    active.wait_until_ready().await;
    second.queue.publish_all(events(1)).await;
    let standby = second.listening_relay("");
    throughout(A_WHILE * 2, "it stands by", async || {
        !standby.is_ready().await && second.service.requests().is_empty()
    })
    .await;
    active.stop().await;
    second.finish([standby], 1).await;
}
