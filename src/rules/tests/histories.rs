//! Every history of up to four changes to one entity, in every way that it can arrive.

use super::note::{Note, key, note};
use super::world::{World, failed, rejected, unanswered};
use crate::message::{Op, Order};
use crate::rules::{Answer, Reason, State};

#[derive(Debug, Clone, Copy, PartialEq)]
enum Versions {
    Counter,
    Tied,
    Absent,
}

/// What holds one of the changes up.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Snag {
    None,
    Failed(usize),
    Unanswered(usize),
    Rejected(usize),
    /// The parent arrives after so many deliveries.
    Orphaned(usize),
}

/// What a source can do to an entity with two possible bodies.
fn histories() -> Vec<Vec<Note>> {
    let mut all = vec![vec![note(Op::Create, "A")]];
    for index in 0.. {
        let Some(history) = all.get(index).filter(|history| history.len() < 4).cloned() else {
            break;
        };
        let steps = match history.last().map(|last| last.op) {
            Some(Op::Delete) => vec![note(Op::Create, "A"), note(Op::Create, "B")],
            _ => vec![
                note(Op::Update, "A"),
                note(Op::Update, "B"),
                note(Op::Delete, ""),
            ],
        };
        all.extend(
            steps
                .into_iter()
                .map(|step| [&history[..], &[step]].concat()),
        );
    }
    all
}

fn permutations(len: usize) -> Vec<Vec<usize>> {
    (0..len).fold(vec![Vec::new()], |orders, next| {
        let grown = |order: Vec<usize>| {
            (0..=next).map(move |at| [&order[..at], &[next], &order[at..]].concat())
        };
        orders.into_iter().flat_map(grown).collect()
    })
}

/// `order` itself, and with a copy of each change at each later place.
fn with_a_copy(order: &[usize]) -> Vec<Vec<usize>> {
    let copies = (0..order.len()).flat_map(|of| {
        (of + 1..=order.len()).map(move |at| [&order[..at], &[order[of]], &order[at..]].concat())
    });
    copies.chain([order.to_vec()]).collect()
}

/// Asserts that the service ends in the history's last state, or that a conflict is on record.
/// Gives the number of requests for the entity.
fn check(history: &[Note], arrivals: &[usize], snag: Snag) -> usize {
    let mut world = World::new();
    world.service = Box::new(move |sent, body| {
        let index = sent.iter().filter(|sent| sent.key == key("sku:1")).count();
        match snag {
            _ if body == "parent" => Answer::Accepted,
            Snag::Failed(at) if at == index => failed(),
            Snag::Unanswered(at) if at == index => unanswered(),
            Snag::Rejected(at) if at == index => rejected(),
            _ => Answer::Accepted,
        }
    });
    let parent_at = if let Snag::Orphaned(at) = snag { at } else { 0 };
    for step in 0..=arrivals.len() {
        if step == parent_at {
            world.deliver(&note(Op::Create, "parent").of("product:1"));
        }
        if let Some(&index) = arrivals.get(step) {
            world.deliver(&history[index]);
        }
    }
    world.wait();
    // The operator replays the dead letter, which is refused where it would undo something newer.
    for dead in world.stored(State::Dead) {
        _ = world.mend(&key("sku:1"), |sku, now| sku.replay(&dead, false, now));
    }
    world.wait();
    assert!(world.stored(State::Orphan).is_empty() && world.stored(State::Retry).is_empty());

    let wanted = history
        .last()
        .filter(|last| last.op != Op::Delete)
        .map(|last| &last.body);
    let conflict = world
        .stored(State::Skipped)
        .iter()
        .any(|entry| entry.hold.reason == Reason::Conflict);
    assert!(
        world.state().get("sku:1") == wanted || conflict,
        "{arrivals:?} {snag:?} of {history:?}"
    );
    world.sent.len() - 1
}

fn check_all(versions: Versions, ids: bool) {
    let mut cases = 0;
    for history in histories() {
        // Each version makes its own content, so under a counter one choice of bodies stands for all.
        let repeats = history.windows(2).any(|pair| pair[0].body == pair[1].body);
        let reborn = history
            .iter()
            .any(|note| note.op == Op::Create && note.body == "B");
        if versions == Versions::Counter && (repeats || reborn) {
            continue;
        }
        let dress = |(index, note): (usize, Note)| {
            let note = note.under("product:1");
            let note = if ids { note.id(index) } else { note };
            match versions {
                Versions::Counter => note.at(Order::Counter, index as u64 + 1),
                Versions::Tied => note.at(Order::Clock, 7),
                Versions::Absent => note,
            }
        };
        let history: Vec<Note> = history.into_iter().enumerate().map(dress).collect();
        // The first limit: changes that no version tells apart have only their arrival order.
        let orders = match versions {
            Versions::Counter => permutations(history.len()),
            _ => vec![(0..history.len()).collect()],
        };
        for arrivals in orders.iter().flat_map(|order| with_a_copy(order)) {
            // The second: without an identity either, a late copy can count as new.
            let late_copy = arrivals.windows(2).any(|pair| pair[1] < pair[0]);
            if late_copy && versions != Versions::Counter && !ids {
                continue;
            }
            let requests = check(&history, &arrivals, Snag::None);
            let answers = (0..requests)
                .flat_map(|at| [Snag::Failed(at), Snag::Unanswered(at), Snag::Rejected(at)]);
            for snag in answers.chain((1..=arrivals.len()).map(Snag::Orphaned)) {
                check(&history, &arrivals, snag);
                cases += 1;
            }
        }
    }
    assert!(cases > 2000, "{cases}");
}

#[test]
fn counted_with_ids() {
    check_all(Versions::Counter, true);
}

#[test]
fn counted_without_ids() {
    check_all(Versions::Counter, false);
}

#[test]
fn tied_or_absent() {
    for versions in [Versions::Tied, Versions::Absent] {
        check_all(versions, true);
        check_all(versions, false);
    }
}
