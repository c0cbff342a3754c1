//! A service with rows, foreign keys and perhaps a memory for idempotency keys.
//!
//! The fault campaign uses it too, so it needs nothing else of the simulation.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kinrelay::message::{Digest, Key, Op};
use serde_json::Value;

pub type Row = serde_json::Map<String, Value>;

/// What a broken foreign key gives.
const VIOLATION: u16 = 500;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Api {
    /// One route, at which a create or an update makes or changes the row.
    Upsert,
    /// A route for each op, with 409 for a row that is there and 404 for one that is not.
    Rest,
}

pub fn parent_of(key: &Key, row: &Row) -> Option<Key> {
    let kind = match key.kind() {
        "product" | "price" | "stock" | "note" | "row" => "category",
        "sku" | "review" => "product",
        "line" => "order",
        _ => return None,
    };
    Some(Key::new(kind, &row.get("parent")?.as_u64()?.to_string()))
}

pub fn mark_of(row: &Row) -> Option<u64> {
    row.get("mark")?.as_u64()
}

#[derive(Clone)]
pub struct Request {
    pub op: Op,
    /// They are applied all or none.
    pub rows: Vec<(Key, Row)>,
    pub idempotency_key: Option<Digest>,
}

pub struct Service {
    pub rows: BTreeMap<Key, Row>,
    /// The entities that have ever had a row.
    pub known: BTreeSet<Key>,
    /// The marks that it has applied.
    pub applied: BTreeSet<u64>,
    api: Api,
    honours_keys: bool,
    /// The status that each key had, or `None` while its first request runs.
    keys: HashMap<Digest, Option<u16>>,
}

impl Service {
    pub fn new(api: Api, honours_keys: bool, rows: BTreeMap<Key, Row>) -> Self {
        Self {
            known: rows.keys().cloned().collect(),
            rows,
            applied: BTreeSet::new(),
            api,
            honours_keys,
            keys: HashMap::new(),
        }
    }

    /// Batches and plain events have one route under either API.
    pub fn api_of(api: Api, kind: &str) -> Api {
        match kind {
            "price" | "" => Api::Upsert,
            _ => api,
        }
    }

    /// The status, if the request's key decides that. Otherwise it runs until [`Self::finish`].
    pub fn begin(&mut self, request: &Request) -> Option<u16> {
        let key = request.idempotency_key.filter(|_| self.honours_keys)?;
        let earlier = self.keys.get(&key).map(|status| status.unwrap_or(409));
        self.keys.entry(key).or_default();
        earlier
    }

    pub fn finish(&mut self, request: &Request) -> u16 {
        let mut rows = request.rows.iter();
        let refusal = rows.find_map(|(key, row)| self.refusal(request.op, key, row));
        if refusal.is_none() {
            (request.rows.iter()).for_each(|(key, row)| self.apply(request.op, key, row));
        }
        let status = refusal.unwrap_or(200);
        // Only a success is remembered, or no retry under the same key could ever work.
        if let Some(key) = request.idempotency_key {
            match refusal {
                None => self.keys.insert(key, Some(status)),
                Some(_) => self.keys.remove(&key),
            };
        }
        status
    }

    fn refusal(&self, op: Op, key: &Key, row: &Row) -> Option<u16> {
        let is_rest = Self::api_of(self.api, key.kind()) == Api::Rest;
        let is_child = |(child, row)| parent_of(child, row).as_ref() == Some(key);
        let lacks_parent = parent_of(key, row).is_some_and(|it| !self.rows.contains_key(&it));
        match (op, self.rows.contains_key(key)) {
            _ if row.contains_key("invalid") => Some(422),
            (Op::Create, true) if is_rest => Some(409),
            (Op::Update | Op::Delete, false) if is_rest => Some(404),
            (Op::Delete, _) => self.rows.iter().any(is_child).then_some(VIOLATION),
            _ => lacks_parent.then_some(VIOLATION),
        }
    }

    fn apply(&mut self, op: Op, key: &Key, row: &Row) {
        self.applied.extend(mark_of(row));
        if key.is_event() {
            return;
        }
        if op != Op::Update {
            self.rows.remove(key);
        }
        if op != Op::Delete {
            self.known.insert(key.clone());
            let stored = self.rows.entry(key.clone()).or_default();
            stored.extend(row.clone());
        }
    }
}
