//! The broker adapter within `kinrelay run`.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use lapin::types::AMQPValue;

use super::odd::publish_between_neighbours;
use crate::support::*;

#[tokio::test]
async fn a_message_that_is_not_utf8_is_sent_and_harms_no_neighbour() {
    // With this limit, one failed connection would delete all three.
    let quorum = Queue::plan(QueueType::Quorum).argument("x-delivery-limit", AMQPValue::LongInt(0));
    for queue in [Queue::classic().await, quorum.declared().await] {
        let scene = Scene::with(queue, Engine::Sqlite).await;
        publish_between_neighbours(&scene.queue).await;

        let mut relay = scene.relay("");
        let requests = scene.service.wait_for_accepted(3).await;
        relay.stop().await;
        let odd = requests
            .iter()
            .find(|request| request.text() == "1")
            .unwrap();
        assert_eq!(odd.header("amqp-correlation-id"), "%FF%FE%00%80");
        assert_eq!(
            (scene.service.requests().len(), scene.queue.depth().await),
            (3, 0)
        );
    }
}

#[tokio::test]
async fn a_missing_queue_is_named_once_and_waited_for() {
    let scene = Scene::with(Queue::plan(QueueType::Classic), Engine::Sqlite).await;
    let relay = scene.relay("");
    relay.wait_for_log("waiting for queue").await;
    let once = async || relay.log().matches("NOT_FOUND").count() == 1;
    throughout(
        std::time::Duration::from_millis(2500),
        "it is named once",
        once,
    )
    .await;
    scene.queue.declare().await;
    scene.queue.publish_all(numbered(0..1)).await;
    scene.service.wait_for_accepted(1).await;
}

#[tokio::test]
async fn no_password_is_logged_at_any_level() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    let mut wrong = url::Url::parse(scene.queue.url()).unwrap();
    let right = wrong.password().unwrap().to_owned();
    wrong.set_password(Some("hunter2")).unwrap();
    let redis = redis_url().replace("://", "://nobody:hunter2@");
    for (flags, sign) in [
        (format!("--amqp {wrong}"), "ACCESS_REFUSED"),
        (format!("--redis {redis}"), "WRONGPASS"),
    ] {
        let mut relay = scene.relay(&format!("{flags} --log-level trace"));
        relay.wait_for_log(sign).await;
        relay.kill().await;
        let log = relay.log();
        assert!(!log.contains("hunter2") && !log.contains(&right), "{log}");
    }
}

#[tokio::test]
async fn a_backlog_of_large_bodies_is_not_read_into_memory() {
    let scene = Scene::new().await;
    let large = |number: u32| Message::new("large", vec![b'x'; 1 << 20]).id(&number.to_string());
    scene.queue.publish_all((0..300).map(large)).await;
    let relay = scene.relay("--prefetch 1000");
    scene.service.wait_for_accepted(300).await;
    assert_modest(&relay);
}

#[tokio::test]
async fn a_backlog_of_compressed_bodies_is_not_inflated_into_memory() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    scene.service.answer_all(Reply::ok().behind(&gate));
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(&vec![b'x'; 1 << 20]).unwrap();
    let packed = Message::new("large", packer.finish().unwrap());
    let packed = packed.with(|it| it.with_content_encoding("gzip".into()));
    scene.queue.publish_all(vec![packed; 300]).await;
    let relay = scene.relay("--prefetch 1000");
    scene.service.wait_for_requests(16).await;
    scene.queue.wait_for_depth(0).await;
    gate.open();
    scene.service.wait_for_accepted(300).await;
    assert_modest(&relay);
}

fn assert_modest(relay: &Relay) {
    let status = std::fs::read_to_string(format!("/proc/{}/status", relay.pid())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
    let kibibytes: u32 = peak.unwrap().trim_end_matches("kB").trim().parse().unwrap();
    assert!(kibibytes < 200 << 10, "{kibibytes} KiB");
}
