//! Forward only.

use std::time::Duration;

use serde_json::json;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn an_older_version_is_skipped_and_kept() {
    let scene = Scene::new().await;
    scene.relay_all(CATALOGUE, [category(1, 10)]).await;
    scene
        .relay_all(CATALOGUE, [category(1, 9), category(1, 11)])
        .await;
    assert_eq!(scene.service.labels(), ["category 1 v10", "category 1 v11"]);
    assert_eq!(summary(&scene.list("skipped").await), ["category 1 stale"]);
}

#[tokio::test]
async fn a_late_create_does_not_undo_a_delete_but_a_newer_one_does() {
    let scene = Scene::new().await;
    scene
        .relay_all(CATALOGUE, [deletion("category", 1, 2), category(1, 1)])
        .await;
    let last = scene.service.requests().pop().unwrap();
    assert_eq!(
        (&*last.label(), last.header("kinrelay-op")),
        ("category 1 v2", "delete")
    );

    let before = scene.service.requests().len();
    scene
        .relay_all(CATALOGUE, [category(1, 1), category(1, 3)])
        .await;
    assert_eq!(scene.service.labels()[before..], ["category 1 v3"]);
}

#[tokio::test]
async fn other_content_at_the_same_version_is_a_conflict_for_a_counter_and_real_for_a_clock() {
    for (order, sent, skipped) in [
        ("counter", 1, vec!["user 1 conflict"]),
        ("clock", 2, vec![]),
    ] {
        let scene = Scene::new().await;
        let changes = ["A", "B"]
            .map(|name| Message::json("user.updated", json!({ "id": 1, "v": 5, "name": name })));
        scene
            .relay_all(
                &format!("--kind user --version-from /v --order {order}"),
                changes,
            )
            .await;
        assert_eq!(scene.service.requests().len(), sent, "{order}");
        assert_eq!(summary(&scene.list("skipped").await), skipped);
    }
}

#[tokio::test]
async fn a_version_that_met_a_503_never_arrives_after_the_next() {
    let scene = Scene::new().await;
    scene.service.answer_next([Reply::status(503)]);
    scene
        .relay_all(
            &format!("{CATALOGUE} --retry-delay 50ms"),
            [category(1, 1), category(1, 2)],
        )
        .await;
    assert_in_order(&scene.service.requests());
    assert_eq!(scene.service.labels().last().unwrap(), "category 1 v2");
}

#[tokio::test]
async fn a_newer_version_takes_the_place_of_a_failing_retry_and_becomes_the_create() {
    let scene = Scene::new().await;
    scene.service.answer_with(|request| {
        Reply::status(if request.label() == "category 1 v1" {
            500
        } else {
            200
        })
    });
    let relay = scene.listening_relay(&format!("{CATALOGUE} --retry-delay 20ms"));
    scene
        .queue
        .publish_all([category(1, 1), category(1, 2)])
        .await;
    scene.finish([relay], 2).await;

    assert_eq!(
        scene.service.labels(),
        [&["category 1 v1"; 5][..], &["category 1 v2"]].concat()
    );
    assert_eq!(scene.service.requests()[5].header("kinrelay-op"), "create");
    assert_eq!(summary(&scene.list("skipped").await), ["category 1 stale"]);
}

#[tokio::test]
async fn each_entity_is_in_order_while_entities_run_side_by_side() {
    let scene = Scene::new().await;
    let mut random = fastrand::Rng::with_seed(1);
    scene
        .service
        .answer_with(move |_| Reply::ok().after(Duration::from_millis(random.u64(..5))));
    let changes = (1..=100).flat_map(|version| (0..100).map(move |id| category(id, version)));
    scene
        .relay_all(&format!("{CATALOGUE} --concurrency 64"), changes)
        .await;

    let requests = scene.service.requests();
    assert_eq!(requests.len(), 10_000);
    assert_in_order(&requests);
    assert_once(&requests);
    let overlaps = requests
        .windows(2)
        .filter(|pair| !pair[0].ended_before(&pair[1]));
    assert!(overlaps.count() > 1000);
}

#[tokio::test]
async fn a_replay_during_a_request_neither_overtakes_nor_repeats_it() {
    let scene = Scene::new().await;
    let gate = Gate::default();
    scene
        .service
        .answer_next([Reply::status(422), Reply::ok().behind(&gate)]);
    let relay = scene.listening_relay(CATALOGUE);
    scene
        .queue
        .publish_all([category(1, 1), category(1, 2)])
        .await;
    scene.service.wait_for_requests(2).await;

    scene.command("replay dead --all").await.success();
    gate.open();
    assert_eq!(
        summary(&scene.wait_for_list("skipped", 1).await),
        ["category 1 stale"]
    );
    scene.drain([relay]).await;
    assert_eq!(scene.service.labels(), ["category 1 v1", "category 1 v2"]);
}
