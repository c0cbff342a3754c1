//! While the service or the store is away, the backlog stays in the broker and nothing is spent.

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn it_starts_before_the_service_and_takes_nothing_until_then() {
    for service in [Service::tcp().await, Service::unix().await] {
        let mut scene = Scene {
            service,
            ..Scene::new().await
        };
        scene.service.stop().await;
        scene.queue.publish_all(events(50)).await;
        let relay = scene.listening_relay("--max-attempts 1");
        assert_eq!(relay.get("/healthz").await.status, 200);
        throughout(A_WHILE, "the queue is untouched", async || {
            scene.queue.depth().await == 50
        })
        .await;

        scene.service.resume().await;
        scene.finish([relay], 50).await;
        assert_eq!(
            scene
                .service
                .count(|request| request.header("kinrelay-attempt") == "1"),
            50
        );
    }
}

#[tokio::test]
async fn a_service_that_goes_down_costs_no_attempts() {
    let mut scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    let relay = scene.listening_relay("--max-attempts 1 --retry-delay 10ms");
    scene.queue.publish(Message::new("event", "first")).await;
    relay.wait_for_outcomes("accepted", 1).await;
    scene.service.stop().await;
    scene.queue.publish_all(events(1000)).await;
    scene.queue.wait_for_consumers(0).await;

    scene.service.resume().await;
    scene.finish([relay], 1001).await;
    assert_eq!(scene.service.count(Request::accepted), 1001);
}

#[tokio::test]
async fn a_run_of_failures_pauses_and_probes_find_the_recovery() {
    for status in [500, 503] {
        let scene = Scene::new().await;
        scene.service.answer_all(Reply::status(status));
        scene.queue.publish_all(events(3000)).await;
        let relay = scene.listening_relay("--max-attempts 2 --retry-delay 10ms");
        scene.service.wait_for_requests(5).await;
        scene.queue.wait_for_consumers(0).await;
        let before = scene.service.requests().len();
        scene.service.wait_for_requests(before + 3).await;
        assert!(scene.service.requests().len() < 200, "{status}");
        eventually("the backlog is in the broker", async || {
            scene.queue.depth().await > 1500
        })
        .await;

        scene.service.answer_all(Reply::ok());
        scene.finish([relay], 3000).await;
        assert_eq!(scene.service.count(Request::accepted), 3000, "{status}");
        assert_once(&scene.service.requests());
    }
}

#[tokio::test]
async fn a_run_of_bad_messages_does_not_wedge_the_good_ones_behind_it() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_with(|request| Reply::status(if request.text() == "good" { 200 } else { 500 }));
    scene
        .queue
        .publish_all(events(40).chain([Message::new("event", "good")]))
        .await;
    let _relay = scene.relay("");
    scene.service.wait_for("good").await;
    assert!(scene.list("dead").await.is_empty());
}

#[tokio::test]
async fn dead_letters_are_not_acked_while_the_store_is_away() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let mut store = Proxy::to(scene.store.url()).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::status(400).behind(&gate));
    scene.queue.publish_all(events(10)).await;
    let flags = format!("--store {} --lock-ttl 3s", store.url());
    let mut relay = scene.relay(&flags);
    scene.service.wait_for_requests(10).await;
    store.stop().await;
    gate.open();
    scene.queue.wait_for_consumers(0).await;
    relay.kill().await;
    scene.queue.wait_for_depth(10).await;

    let _relay = scene.relay(&flags);
    throughout(A_WHILE, "nothing is sent", async || {
        scene.service.requests().len() == 10
    })
    .await;
    store.resume().await;
    scene.wait_for_list("dead", 10).await;
    scene.service.answer_all(Reply::ok());
    scene.command("replay dead --all").await.success();
    scene.service.wait_for_accepted(10).await;
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn the_fixes_of_the_messages_that_caused_a_pause_end_it() {
    let scene = Scene::new().await;
    let broken = |request: &Request| request.header("kinrelay-version") == "1";
    scene
        .service
        .answer_with(move |request| Reply::status(if broken(request) { 500 } else { 200 }));
    let relay = scene.listening_relay(CATALOGUE);
    scene
        .queue
        .publish_all((1..=6).map(|id| category(id, 1)))
        .await;
    relay.wait_for_log("paused").await;

    scene
        .queue
        .publish_all((1..=6).map(|id| category(id, 2)))
        .await;
    scene.service.wait_for_accepted(6).await;
    scene.drain([relay]).await;
}
