//! Locks that others hold, and locks that are lost.

use std::time::Duration;

use lapin::types::AMQPValue;

use super::replica;
use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(servers: the_ledger_does_not_go_back_when_a_lease_runs_out);

async fn take_lock(key: &str) -> bool {
    ask_redis::<Option<String>>(&redis_url(), &["SET", key, "legacy", "NX", "EX", "600"])
        .await
        .is_some()
}

async fn owner(key: &str) -> Option<String> {
    ask_redis(&redis_url(), &["GET", key]).await
}

#[tokio::test]
async fn a_foreign_lock_delays_only_its_entity_and_outlasts_the_delivery_limit() {
    let queue = Queue::plan(QueueType::Quorum).argument("x-delivery-limit", AMQPValue::LongInt(3));
    let scene = Scene::with(queue.declared().await, Engine::Postgres).await;
    let key = format!("kinrelay:{}:category:0", scene.name);
    assert!(take_lock(&key).await);
    let relay = scene.listening_relay(&format!("{} --log-level debug", replica()));
    scene
        .queue
        .publish_all((0..50).map(|id| category(id, 1)))
        .await;
    scene.service.wait_for_accepted(49).await;
    throughout(Duration::from_secs(5), "the locked one waits", async || {
        scene.service.requests().len() == 49
    })
    .await;
    let nacks = relay
        .get("/metrics")
        .await
        .metric("kinrelay_nacks_total", &[]);
    assert!((1.0..=3.0).contains(&nacks), "{nacks} nacks");
    relay.wait_for_log("nacked").await;
    assert_eq!(owner(&key).await.as_deref(), Some("legacy"));

    ask_redis::<()>(&redis_url(), &["DEL", &key]).await;
    scene.finish([relay], 50).await;
    let last = scene.service.requests().pop().unwrap();
    assert_eq!(
        (&*last.label(), last.header("kinrelay-attempt")),
        ("category 0 v1", "1")
    );
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn its_lock_excludes_a_legacy_consumer_for_as_long_as_the_request_runs() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    let relay = scene.listening_relay(&format!(
        "{} --lock-ttl 2s --lock-key {}/{{kind}}/{{id}}",
        replica(),
        scene.name
    ));
    scene.queue.publish(category(7, 1)).await;
    scene.service.wait_for_requests(1).await;
    let key = format!("{}/category/7", scene.name);
    throughout(Duration::from_secs(5), "the lease is renewed", async || {
        !take_lock(&key).await
    })
    .await;
    gate.open();
    scene.finish([relay], 1).await;
    assert_eq!(owner(&key).await, None);
}

#[tokio::test]
async fn it_does_not_release_a_lock_that_has_passed_to_another() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    let relay = scene.listening_relay(&replica());
    scene.queue.publish(category(7, 1)).await;
    scene.service.wait_for_requests(1).await;
    let key = format!("kinrelay:{}:category:7", scene.name);
    ask_redis::<()>(&redis_url(), &["SET", &key, "legacy", "EX", "600"]).await;
    gate.open();
    scene.finish([relay], 1).await;
    assert_eq!(owner(&key).await.as_deref(), Some("legacy"));
}

#[tokio::test]
async fn locks_that_vanish_are_all_checked_long_before_their_renewal() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    let flags = format!("{} --lock-ttl 5m --concurrency 2 --prefetch 10", replica());
    let relay = scene.listening_relay(&flags);
    scene
        .queue
        .publish_all((0..10).map(|id| category(id, 1)))
        .await;
    let keys = Vec::from_iter((0..10).map(|id| format!("kinrelay:{}:category:{id}", scene.name)));
    scene.service.wait_for_requests(2).await;
    eventually("all are locked", async || owner(&keys[9]).await.is_some()).await;
    // At one stroke, the last passes to another holder and the rest vanish.
    let script = "redis.call('DEL', unpack(KEYS)) redis.call('SET', KEYS[10], 'legacy', 'EX', 600)";
    let words = ["EVAL", script, "10"]
        .into_iter()
        .chain(keys.iter().map(String::as_str));
    ask_redis::<()>(&redis_url(), &Vec::from_iter(words)).await;

    eventually("the locks are taken again", async || {
        owner(&keys[8]).await.is_some()
    })
    .await;
    gate.open();
    scene.service.wait_for_accepted(9).await;
    throughout(A_WHILE, "the other holder's entity waits", async || {
        scene.service.requests().len() == 9
    })
    .await;
    ask_redis::<()>(&redis_url(), &["DEL", &keys[9]]).await;
    scene.finish([relay], 10).await;
    assert_once(&scene.service.requests());
}

async fn the_ledger_does_not_go_back_when_a_lease_runs_out(engine: Engine) {
    let old = Scene::with(Queue::classic().await, engine).await;
    let new = old.with_own_queue().await;
    let flags = format!("{} --lock-ttl 2s", replica());
    let gate = Gate::default();
    old.service.answer_all(Reply::ok().behind(&gate));
    let sleeper = old.listening_relay(&flags);
    old.queue.publish(category(1, 1)).await;
    old.service.wait_for_requests(1).await;
    sleeper.freeze();
    gate.open();

    new.relay_all(&flags, [category(1, 3)]).await;
    sleeper.thaw();
    eventually("the lost lock is counted", async || {
        sleeper
            .get("/metrics")
            .await
            .metric("kinrelay_locks_lost_total", &[])
            > 0.0
    })
    .await;
    // The sleeper's request may have landed last.
    old.service.wait_for("category 1 v3").await;
    old.queue
        .publish_all([category(1, 2), category(1, 3), category(1, 4)])
        .await;
    old.service.wait_for("category 1 v4").await;
    old.drain([sleeper]).await;
    assert_eq!(
        old.service.labels(),
        ["category 1 v1", "category 1 v3", "category 1 v4"]
    );
    assert_eq!(new.service.labels(), ["category 1 v3"]);
    let (repair, first) = (&old.service.requests()[1], &new.service.requests()[0]);
    assert_eq!(repair.header("kinrelay-repair"), "true");
    assert_ne!(
        repair.header("idempotency-key"),
        first.header("idempotency-key")
    );
    let skipped = old.list("skipped").await;
    assert!(
        skipped.iter().all(|row| row["reason"] != "conflict"),
        "{skipped:?}"
    );
}

#[tokio::test]
async fn nothing_is_sent_while_redis_is_away_and_no_attempt_is_spent() {
    let scene = Scene::with(Queue::quorum().await, Engine::Postgres).await;
    let mut redis = Server::start(ServerKind::Redis).await;
    let relay = scene.listening_relay(&format!(
        "{CATALOGUE} --max-attempts 1 --redis {}",
        redis.url()
    ));
    scene.queue.publish(category(0, 1)).await;
    relay.wait_for_outcomes("accepted", 1).await;
    redis.kill().await;
    scene
        .queue
        .publish_all((0..100).map(|id| category(id, 1)))
        .await;
    eventually("it is not ready", async || !relay.is_ready().await).await;
    throughout(A_WHILE, "nothing is sent", async || {
        scene.service.requests().len() == 1
    })
    .await;

    redis.resume().await;
    scene.finish([relay], 101).await;
    assert_eq!(scene.service.count(Request::accepted), 100);
}

#[tokio::test]
async fn an_event_that_failed_beside_its_accepted_copy_is_not_tried_again() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let flags = format!(
        "{} --lock-ttl 2s --prefetch 1 --retry-delay 10ms",
        replica()
    );
    let (event, gate) = (Message::new("event", "once").id("1"), Gate::default());
    scene.service.answer_all(Reply::status(500).behind(&gate));
    let sleeper = scene.listening_relay(&flags);
    scene.queue.publish(event.clone()).await;
    scene.service.wait_for_requests(1).await;
    sleeper.freeze();

    scene.service.answer_all(Reply::ok());
    let other = scene.listening_relay(&flags);
    scene.queue.publish(event).await;
    other.wait_for_outcomes("accepted", 1).await;
    gate.open();
    sleeper.thaw();
    sleeper.wait_for_outcomes("retried", 1).await;
    scene.wait_for_list("retries", 0).await;
    scene.drain([sleeper, other]).await;
    assert_eq!(scene.service.requests().len(), 2);
}
