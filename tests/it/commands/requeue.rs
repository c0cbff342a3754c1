//! `requeue`.

use super::assert_fails;
use crate::support::catalogue::{CATALOGUE, product, sku};
use crate::support::*;

on_every_engine!(rows_leave_in_order_and_only_once_confirmed);

async fn rows_leave_in_order_and_only_once_confirmed(scene: Scene) {
    let _relay = scene.relay(CATALOGUE);
    let ordered = [
        product(1, 9, 1).id("m-1"),
        sku(1, 1, 1),
        sku(1, 1, 2),
        sku(1, 1, 3),
    ];
    scene.queue.publish_all(ordered.iter().rev().cloned()).await;
    scene.wait_for_list("orphans", 4).await;

    let legacy = Queue::plan(QueueType::Classic);
    let requeue = format!(
        "requeue orphans --all --to-queue {} --amqp {}",
        legacy.name(),
        legacy.url()
    );
    assert_fails(&scene.command(&requeue).await, 1, "does not exist");
    assert_eq!(scene.list("orphans").await.len(), 4);

    legacy.declare().await;
    assert_eq!(
        scene.command(&requeue).await.success(),
        "Requeued 4 rows.\n"
    );
    for message in ordered {
        let copy = legacy.take().await.unwrap();
        assert_eq!(copy.data, message.body);
        assert_eq!(copy.routing_key.as_str(), message.key);
        assert_eq!(
            copy.properties.message_id(),
            message.properties.message_id()
        );
    }
    assert!(scene.list("orphans").await.is_empty() && scene.list("retries").await.is_empty());
}

#[tokio::test]
async fn a_requeue_that_a_full_queue_has_stopped_goes_on_in_order() {
    use lapin::types::AMQPValue;

    let scene = Scene::new().await;
    let mut relay = scene.relay(CATALOGUE);
    let ordered = Vec::from_iter((1..=4).map(|version| sku(1, 1, version)));
    scene.queue.publish_all(ordered.clone()).await;
    scene.wait_for_list("orphans", 4).await;
    relay.stop().await;

    let legacy = Queue::plan(QueueType::Classic)
        .argument("x-max-length", AMQPValue::LongInt(2))
        .argument("x-overflow", AMQPValue::LongString("reject-publish".into()));
    legacy.declare().await;
    let requeue = format!(
        "requeue orphans --all --to-queue {} --amqp {}",
        legacy.name(),
        legacy.url()
    );
    for (half, code) in ordered.chunks(2).zip([1, 0]) {
        let output = scene.command(&requeue).await;
        assert_eq!(
            (output.code, output.stdout.as_str()),
            (Some(code), "Requeued 2 rows.\n")
        );
        for message in half {
            assert_eq!(legacy.take().await.unwrap().data, message.body);
        }
    }
}
