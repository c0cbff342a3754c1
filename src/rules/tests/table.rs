//! Each rule, by example.

use std::time::Duration;

use super::script::{play, requests};
use super::world::{World, failed, rejected, unanswered};
use crate::message::Order;
use crate::rules::{Answer, Outcome, Reason, Reply, State};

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
fn a_change_that_is_alone_costs_one_commit() {
    let mut world = World::new();
    play(&mut world, Order::Counter, "cA1 uB2 dB3");
    assert_eq!(
        (requests(&world).as_str(), world.commits()),
        ("cA uB dB", 3)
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
            ("uA uA", "uA uA", ""),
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
            ("uA^p uB^p uA^p uA^p +p", "uA uB uA uA", ""),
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
            ("cA1 uB2", "cA!", "failed behind"),
            ("cA1 uB2 .", "cA! cA uB", ""),
            ("uB2 cA1 .", "uB! cA uB", ""),
            ("cA1 dA2", "cA! dA", "stale"),
        ],
    );
    check(
        Order::Counter,
        &[0; 4].map(|_| failed()),
        &[("cA1 uB2 .", "cA! cA! cA! cA! cA uB", "")],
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
        &[
            ("cA1 .", "cA! cA! cA! cA! cA!", "exhausted"),
            ("cA1 uB2 .", "cA! cA! cA! cA! cA! cB", "stale"),
        ],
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
            ("cA1 dA2 .", "cA! cA dA", ""),
        ],
    );
    check(
        Order::Counter,
        &[unanswered(), unanswered()],
        &[("cA1 uB2 .", "cA! cA! cA uB", "")],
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
            ("uA uB uA", "uA uB! uA", "rejected"),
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
fn a_delete_follows_a_create_that_may_have_been_applied() {
    let answers = [Answer::Accepted, unanswered()]
        .into_iter()
        .chain([0; 4].map(|_| failed()));
    let mut world = World::new().answering(&Vec::from_iter(answers));
    play(&mut world, Order::Counter, "dA1 cB2 uC3 .");
    assert_eq!(requests(&world), "dA cB! cB! cB! cB! cB! cC");

    let mut world = World::new().answering(&[Answer::Accepted, unanswered(), failed()]);
    play(&mut world, Order::Clock, "dA cB");
    world.step();
    play(&mut world, Order::Clock, "dA .");
    assert_eq!(requests(&world), "dA cB! cB! dA");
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
