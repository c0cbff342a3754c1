//! What imports, lookups and the operator's commands do to an entity.

use super::note::{key, note};
use super::script::{play, requests};
use super::world::{World, rejected};
use crate::message::Version;
use crate::message::{Op, Order};
use crate::rules::{Overtaken, State};

#[test]
fn what_the_service_already_had_suppresses_no_real_message() {
    for (order, version, script, sent) in [
        (Order::Clock, None, "cA cA", "cA"),
        (Order::Counter, Some("5"), "uA4 uB5 uB5", "uB"),
        (Order::Strict, None, "uA4 uC6 uB5", "uA uB uC"),
        (Order::Strict, Some("5"), "uA5 uC7 uB6", "uB uC"),
    ] {
        let mut world = World::new();
        assert!(world.mend(&key("sku:1"), |sku, now| {
            sku.assume(version.map(Version::parse), now)
        }));
        play(&mut world, order, script);
        assert_eq!(requests(&world), sent, "{script}");
    }
}

#[test]
fn a_lookup_does_not_undo_a_delete() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "-p cA1^p");
    assert!(!world.mend(&key("product:p"), |product, now| product.assume(None, now)));
    assert_eq!(requests(&world), "");
}

#[test]
fn a_replay_overwrites_a_newer_state_only_by_force() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "uC3 uB2");
    let stale = world.stored(State::Skipped).remove(0);
    assert_eq!(
        world.mend(&key("sku:1"), |sku, now| sku.replay(&stale, false, now)),
        Err(Overtaken)
    );
    assert_eq!(
        world.mend(&key("sku:1"), |sku, now| sku.replay(&stale, true, now)),
        Ok(true)
    );
    play(&mut world, Order::Counter, ". uC3");
    assert_eq!(requests(&world), "uC uB");
}

#[test]
fn replaying_the_create_of_a_restarted_counter_restarts_the_ledger() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "cA1 dA9 cB1");
    let conflict = world.stored(State::Skipped).remove(0);
    assert_eq!(
        world.mend(&key("sku:1"), |sku, now| sku.replay(&conflict, true, now)),
        Ok(true)
    );
    play(&mut world, Order::Counter, ". uC2");
    assert_eq!(requests(&world), "cA dA cB uC");
}

#[test]
fn dead_changes_are_replayed_together_in_their_order() {
    let mut world = World::new().answering(&[rejected(), rejected()]);
    play(&mut world, Order::Clock, "uA uB");
    world.replay_all(State::Dead);
    assert_eq!(requests(&world), "uA! uB! uA uB");
}

#[test]
fn replaying_an_unreadable_change_supersedes_nothing() {
    let mut world =
        World::reading("--kind product --kind sku --version-from /v --parent sku=product:/p");
    world.publish("sku.created", r#"{"id":1,"v":1,"p":7}"#);
    world.publish("sku.updated", r#"{"id":1,"p":7}"#);
    world.replay_all(State::Dead);
    world.publish("product.created", r#"{"id":7,"v":1}"#);
    assert_eq!(
        (world.accepted().count(), world.reasons(State::Dead)),
        (2, vec!["unreadable"])
    );
}

#[test]
fn what_is_read_again_undoes_nothing_that_came_after_it() {
    for (old, new) in [
        ("sku.updated", "sku.updated"),
        ("sku.created", "sku.deleted"),
        ("sku.deleted", "sku.updated"),
    ] {
        let mut world = World::reading("--kind sku --id-from /ID");
        world.publish(old, r#"{"id":1,"price":"old"}"#);
        world.read_with("--kind sku");
        world.publish(new, r#"{"id":1,"price":"new"}"#);
        world.replay_all(State::Dead);
        assert_eq!(
            (world.sent.len(), world.reasons(State::Skipped)),
            (1, vec!["stale"]),
            "{old} {new}"
        );
    }
}

#[test]
fn orphans_that_are_read_again_follow_the_mended_flags_in_their_order() {
    let mut world = World::reading("--kind product --kind sku --parent sku=product:/id");
    world.publish("product.created", r#"{"id":7}"#);
    let bodies = ["A", "B", "A"].map(|name| format!(r#"{{"id":1,"p":7,"name":"{name}"}}"#));
    bodies
        .iter()
        .for_each(|body| world.publish("sku.updated", body));
    world.read_with("--kind product --kind sku --parent sku=product:/p");
    world.replay_all(State::Orphan);
    assert_eq!(
        Vec::from_iter(world.sent[1..].iter().map(|sent| sent.body.clone())),
        bodies
    );
}

#[test]
fn a_rebuild_sends_a_child_after_the_last_create_of_its_parent() {
    let mut world = World::new();
    world.policy.journal = true;
    let product = |op, version| note(op, "").of("product:p").at(Order::Strict, version);
    for (op, version) in [(Op::Create, 1), (Op::Delete, 2), (Op::Create, 3)] {
        world.deliver(&product(op, version));
    }
    play(&mut world, Order::Counter, "cA1^p");
    world.replay_all(State::Delivered);
    assert_eq!(
        Vec::from_iter(world.sent[4..].iter().map(|sent| sent.key.kind())),
        ["product", "product", "product", "sku"]
    );
}

#[test]
fn a_release_waives_only_what_was_named() {
    let release = |world: &mut World, parent: Option<&str>| {
        for orphan in world.stored(State::Orphan) {
            assert!(world.mend(&key("sku:1"), |sku, now| sku.release(
                orphan.id,
                parent.map(key).as_ref(),
                now
            )));
        }
        world.wait();
        requests(world)
    };
    let mut world = World::new();
    play(&mut world, Order::Strict, "cA1^p^q uC3^p^q");
    assert_eq!(release(&mut world, Some("product:p")), "");
    assert_eq!(release(&mut world, None), "cA");
    assert_eq!(release(&mut world, None), "cA uC");
}

#[test]
fn a_forgotten_master_still_deletes_its_rows() {
    let mut world = World::reading("--kind order --kind line --children order=line:/lines");
    world.publish("order.updated", r#"{"id":1,"lines":[{"id":7},{"id":8}]}"#);
    world.wait();
    world.mend(&key("order:1"), |order, now| order.forget(now));
    world.publish("order.updated", r#"{"id":1,"lines":[{"id":7}]}"#);
    world.wait();
    assert_eq!(
        Vec::from_iter(world.state().into_keys()),
        ["line:7", "order:1"]
    );
}
