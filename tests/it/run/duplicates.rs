//! Once: what counts as a repeat, and what does not.

use serde_json::json;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn a_change_is_sent_once_also_across_a_restart() {
    let scene = Scene::new().await;
    scene.relay_all(CATALOGUE, vec![category(1, 2); 5]).await;
    scene.relay_all(CATALOGUE, [category(1, 2)]).await;
    assert_eq!(scene.service.labels(), ["category 1 v2"]);
}

#[tokio::test]
async fn with_no_kinds_it_forwards_and_deduplicates_by_message_id() {
    let scene = Scene::new().await;
    let message = |body: &str, id| Message::new("event", body).id(id);
    let first = [
        message("a", "1"),
        message("a", "1"),
        message("a", "2"),
        message("reused id", "1"),
    ];
    scene.relay_all("", first).await;
    scene
        .relay_all("", [message("a", "1"), message("a", "2")])
        .await;
    let mut labels = scene.service.labels();
    labels.sort();
    assert_eq!(labels, ["a", "a", "reused id"]);
}

#[tokio::test]
async fn equal_events_without_an_identity_are_both_sent_and_have_no_key() {
    let scene = Scene::new().await;
    scene
        .relay_all("", vec![Message::new("tick", [0xff, 0, 0xfe]); 2])
        .await;
    let requests = scene.service.requests();
    assert_eq!(requests.len(), 2);
    for request in requests {
        assert_eq!(
            (&*request.body, request.header("idempotency-key")),
            (&[0xff, 0, 0xfe][..], "")
        );
    }
}

#[tokio::test]
async fn a_dedupe_key_is_trusted_alone() {
    let scene = Scene::new().await;
    let message =
        |key: &str, sent_at: u32| Message::json("event", json!({ "key": key, "sent_at": sent_at }));
    scene
        .relay_all(
            "--dedupe-key /key",
            [message("a", 1), message("a", 2), message("b", 3)],
        )
        .await;
    assert_eq!(scene.service.requests().len(), 2);
}

#[tokio::test]
async fn without_versions_creates_and_deletes_are_once_and_every_update_is_a_request() {
    let scene = Scene::new().await;
    let change = |op: &str, name: &str| {
        Message::json(&format!("user.{op}"), json!({ "id": 1, "name": name }))
    };
    let steps = [
        ("created", "new"),
        ("created", "again"),
        ("updated", "A"),
        ("updated", "A"),
        ("updated", "B"),
        ("updated", "A"),
        ("deleted", "gone"),
        ("deleted", "gone again"),
        ("updated", "late"),
    ];
    let relay = scene.listening_relay("--kind user");
    for (done, (op, name)) in steps.into_iter().enumerate() {
        scene.queue.publish(change(op, name)).await;
        eventually("it is settled", async || relay.settled().await > done).await;
    }
    scene.finish([relay], steps.len()).await;

    let requests = scene.service.requests();
    let names = Vec::from_iter(
        requests
            .iter()
            .map(|request| request.json()["name"].clone()),
    );
    assert_eq!(names, ["new", "A", "A", "B", "A", "gone"]);
    assert_ne!(
        requests[1].header("idempotency-key"),
        requests[2].header("idempotency-key")
    );
    assert!(summary(&scene.list("skipped").await).contains(&"user 1 deleted".to_owned()));
}

#[tokio::test]
async fn an_id_repeated_in_a_batch_is_sent_once() {
    let scene = Scene::new().await;
    let [a, b] = ["A", "B"].map(|id| json!({ "id": id }));
    scene
        .queue
        .publish(Message::json("user.created", json!({ "users": [a, a, b] })))
        .await;
    scene
        .finish([scene.listening_relay("--kind user --items /users")], 3)
        .await;
    let mut labels = scene.service.labels();
    labels.sort();
    assert_eq!(labels, ["user A", "user B"]);
}

#[tokio::test]
async fn ids_are_exact_text() {
    let scene = Scene::new().await;
    let ids = ["512", r#""512""#, "7", r#""007""#, r#""a""#, r#""A""#];
    scene
        .relay_all(
            "--kind user",
            ids.map(|id| Message::new("user.created", format!(r#"{{"id":{id}}}"#))),
        )
        .await;
    let mut labels = scene.service.labels();
    labels.sort();
    assert_eq!(
        labels,
        ["user 007", "user 512", "user 7", "user A", "user a"]
    );
}

#[tokio::test]
async fn ids_beyond_a_float_stay_distinct_when_direct_parked_or_split() {
    const BIG: [u64; 2] = [1 << 53, (1 << 53) + 1];
    let scene = Scene::new().await;
    let relay = scene.listening_relay(&format!("{CATALOGUE} --items sku=/rows"));
    let rows = BIG.map(|id| json!({ "id": id, "product_id": id, "version": 1 }));
    scene
        .queue
        .publish(Message::json("sku.created", json!({ "rows": rows })))
        .await;
    scene
        .queue
        .publish_all(BIG.map(|id| product(id, id, 1)))
        .await;
    relay.wait_for_outcomes("parked", 4).await;
    scene.queue.publish(category(BIG[0], 1)).await;
    scene.service.wait_for_accepted(3).await;
    scene.wait_for_list("orphans", 2).await;
    scene.queue.publish(category(BIG[1], 1)).await;
    scene.finish([relay], 6).await;

    let expected = BIG
        .iter()
        .flat_map(|id| ["category", "product", "sku"].map(|kind| format!("{kind} {id} v1")));
    assert_eq!(scene.service.labels(), Vec::from_iter(expected));
    for request in scene.service.requests() {
        assert_eq!(
            request.json()["id"].to_string(),
            request.header("kinrelay-id")
        );
    }
}
