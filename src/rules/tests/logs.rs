//! A stream that is in order ends as it would with a consumer that applies one message at a time.

use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::json;

use super::captures::{PRODUCERS, Producer, Rows, Source, Step};
use super::world::{World, failed, unanswered};
use crate::message::{Op, Reader};
use crate::rules::{Answer, State};

const STEPS: [Step; 5] = [
    Step::Later,
    Step::SameTransaction,
    Step::LockWait,
    Step::Failover,
    Step::Restore,
];

fn reader(producer: Producer, flags: &str) -> Arc<Reader> {
    crate::message::tests::reader(&format!("{} {flags}", producer.flags())).into()
}

fn world(reader: &Arc<Reader>) -> World {
    let mut world = World::with(reader.clone());
    world.policy.max_attempts = u32::MAX;
    world
}

fn publish(world: &mut World, source: &Source, producer: Producer, changes: Range<usize>) {
    for index in changes {
        let (routing_key, body) = source.message(index, producer);
        world.publish(&routing_key, &body);
    }
}

#[track_caller]
fn assert_ends_right(world: &mut World, source: &Source, case: &dyn Fn() -> String) {
    world.wait();
    let mut rows = Rows::default();
    for sent in world.accepted() {
        let row = serde_json::from_str(&sent.body).unwrap();
        rows.apply(sent.key.as_str().to_owned(), sent.op, &row);
    }
    assert_eq!(rows, source.rows, "{}", case());
    for state in [State::Orphan, State::Retry, State::Dead] {
        assert_eq!(world.reasons(state), [""; 0], "{}", case());
    }
}

/// Every history of one row with up to four changes, one of which follows by a step of any sort.
fn histories() -> Vec<Source> {
    let create = || (Op::Create, json!({ "id": 1, "size": 0, "text": "A" }));
    let mut all = vec![vec![create()]];
    for index in 0.. {
        let Some(history) = all.get(index).filter(|it| it.len() < 4).cloned() else {
            break;
        };
        let next = match history.last() {
            Some((Op::Delete, _)) => vec![create()],
            _ => vec![
                (Op::Update, json!({ "id": 1, "size": 1 })),
                (Op::Update, json!({ "id": 1, "size": 0, "text": "B" })),
                (Op::Delete, json!({ "id": 1 })),
            ],
        };
        all.extend(next.into_iter().map(|it| [&history[..], &[it]].concat()));
    }
    let mut sources = Vec::new();
    for history in all {
        let odd =
            (1..history.len()).flat_map(|at| STEPS[1..].iter().map(move |it| (at..at + 1, *it)));
        for (places, step) in odd.chain([(0..0, Step::Later), (1..4, Step::SameTransaction)]) {
            let mut source = Source::default();
            for (index, (op, row)) in history.iter().enumerate() {
                let step = if places.contains(&index) {
                    step
                } else {
                    Step::Later
                };
                source.change(step, "item", *op, row.clone());
            }
            sources.push(source);
        }
    }
    sources
}

fn every_history_with_every_suffix_replayed(producer: Producer) {
    let (reader, mut cases) = (reader(producer, ""), 0);
    for source in histories() {
        let end = source.log.len();
        for from in 0..=end {
            // The replay finds the newest receipts left, or all of them, or a change that is failing.
            let ages = (0..end).map(|kept| (Some(kept), None));
            for (kept, failing) in ages.chain([
                (None, None),
                (None, Some(from.min(end - 1))),
                (Some(0), Some(end - 1)),
            ]) {
                let mut world = world(&reader);
                world.service = Box::new(move |sent, _| match Some(sent.len()) == failing {
                    true => failed(),
                    false => Answer::Accepted,
                });
                publish(&mut world, &source, producer, 0..end);
                kept.inspect(|&newest| world.expire_receipts(newest));
                publish(&mut world, &source, producer, from..end);
                let case =
                    || format!("from {from}, kept {kept:?}, failing {failing:?} of {source:?}");
                assert_ends_right(&mut world, &source, &case);
                cases += 1;
            }
        }
    }
    assert!(cases > 5000, "{cases}");
}

#[test]
fn every_history_of_canal() {
    every_history_with_every_suffix_replayed(Producer::Canal);
}

#[test]
fn every_history_of_maxwell() {
    every_history_with_every_suffix_replayed(Producer::Maxwell);
}

#[test]
fn every_history_of_debezium() {
    every_history_with_every_suffix_replayed(Producer::Debezium);
}

#[test]
fn every_history_with_a_column_as_the_version() {
    every_history_with_every_suffix_replayed(Producer::Column);
}

#[test]
fn every_history_of_events() {
    every_history_with_every_suffix_replayed(Producer::Events);
}

#[test]
fn a_replay_that_is_known_for_one_causes_no_request() {
    let reader = reader(Producer::Events, "");
    for source in histories() {
        let end = source.log.len();
        let mut world = world(&reader);
        publish(&mut world, &source, Producer::Events, 0..end);
        for from in 0..end {
            publish(&mut world, &source, Producer::Events, from..end);
        }
        assert_eq!(world.sent.len(), end, "{source:?}");
    }
}

/// Three items on shelf 1, and at times on shelf 2, whose row comes last, or on shelf 3, whose row
/// never comes. `whole` leaves no column out of an update.
fn random_history(luck: &mut Rng, steps: &[Step], whole: bool) -> Source {
    let mut source = Source::default();
    source.change(Step::Later, "shelf", Op::Create, json!({ "id": 1 }));
    for _ in 0..luck.usize(1..25) {
        let (id, step) = (luck.u8(..3), steps[luck.usize(..steps.len())]);
        let mut row = json!({ "id": id, "shelf": luck.u8(1..=3), "size": luck.u8(..2), "text": luck.u8(..3) });
        let op = match source.rows.0.contains_key(&format!("item:{id}")) {
            false => Op::Create,
            true if luck.u8(..5) == 0 => Op::Delete,
            true => Op::Update,
        };
        let columns = row.as_object_mut().unwrap();
        columns.retain(|name, _| whole || op == Op::Create || name == "id" || luck.bool());
        source.change(step, "item", op, row);
    }
    for mut row in source.rows.0.clone().into_values() {
        if row.get("shelf") == Some(&json!(3)) {
            row.retain(|name, _| whole || name == "id");
            row.insert("shelf".to_owned(), 1.into());
            source.change(Step::Later, "item", Op::Update, row.into());
        }
    }
    source.change(Step::Later, "shelf", Op::Create, json!({ "id": 2 }));
    source
}

fn spells_of_failure(mut luck: Rng) -> super::world::Service {
    let mut failing = false;
    Box::new(move |sent, _| {
        failing ^= luck.u8(..if failing { 3 } else { 8 }) == 0;
        match failing && sent.len() < 80 {
            true if luck.bool() => unanswered(),
            true => failed(),
            false => Answer::Accepted,
        }
    })
}

#[test]
fn random_histories_end_right_through_replays_and_failures() {
    let readers = PRODUCERS.map(|producer| reader(producer, ""));
    for seed in 0..2500 {
        let (mut luck, producer) = (
            Rng::with_seed(seed),
            PRODUCERS[seed as usize % PRODUCERS.len()],
        );
        let source = random_history(&mut luck, &STEPS, false);
        let mut world = world(&readers[producer as usize]);
        world.service = spells_of_failure(luck.fork());
        // The producer goes back any number of times, also in the midst of a replay.
        let (mut next, mut replays) = (0, luck.u8(..5));
        while next < source.log.len() {
            publish(&mut world, &source, producer, next..next + 1);
            next += 1;
            if luck.u8(..6) == 0 {
                world.step();
            }
            if luck.u8(..8) == 0 {
                world.expire_receipts(luck.usize(..8));
            }
            if replays > 0 && (luck.u8(..10) == 0 || next == source.log.len()) {
                (next, replays) = (luck.usize(..next), replays - 1);
            }
        }
        assert_ends_right(&mut world, &source, &|| format!("seed {seed}"));
    }
}

#[test]
fn shuffled_positions_with_whole_rows_end_right_among_many_consumers() {
    let reader = reader(Producer::Debezium, "--consumers many");
    for seed in 0..500 {
        let mut luck = Rng::with_seed(seed);
        let source = random_history(&mut luck, &[Step::Later, Step::LockWait], true);
        let mut world = world(&reader);
        world.service = spells_of_failure(luck.fork());
        let mut order = Vec::from_iter(0..source.log.len());
        order.extend((0..5).map(|_| luck.usize(..source.log.len())));
        luck.shuffle(&mut order);
        for index in order {
            publish(&mut world, &source, Producer::Debezium, index..index + 1);
        }
        assert_ends_right(&mut world, &source, &|| format!("seed {seed}"));
    }
}
