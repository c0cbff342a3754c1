//! `--items` and `--batch`.

use serde_json::{Value, json};

use super::{sorted, steps};
use crate::support::*;

const EACH: &str = "--kind product --kind sku --version-from /v|none --parent sku=product:/p \
                    --items sku=/items --retry-delay 20ms";

fn together() -> String {
    format!("{EACH} --batch sku=together")
}

fn batch(op: &str, items: Value) -> Message {
    Message::json(
        &format!("sku.{op}"),
        json!({ "shop": "north", "items": items }),
    )
}

fn product(id: u64) -> Message {
    Message::json("product.created", json!({ "id": id }))
}

/// The items of each request that carried SKUs, whose envelope must be the original.
fn items(scene: &Scene) -> Value {
    let requests = scene.service.requests().into_iter();
    let batches = requests.filter(|request| request.header("kinrelay-kind") == "sku");
    let items = batches.map(|request| {
        let body = request.json();
        assert_eq!(body, json!({ "shop": "north", "items": body["items"] }));
        body["items"].clone()
    });
    items.collect()
}

/// Runs a relay until it has settled `changes`.
async fn relay(
    scene: &Scene,
    flags: &str,
    messages: impl IntoIterator<Item = Message>,
    changes: usize,
) {
    scene.queue.publish_all(messages).await;
    scene.finish([scene.listening_relay(flags)], changes).await;
}

on_every_engine! {
    each_item_is_judged_sent_parked_and_retried_alone,
    a_list_of_ids_takes_its_op_and_version_from_the_envelope,
    a_repeated_id_is_handled_in_order,
    a_bad_item_is_dead_alone_and_can_be_read_again,
    an_ignored_item_is_kept_and_can_be_read_again,
    a_crash_within_a_batch_loses_no_item,
    together_sends_only_what_is_new_and_ready,
    together_is_retried_as_the_same_request,
    a_failed_batch_delete_records_no_tombstone,
    together_sends_a_repeated_id_in_a_later_request,
    ten_thousand_items_go_one_by_one,
    ten_thousand_items_go_together,
}

async fn each_item_is_judged_sent_parked_and_retried_alone(scene: Scene) {
    relay(
        &scene,
        EACH,
        [batch("updated", json!([{ "id": 1, "v": 5 }]))],
        1,
    )
    .await;
    scene.service.answer_with(|request| {
        match (&request.entity()[..], request.header("kinrelay-attempt")) {
            ("sku 3", "1") => Reply::status(500),
            _ => Reply::ok(),
        }
    });
    let items = json!([{ "id": 1, "v": 4 }, { "id": 2, "v": 1, "p": 9 }, { "id": 3, "v": 1 }, { "id": 4, "v": 1 }]);
    scene
        .queue
        .publish_all([batch("updated", json!([])), batch("updated", items)])
        .await;
    let relay = scene.listening_relay(EACH);
    scene.service.wait_for("sku 3 v1").await;
    assert_eq!(scene.wait_for_list("orphans", 1).await[0]["id"], "2");

    scene.queue.publish(product(9)).await;
    scene.finish([relay], 5).await;
    let labels = scene.service.labels();
    assert_eq!(
        sorted(labels[..4].to_vec()),
        ["sku 1 v5", "sku 3 v1", "sku 3 v1", "sku 4 v1"]
    );
    assert_eq!(labels[4..], ["product 9", "sku 2 v1"]);
    assert_eq!(
        scene.service.requests()[5].text(),
        r#"{"id":2,"p":9,"v":1}"#
    );
}

async fn a_list_of_ids_takes_its_op_and_version_from_the_envelope(scene: Scene) {
    let flags = "--kind sku --kind-from root:/type --op-from root:/action --version-from root:/at --items /ids --id-from item";
    let body =
        r#"{"type":"sku","action":"DELETE","at":3,"ids":[9007199254740992,9007199254740993]}"#;
    relay(
        &scene,
        flags,
        [Message::new("", body), Message::new("", body)],
        4,
    )
    .await;
    let requests = scene.service.requests();
    assert_eq!(
        sorted(steps(&requests)),
        ["delete sku 9007199254740992", "delete sku 9007199254740993"]
    );
    assert!(requests.iter().all(|it| it.text() == it.header("kinrelay-id") && it.header("kinrelay-version") == "3"));
}

async fn a_repeated_id_is_handled_in_order(scene: Scene) {
    let message = |id| {
        let [a, b] = ["a", "b"].map(|name| json!({ "id": id, "name": name }));
        batch("updated", json!([a, a, b, a]))
    };
    relay(
        &scene,
        EACH,
        [message(1), message(2).id("m"), message(2).id("m")],
        12,
    )
    .await;
    // With neither a version nor an identity, an update is never a copy.
    let expected: [&[&str]; 2] = [&["a", "a", "b", "a"], &["a", "b", "a"]];
    for (entity, expected) in ["sku 1", "sku 2"].into_iter().zip(expected) {
        let requests = scene
            .service
            .requests()
            .into_iter()
            .filter(|it| it.entity() == entity);
        let names = Vec::from_iter(requests.map(|it| it.json()["name"].clone()));
        assert_eq!(names, expected, "{entity}");
    }
}

async fn a_bad_item_is_dead_alone_and_can_be_read_again(scene: Scene) {
    relay(
        &scene,
        EACH,
        [batch("updated", json!([{ "id": 1 }, { "key": 2 }]))],
        2,
    )
    .await;
    assert_eq!(scene.list("dead").await.len(), 1);

    scene.command("replay dead --all").await.success();
    let relay = scene.relay(&format!("{EACH} --id-from /id|/key"));
    scene.service.wait_for("sku 2").await;
    scene.drain([relay]).await;
    assert_eq!(scene.service.labels(), ["sku 1", "sku 2"]);
    assert_eq!(scene.list("dead").await.len(), 0);
}

async fn an_ignored_item_is_kept_and_can_be_read_again(scene: Scene) {
    let message = batch("updated", json!([{ "id": 1 }, { "id": 2, "draft": true }])).id("m");
    relay(
        &scene,
        &format!("{EACH} --ignore-when /draft==true"),
        [message],
        2,
    )
    .await;
    assert_eq!(scene.service.labels(), ["sku 1"]);

    scene.command("replay skipped --all").await.success();
    let relay = scene.relay(EACH);
    scene.service.wait_for("sku 2").await;
    scene.drain([relay]).await;
    assert_eq!(scene.service.labels(), ["sku 1", "sku 2"]);
}

async fn a_crash_within_a_batch_loses_no_item(scene: Scene) {
    scene
        .service
        .answer_with(|request| match &request.entity()[..] {
            "sku 2" => Reply::hang(),
            _ => Reply::ok(),
        });
    scene
        .queue
        .publish(batch(
            "created",
            json!([{ "id": 1 }, { "id": 2 }, { "id": 3 }]),
        ))
        .await;
    let mut first = scene.listening_relay(EACH);
    first.wait_for_outcomes("accepted", 2).await;
    scene.service.wait_for_requests(3).await;
    first.kill().await;

    scene.service.answer_all(Reply::ok());
    scene.finish([scene.listening_relay(EACH)], 3).await;
    assert_eq!(scene.service.labels()[3..], ["sku 2"]);
}

async fn together_sends_only_what_is_new_and_ready(scene: Scene) {
    let old = json!([{ "id": 1, "v": 2 }]);
    let messages = [
        batch("updated", old.clone()),
        batch("updated", old.clone()),
        batch("updated", json!([])),
    ];
    relay(&scene, &together(), messages, 2).await;
    assert_eq!(items(&scene), json!([old]));

    let ready = [json!({ "id": 5, "v": 1 }), json!({ "id": 2, "v": 1 })];
    let parked = [
        json!({ "id": 4, "v": 1, "p": 9 }),
        json!({ "id": 3, "v": 1, "p": 9 }),
    ];
    let mixed = json!([ready[0], { "id": 1, "v": 1 }, parked[0], ready[1], parked[1]]);
    scene.queue.publish(batch("updated", mixed)).await;
    let first = scene.listening_relay(&together());
    scene.wait_for_list("orphans", 2).await;
    scene.finish([first], 3).await;
    assert_eq!(items(&scene), json!([old, ready]));

    relay(&scene, &together(), [product(9)], 3).await;
    assert_eq!(items(&scene), json!([old, ready, parked]));
}

async fn together_is_retried_as_the_same_request(scene: Scene) {
    scene
        .service
        .answer_next([Reply::status(500), Reply::reset()]);
    let sent = json!([{ "id": 1, "v": 1 }, { "id": 2, "v": 1 }, { "id": 3, "v": 1 }]);
    relay(&scene, &together(), [batch("created", sent.clone())], 3).await;
    assert_eq!(items(&scene), json!([sent, sent, sent]));
    let requests = scene.service.requests();
    let key = requests[0].header("idempotency-key");
    assert!(
        !key.is_empty()
            && requests
                .iter()
                .all(|it| it.header("idempotency-key") == key)
    );
}

async fn a_failed_batch_delete_records_no_tombstone(scene: Scene) {
    let ids = json!([{ "id": 1 }, { "id": 2 }]);
    let renamed = json!([{ "id": 1, "name": "a" }, { "id": 2, "name": "b" }]);
    scene.service.answer_next([Reply::ok(), Reply::status(422)]);
    relay(
        &scene,
        &together(),
        [batch("created", ids.clone()), batch("deleted", ids.clone())],
        4,
    )
    .await;
    assert_eq!(scene.list("dead").await.len(), 2);

    // An update of a deleted entity would be skipped.
    relay(&scene, &together(), [batch("updated", renamed.clone())], 2).await;
    assert_eq!(items(&scene), json!([ids, ids, renamed]));
}

async fn together_sends_a_repeated_id_in_a_later_request(scene: Scene) {
    let [a1, a2, b1] = [(1, 1), (1, 2), (2, 1)].map(|(id, v)| json!({ "id": id, "v": v }));
    relay(
        &scene,
        &together(),
        [batch("updated", json!([a1, a1, a2, b1]))],
        4,
    )
    .await;
    assert_eq!(items(&scene), json!([[a1, b1], [a2]]));
}

fn ten_thousand() -> Value {
    (0..10_000).map(|id| json!({ "id": id, "v": 1 })).collect()
}

async fn ten_thousand_items_go_one_by_one(scene: Scene) {
    relay(&scene, EACH, [batch("created", ten_thousand())], 10_000).await;
    let expected = (0..10_000).map(|id| format!("sku {id} v1"));
    assert!(sorted(scene.service.labels()) == sorted(expected.collect()));
}

async fn ten_thousand_items_go_together(scene: Scene) {
    relay(
        &scene,
        &together(),
        [batch("created", ten_thousand())],
        10_000,
    )
    .await;
    assert_eq!(scene.service.requests().len(), 1);
    assert!(items(&scene) == json!([ten_thousand()]));
}

#[tokio::test]
async fn one_slow_item_of_a_large_batch_holds_up_no_other_message() {
    let (scene, gate) = (Scene::new().await, Gate::default());
    let slow = gate.clone();
    scene
        .service
        .answer_with(move |request| match &request.entity()[..] {
            "sku 1" => Reply::ok().behind(&slow),
            _ => Reply::ok(),
        });
    let items = (1..=5000).map(|id| json!({ "id": id })).collect();
    scene
        .queue
        .publish_all([batch("created", items), product(1)])
        .await;
    let relay = scene.listening_relay(&format!("{EACH} --timeout 5m"));
    relay.wait_for_outcomes("accepted", 5000).await;
    // The relay has not had to store the slow one to get on.
    assert!(scene.list("retries").await.is_empty());
    gate.open();
    scene.finish([relay], 5001).await;
}
