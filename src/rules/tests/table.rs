//! Each rule, by example.

use std::time::Duration;

use super::world::{Note, World, failed, key, note, rejected, unanswered};
use crate::message::{Op, Order};
use crate::rules::{Answer, Outcome, Overtaken, Reason, Reply, State, Version};

/// From words such as `cA1`: the op's letter, the body's letter, then any of a version, `#ID` for
/// a message id and `^NAME` for a parent. `+NAME` and `-NAME` create and delete a parent.
/// The letter `s` is an update that is a row of a snapshot.
fn parse(word: &'static str, order: Order) -> Note {
    let parent = |name: &str| -> &'static str { format!("product:{name}").leak() };
    let op = match &word[..1] {
        "+" => return note(Op::Create, "").of(parent(&word[1..])),
        "-" => return note(Op::Delete, "").of(parent(&word[1..])),
        "c" => Op::Create,
        "u" | "s" => Op::Update,
        _ => Op::Delete,
    };
    let order = if word.starts_with('s') {
        Order::Snapshot
    } else {
        order
    };
    let mut parts = word[2..].split('^');
    let head = parts.next().unwrap();
    let (version, id) = head.split_once('#').unwrap_or((head, ""));
    let mut note = parts.map(parent).fold(note(op, &word[1..2]), Note::under);
    note.version = version.parse().ok().map(|version| (order, version));
    note.message_id = id.parse().ok();
    note
}

/// Plays `script`, in which `.` lets time pass.
fn play(world: &mut World, order: Order, script: &'static str) {
    for word in script.split_whitespace() {
        if word == "." {
            world.wait()
        } else {
            world.deliver(&parse(word, order))
        }
    }
}

/// The SKU's requests, with `!` after those that were not accepted.
fn requests(world: &World) -> String {
    let own = world.sent.iter().filter(|sent| sent.key == key("sku:1"));
    let words = own.map(|sent| {
        format!(
            "{}{}{}",
            &sent.op.as_str()[..1],
            sent.body,
            if sent.accepted { "" } else { "!" }
        )
    });
    words.collect::<Vec<_>>().join(" ")
}

/// Each row is a script, the requests that it causes, and the reasons of all that is then stored.
fn check(order: Order, answers: &[Answer], rows: &[(&'static str, &str, &str)]) {
    for &(script, sent, stored) in rows {
        let mut world = World::new().answering(answers);
        play(&mut world, order, script);
        let reasons = [State::Orphan, State::Retry, State::Dead, State::Skipped]
            .map(|state| world.reasons(state));
        assert_eq!(
            (
                requests(&world).as_str(),
                reasons.concat().join(" ").as_str()
            ),
            (sent, stored),
            "{script}"
        );
    }
}

#[test]
fn with_a_counter() {
    check(
        Order::Counter,
        &[],
        &[
            ("cA1 cA1 uB2 uB2 cA1", "cA uB", ""),
            ("uC3 uB2", "uC", "stale"),
            ("uB2 cA1", "uB", "stale"),
            ("uB2 uC2", "uB", "conflict"),
            ("cA1 dA1 dA1", "cA dA", ""),
            ("dA2 cA1", "dA", "stale"),
            ("dA2 uB3", "dA uB", ""),
            ("cA1 dA2 cA1", "cA dA", ""),
            ("cA1 dA2 cB1", "cA dA", "conflict"),
            ("cA1 dA2 cB2", "cA dA", "conflict"),
            ("cA1 dA2 cB3", "cA dA cB", ""),
            ("cA1#1 cA1#2", "cA", ""),
        ],
    );
}

#[test]
fn with_a_clock() {
    check(
        Order::Clock,
        &[],
        &[
            ("cA5 uB5 uC5", "cA uB uC", ""),
            ("uB5 uB5", "uB", ""),
            ("uB5#1 uC5#2 uB5#1", "uB uC", ""),
            ("uB5 uA4", "uB", "stale"),
            ("cA5 uB5 cA5", "cA uB", ""),
            ("cA5 dA5 uB5", "cA dA", "deleted"),
            ("cA5 dA5 cA5", "cA dA", "conflict"),
            ("cA5#1 dA5#2 cA5#3", "cA dA cA", ""),
        ],
    );
}

#[test]
fn a_snapshot_makes_no_later_change_stale() {
    check(
        Order::Clock,
        &[],
        &[
            ("sA9#1 uB5 sA9#1", "uA uB", ""),
            ("sA9 dA5", "uA dA", ""),
            ("sA9^p uC7^p uB5^p +p", "uA uB uC", ""),
            ("uB5 sA9 uC3", "uB uA", "stale"),
            ("uB5 sA3", "uB", "stale"),
            ("dA5 sA9", "dA uA", ""),
        ],
    );
    check(
        Order::Clock,
        &[unanswered()],
        &[("sA9 uB5 .", "uA! uA uB", "")],
    );
    // A repeat of a dead change is a conflict once the other has come after it.
    check(
        Order::Clock,
        &[rejected()],
        &[("sA9#1 uB5 sA9#1", "uA! uB", "rejected conflict")],
    );
    check(
        Order::Clock,
        &[Answer::Accepted, rejected()],
        &[("uA1 uB5#1 sC9 uB5#1", "uA uB! uC", "rejected conflict")],
    );
}

#[test]
fn without_a_version() {
    check(
        Order::Clock,
        &[],
        &[
            ("cA cA", "cA", ""),
            ("cA cB", "cA", "duplicate"),
            ("dA dA", "dA", ""),
            ("dA uB", "dA", "deleted"),
            ("cA dA cA", "cA dA", "conflict"),
            ("cA dA cB", "cA dA cB", ""),
            ("cA#1 dA#2 cA#3 cA#1", "cA dA cA", ""),
            ("uA uA", "uA", ""),
            ("uA#1 uA#2", "uA uA", ""),
            ("uA uB uA", "uA uB uA", ""),
        ],
    );
}

#[test]
fn a_delete_without_a_version_among_versions() {
    check(
        Order::Counter,
        &[],
        &[
            ("cA1 uB2 dA cC3", "cA uB dA cC", ""),
            ("cA1 uB2 dA uC3", "cA uB dA", "conflict"),
            ("cA1 uB2 dA cC2", "cA uB dA", "conflict"),
            ("cA1 uB2 dA cA1 uB2", "cA uB dA", ""),
            ("cA1^p dA +p cA1^p", "dA", "stale"),
            ("cA1 dA2 cB3^p dA +p cB3^p", "cA dA", "conflict conflict"),
        ],
    );
    check(
        Order::Clock,
        &[],
        &[("cA5#1 dA cA5#2", "cA dA", "conflict")],
    );
}

#[test]
fn parents() {
    check(
        Order::Counter,
        &[],
        &[
            ("cA1^p", "", "missing-parent"),
            (
                "cA1^p cA1^p uC3^p uB2^p",
                "",
                "missing-parent behind behind",
            ),
            ("uC3^p cA1^p uB2^p uB2^p +p", "cA uB uC", ""),
            ("cA1^p^q +p", "", "missing-parent"),
            ("cA1^p^q +q +p", "cA", ""),
            ("+p -p cA1^p", "", "missing-parent"),
            ("dA1^p", "dA", ""),
            ("cA1^p dA2", "dA", "stale"),
            ("+q cA1^p uB2^q", "cB", "stale"),
            ("cA1^p uB2^q +q", "cB", "stale"),
            ("cA1^p uB2^q +p", "cA", "missing-parent"),
            ("+q cA1 uB2^p uC3^q", "cA uC", "stale"),
            ("+q uA1^p uB1^q", "uB", "conflict"),
        ],
    );
    check(
        Order::Clock,
        &[],
        &[
            ("uA^p uB^p uA^p uA^p +p", "uA uB uA", ""),
            ("uA#1^p uB#2^p uA#1^p +p", "uA uB", ""),
            ("+q cA dA cB^p uC^q", "cA dA cC", "stale"),
        ],
    );
}

#[test]
fn retries() {
    check(
        Order::Counter,
        &[failed()],
        &[
            ("cA1", "cA!", "failed"),
            ("cA1 cA1 .", "cA! cA", ""),
            ("cA1 uB2", "cA! cA uB", ""),
            ("uB2 cA1 .", "uB! cA uB", ""),
            ("cA1 dA2", "cA! dA", "stale"),
        ],
    );
    check(
        Order::Counter,
        &[failed(), failed()],
        &[("cA1 uB2", "cA! cA! cB", "stale")],
    );
    check(
        Order::Clock,
        &[failed(), failed()],
        &[
            ("uA uB", "uA!", "failed behind"),
            ("uA uB .", "uA! uA! uA uB", ""),
        ],
    );
    check(
        Order::Counter,
        &[0; 5].map(|_| failed()),
        &[("cA1 .", "cA! cA! cA! cA! cA!", "exhausted")],
    );
    let unwell = Answer::Unwell {
        reply: Reply::default(),
        retry_after: None,
    };
    check(
        Order::Counter,
        &[0; 6].map(|_| unwell.clone()),
        &[
            ("cA1 uB2", "cA!", "unwell behind"),
            ("cA1 uB2 .", "cA! cA! cA! cA! cA! cA! cA uB", ""),
        ],
    );
}

#[test]
fn a_try_without_an_answer() {
    check(
        Order::Counter,
        &[unanswered()],
        &[
            ("uB2 cA1 .", "uB! uB", "stale"),
            ("cA1 dA2", "cA! cA dA", ""),
        ],
    );
    check(
        Order::Counter,
        &[unanswered(), unanswered()],
        &[("cA1 uB2", "cA! cA!", "unanswered behind")],
    );
    check(
        Order::Counter,
        &[unanswered(), rejected()],
        &[("uB2 . cA1", "uB! uB!", "rejected stale")],
    );
    check(
        Order::Counter,
        &[Answer::Accepted, unanswered()],
        &[("+p cA1^p -p .", "cA! cA", "")],
    );
}

#[test]
fn dead_letters() {
    check(
        Order::Counter,
        &[rejected()],
        &[
            ("cA1", "cA!", "rejected"),
            ("cA1 cA1", "cA! cA", ""),
            ("cA1 uB2 cA1", "cA! uB", "rejected conflict"),
        ],
    );
    check(
        Order::Clock,
        &[Answer::Accepted, rejected()],
        &[
            ("uA uB uA", "uA uB!", "rejected conflict"),
            ("cA dA cB", "cA dA!", "rejected conflict"),
            ("cA5#1 dA5#2 cA5#3", "cA dA!", "rejected conflict"),
        ],
    );
}

#[test]
fn strict_order() {
    check(
        Order::Strict,
        &[],
        &[
            ("uC3 uB2", "", "behind gap"),
            ("uC3 uB2 cA1", "cA uB uC", ""),
            ("cA7 uC9", "cA", "gap"),
            ("cA1 dA3 uB2", "cA uB dA", ""),
            ("cA1^p uB2^q +q", "", "missing-parent behind"),
        ],
    );
    check(
        Order::Strict,
        &[failed(), failed()],
        &[("cA1 uB2 .", "cA! cA! cA uB", "")],
    );
    check(
        Order::Strict,
        &[rejected()],
        &[("cA1 uB2 cA1", "cA! cA uB", "")],
    );
}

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
fn orphans_time_out_only_when_asked() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "cA1^p uB2^p .");
    assert_eq!(world.stored(State::Orphan).len(), 2);
    world.policy.orphan_timeout = Some(Duration::from_secs(60));
    world.wait();
    assert_eq!(world.reasons(State::Dead), ["orphan-timeout"; 2]);
}

#[test]
fn an_idempotency_key_is_shared_by_the_tries_of_one_change_and_by_nothing_else() {
    let mut world =
        World::new().answering(&[Answer::Accepted, Answer::Accepted, unanswered(), failed()]);
    play(&mut world, Order::Clock, "uA uB uA .");
    let keys: Vec<_> = world
        .sent
        .iter()
        .map(|sent| sent.idempotency_key.unwrap())
        .collect();
    assert_eq!(requests(&world), "uA uB uA! uA! uA");
    assert!(keys[0] != keys[1] && keys[0] != keys[2]);
    assert!(keys[2] == keys[3] && keys[3] == keys[4]);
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
fn a_delete_follows_a_create_that_may_have_been_applied() {
    let mut world = World::new().answering(&[Answer::Accepted, unanswered(), failed()]);
    play(&mut world, Order::Counter, "dA1 cB2 uC3");
    assert_eq!(requests(&world), "dA cB! cB! cC");

    let mut world = World::new().answering(&[Answer::Accepted, unanswered(), failed()]);
    play(&mut world, Order::Clock, "dA cB");
    world.step();
    play(&mut world, Order::Clock, "dA .");
    assert_eq!(requests(&world), "dA cB! cB! dA");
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
fn a_delete_that_raced_its_masters_list_still_deletes_the_rows() {
    let mut world = World::reading("--kind order --kind line --children order=line:/lines");
    world.publish("order.created", r#"{"id":1,"lines":[{"id":7}]}"#);
    world.wait();
    world.recall("order.deleted", r#"{"id":1}"#);
    world.wait();
    assert_eq!(world.sent.len(), 3);
    assert!(!world.state().contains_key("line:7"));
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
fn a_released_orphan_is_counted_once() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "cA1^p^q +p +q");
    let count = |outcome| {
        world
            .outcomes
            .iter()
            .filter(|(met, _)| *met == outcome)
            .count()
    };
    assert_eq!([count(Outcome::Parked), count(Outcome::Released)], [1, 1]);
    assert!(
        world
            .outcomes
            .contains(&(Outcome::Parked, Reason::MissingParent))
    );
}
