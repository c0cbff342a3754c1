//! SIGTERM.

use rustix::process::Signal;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn an_idle_relay_ends_with_status_0() {
    for signal in [Signal::TERM, Signal::INT] {
        let scene = Scene::new().await;
        let mut relay = scene.relay("");
        scene.queue.wait_for_consumers(1).await;
        relay.signal(signal);
        assert!(relay.ended().await.success());
    }
}

#[tokio::test]
async fn it_ends_while_waiting_for_the_broker_the_store_or_the_service() {
    let mut scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    for (flag, url) in [
        ("--amqp", scene.queue.url()),
        ("--store", scene.store.url()),
    ] {
        let silent = Proxy::to(url).await;
        silent.stall();
        let mut relay = scene.listening_relay(&format!("{flag} {}", silent.url()));
        assert!(!relay.is_ready().await);
        relay.stop().await;
    }
    scene.service.stop().await;
    let mut relay = scene.listening_relay("");
    relay.get("/healthz").await;
    relay.stop().await;
}

#[tokio::test]
async fn running_requests_finish_and_are_acked_and_the_rest_go_back() {
    let scene = Scene::new().await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    // Without ids, only the ack keeps these from being sent twice.
    scene
        .queue
        .publish_all((0..100).map(|n| Message::new("event", n.to_string())))
        .await;
    let mut relay = scene.relay("--concurrency 4");
    scene.service.wait_for_requests(4).await;
    relay.terminate();
    scene.queue.wait_for_consumers(0).await;
    assert!(relay.is_running());

    gate.open();
    assert!(relay.ended().await.success());
    assert_eq!(scene.service.requests().len(), 4);
    scene.queue.wait_for_depth(96).await;
    scene.finish([scene.listening_relay("")], 96).await;
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn a_service_that_stops_first_causes_no_dead_letter() {
    let mut scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    scene.service.answer_all(Reply::hang());
    scene.queue.publish_all(events(2000)).await;
    let mut relay = scene.relay("");
    scene.service.wait_for_requests(16).await;
    scene.service.stop().await;
    relay.stop().await;
    assert!(scene.list("dead").await.is_empty());

    scene.service.answer_all(Reply::ok());
    scene.service.resume().await;
    let relay = scene.relay("");
    scene.service.wait_for_accepted(2000).await;
    scene.drain([relay]).await;
    assert_once(&scene.service.requests());
    assert_repeats_share_their_key(&scene.service.requests());
}
