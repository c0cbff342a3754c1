//! One bad message stops only itself.

use serde_json::json;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn what_cannot_be_read_is_dead_with_its_cause_and_the_queue_moves_on() {
    let scene = Scene::new().await;
    let nested = "[".repeat(100_000);
    let bodies: [&[u8]; 9] = [
        b"",
        b"not JSON",
        b"\xff\xfe\x00",
        br#"[{"id": 1, "version": 1}]"#,
        br#"{"id": 1, "version": 1"#,
        br#"{"version": 1}"#,
        br#"{"id": null, "version": 1}"#,
        br#"{"id": 1}"#,
        nested.as_bytes(),
    ];
    let bad = bodies.map(|body| Message::new("category.created", body));
    scene
        .relay_all(CATALOGUE, bad.into_iter().chain([category(2, 1)]))
        .await;

    assert_eq!(scene.service.labels(), ["category 2 v1"]);
    let dead = scene.list("dead").await;
    assert_eq!(dead.len(), bodies.len());
    for row in dead {
        assert!(
            !row["reason"].as_str().unwrap().is_empty() && row["attempts"] == 0,
            "{row}"
        );
    }
}

#[tokio::test]
async fn a_version_that_cannot_be_compared_with_the_stored_one_is_dead() {
    let scene = Scene::new().await;
    scene.relay_all(CATALOGUE, [category(1, 5)]).await;
    let dated = Message::json(
        "category.updated",
        json!({ "id": 1, "version": "2026-01-01T00:00:00Z" }),
    );
    scene.relay_all(CATALOGUE, [dated, category(1, 6)]).await;
    assert_eq!(scene.service.labels(), ["category 1 v5", "category 1 v6"]);
    assert_eq!(scene.list("dead").await[0]["id"], "1");
}

#[tokio::test]
async fn a_body_that_is_an_array_can_be_split() {
    let scene = Scene::new().await;
    let batches = [
        json!([]),
        json!([{ "id": 1 }, { "name": "no id" }, { "id": 2 }]),
    ];
    scene
        .queue
        .publish_all(batches.map(|batch| Message::json("user.created", batch)))
        .await;
    let relay = scene.relay("--kind user --items body");
    scene.service.wait_for_accepted(2).await;
    scene.wait_for_list("dead", 1).await;
    scene.drain([relay]).await;
    assert_eq!(scene.queue.depth().await, 0);
}

#[tokio::test]
async fn awkward_text_is_stored_and_sent_on_every_database() {
    for engine in [Engine::Sqlite, Engine::Postgres, Engine::MySql] {
        let scene = Scene::with(Queue::classic().await, engine).await;
        let long = "x".repeat(1024);
        let ids = [
            "a",
            "A",
            "a ",
            "á",
            "it's",
            "nul\0",
            "line\nbreak",
            "🦀",
            &long,
        ];
        let relay = scene.listening_relay("--kind parent --kind child --parent child=parent:/id");
        let created =
            |kind| ids.map(|id| Message::json(&format!("{kind}.created"), json!({ "id": id })));
        scene.queue.publish_all(created("child")).await;
        let orphans = scene.wait_for_list("orphans", ids.len()).await;
        assert!(
            ids.iter()
                .all(|id| orphans.iter().any(|row| row["id"] == *id)),
            "{engine:?}: {orphans:?}"
        );

        scene.queue.publish_all(created("parent")).await;
        scene.finish([relay], ids.len() * 2).await;
        for id in ids {
            assert_eq!(
                scene.service.count(|request| request.json()["id"] == id),
                2,
                "{engine:?}: {id:?}"
            );
        }
    }
}
