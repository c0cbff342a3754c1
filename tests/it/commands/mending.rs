//! `replay`, `release`, `discard` and `forget`.

use std::collections::BTreeSet;

use serde_json::json;

use super::{NODES, assert_fails, node, object, offered, reject, shell};
use crate::support::catalogue::{CATALOGUE, assert_in_order, category, deletion, product, sku};
use crate::support::*;

on_every_engine!(
    replay_overwrites_a_newer_state_only_by_force,
    the_journal_rebuilds_a_service_parents_first,
    release_keeps_parents_first_and_breaks_cycles,
    discard_drops_what_is_selected_and_frees_what_is_behind,
    forget_lets_a_change_through_again,
    a_replay_that_fails_again_is_not_replayed_again,
);

async fn replay_overwrites_a_newer_state_only_by_force(scene: Scene) {
    reject(&scene, "category");
    let _relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all([
            category(1, 1),
            category(2, 1),
            category(2, 2),
            category(2, 3),
        ])
        .await;
    scene.wait_for_list("dead", 4).await;
    scene.service.answer_all(Reply::ok());
    scene.queue.publish(category(1, 2)).await;
    scene.service.wait_for("category 1 v2").await;
    eventually("it is recorded", async || {
        object(&scene, "why category 1").await["version"] == "2"
    })
    .await;

    let replay = scene.command("replay dead --all").await;
    assert_eq!(replay.stdout, "Replayed 3 rows.\n");
    assert_fails(&replay, 1, "left 1 row that would overwrite");
    assert_in_order(&scene.service.wait_for_accepted(4).await);
    assert_eq!(summary(&scene.list("dead").await), ["category 1 rejected"]);

    scene
        .command("replay dead --status 422 --force")
        .await
        .success();
    scene.service.wait_for("category 1 v1").await;

    let other = Message::json(
        "category.updated",
        json!({ "id": 2, "version": 3, "name": "other" }),
    );
    scene.queue.publish(other.clone()).await;
    scene.wait_for_list("skipped --reason conflict", 1).await;
    assert_eq!(object(&scene, "status").await["conflicts"], 1);
    let why = shell(&scene, "kinrelay why category 2").await.success();
    shell(&scene, offered(&why)[0]).await.success();
    assert_eq!(scene.service.wait_for_accepted(6).await[5].body, other.body);
}

async fn the_journal_rebuilds_a_service_parents_first(scene: Scene) {
    let _relay = scene.relay(&format!("{CATALOGUE} --journal forever"));
    let mut messages = Vec::from_iter((0..1100).map(|id| sku(id, id % 20, 1)));
    messages.extend((0..20).map(|id| product(id, id % 2, 1)));
    messages.extend([category(0, 1), category(1, 1), category(1, 2)]);
    scene.queue.publish_all(messages).await;
    let journal = scene.wait_for_list("delivered", 1123).await;

    assert_eq!(
        object(&scene, "replay delivered --all").await,
        json!({ "changed": 1123, "left": 0 })
    );
    let requests = scene.service.wait_for_accepted(2 * 1123).await;
    assert_in_order(&requests[1123..]);
    scene.wait_for_list("retries", 0).await;
    assert_eq!(scene.list("delivered").await, journal);

    let first = &scene.list("delivered --kind category --id 1").await[0];
    let older = format!("replay delivered --row {}", first["row"].as_str().unwrap());
    assert_fails(&scene.command(&older).await, 1, "--force");
    scene.command(&format!("{older} --force")).await.success();
    assert_eq!(
        scene.service.wait_for_accepted(2 * 1123 + 1).await[2 * 1123].label(),
        "category 1 v1"
    );
}

async fn release_keeps_parents_first_and_breaks_cycles(scene: Scene) {
    let _relay = scene.relay(NODES);
    // The parents come a page later than their first children.
    let mut messages = Vec::from_iter((0..1100).map(|id| node(id, "middle")));
    messages.extend([
        node("middle", "top"),
        node("top", "missing"),
        node("a", "b"),
        node("b", "a"),
    ]);
    scene.queue.publish_all(messages).await;
    scene.wait_for_list("orphans", 1104).await;

    scene.command("release --all").await.success();
    let requests = scene.service.wait_for_accepted(1104).await;
    let find = |label: &str| {
        requests
            .iter()
            .find(|request| request.label() == label)
            .unwrap()
    };
    assert!(find("node top").ended_before(find("node middle")));
    assert!((0..1100).all(|id| find("node middle").ended_before(find(&format!("node {id}")))));
}

async fn discard_drops_what_is_selected_and_frees_what_is_behind(scene: Scene) {
    scene
        .service
        .answer_with(|request| match request.label().as_str() {
            "category 1 v1" => Reply::status(500),
            _ => Reply::ok(),
        });
    let _relay = scene.relay(&format!(
        "{CATALOGUE} --order category=strict --retry-delay 10m"
    ));
    let orphans = [product(1, 8, 1), product(1, 8, 2), product(2, 9, 1)];
    scene
        .queue
        .publish_all(
            [category(1, 1), deletion("product", 3, 5)]
                .into_iter()
                .chain(orphans),
        )
        .await;
    scene.wait_for_list("orphans", 3).await;
    assert_eq!(
        scene.wait_for_list("retries --status 500", 1).await[0]["attempts"],
        1
    );
    assert_eq!(object(&scene, "why category 1").await["cause"], "retrying");

    assert_fails(&scene.command("discard orphans").await, 2, "--all");
    let discarded = scene
        .command("discard orphans --waits-for category:8")
        .await
        .success();
    assert_eq!(discarded, "Discarded 2 rows.\n");
    assert_eq!(
        summary(&scene.list("orphans").await),
        ["product 2 missing-parent"]
    );

    scene
        .queue
        .publish_all([category(1, 2), product(3, 8, 2)])
        .await;
    scene.wait_for_list("retries", 2).await;
    assert_eq!(
        object(&scene, "discard retries --reason failed").await["changed"],
        1
    );
    scene.wait_for_list("orphans --reason gap", 1).await;

    scene.wait_for_list("skipped", 1).await;
    assert_eq!(object(&scene, "discard skipped --all").await["changed"], 1);
    assert!(scene.list("skipped").await.is_empty());
}

async fn forget_lets_a_change_through_again(scene: Scene) {
    let _relay = scene.relay(NODES);
    let message = node(-7, "").id("m-1");
    scene.queue.publish(message.clone()).await;
    scene.service.wait_for_accepted(1).await;
    eventually("it is recorded", async || {
        object(&scene, "why node -7").await["standing"] == "live"
    })
    .await;

    assert_fails(
        &scene.command("forget node 8").await,
        1,
        "node 8 is not in the ledger",
    );
    scene.command("forget node -7").await.success();
    scene.queue.publish(message).await;
    scene.service.wait_for_accepted(2).await;
}

async fn a_replay_that_fails_again_is_not_replayed_again(scene: Scene) {
    reject(&scene, "category");
    let _relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all((0..1100).map(|id| category(id, 1)))
        .await;
    scene.wait_for_list("dead", 1100).await;
    assert_eq!(object(&scene, "replay dead --all").await["changed"], 1100);
    scene.service.wait_for_requests(2200).await;
    scene.wait_for_list("dead", 1100).await;
    assert_eq!(scene.service.requests().len(), 2200);
}

#[tokio::test]
async fn commands_that_race_each_change_a_row_once() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    reject(&scene, "category");
    let mut relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all((0..1500).map(|id| category(id, 1)))
        .await;
    scene.wait_for_list("dead", 1500).await;
    relay.stop().await;
    let (replayed, discarded) = tokio::join!(
        object(&scene, "replay dead --all"),
        object(&scene, "discard dead --all")
    );
    let [replayed, discarded] =
        [replayed, discarded].map(|tally| tally["changed"].as_u64().unwrap());
    assert_eq!(replayed + discarded, 1500);
    assert_eq!(scene.list("retries").await.len() as u64, replayed);
}

#[tokio::test]
async fn the_journal_does_not_overwrite_a_change_that_is_waiting() {
    let scene = Scene::new().await;
    let _relay = scene.relay("--kind node --journal 1d --retry-delay 10m");
    scene.service.answer_next([Reply::ok(), Reply::status(500)]);
    scene
        .queue
        .publish_all([
            node(1, ""),
            Message::json("node.updated", json!({ "id": 1 })),
        ])
        .await;
    scene.wait_for_list("retries --status 500", 1).await;
    assert_fails(
        &scene.command("replay delivered --all").await,
        1,
        "left 1 row",
    );
}

#[tokio::test]
async fn a_parent_with_very_many_orphans_selects_those_and_no_others() {
    let scene = Scene::new().await;
    let _relay = scene.relay(&format!("{CATALOGUE} --parent sku=category:/category_id"));
    let both =
        |version| json!({ "id": "other", "product_id": 1, "category_id": 7, "version": version });
    let mut messages = Vec::from_iter((0..4200).map(|id| product(id + 10, 7, 1)));
    messages.push(product(10, 7, 2));
    messages.extend([1, 2].map(|version| Message::json("sku.updated", both(version))));
    scene.queue.publish_all(messages).await;
    let rows = scene.wait_for_list("orphans", 4203).await;
    let awaited = rows.iter().find(|row| row["kind"] == "sku").unwrap();
    assert_eq!(awaited["waits_for"]["kind"], "product");

    assert_eq!(
        object(&scene, "discard orphans --waits-for category:7").await["changed"],
        4201
    );
    assert_eq!(
        summary(&scene.list("orphans").await),
        ["sku other behind", "sku other missing-parent"]
    );
}

#[tokio::test]
async fn a_copy_from_the_journal_has_a_key_of_its_own() {
    let scene = Scene::new().await;
    let _relay = scene.relay("--kind node --journal 1d");
    let update = |name| Message::json("node.updated", json!({ "id": 1, "name": name }));
    scene.queue.publish_all(["A", "B", "A"].map(update)).await;
    scene.wait_for_list("delivered", 3).await;
    scene.command("replay delivered --all").await.success();
    let requests = scene.service.wait_for_accepted(6).await;
    let keys = Vec::from_iter(requests.iter().map(|it| it.header("idempotency-key")));
    assert_eq!(BTreeSet::from_iter(&keys).len(), 6, "{keys:?}");
}
