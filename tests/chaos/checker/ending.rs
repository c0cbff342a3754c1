//! The promises about how things end, once the faults are over and the relays have stopped.

use std::collections::{BTreeMap, HashSet};

use super::visit::Visit;
use super::{Evidence, Promise, Verdict, Visits};
use crate::history::{Change, Entity, Fate, Kind, LINES_AN_ORDER, marks};
use crate::service::Service;

/// `deltas` are the strict entities that have a conflict.
pub fn check(
    evidence: &Evidence,
    visits: &Visits,
    deltas: &HashSet<Entity>,
    verdict: &mut Verdict,
) {
    let (changes, shelves) = (&evidence.history.changes, evidence.shelves);
    let marked = |rows: &[String]| HashSet::from_iter(rows.iter().flat_map(|row| marks(row)));
    let (orphans, dead): (HashSet<_>, _) = (marked(&shelves.orphans), marked(&shelves.dead));
    let skipped = marked(&shelves.skipped);
    let applied = visits
        .values()
        .flatten()
        .filter(|visit| visit.applied.is_some());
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
    let mut states = BTreeMap::new();
    for (&entity, visits) in visits {
        let applied = || visits.iter().filter(|visit| visit.applied.is_some());
        let last = applied().max_by_key(|visit| visit.applied);
        let Some((last, highest)) = last.zip(applied().max_by_key(|visit| visit.version)) else {
            continue;
        };
        // A delta is not sent twice, so one that was overtaken can only be reported.
        let state = if deltas.contains(&entity) {
            highest
        } else {
            last
        };
        // A change whose acceptance went unrecorded is parked if its parent has gone since.
        if state.version < highest.version && !highest.mark.is_some_and(|it| orphans.contains(&it))
        {
            let what = format!("fell from version {} to {}", highest.version, state.version);
            verdict.breach(Promise::FinalState, Some(entity), what);
        }
        states.insert(entity, state);
    }
    let ending = Ending {
        service: evidence.service,
        deltas,
        states,
        parked: orphans.iter().map(|&mark| changes[mark].entity).collect(),
    };
    let newest: BTreeMap<_, _> = evidence.history.newest.iter().collect();
    for change in newest.into_values().map(|&mark| &changes[mark]) {
        if !is_poison(change) {
            ending.check_entity(change, verdict);
        }
    }
}

fn is_poison(change: &Change) -> bool {
    matches!(change.fate, Fate::Rejected | Fate::Unreadable)
}

struct Ending<'a> {
    service: &'a Service,
    deltas: &'a HashSet<Entity>,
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
        } else if entity.0 != Kind::Event && !self.deltas.contains(&entity) {
            let (row, right) = (
                self.row(entity),
                (!newest.delete).then(|| newest.published_version()),
            );
            if row != right {
                breach(
                    Promise::FinalState,
                    format!("ends with row {row:?}, not {right:?}"),
                );
            }
        }
        if entity.0 == Kind::Order {
            let first = entity.1 * LINES_AN_ORDER;
            let ids = Entity(Kind::Line, first)..Entity(Kind::Line, first + LINES_AN_ORDER);
            let rows = self
                .states
                .range(ids)
                .filter_map(|(&line, _)| Some((line.1, self.row(line)?)));
            let lines = BTreeMap::from_iter(rows);
            if lines != newest.lines {
                let what = format!("ends with lines {lines:?}, not {:?}", newest.lines);
                breach(Promise::FinalState, what);
            }
        }
    }

    /// The version in the service's row.
    fn row(&self, entity: Entity) -> Option<u64> {
        self.service.rows.get(&entity.key())?["version"].as_u64()
    }

    /// A parent whose acceptance went unrecorded is parked again if its own parent has gone since.
    fn is_missing(&self, parent: Entity) -> bool {
        let lacking = |state: &&Visit| {
            state.delete || state.doubt.untraced() && self.parked.contains(&parent)
        };
        self.states.get(&parent).is_none_or(lacking)
    }
}
