//! Outages long enough for any backoff to reach its limit, and servers that crash.

use std::time::Duration;

use lapin::types::AMQPValue;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn a_broker_that_comes_ninety_seconds_late_is_found() {
    let mut broker = Server::start(ServerKind::RabbitMq).await;
    let queue = Queue::plan(QueueType::Classic)
        .on(broker.url())
        .declared()
        .await;
    let scene = Scene::with(queue, Engine::Sqlite).await;
    scene.queue.publish_all(events(10)).await;
    broker.stop().await;

    let relay = scene.listening_relay("");
    throughout(Duration::from_secs(90), "it is not ready", async || {
        !relay.is_ready().await
    })
    .await;
    assert!(relay.log().lines().count() < 30);
    broker.resume().await;
    relay.wait_until_ready().await;
    scene.finish([relay], 10).await;
}

#[tokio::test]
async fn a_service_that_fails_for_a_minute_gets_few_probes_and_then_everything() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    scene.service.answer_all(Reply::status(503));
    scene.queue.publish_all(events(1000)).await;
    let relay = scene.listening_relay("--max-attempts 1");
    throughout(Duration::from_secs(60), "probes are few", async || {
        scene.service.count(|_| true) < 100
    })
    .await;

    scene.service.answer_all(Reply::ok());
    scene.finish([relay], 1000).await;
    assert_eq!(scene.service.count(Request::accepted), 1000);
}

#[tokio::test]
async fn more_failing_messages_than_any_prefetch_do_not_wedge_the_queue() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    scene
        .service
        .answer_with(|request| Reply::status(if request.text() == "good" { 200 } else { 500 }));
    scene
        .queue
        .publish_all(events(1500).chain([Message::new("event", "good")]))
        .await;
    let _relay = scene.relay("");
    scene.service.wait_for("good").await;
    scene.wait_for_list("retries", 1500).await;
}

#[tokio::test]
async fn a_database_that_crashes_in_mid_stream_loses_nothing() {
    for (kind, engine) in [
        (ServerKind::Postgres, Engine::Postgres),
        (ServerKind::MySql, Engine::MySql),
    ] {
        let mut server = Server::start(kind).await;
        let store = Database::create_on(engine, server.url()).await;
        let scene = Scene {
            store,
            ..Scene::with(Queue::quorum().await, Engine::Sqlite).await
        };
        scene
            .service
            .answer_all(Reply::ok().after(Duration::from_millis(20)));
        let history = History::shuffled(40, 6);
        scene.queue.publish_all(history.messages.clone()).await;
        let relay = scene.relay(CATALOGUE);
        scene.service.wait_for_accepted(100).await;
        server.kill().await;
        relay.wait_for_log("store: away").await;
        server.resume().await;

        eventually("all is delivered", async || {
            history.is_delivered(&scene.service.requests())
        })
        .await;
        scene.drain([relay]).await;
        assert_in_order(&scene.service.requests());
        assert_repeats_share_their_key(&scene.service.requests());
    }
}

#[tokio::test]
async fn a_channel_that_the_broker_closes_is_opened_again() {
    let mut broker = Server::prepare(ServerKind::RabbitMq);
    broker.write(
        "advanced.config",
        "[{rabbit, [{consumer_timeout, 1000}, {channel_tick_interval, 200}]}].",
    );
    broker.resume().await;
    let queue = Queue::plan(QueueType::Quorum).on(broker.url());
    let scene = Scene::with(queue.declared().await, Engine::Sqlite).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    scene.queue.publish_all(events(50)).await;
    let relay = scene.relay("");
    relay.wait_for_log("timed out").await;

    gate.open();
    scene.service.wait_for_accepted(50).await;
    scene.drain([relay]).await;
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn more_cut_connections_than_the_delivery_limit_lose_nothing() {
    let queue = Queue::plan(QueueType::Quorum).argument("x-delivery-limit", AMQPValue::LongInt(20));
    let scene = Scene::with(queue.declared().await, Engine::Sqlite).await;
    let mut broker = Proxy::to(scene.queue.url()).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    scene.queue.publish_all(events(100)).await;
    let relay = scene.relay(&format!("--amqp {} --timeout 10m", broker.url()));
    for _ in 0..25 {
        scene.queue.wait_for_consumers(1).await;
        broker.stop().await;
        scene.queue.wait_for_consumers(0).await;
        broker.resume().await;
    }
    gate.open();
    scene.service.wait_for_accepted(100).await;
    scene.drain([relay]).await;
    assert_once(&scene.service.requests());
}
