//! The write that records an accepted change loses a race.

use std::collections::BTreeSet;

use super::note::key;
use super::world::{World, unanswered};
use crate::rules::{Answer, State};

const FLAGS: &str = "--kind order --kind line --version-from order=/v --children order=line:/lines";

fn order(version: u32) -> String {
    format!(r#"{{"id":1,"v":{version}}}"#)
}

/// The versions sent and the reasons kept, when `own` races what happens `meanwhile`.
fn race(
    own: u32,
    stored: bool,
    meanwhile: impl FnOnce(&mut World),
) -> (Vec<u32>, Vec<&'static str>) {
    let mut world = World::reading(FLAGS);
    world.race("order.updated", &order(own), stored, meanwhile);
    let versions = world.sent.iter().flat_map(|sent| &sent.facts.version);
    let versions = versions.map(|version| version.as_str().parse().unwrap());
    (versions.collect(), world.reasons(State::Skipped))
}

fn sending(version: u32) -> impl FnOnce(&mut World) {
    move |world| world.publish("order.updated", &order(version))
}

#[test]
fn against_a_command_it_is_not_sent_again() {
    for stored in [false, true] {
        let forget = |world: &mut World| world.mend(&key("order:1"), |it, now| _ = it.forget(now));
        assert_eq!(race(2, stored, forget), (vec![2], vec![]));
    }
}

#[test]
fn against_its_own_copy_nothing_is_left_to_do() {
    for stored in [false, true] {
        assert_eq!(race(2, stored, sending(2)), (vec![2, 2], vec![]));
    }
}

#[test]
fn against_an_older_change_it_is_sent_again() {
    assert_eq!(race(2, false, sending(1)), (vec![1, 2, 2], vec![]));
}

#[test]
fn against_a_newer_change_that_one_is_sent_again() {
    assert_eq!(race(2, false, sending(3)), (vec![3, 2, 3], vec![]));
    // The winner, which sent the stored row too, does not know which request has ended.
    assert_eq!(race(2, true, sending(3)), (vec![2, 3, 2, 3, 3], vec![]));
}

#[test]
fn a_masters_delete_that_raced_its_list_is_sent_again_after_the_rows_deletes() {
    let mut world = World::reading(FLAGS);
    world.race("order.deleted", &order(2), false, |world| {
        world.publish("order.created", r#"{"id":1,"v":1,"lines":[{"id":7}]}"#);
        world.wait();
    });
    let sent = world
        .sent
        .iter()
        // The row's create was stored while the loser was unsound, so its delete may be repaired.
        .filter(|it| !it.is_repair || it.key == key("order:1"))
        .map(|it| format!("{} {}", it.op.as_str(), it.key));
    let expected = "create order:1, create line:7, delete order:1, delete line:7, delete order:1";
    assert_eq!(Vec::from_iter(sent).join(", "), expected);
    assert!(world.state().is_empty());
}

#[test]
fn what_is_sent_again_is_marked_and_has_a_new_idempotency_key() {
    for (own, other) in [(2, 1), (1, 2)] {
        let mut world = World::reading(FLAGS);
        world.race("order.updated", &order(own), false, sending(other));
        let keys = BTreeSet::from_iter(world.sent.iter().map(|sent| sent.idempotency_key));
        let marks = Vec::from_iter(world.sent.iter().map(|sent| sent.is_repair));
        assert_eq!((keys.len(), marks), (3, vec![false, false, true]));
    }
}

#[test]
fn without_versions_a_create_that_came_last_is_followed_by_what_it_overwrote() {
    let (create, update) = (r#"{"id":1}"#, r#"{"id":1,"paid":true}"#);
    let mut world = World::reading("--kind order");
    world.race("order.created", create, false, |world| {
        world.publish("order.created", create);
        world.publish("order.updated", update);
    });
    assert_eq!(world.state()["order:1"], update);
    assert!(world.stored(State::Skipped).is_empty() && world.stored(State::Kept).is_empty());
}

#[test]
fn where_every_change_counts_all_since_are_sent_again_in_order() {
    let mut world = World::reading(&format!("{FLAGS} --deliver every"));
    world.race("order.updated", &order(1), false, |world| {
        (2..=4).for_each(|version| sending(version)(world));
    });
    let bodies = Vec::from_iter(world.sent.iter().map(|sent| sent.body.clone()));
    assert_eq!(bodies, [2, 3, 4, 1, 2, 3, 4].map(order));
}

#[test]
fn a_delta_is_not_sent_twice_but_reported() {
    let mut world = World::reading(&format!("{FLAGS} --order order=strict"));
    world.publish("order.created", &order(1));
    world.race("order.updated", &order(2), false, |world| {
        (2..=3).for_each(|version| sending(version)(world));
    });
    assert_eq!(world.sent.len(), 4);
    assert_eq!(world.reasons(State::Skipped), ["conflict"]);
}

#[test]
fn the_version_that_parked_meanwhile_for_want_of_it_is_released() {
    let mut world = World::reading(&format!("{FLAGS} --order order=strict"));
    world.publish("order.created", &order(1));
    world.race("order.updated", &order(2), false, sending(3));
    assert_eq!(world.sent.len(), 3);
    assert!(world.stored(State::Orphan).is_empty());
}

#[test]
fn where_the_winner_has_kept_nothing_the_older_change_is_a_conflict() {
    for answer in [Answer::Accepted, unanswered()] {
        let mut world = World::reading(FLAGS).answering(&[Answer::Accepted, answer]);
        world.suspects_loser = false;
        world.race("order.updated", &order(2), false, sending(3));
        assert!(world.reasons(State::Skipped).contains(&"conflict"));
    }
}
