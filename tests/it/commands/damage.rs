//! A stored row that cannot be decoded holds up only its entity.

use serde_json::json;

use super::{object, offered, reject};
use crate::support::*;

on_every_engine!(
    a_damaged_ledger_row_waits_for_forget,
    a_damaged_entry_or_message_waits_for_discard,
    a_message_that_is_restored_goes_on_a_replay,
    a_malformed_standing_is_taken_from_the_record,
    damaged_dead_letters_and_history_hold_up_nothing
);

const FLAGS: &str = "--kind lamp --kind shade --parent shade=lamp:/lamp --version-from /v";

fn lamp(id: u64, version: u64) -> Message {
    Message::json("lamp.updated", json!({ "id": id, "v": version }))
}

fn shade(id: u64, version: u64, lamp: u64) -> Message {
    let body = json!({ "id": id, "v": version, "lamp": lamp });
    Message::json("shade.updated", body)
}

/// Every database takes it for bytes.
const JUNK: &str = "'junk'";

async fn spoil(scene: &Scene, table: &str, column: &str) {
    let sql = format!("UPDATE kinrelay_{table} SET {column} = {JUNK}");
    scene.store.execute(&sql).await;
}

async fn spoiled(scene: &Scene, table: &str, column: &str) -> i64 {
    let rows = format!("kinrelay_{table} WHERE length({column}) = 4");
    scene.store.count(&rows).await
}

/// Checks that the log and `status` name the entity, and runs the command that `why` offers.
async fn repair(scene: &Scene, relay: &Relay, kind: &str, command: &str) {
    relay.wait_for_log("cannot be decoded").await;
    assert_eq!(relay.log().matches("cannot be decoded").count(), 1);
    assert!(relay.log().contains(&format!("{kind}:1")));
    assert!(relay.is_ready().await);
    let named = object(scene, "status").await["damaged"].take();
    assert_eq!(
        (&named[0]["kind"], &named[0]["id"], named.get(1)),
        (&json!(kind), &json!("1"), None)
    );
    assert!(scene.command("status").await.success().contains(command));

    let why = scene.command(&format!("why {kind} 1")).await.success();
    assert!(offered(&why)[0].contains(command), "{why}");
    let line = offered(&why)[0].trim_start_matches("  kinrelay ");
    let (arguments, _) = line.split_once(" --store").unwrap();
    scene.command(arguments).await.success();
    assert_eq!(object(scene, "status").await["damaged"], json!([]));
}

fn labels_of(scene: &Scene, entity: &str) -> Vec<String> {
    let mut labels = scene.service.labels();
    labels.retain(|label| label.starts_with(entity));
    labels
}

async fn a_damaged_ledger_row_waits_for_forget(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.relay_all(FLAGS, [lamp(1, 1)]).await;
    spoil(&scene, "ledger", "record").await;

    let mut first = scene.listening_relay(FLAGS);
    let changes = [lamp(1, 2), lamp(2, 1), lamp(1, 3), shade(1, 1, 1)];
    scene.queue.publish_all(changes).await;
    first.wait_for_outcomes("accepted", 2).await;
    let waiting = scene.wait_for_list("retries", 2).await;
    assert_eq!(summary(&waiting), ["lamp 1 deferred"; 2]);
    assert_eq!(labels_of(&scene, "lamp 1"), ["lamp 1 v1"]);
    scene.command("forget --versions --all").await.success();
    assert_eq!(spoiled(&scene, "ledger", "record").await, 1);

    repair(&scene, &first, "lamp", "forget lamp 1").await;
    scene.service.wait_for("lamp 1 v3").await;
    first.stop().await;
    assert_eq!(
        labels_of(&scene, "lamp 1"),
        ["lamp 1 v1", "lamp 1 v2", "lamp 1 v3"]
    );
    assert_eq!(scene.queue.depth().await, 0);
}

async fn a_damaged_entry_or_message_waits_for_discard(engine: Engine) {
    for (column, list) in [("entry", "orphans"), ("message", "retries")] {
        let scene = Scene::with(Queue::classic().await, engine).await;
        let relay = scene.listening_relay(FLAGS);
        scene.queue.publish(shade(1, 1, 7)).await;
        scene.wait_for_list("orphans", 1).await;
        spoil(&scene, "messages", column).await;

        scene.queue.publish_all([shade(1, 2, 7), lamp(7, 1)]).await;
        relay.wait_for_log("cannot be decoded").await;
        scene.queue.publish(shade(1, 3, 7)).await;
        scene.queue.publish(shade(2, 1, 7)).await;
        scene.service.wait_for("shade 2 v1").await;
        let is_stored = async || scene.store.count("kinrelay_messages").await == 3;
        eventually("the later changes are stored", is_stored).await;
        let damaged = scene.list(&format!("{list} --reason damaged")).await;
        assert_eq!(summary(&damaged), ["shade 1 damaged"]);
        let detail = format!("its stored {column} cannot be decoded");
        assert_eq!(damaged[0]["detail"], detail);
        let export = scene.command(&format!("list {list} --bodies")).await;
        assert_eq!(export.stderr.contains("Left out"), column == "message");
        assert!(labels_of(&scene, "shade 1").is_empty());
        assert_eq!(spoiled(&scene, "messages", column).await, 1);

        repair(&scene, &relay, "shade", &format!("discard {list}")).await;
        scene.finish([relay], 4).await;
        assert_eq!(labels_of(&scene, "shade 1"), ["shade 1 v2", "shade 1 v3"]);
        assert_eq!(scene.store.count("kinrelay_messages").await, 0);
    }
}

async fn a_message_that_is_restored_goes_on_a_replay(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let relay = scene.listening_relay(FLAGS);
    let long = json!({ "id": 1, "v": 1, "lamp": 7, "pattern": "x".repeat(1 << 20) });
    let message = Message::json("shade.updated", long.clone());
    scene.queue.publish(message).await;
    scene.wait_for_list("orphans", 1).await;
    let lose = "CREATE TABLE backup AS SELECT * FROM kinrelay_parts; DELETE FROM kinrelay_parts";
    scene.store.execute(lose).await;
    scene.queue.publish(lamp(7, 1)).await;
    scene.wait_for_list("retries --reason damaged", 1).await;

    let restore = "INSERT INTO kinrelay_parts SELECT * FROM backup";
    scene.store.execute(restore).await;
    scene.command("replay retries --all").await.success();
    scene.finish([relay], 2).await;
    assert!(scene.service.requests()[1].json() == long);
    assert_eq!(object(&scene, "status").await["damaged"], json!([]));
}

async fn a_malformed_standing_is_taken_from_the_record(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.relay_all(FLAGS, [lamp(1, 1)]).await;
    let sql = "UPDATE kinrelay_ledger SET standing = 99";
    scene.store.execute(sql).await;
    scene.relay_all(FLAGS, [shade(1, 1, 1)]).await;
    scene.relay_all(FLAGS, [lamp(1, 2)]).await;
    assert_eq!(
        scene.service.labels(),
        ["lamp 1 v1", "shade 1 v1", "lamp 1 v2"]
    );
    let malformed = "kinrelay_ledger WHERE standing = 99";
    assert_eq!(scene.store.count(malformed).await, 0);
}

async fn damaged_dead_letters_and_history_hold_up_nothing(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    reject(&scene, "lamp 1 v1");
    let changes = [lamp(1, 1), lamp(2, 2), lamp(2, 1)];
    scene.relay_all(FLAGS, changes).await;
    spoil(&scene, "messages", "entry").await;

    let relay = scene.listening_relay(FLAGS);
    scene.queue.publish(lamp(1, 2)).await;
    scene.service.wait_for("lamp 1 v2").await;
    assert_eq!(summary(&scene.list("skipped").await), ["lamp 2 damaged"]);
    for list in ["dead", "skipped"] {
        let replayed = scene.command(&format!("replay {list} --all --force")).await;
        assert_eq!(replayed.success(), "Replayed 0 rows.\n");
    }
    let exported = scene.command("list dead --bodies").await.json_lines();
    assert_eq!(exported[0]["body"], r#"{"id":1,"v":1}"#);

    repair(&scene, &relay, "lamp", "discard dead").await;
    scene.command("discard skipped --all").await.success();
    scene.finish([relay], 1).await;
    assert_eq!(scene.store.count("kinrelay_messages").await, 0);
}
