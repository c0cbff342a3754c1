//! Parents first, and no orphan stranded.

use serde_json::{Value, json};

use crate::support::catalogue::*;
use crate::support::*;

const STAFF: &str = "--kind employee --parent employee=employee:/boss";

fn employee(id: u64, boss: impl Into<Value>) -> Message {
    Message::json("employee.created", json!({ "id": id, "boss": boss.into() }))
}

#[tokio::test]
async fn a_category_releases_its_products_and_they_their_skus() {
    let scene = Scene::new().await;
    let relay = scene.listening_relay(CATALOGUE);
    scene
        .queue
        .publish_all([
            sku(100, 10, 1),
            sku(101, 10, 1),
            sku(101, 10, 1),
            product(10, 1, 1),
        ])
        .await;
    scene.wait_for_list("orphans", 3).await;
    assert!(scene.service.requests().is_empty());

    scene.queue.publish(category(1, 1)).await;
    scene.finish([relay], 5).await;
    assert_in_order(&scene.service.requests());
    assert_eq!(scene.service.requests().len(), 4);
    assert!(scene.list("orphans").await.is_empty());
}

#[tokio::test]
async fn orphans_outlive_kill_9() {
    let scene = Scene::new().await;
    let mut relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all([sku(100, 10, 1), product(10, 1, 1)])
        .await;
    scene.wait_for_list("orphans", 2).await;
    relay.kill().await;
    // With the queue gone, only the store can know them.
    scene.queue.delete().await;
    scene.queue.declare().await;

    scene.queue.publish(category(1, 1)).await;
    scene.finish([scene.listening_relay(CATALOGUE)], 3).await;
    assert_eq!(
        scene.service.labels(),
        ["category 1 v1", "product 10 v1", "sku 100 v1"]
    );
}

#[tokio::test]
async fn kill_9_in_mid_stream_loses_nothing_and_repeats_under_the_same_key() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    let history = History::shuffled(12, 2);
    scene.queue.publish_all(history.messages.clone()).await;
    for progress in [30, 90, 150] {
        let gate = Gate::default();
        let (held, mut left) = (
            Reply::ok().behind(&gate),
            progress - scene.service.requests().len().min(progress),
        );
        scene.service.answer_with(move |_| {
            left = left.saturating_sub(1);
            if left == 0 { held.clone() } else { Reply::ok() }
        });
        let mut relay = scene.relay(CATALOGUE);
        scene.service.wait_for_requests(progress).await;
        relay.kill().await;
        gate.open();
    }
    scene.service.answer_all(Reply::ok());
    let relay = scene.relay(CATALOGUE);
    eventually("all is delivered", async || {
        history.is_delivered(&scene.service.requests())
    })
    .await;
    scene.drain([relay]).await;
    assert_repeats_share_their_key(&scene.service.requests());
    assert!(history.is_delivered(&scene.service.requests()));
}

#[tokio::test]
async fn a_child_waits_for_every_parent() {
    let scene = Scene::new().await;
    let flags = "--kind album --kind genre --kind track --parent track=album:/album --parent track=genre:/genre";
    let relay = scene.listening_relay(flags);
    let track = Message::json("track.created", json!({ "id": 1, "album": 2, "genre": 3 }));
    scene
        .queue
        .publish_all([track, Message::json("album.created", json!({ "id": 2 }))])
        .await;
    scene.service.wait_for("album 2").await;
    scene.wait_for_list("orphans", 1).await;
    throughout(A_WHILE, "the track waits", async || {
        scene.service.requests().len() == 1
    })
    .await;
    scene
        .queue
        .publish(Message::json("genre.created", json!({ "id": 3 })))
        .await;
    scene.finish([relay], 3).await;
    assert_eq!(scene.service.labels(), ["album 2", "genre 3", "track 1"]);
}

#[tokio::test]
async fn a_kind_can_be_its_own_parent() {
    let scene = Scene::new().await;
    let chain = (1..50)
        .rev()
        .map(|id| employee(id, id - 1))
        .chain([employee(0, Value::Null)]);
    scene.relay_all(STAFF, chain).await;
    assert_eq!(
        scene.service.labels(),
        Vec::from_iter((0..50).map(|id| format!("employee {id}")))
    );
}

#[tokio::test]
async fn roots_need_no_parent_and_cycles_stay_parked() {
    let scene = Scene::new().await;
    let relay = scene.listening_relay(&format!("{STAFF} --root-value 0"));
    let roots = [
        employee(1, Value::Null),
        employee(2, ""),
        employee(3, 0),
        employee(4, 4),
    ];
    scene
        .queue
        .publish_all([employee(8, 9), employee(9, 8)].into_iter().chain(roots))
        .await;
    scene.wait_for_list("orphans", 2).await;
    scene.finish([relay], 4).await;
    assert_eq!(scene.service.requests().len(), 4);
}

#[tokio::test]
async fn a_child_is_not_sent_while_its_parent_is_unanswered_or_refused() {
    let scene = Scene::new().await;
    let gate = Gate::default();
    scene
        .service
        .answer_next([Reply::status(422).behind(&gate)]);
    scene
        .queue
        .publish_all([category(1, 1), product(10, 1, 1)])
        .await;
    let relay = scene.listening_relay(CATALOGUE);
    scene.service.wait_for_requests(1).await;
    throughout(A_WHILE, "the child waits", async || {
        scene.service.requests().len() == 1
    })
    .await;
    gate.open();
    scene.wait_for_list("orphans", 1).await;
    assert_eq!(scene.service.requests().len(), 1);

    scene.queue.publish(category(1, 2)).await;
    scene.service.wait_for("product 10 v1").await;
    scene.drain([relay]).await;
    assert_eq!(
        scene.service.labels(),
        ["category 1 v1", "category 1 v2", "product 10 v1"]
    );
}

#[tokio::test]
async fn a_deleted_parent_counts_as_missing() {
    let scene = Scene::new().await;
    scene
        .relay_all(CATALOGUE, [deletion("category", 1, 2)])
        .await;
    let relay = scene.listening_relay(CATALOGUE);
    scene.queue.publish(product(10, 1, 1)).await;
    scene.wait_for_list("orphans", 1).await;
    scene.queue.publish(category(1, 3)).await;
    scene.finish([relay], 2).await;
    assert_eq!(
        scene.service.labels(),
        ["category 1 v2", "category 1 v3", "product 10 v1"]
    );
}

#[tokio::test]
async fn a_delete_or_a_move_to_a_present_parent_supersedes_an_orphan() {
    for (successor, op) in [
        (deletion("product", 10, 2), "delete"),
        (product(10, 2, 2), "create"),
    ] {
        let scene = Scene::new().await;
        let relay = scene.listening_relay(CATALOGUE);
        scene
            .queue
            .publish_all([category(2, 1), product(10, 1, 1)])
            .await;
        scene.wait_for_list("orphans", 1).await;
        scene.queue.publish(successor).await;
        scene.service.wait_for("product 10 v2").await;
        scene.queue.publish(category(1, 1)).await;
        scene.finish([relay], 4).await;

        assert_eq!(
            scene
                .service
                .count(|request| request.entity() == "product 10"),
            1
        );
        assert_eq!(
            scene
                .service
                .count(|request| request.entity() == "product 10"
                    && request.header("kinrelay-op") == op),
            1
        );
        assert_eq!(summary(&scene.list("skipped").await), ["product 10 stale"]);
    }
}

#[tokio::test]
async fn more_orphans_than_any_prefetch_do_not_block_their_parent() {
    let scene = Scene::new().await;
    let children = (0..5000).map(|id| product(id, 1, 1));
    scene
        .relay_all(CATALOGUE, children.chain([category(1, 1)]))
        .await;
    let requests = scene.service.requests();
    assert_eq!(requests.len(), 5001);
    assert_in_order(&requests);
}

#[tokio::test]
async fn a_replay_reads_orphans_again_and_tries_retries_at_once() {
    let scene = Scene::new().await;
    scene.service.answer_next([Reply::status(500)]);
    let kinds = "--kind product --kind sku --retry-delay 1h";
    let mut relay = scene.relay(&format!("{kinds} --parent sku=product:/id"));
    scene
        .queue
        .publish_all([product(10, 1, 1), sku(100, 10, 1)])
        .await;
    scene.wait_for_list("orphans", 1).await;
    scene.wait_for_list("retries", 1).await;
    relay.stop().await;

    let relay = scene.relay(&format!("{kinds} --parent sku=product:/product_id"));
    scene.command("replay orphans --all").await.success();
    scene
        .command("replay retries --kind product")
        .await
        .success();
    scene.service.wait_for_accepted(2).await;
    scene.drain([relay]).await;
    assert_eq!(
        scene.service.labels(),
        ["product 10", "product 10", "sku 100"]
    );
}
