//! The broker is late, goes away, or takes the queue away.

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn it_starts_before_the_broker() {
    let scene = Scene::new().await;
    let mut broker = Proxy::to(scene.queue.url()).await;
    broker.stop().await;
    scene.queue.publish_all(events(3)).await;
    let relay = scene.listening_relay(&format!("--amqp {}", broker.url()));
    throughout(A_WHILE, "it is alive but not ready", async || {
        relay.get("/healthz").await.status == 200 && !relay.is_ready().await
    })
    .await;
    broker.resume().await;
    relay.wait_until_ready().await;
    scene.finish([relay], 3).await;
}

#[tokio::test]
async fn a_missing_queue_is_named_and_waited_for() {
    let scene = Scene::with(Queue::plan(QueueType::Classic), Engine::Sqlite).await;
    let relay = scene.listening_relay("");
    let names_it = |line: &str| line.contains("WARN") && line.contains(scene.queue.name());
    eventually("a warning names the queue", async || {
        relay.log().lines().any(names_it)
    })
    .await;
    assert!(!relay.is_ready().await);
    scene.queue.declare().await;
    scene.queue.publish_all(events(3)).await;
    scene.finish([relay], 3).await;
}

#[tokio::test]
async fn it_subscribes_again_when_the_broker_cancels_it() {
    for queue in [Queue::classic().await, Queue::quorum().await] {
        let scene = Scene::with(queue, Engine::Sqlite).await;
        let relay = scene.listening_relay("");
        scene.queue.wait_for_consumers(1).await;
        scene.queue.delete().await;
        // RabbitMQ 3.10 may send no cancel for a quorum queue that is declared again at once.
        relay.wait_for_log("WARN").await;
        scene.queue.declare().await;
        scene.queue.publish_all(events(3)).await;
        scene.finish([relay], 3).await;
    }
}

#[tokio::test]
async fn a_trailing_slash_means_the_default_vhost() {
    let scene = Scene::new().await;
    let url = scene.queue.url().strip_suffix("%2f").unwrap();
    scene.relay_all(&format!("--amqp {url}"), events(1)).await;
    assert_eq!(scene.service.labels(), ["0"]);
}

#[tokio::test]
async fn a_connection_cut_under_running_requests_repeats_none() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    let mut broker = Proxy::to(scene.queue.url()).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    scene.queue.publish_all(events(200)).await;
    let relay = scene.relay(&format!("--amqp {}", broker.url()));
    scene.service.wait_for_requests(16).await;
    broker.stop().await;
    scene.queue.wait_for_depth(200).await;
    broker.resume().await;
    gate.open();
    scene.service.wait_for_accepted(200).await;
    scene.drain([relay]).await;
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn cut_connections_do_not_hurry_a_failing_message() {
    let scene = Scene::new().await;
    let mut broker = Proxy::to(scene.queue.url()).await;
    scene
        .service
        .answer_with(|request| Reply::status(if request.text() == "bad" { 500 } else { 200 }));
    let _relay = scene.relay(&format!("--amqp {} --retry-delay 10m", broker.url()));
    scene
        .queue
        .publish(Message::new("event", "bad").id("bad"))
        .await;
    scene.wait_for_list("retries", 1).await;
    for (done, event) in events(10).enumerate() {
        broker.cut().await;
        scene.queue.publish(event).await;
        scene.service.wait_for_accepted(done + 1).await;
    }
    assert_eq!(scene.service.count(|request| request.text() == "bad"), 1);
}

#[tokio::test]
async fn it_outlives_a_broker_restart_and_an_emptied_redis_and_repeats_nothing() {
    let (broker, redis) = tokio::join!(
        Server::start(ServerKind::RabbitMq),
        Server::start(ServerKind::Redis)
    );
    let queue = Queue::plan(QueueType::Classic)
        .on(broker.url())
        .declared()
        .await;
    let scene = Scene::with(queue, Engine::Postgres).await;
    let relay = scene.relay(&format!("{CATALOGUE} --redis {}", redis.url()));
    let messages = || events(1).chain([category(1, 1)]);
    scene
        .queue
        .publish_all(messages().chain([product(20, 2, 1)]))
        .await;
    scene.service.wait_for_accepted(2).await;
    scene.wait_for_list("orphans", 1).await;

    broker.restart().await;
    ask_redis::<()>(redis.url(), &["FLUSHALL"]).await;
    scene
        .queue
        .publish_all(messages().chain([category(2, 1)]))
        .await;
    scene.service.wait_for("product 20 v1").await;
    scene.drain([relay]).await;
    assert_eq!(scene.service.requests().len(), 4);
}
