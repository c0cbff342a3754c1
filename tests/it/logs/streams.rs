//! Captured streams end as they would if each message were applied in turn.

use serde_json::{Value, json};

use crate::support::*;

on_every_engine!(
    a_failover_is_followed_and_logged_once,
    a_move_carries_the_columns_of_an_orphan
);

/// The messages of a file in `tests/streams/`.
fn stream(name: &str) -> Vec<Message> {
    let path = format!("{}/tests/streams/{name}.tsv", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().map(|line| line.split_once('\t').unwrap());
    lines.map(|(key, body)| Message::new(key, body)).collect()
}

fn rows(kind: &str, rows: impl IntoIterator<Item = Value>) -> Rows {
    let id = |row: &Value| row["id"].to_string().replace('"', "");
    rows.into_iter()
        .map(|row| (format!("{kind} {}", id(&row)), row))
        .collect()
}

/// Relays the stream, and then each of its suffixes.
async fn assert_ends_with(name: &str, flags: &str, expected: Rows) {
    let (scene, stream) = (Scene::new().await, stream(name));
    let replica = Replica::behind(&scene.service);
    for from in 0..stream.len() {
        scene.relay_all(flags, stream[from..].to_vec()).await;
        replica.assert_rows(&expected);
    }
    assert_eq!(summary(&scene.list("dead").await), [""; 0]);
}

#[tokio::test]
async fn a_statement_that_waited_for_a_lock_is_not_stale() {
    let canal = json!({ "id": "1", "stock": "0", "title": "kettle" });
    assert_ends_with(
        "canal-lock-wait",
        "--preset canal --kind product",
        rows("product", [canal]),
    )
    .await;
    assert_ends_with(
        "maxwell-lock-wait",
        "--preset maxwell --kind product",
        Rows::new(),
    )
    .await;

    let scene = Scene::new().await;
    let replica = Replica::behind(&scene.service);
    scene
        .relay_all(
            "--preset debezium --kind product",
            stream("debezium-flat-lock-wait"),
        )
        .await;
    assert_eq!(replica.row("product 1").unwrap()["stock"], 0);
}

#[tokio::test]
async fn a_delete_and_an_identical_insert_both_go() {
    let mug = json!({ "id": "2", "stock": "5", "title": "mug" });
    assert_ends_with(
        "canal-reinsert",
        "--preset canal --kind product",
        rows("product", [mug]),
    )
    .await;
}

#[tokio::test]
async fn between_two_sources_the_later_event_wins() {
    let flags = "--preset cloudevents --kind product --payload ce:data";
    let expected = Rows::from([("product 7".to_owned(), json!({ "price": 2 }))]);
    assert_ends_with("cloudevents-two-sources", flags, expected).await;
}

async fn a_failover_is_followed_and_logged_once(engine: Engine) {
    const FLAGS: &str = "--preset debezium --kind product";
    let scene = Scene::with(Queue::classic().await, engine).await;
    let replica = Replica::behind(&scene.service);
    let product = |id, stock, title| json!({ "id": id, "stock": stock, "title": title });
    let expected = [
        product(1, 3, "kettle"),
        product(3, 0, "pot"),
        product(4, 1, "pan"),
        product(6, 1, "after-failover"),
        product(50, 10, "moved"),
    ];
    let (expected, stream) = (rows("product", expected), stream("debezium-mysql-failover"));
    scene.queue.publish_all(stream.clone()).await;
    let mut relay = scene.listening_relay(FLAGS);
    eventually("all is settled", async || {
        relay.settled().await == stream.len()
    })
    .await;
    assert_eq!(
        relay
            .get("/metrics")
            .await
            .metric("kinrelay_resets_total", &[]),
        2.0
    );
    relay.stop().await;
    replica.assert_rows(&expected);
    assert_eq!(relay.log().matches("log was reset").count(), 1);

    // Only the changes that share one position cannot be told from new ones.
    let first = scene.service.requests().len();
    scene.relay_all(FLAGS, stream).await;
    replica.assert_rows(&expected);
    for request in &scene.service.requests()[first..] {
        assert!(
            ["product 3", "product 4"].contains(&&*request.entity()),
            "{request}"
        );
    }
}

async fn a_move_carries_the_columns_of_an_orphan(engine: Engine) {
    for version in ["", "--version-from product=/version"] {
        let scene = Scene::with(Queue::classic().await, engine).await;
        let replica =
            Replica::behind(&scene.service).foreign_key("product", "category_id", "category");
        let flags = format!(
            "--preset debezium --kind category --kind product --unmatched skip \
             --parent product=category:/category_id {version}"
        );
        scene
            .relay_all(&flags, stream("debezium-postgres-toast"))
            .await;
        let entities = Vec::from_iter(replica.rows().into_keys());
        assert_eq!(
            entities,
            ["category 2", "category 9", "product 2", "product 4"]
        );
        let moved = replica.row("product 2").unwrap();
        assert_eq!(moved["category_id"], 2);
        assert!(
            moved["description"]
                .as_str()
                .unwrap()
                .starts_with("48a929bc")
        );
    }
}

fn lamp(op: &str, row: Value) -> Message {
    Message::json(&format!("lamp.{op}"), row)
}

#[tokio::test]
async fn under_every_a_failing_change_never_gives_way() {
    let scene = Scene::new().await;
    let (replica, mut failures) = (Replica::default(), 0..7);
    let rows = replica.clone();
    scene
        .service
        .answer_with(move |request| match failures.next() {
            Some(_) => Reply::status(500),
            None => rows.apply(request),
        });
    let changes = [
        lamp("updated", json!({ "id": 1, "v": 1, "colour": "red" })),
        lamp("updated", json!({ "id": 1, "v": 2, "watts": 40 })),
    ];
    scene
        .relay_all(
            "--kind lamp --version-from /v --deliver every --retry-delay 5ms",
            changes,
        )
        .await;
    assert_eq!(
        replica.row("lamp 1"),
        Some(json!({ "id": 1, "v": 2, "colour": "red", "watts": 40 }))
    );
}

#[tokio::test]
async fn events_that_hold_only_an_id_all_go() {
    let scene = Scene::new().await;
    let ops = "created updated updated updated deleted restored updated deleted restored";
    let events = ops.split(' ').map(|op| lamp(op, json!({ "id": "l_1" })));
    scene.relay_all("--kind lamp", events).await;
    let requests = scene.service.requests();
    let sent = Vec::from_iter(requests.iter().map(|it| it.header("kinrelay-op")));
    assert_eq!(
        sent.join(" "),
        "create update update update delete create update delete create"
    );
    let keys = requests.iter().map(|it| it.header("idempotency-key"));
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(keys).len(),
        sent.len()
    );
}

#[tokio::test]
async fn in_the_queues_order_any_change_fits_any_state() {
    let scene = Scene::new().await;
    let row = |version| json!({ "id": 1, "v": version });
    let changes = [
        ("created", 9),
        ("created", 9),
        ("deleted", 3),
        ("updated", 1),
    ];
    let flags = "--kind lamp --version-from /v --order queue --consumers one";
    scene
        .relay_all(flags, changes.map(|(op, version)| lamp(op, row(version))))
        .await;
    let requests = scene.service.requests();
    let sent = requests
        .iter()
        .map(|it| format!("{} {}", it.header("kinrelay-op"), it.label()));
    let expected = [
        "create lamp 1 v9",
        "update lamp 1 v9",
        "delete lamp 1 v3",
        "update lamp 1 v1",
    ];
    assert_eq!(Vec::from_iter(sent), expected);
}

#[tokio::test]
async fn an_operators_replay_is_no_reset() {
    let scene = Scene::new().await;
    let replica = Replica::behind(&scene.service);
    let change = |position: u64, time: u64| {
        let source = json!({ "table": "lamp", "lsn": position, "ts_ms": time });
        let body = json!({ "op": "u", "after": { "id": 1, "at": position }, "source": source });
        Message::json("shop.lamp", body)
    };
    let mut relay = scene.listening_relay("--preset debezium --kind lamp");
    scene
        .queue
        .publish_all([change(50, 5), change(20, 2)])
        .await;
    scene.wait_for_list("skipped", 1).await;
    scene
        .command("replay skipped --all --force")
        .await
        .success();
    replica
        .wait_for_row("lamp 1", Some(json!({ "id": 1, "at": 20 })))
        .await;
    scene.queue.publish(change(30, 3)).await;
    relay.wait_for_outcomes("skipped", 2).await;
    relay.stop().await;
    assert_eq!(scene.service.labels(), ["lamp 1 v50", "lamp 1 v20"]);
    assert!(!relay.log().contains("reset"));
}
