//! A broker that refuses passive declarations.

use kinrelay::broker::Publisher;
use kinrelay::message::Envelope;
use kinrelay::rules::Answer;

use crate::support::*;

fn settings(way: &ReadOnly, queue: &Queue) -> kinrelay::broker::Settings {
    broker_settings(&format!("--amqp {} --queue {}", way.url(), queue.name()))
}

#[tokio::test]
async fn a_queue_is_waited_for_consumed_paused_and_left() {
    for queue_type in [QueueType::Classic, QueueType::Quorum] {
        let queue = Queue::plan(queue_type);
        let way = ReadOnly::to(queue.url()).await;
        let mut tap = Tap::start(settings(&way, &queue), 5);
        tap.wait_for_obstacle("waiting for queue").await;
        queue.declare().await;
        queue.publish_all(numbered(0..2)).await;
        let first = tags(&tap.deliveries(2).await);
        tap.intake.set_window(0);
        tap.intake.ack(&first);
        queue.wait_for_consumers(0).await;

        queue.publish_all(numbered(2..5)).await;
        tap.intake.set_window(5);
        let rest = tap.deliveries(3).await;
        assert_eq!(numbers(&rest), [2, 3, 4]);
        tap.intake.ack(&tags(&rest[..2]));
        tap.intake.close().await;
        queue.wait_for_depth(1).await;
    }
}

#[tokio::test]
async fn a_copy_keeps_its_routing_key() {
    let queue = Queue::plan(QueueType::Classic);
    let way = ReadOnly::to(queue.url()).await;
    let publisher = Publisher::new(settings(&way, &queue).cluster, queue.name(), PATIENCE);
    let envelope = Envelope {
        routing_key: "lamp.created".into(),
        ..Envelope::default()
    };
    let answer = publisher.publish(&envelope).await;
    assert!(matches!(answer, Answer::Failed(_)), "{answer:?}");
    queue.declare().await;
    assert_eq!(publisher.publish(&envelope).await, Answer::Accepted);
    let copy = queue.take().await.unwrap();
    assert_eq!(copy.routing_key.as_str(), "lamp.created");
}
