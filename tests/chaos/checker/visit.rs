//! From requests to the changes in them.

use std::collections::HashMap;

use super::doubt::Doubt;
use super::{Evidence, Promise, Verdict, Visits};
use crate::history::{Entity, Kind, LINES_AN_ORDER, marks};
use crate::support::Request;

/// A line has no version of its own: that of its delete is above all its order's.
const LINE_DELETED: u64 = u64::MAX;

/// One change in one request.
pub struct Visit<'a> {
    pub request: &'a Request,
    pub version: u64,
    pub delete: bool,
    pub parent: Option<Entity>,
    pub mark: Option<usize>,
    pub doubt: Doubt,
    /// Its place among the requests that the service applied, if it is one of them.
    pub applied: Option<usize>,
}

impl Visit<'_> {
    pub fn is_repair(&self) -> bool {
        self.request.header("kinrelay-repair") == "true"
    }

    /// The service did not refuse it. It may have known the key, and have done nothing.
    pub fn taken(&self) -> bool {
        self.request.accepted() || self.request.status.is_none()
    }
}

pub fn read_all<'a>(evidence: &Evidence<'a>, verdict: &mut Verdict) -> Visits<'a> {
    let (mut visits, mut keys) = (Visits::new(), HashMap::new());
    let places: HashMap<_, _> = evidence.applied.iter().copied().zip(0..).collect();
    for (index, request) in evidence.requests.iter().enumerate() {
        let Some(changes) = read(request, places.get(&index).copied(), evidence) else {
            let what = format!("{request} is not as published: {}", request.text());
            verdict.breach(Promise::Faithful, None, what);
            continue;
        };
        let content = Vec::from_iter(changes.iter().map(|(entity, it)| (*entity, it.version)));
        let key = request.header("idempotency-key");
        // A service that honours keys would drop the second.
        if key.is_empty() || *keys.entry(key).or_insert_with(|| content.clone()) != content {
            let what = format!("{request} has no key of its own: {key:?}");
            verdict.breach(Promise::Faithful, None, what);
        }
        for (entity, visit) in changes {
            visits.entry(entity).or_default().push(visit);
        }
    }
    visits
}

fn read<'a>(
    request: &'a Request,
    applied: Option<usize>,
    evidence: &Evidence,
) -> Option<Vec<(Entity, Visit<'a>)>> {
    let doubt = Doubt::about(request, evidence);
    let delete = request.header("kinrelay-op") == "delete";
    let visit = |version, parent, mark| Visit {
        request,
        version,
        delete,
        parent,
        mark,
        doubt,
        applied,
    };
    if request.header("kinrelay-kind") == "line" {
        let body = request.json();
        let id = body["id"].as_u64()?;
        let version = if delete {
            LINE_DELETED
        } else {
            body["changed"].as_u64()?
        };
        let order = Entity(Kind::Order, id / LINES_AN_ORDER);
        return Some(vec![(
            Entity(Kind::Line, id),
            visit(version, Some(order), None),
        )]);
    }
    let changes = marks(request.text()).map(|mark| {
        let change = evidence.history.changes.get(mark)?;
        let whole = request.text().contains(&change.text) && change.delete == delete;
        whole.then(|| {
            (
                change.entity,
                visit(change.version, change.parent, Some(mark)),
            )
        })
    });
    changes
        .collect::<Option<Vec<_>>>()
        .filter(|all| !all.is_empty())
}
