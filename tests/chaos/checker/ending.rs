//! The promises about how things end, once the faults are over and the relays have stopped.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::visit::Visit;
use super::{Evidence, Promise, Shelves, Verdict, Visits};
use crate::history::{Change, Entity, Fate, Kind, LINES_AN_ORDER, marks};

pub fn check(evidence: &Evidence, visits: &Visits, verdict: &mut Verdict) {
    let (changes, shelves) = (&evidence.history.changes, evidence.shelves);
    let marked = |rows: &[String]| HashSet::from_iter(rows.iter().flat_map(|row| marks(row)));
    let (orphans, dead): (HashSet<_>, _) = (marked(&shelves.orphans), marked(&shelves.dead));
    let skipped = marked(&shelves.skipped);
    let applied = visits.values().flatten().filter(|visit| visit.applied());
    let applied: HashSet<_> = applied.filter_map(|visit| visit.mark).collect();

    for row in &shelves.retries {
        verdict.breach(Promise::FinalState, None, format!("never sent: {row}"));
    }
    // The history's lines have no marks, and none has cause to be held.
    let held = shelves.orphans.iter().chain(&shelves.dead);
    for row in held.filter(|row| marks(row).next().is_none()) {
        verdict.breach(Promise::FinalState, None, format!("still held: {row}"));
    }
    for (mark, change) in changes.iter().enumerate() {
        let mut breach = |promise, what| {
            let what = format!("version {} (mark-{mark}) {what}", change.version);
            verdict.breach(promise, Some(change.entity), what);
        };
        let known = [&applied, &orphans, &dead, &skipped].map(|set| set.contains(&mark));
        match (is_poison(change), dead.contains(&mark)) {
            (false, true) => breach(Promise::BadStopsOnlyItself, "is dead"),
            (true, false) => breach(Promise::NothingLost, "is no dead letter"),
            _ if !known.contains(&true) => {
                breach(Promise::NothingLost, "was neither sent nor stored")
            }
            _ => {}
        }
    }
    verdict.tally.orphans = orphans.len();
    check_overwrites(shelves, visits, verdict);
    let ending = Ending {
        states: visits
            .iter()
            .filter_map(|(it, visits)| Some((*it, state(visits)?)))
            .collect(),
        parked: orphans.iter().map(|&mark| changes[mark].entity).collect(),
    };
    let newest: BTreeMap<_, _> = evidence.history.newest.iter().collect();
    for change in newest.into_values().map(|&mark| &changes[mark]) {
        if !is_poison(change) {
            ending.check_entity(change, verdict);
        }
    }
}

/// An older request that the service applied last, under a lost lock, must have been reported.
fn check_overwrites(shelves: &Shelves, visits: &Visits, verdict: &mut Verdict) {
    let rows = shelves
        .skipped
        .iter()
        .filter_map(|row| serde_json::from_str::<Value>(row).ok());
    let of_a_lock = |row: &Value| {
        row["detail"]
            .as_str()
            .is_some_and(|it| it.contains("lock was lost"))
    };
    let conflicts = rows.filter(|row| row["reason"] == "conflict" && of_a_lock(row));
    let name = |row: Value| Some(format!("{} {}", row["kind"].as_str()?, row["id"].as_str()?));
    let conflicts: HashSet<String> = conflicts.filter_map(name).collect();
    for (entity, visits) in visits {
        let Some((state, last)) = state(visits).zip(visits.iter().rfind(|it| it.applied())) else {
            continue;
        };
        // Only a relay that has its answer, and lives to commit it, can find out.
        let blind = |it: &Visit| it.doubt.crash.is_some() || it.doubt.unanswered();
        if last.version < state.version
            && !blind(last)
            && !blind(state)
            && !conflicts.contains(&entity.to_string())
        {
            let what = format!(
                "ends at version {}, with no conflict to say so",
                last.version
            );
            verdict.breach(Promise::FinalState, Some(*entity), what);
        }
    }
}

fn is_poison(change: &Change) -> bool {
    matches!(change.fate, Fate::Rejected | Fate::Unreadable)
}

/// What a service is left with that applies whatever it is sent. An older request that ran beside a
/// newer one because a lock was lost is set aside: only the service can keep that one out.
fn state<'a>(visits: &'a [Visit<'a>]) -> Option<&'a Visit<'a>> {
    let applied = visits.iter().filter(|visit| visit.applied());
    applied.reduce(|state, visit| {
        let unlocked = state.doubt.lost_lock.or(visit.doubt.lost_lock).is_some();
        match unlocked && visit.version < state.version {
            true => state,
            false => visit,
        }
    })
}

struct Ending<'a> {
    states: BTreeMap<Entity, &'a Visit<'a>>,
    parked: HashSet<Entity>,
}

impl Ending<'_> {
    fn check_entity(&self, newest: &Change, verdict: &mut Verdict) {
        let entity = newest.entity;
        let has = self.states.get(&entity).map(|state| state.version);
        let mut breach = |promise, what| verdict.breach(promise, Some(entity), what);
        if self.parked.contains(&entity) {
            // Under strict order a delete waits behind the versions before it.
            let waits = !newest.delete || entity.0 == Kind::Stock;
            if !(waits && newest.parent.is_some_and(|it| self.is_missing(it))) {
                let what = format!("is parked, though its parent {:?} is there", newest.parent);
                breach(Promise::NoOrphanStranded, what);
            }
        } else if has != Some(newest.version) {
            let what = format!("ends at version {has:?}, not {}", newest.version);
            breach(Promise::FinalState, what);
        }
        if entity.0 == Kind::Order {
            let first = entity.1 * LINES_AN_ORDER;
            let ids = Entity(Kind::Line, first)..Entity(Kind::Line, first + LINES_AN_ORDER);
            let live = self.states.range(ids).filter(|(_, state)| !state.delete);
            let lines = BTreeMap::from_iter(live.map(|(line, state)| (line.1, state.version)));
            if lines != newest.lines {
                let what = format!("ends with lines {lines:?}, not {:?}", newest.lines);
                breach(Promise::FinalState, what);
            }
        }
    }

    /// A parent whose acceptance went unrecorded is parked again if its own parent has gone since.
    fn is_missing(&self, parent: Entity) -> bool {
        let lacking = |state: &&Visit| {
            state.delete || state.doubt.untraced() && self.parked.contains(&parent)
        };
        self.states.get(&parent).is_none_or(lacking)
    }
}
