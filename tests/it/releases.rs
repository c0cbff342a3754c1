//! A store that a release has written opens whole in every later one.
//!
//! `tests/stores/VERSION/` has a dump for each database, and is never changed. The test of this
//! build leaves its own dumps in `target/tmp/stores/`, from where a release copies them.

use std::fmt::Write;
use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(
    the_store_of_this_build_opens_whole,
    the_store_of_each_release_opens_whole
);

const NAME: &str = "shop";
/// Nothing in a dump may expire. Only `--consumers one` writes and reads a roster.
const FLAGS: &str = "--kind order --kind line --children order=line:/lines --kind stock \
    --items stock=/rows --parent stock=sku:/sku --remember 36500d --journal forever \
    --consumers one";

/// Each table with its columns. Those in capitals are integers, and the first orders the rows.
const TABLES: [(&str, &str); 6] = [
    ("kinrelay_names", "name ledger_id holder HELD_UNTIL NUDGES"),
    ("kinrelay_ledger", "entity REVISION STANDING record"),
    ("kinrelay_receipts", "receipt EXPIRES EPOCH"),
    ("kinrelay_messages", "id place turn awaits entry message"),
    ("kinrelay_notes", "note NOTED detail"),
    ("kinrelay_rosters", "name STAMP record"),
];

async fn scene(engine: Engine) -> Scene {
    // A plain event's receipt holds for its queue's name, so every dump has the same one.
    let queue = Queue::plan(QueueType::Classic)
        .named(&format!("releases-{engine:?}"))
        .declared()
        .await;
    Scene {
        name: NAME.to_owned(),
        ..Scene::with(queue, engine).await
    }
}

fn flags() -> String {
    format!("{CATALOGUE} {FLAGS}")
}

fn order(version: u64, lines: &[u64]) -> Message {
    let lines: Vec<_> = lines.iter().map(|id| json!({ "id": id })).collect();
    Message::json(
        "order.updated",
        json!({ "id": 1, "version": version, "lines": lines }),
    )
}

fn event() -> Message {
    Message::new("mail", "welcome").id("m-1")
}

async fn write(scene: &Scene) {
    scene
        .service
        .answer_with(|request| match &*request.entity() {
            "category 3" => Reply::status(422).body("no such name"),
            "category 4" => Reply::status(500),
            _ => Reply::ok(),
        });
    let mut relay = scene.listening_relay(&flags());
    let messages = [
        category(1, 3),
        category(1, 2),
        Message::json(
            "category.updated",
            json!({ "id": 1, "version": 3, "other": true }),
        ),
        deletion("category", 2, 5),
        category(3, 1),
        Message::new("product.created", "{not json"),
        sku(100, 10, 1).header("tenant", "né").id("m-2"),
        sku(100, 10, 2),
        Message::json(
            "stock.updated",
            json!({ "rows": [{ "id": 7, "version": 1, "sku": 100 }] }),
        ),
        order(1, &[1, 2]),
        event(),
        category(4, 1),
    ];
    scene.queue.publish_all(messages).await;
    for (outcome, count) in [("accepted", 6), ("skipped", 2), ("dead", 2), ("parked", 3)] {
        relay.wait_for_outcomes(outcome, count).await;
    }
    scene.wait_for_list("retries", 1).await;
    relay.stop().await;
}

async fn dump(scene: &Scene) -> String {
    let mut dump = scene.command("migrate --print").await.success();
    let postgres = scene.store.engine() == Engine::Postgres;
    for (table, columns) in TABLES {
        let columns: Vec<&str> = columns.split(' ').collect();
        let mut cells = Vec::new();
        for column in &columns {
            let select =
                |what: String| format!("SELECT {what} FROM {table} ORDER BY {}", columns[0]);
            cells.push(if column.starts_with(char::is_uppercase) {
                let numbers = scene.store.numbers(&select(column.to_string())).await;
                numbers.iter().map(i64::to_string).collect::<Vec<_>>()
            } else {
                let hex = if postgres {
                    format!("encode({column}, 'hex')")
                } else {
                    format!("hex({column})")
                };
                let texts = scene
                    .store
                    .texts(&select(format!("COALESCE({hex}, '')")))
                    .await;
                let literal = |hex: &String| match hex.as_str() {
                    "" => "NULL".to_owned(),
                    hex if postgres => format!("'\\x{hex}'"),
                    hex => format!("X'{hex}'"),
                };
                texts.iter().map(literal).collect()
            });
        }
        for row in 0..cells[0].len() {
            let values: Vec<&str> = cells.iter().map(|column| column[row].as_str()).collect();
            writeln!(dump, "INSERT INTO {table} VALUES ({});", values.join(", ")).unwrap();
        }
    }
    dump
}

async fn assert_opens_whole(engine: Engine, dump: &str) {
    let scene = scene(engine).await;
    scene.store.execute(dump).await;
    scene.command("migrate").await.success();
    let listed = async |state| summary(&scene.list(state).await);
    assert_eq!(
        listed("orphans").await,
        [
            "sku 100 behind",
            "sku 100 missing-parent",
            "stock 7 missing-parent"
        ]
    );
    assert_eq!(listed("retries").await, ["category 4 failed"]);
    assert_eq!(
        listed("skipped").await,
        ["category 1 conflict", "category 1 stale"]
    );
    assert_eq!(
        (listed("dead").await.len(), listed("delivered").await.len()),
        (2, 6)
    );
    assert!(
        scene
            .command("why category 3")
            .await
            .success()
            .contains("no such name")
    );

    scene.command("replay dead --kind category").await.success();
    let repeats = [category(1, 3), category(2, 4), event(), sku(100, 10, 2)];
    scene
        .queue
        .publish_all(
            repeats
                .into_iter()
                .chain([order(2, &[2, 3]), product(10, 1, 1)]),
        )
        .await;
    let relay = scene.listening_relay(&flags());
    let requests = scene.service.wait_for_accepted(9).await;
    scene.drain([relay]).await;

    let mut labels = scene.service.labels();
    labels.sort();
    let expected = [
        "category 3 v1",
        "category 4 v1",
        "line 1",
        "line 3",
        "order 1 v2",
        "product 10 v1",
        "sku 100 v1",
        "sku 100 v2",
        "stock 7 v1",
    ];
    assert_eq!(labels, expected);
    let sku = requests
        .iter()
        .find(|request| request.label() == "sku 100 v1")
        .unwrap();
    assert_eq!(
        sku.json(),
        json!({ "id": 100, "product_id": 10, "version": 1 })
    );
    assert_eq!(
        (
            sku.header("amqp-header-tenant"),
            sku.header("amqp-message-id")
        ),
        ("n%C3%A9", "m-2")
    );
}

fn file_name(engine: Engine) -> String {
    format!("{engine:?}.sql").to_lowercase()
}

/// The tests of one database share a queue's name, so they take turns.
async fn turn(engine: Engine) -> tokio::sync::MutexGuard<'static, ()> {
    static TURNS: [tokio::sync::Mutex<()>; 3] = [const { tokio::sync::Mutex::const_new(()) }; 3];
    TURNS[engine as usize].lock().await
}

async fn the_store_of_this_build_opens_whole(engine: Engine) {
    let _turn = turn(engine).await;
    let dump = {
        let scene = scene(engine).await;
        write(&scene).await;
        dump(&scene).await
    };
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stores");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join(file_name(engine)), &dump).unwrap();
    assert_opens_whole(engine, &dump).await;
}

async fn the_store_of_each_release_opens_whole(engine: Engine) {
    let _turn = turn(engine).await;
    let releases =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores")).unwrap();
    let releases: Vec<_> = releases.map(|release| release.unwrap().path()).collect();
    assert!(!releases.is_empty());
    for release in releases {
        assert_opens_whole(
            engine,
            &fs::read_to_string(release.join(file_name(engine))).unwrap(),
        )
        .await;
    }
}
