//! `--to-queue`.

use lapin::message::Delivery;
use lapin::types::AMQPValue;
use serde_json::{Value, json};

use super::product;
use crate::support::*;

async fn take(queue: &Queue, count: u32) -> Vec<Delivery> {
    queue.wait_for_depth(count).await;
    let mut taken = Vec::new();
    while let Some(delivery) = queue.take().await {
        taken.push(delivery);
    }
    taken
}

fn body(delivery: &Delivery) -> Value {
    serde_json::from_slice(&delivery.data).unwrap()
}

#[tokio::test]
async fn ready_messages_go_on_in_order_with_their_properties() {
    let (scene, legacy) = (Scene::new().await, Queue::classic().await);
    let sku = Message::json("sku.created", json!({ "id": "s", "product": "199" }))
        .id("m1")
        .with(|it| it.with_reply_to("replies".into()))
        .typed_header("count", AMQPValue::ShortInt(3));
    let products = (0..200).flat_map(|id| [0; 2].map(|_| product("created", &id.to_string())));
    (scene
        .queue
        .publish_all([sku.clone()].into_iter().chain(products)))
    .await;
    let flags = "--kind product --kind sku --parent sku=product:/product --to-queue";
    let _relay = scene.relay(&format!("{flags} {}", legacy.name()));

    let taken = take(&legacy, 201).await;
    let ids = Vec::from_iter(taken.iter().map(|it| body(it)["id"].clone()));
    let expected = (0..200).map(|id| json!(id.to_string())).chain([json!("s")]);
    assert_eq!(ids, Vec::from_iter(expected));
    let expected = sku
        .header("kinrelay-exchange", scene.queue.name())
        .header("kinrelay-routing-key", "sku.created")
        .header("kinrelay-kind", "sku")
        .header("kinrelay-id", "s")
        .header("kinrelay-op", "create");
    assert_eq!(taken[200].properties, expected.properties);
    assert_eq!(taken[200].routing_key.as_str(), "sku.created");
}

#[tokio::test]
async fn a_row_does_not_go_under_its_masters_routing_key() {
    let (scene, legacy) = (Scene::new().await, Queue::classic().await);
    let order = json!({ "id": 1, "lines": [{ "id": 8 }] });
    scene
        .queue
        .publish(Message::json("order.created", order))
        .await;
    let flags = "--kind order --kind line --children order=line:/lines --to-queue";
    let _relay = scene.relay(&format!("{flags} {}", legacy.name()));

    let taken = take(&legacy, 2).await;
    let keys = Vec::from_iter(taken.iter().map(|it| it.routing_key.as_str()));
    assert_eq!(keys, ["order.created", legacy.name()]);
}

#[tokio::test]
async fn a_batch_keeps_its_shape() {
    for (mode, batches) in [("each", json!([[1], [2]])), ("together", json!([[1, 2]]))] {
        let (scene, legacy) = (Scene::new().await, Queue::classic().await);
        (scene
            .queue
            .publish(Message::json("product.deleted", json!({ "ids": [1, 2] }))))
        .await;
        let flags = format!("--kind product --items /ids --id-from item --batch {mode}");
        let _relay = scene.relay(&format!("{flags} --to-queue {}", legacy.name()));

        let taken = take(&legacy, batches.as_array().unwrap().len() as u32).await;
        assert_eq!(
            Value::from_iter(taken.iter().map(|it| body(it)["ids"].clone())),
            batches
        );
    }
}

#[tokio::test]
async fn an_unroutable_message_is_held_until_its_queue_exists() {
    let (scene, legacy) = (Scene::new().await, Queue::plan(QueueType::Classic));
    scene.queue.publish(product("created", "1")).await;
    let flags = "--kind product --retry-delay 50ms --to-queue";
    let _relay = scene.relay(&format!("{flags} {}", legacy.name()));

    let held = scene.wait_for_list("retries", 1).await;
    assert!(
        json!(held).to_string().contains("does not exist"),
        "{held:?}"
    );
    legacy.declare().await;
    assert_eq!(body(&take(&legacy, 1).await[0]), json!({ "id": "1" }));
}
