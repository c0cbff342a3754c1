//! What may be left to an operator as a conflict.

use std::collections::HashSet;
use std::time::Instant;

use serde_json::Value;

use super::{Evidence, Promise, Verdict, Visits};
use crate::history::{Entity, Kind, marks};

/// Gives the strict entities that have one.
pub fn check(evidence: &Evidence, visits: &Visits, verdict: &mut Verdict) -> HashSet<Entity> {
    let (changes, mut deltas) = (&evidence.history.changes, HashSet::new());
    for text in &evidence.shelves.skipped {
        let row: Value = serde_json::from_str(text).expect("`list` prints JSON");
        if row["reason"] != "conflict" {
            continue;
        }
        // The body of an item may be its whole batch.
        let mut own = marks(text).map(|mark| &changes[mark]);
        let id = row["id"].as_str().and_then(|id| id.parse().ok());
        let Some(change) = own.find(|it| id == Some(it.entity.1)) else {
            verdict.breach(Promise::NoOperator, None, format!("a conflict: {text}"));
            continue;
        };
        let entity = change.entity;
        let visits = visits.get(&entity).map_or(&[][..], Vec::as_slice);
        let in_doubt =
            evidence.has_unseen_doubts(Instant::now()) || visits.iter().any(|it| it.doubt.any());
        let mut deletes = changes.iter().filter(|it| it.entity == entity && it.delete);
        let is_parent = matches!(entity.0, Kind::Category | Kind::Product | Kind::Sku);
        if !visits
            .iter()
            .any(|it| it.version == change.version && it.taken())
        {
            // No fault's doing: a create that comes after a later delete may be a new entity's,
            // whose versions have started again.
            if deletes.any(|it| it.version > change.version) {
                continue;
            }
        } else if in_doubt && entity.0 == Kind::Stock {
            deltas.insert(entity);
            verdict.tally.conflicts += 1;
            continue;
        } else if in_doubt && is_parent && deletes.any(|it| it.version < change.version) {
            // A late delete may have cascaded.
            verdict.tally.conflicts += 1;
            continue;
        }
        let what = format!(
            "version {} is a conflict: {}",
            change.version, row["detail"]
        );
        verdict.breach(Promise::NoOperator, Some(entity), what);
    }
    deltas
}
