//! Random histories of many entities, shuffled and duplicated, against a simple model.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use serde_json::{Value, json};

use super::world::{World, failed, unanswered};
use crate::message::{Key, Op};
use crate::rules::{Answer, State};

const SEEDS: u64 = 150;
const TREE: &str = "--kind category --kind product --kind sku --version-from /version \
    --parent product=category:/parent --parent sku=product:/parent";

/// A routing key and a body.
type Publication = (String, Value);

/// Three levels, with updates, moves and, among the SKUs, deletes and new creates.
fn catalogue(rng: &mut Rng, may_stray: bool) -> Vec<Publication> {
    let mut history = Vec::new();
    for (kind, count, parents) in [("category", 2, 0), ("product", 3, 2), ("sku", 5, 3)] {
        for id in 0..count {
            let (mut live, last) = (false, rng.u32(1..6));
            for version in 1..=last {
                let op = match live {
                    false => "created",
                    true if kind == "sku" && rng.u8(..4) == 0 => "deleted",
                    true => "updated",
                };
                live = op != "deleted";
                // Only a later version can take the entity from a parent that never comes.
                let lost = may_stray && version < last && rng.u8(..4) == 0;
                let parent = (parents > 0).then(|| if lost { 99 } else { rng.u32(..parents) });
                history.push((
                    format!("{kind}.{op}"),
                    json!({"id": id, "version": version, "parent": parent}),
                ));
            }
        }
    }
    history
}

fn scramble(rng: &mut Rng, history: &[Publication]) -> Vec<Publication> {
    let copies = history.iter().filter(|_| rng.u8(..3) == 0);
    let mut stream: Vec<_> = history.iter().chain(copies).cloned().collect();
    rng.shuffle(&mut stream);
    stream
}

/// Plays `stream` through a relay that dies, to a service that fails, each now and then.
fn play(flags: &str, stream: &[Publication], rng: &mut Rng) -> World {
    let mut world = World::reading(flags);
    world.policy.max_attempts = 1000;
    world.crash_by(Some(rng.fork()));
    let mut luck = rng.fork();
    world.service = Box::new(move |_, _| match luck.u8(..10) {
        0 => failed(),
        1 => unanswered(),
        _ => Answer::Accepted,
    });
    for (routing_key, body) in stream {
        world.publish(routing_key, &body.to_string());
        if rng.u8(..20) == 0 {
            world.wait();
        }
    }
    world.crash_by(None);
    world.wait();
    for state in [State::Orphan, State::Retry, State::Dead] {
        assert_eq!(world.reasons(state), [""; 0]);
    }
    world
}

fn newest(history: &[Publication]) -> BTreeMap<String, String> {
    let mut state = BTreeMap::new();
    for (routing_key, body) in history {
        let (kind, op) = routing_key.split_once('.').unwrap();
        let key = format!("{kind}:{}", body["id"]);
        if op == "deleted" {
            state.remove(&key)
        } else {
            state.insert(key, body.to_string())
        };
    }
    state
}

/// Parents first, and versions that only rise, so each change at most once.
fn assert_in_order(world: &World, seed: u64) {
    let mut versions: BTreeMap<&Key, i128> = BTreeMap::new();
    for sent in world.accepted() {
        assert!(
            sent.facts
                .parents
                .iter()
                .all(|parent| versions.contains_key(parent)),
            "seed {seed}: {sent:?}"
        );
        let version = sent
            .facts
            .version
            .as_ref()
            .and_then(|version| version.whole())
            .unwrap();
        assert!(
            versions.insert(&sent.key, version) < Some(version),
            "seed {seed}: {sent:?}"
        );
    }
}

#[test]
fn any_shuffle_of_a_versioned_history_ends_in_its_newest_state() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let history = catalogue(&mut rng, true);
        let world = play(TREE, &scramble(&mut rng, &history), &mut rng);
        assert_in_order(&world, seed);
        assert_eq!(world.state(), newest(&history), "seed {seed}");
    }
}

#[test]
fn under_strict_order_every_step_arrives() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        // A second create starts a sequence of its own, which rightly makes the first stale.
        let mut history = catalogue(&mut rng, false);
        history.retain(|(routing_key, _)| !routing_key.starts_with("sku"));
        let flags = format!("{TREE} --order strict");
        let world = play(&flags, &scramble(&mut rng, &history), &mut rng);
        assert_in_order(&world, seed);
        assert_eq!(world.accepted().count(), history.len(), "seed {seed}");
    }
}

#[test]
fn batches_end_as_their_items_would() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let history = catalogue(&mut rng, true);
        let mut batches: Vec<Publication> = Vec::new();
        for (routing_key, item) in scramble(&mut rng, &history) {
            match batches
                .iter_mut()
                .find(|(open, _)| *open == routing_key && rng.bool())
            {
                Some((_, batch)) => batch["items"].as_array_mut().unwrap().push(item),
                None => batches.push((routing_key, json!({"items": [item]}))),
            }
        }
        let world = play(&format!("{TREE} --items /items"), &batches, &mut rng);
        assert_in_order(&world, seed);
        assert_eq!(world.state(), newest(&history), "seed {seed}");
    }
}

#[test]
fn children_end_as_the_newest_master_lists_them() {
    let flags =
        "--kind order --kind line --version-from order=/version --children order=line:/lines";
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let (mut history, mut lines) = (Vec::new(), Vec::new());
        let deleted = rng.u8(..3) == 0;
        for version in 1..=6 {
            lines = (0..5)
                .map(|id| json!({"id": id, "count": rng.u8(..4)}))
                .filter(|line| line["count"].as_u64() < Some(2))
                .collect();
            history.push((
                "order.updated".to_owned(),
                json!({"id": 1, "version": version, "lines": lines}),
            ));
        }
        if deleted {
            lines.clear();
            history.push(("order.deleted".to_owned(), json!({"id": 1, "version": 7})));
        }
        let world = play(flags, &scramble(&mut rng, &history), &mut rng);

        let mut wanted = newest(&history);
        wanted.extend(
            lines
                .iter()
                .map(|line| (format!("line:{}", line["id"]), line.to_string())),
        );
        assert_eq!(world.state(), wanted, "seed {seed}");
        let mut live = BTreeSet::new();
        for sent in world.accepted() {
            let line = sent.key.kind() == "line";
            assert!(
                line || sent.op != Op::Delete || live.len() <= 1,
                "seed {seed}: the order went before {live:?}"
            );
            assert!(
                !line || sent.op == Op::Delete || live.contains("order:1"),
                "seed {seed}: {sent:?}"
            );
            _ = if sent.op == Op::Delete {
                live.remove(sent.key.as_str())
            } else {
                live.insert(sent.key.as_str())
            };
        }
    }
}
