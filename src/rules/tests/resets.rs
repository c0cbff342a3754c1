//! Lower positions that neither a server nor a later time vouches for, and times that are wrong.

use serde_json::json;

use super::note::key;
use super::world::World;
use crate::rules::State;

const DEBEZIUM: &str = "--preset debezium --kind item";

fn update(world: &mut World, server: u32, (file, position): (u32, u32), seconds: u32) {
    let body = json!({ "op": "u", "after": { "id": 1, "at": [file, position] }, "source": {
        "connector": "mysql", "table": "item", "ts_ms": seconds * 1000, "server_id": server,
        "file": format!("binlog.{file:06}"), "pos": position, "row": 0,
    }});
    world.publish("item", &body.to_string());
}

fn stale_run(world: &mut World) -> u32 {
    world.mend(&key("item:1"), |item, _| item.ledger().stale)
}

#[test]
fn a_position_that_is_files_back_at_the_same_time_is_a_reset() {
    for (position, seconds, sent) in [
        ((1, 500), 100, 2),
        ((1, 500), 99, 1),
        ((7, 900), 100, 1),
        ((8, 400), 100, 1),
    ] {
        let mut world = World::reading(DEBEZIUM);
        update(&mut world, 1, (8, 500), 100);
        update(&mut world, 1, position, seconds);
        assert_eq!(world.sent.len(), sent, "{position:?} {seconds}");
    }
}

#[test]
fn a_row_of_format_1_follows_a_failover_from_before_it_was_written() {
    for (position, sent) in [((1, 100), 2), ((2, 9000), 1), ((3, 100), 1)] {
        let mut world = World::reading(DEBEZIUM);
        update(&mut world, 1, (3, 5000), 5);
        world.age_ledger(&key("item:1"));
        update(&mut world, 2, position, 9);
        assert_eq!(world.sent.len(), sent, "{position:?}");
    }
}

#[test]
fn a_replay_from_files_back_leaves_a_row_of_format_1_as_it_was() {
    for receipts in 0..=4 {
        let mut world = World::reading(DEBEZIUM);
        let log = |world: &mut World| (1..=4).for_each(|it| update(world, 1, (it, 4), it));
        log(&mut world);
        let state = world.state();
        world.age_ledger(&key("item:1"));
        world.expire_receipts(receipts);
        log(&mut world);
        assert_eq!(world.state(), state, "{receipts}");
    }
}

#[test]
fn a_replay_is_no_sign_of_a_wrong_version() {
    let mut world = World::reading(DEBEZIUM);
    let after_failover = |world: &mut World| (1..9).for_each(|it| update(world, 2, (1, it), 20));
    update(&mut world, 1, (3, 5000), 10);
    after_failover(&mut world);
    world.expire_receipts(0);
    after_failover(&mut world);
    assert_eq!(world.reasons(State::Skipped), ["stale"; 7]);
    assert_eq!(stale_run(&mut world), 0);
}

#[test]
fn later_changes_below_a_column_are_a_sign_of_one() {
    let mut world = World::reading(&format!("{DEBEZIUM} --version-from /at/0"));
    for (seconds, version) in [(1, 900), (2, 2), (3, 3)] {
        update(&mut world, 1, (version, 4), seconds);
    }
    assert_eq!(stale_run(&mut world), 2);
}

#[test]
fn a_sequence_does_not_hide_a_time_in_the_future() {
    let mut world = World::reading("--preset cloudevents --kind item");
    for (source, time) in [
        ("/a", "2999-01-01T00:00:00Z"),
        ("/b", "1970-01-01T00:10:00Z"),
    ] {
        let event = json!({
            "specversion": "1.0", "type": "shop.item.updated", "subject": "1", "id": "1",
            "source": source, "sequence": "1", "time": time,
        });
        world.publish("item", &event.to_string());
    }
    assert_eq!(world.reasons(State::Dead), ["unreadable"]);
    assert!(world.sent[0].body.contains("/b"));
}
