//! A service with state: its copy of the source's rows, by which a test judges the relay.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::{Map, Value};

use super::{Reply, Request, Service, eventually};

/// What Debezium has in place of a large column that an update left alone.
pub const UNAVAILABLE: &str = "__debezium_unavailable_value";

/// Rows by [`Request::entity`], such as "product 7".
pub type Rows = BTreeMap<String, Value>;

/// It knows nothing of versions or idempotency keys, so whatever is sent last stays. Clones share
/// their rows, and a script can fail some requests and pass the rest to [`Replica::apply`].
#[derive(Clone, Default)]
pub struct Replica(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rows: Rows,
    foreign_keys: Vec<ForeignKey>,
}

struct ForeignKey {
    kind: String,
    column: String,
    parent: String,
}

impl Replica {
    /// Answers every request of `service` with [`Self::apply`].
    pub fn behind(service: &Service) -> Self {
        let replica = Self::default();
        let handle = replica.clone();
        service.answer_with(move |request| handle.apply(request));
        replica
    }

    /// A row of `kind` whose `column` names a missing `parent` gets 409.
    pub fn foreign_key(self, kind: &str, column: &str, parent: &str) -> Self {
        self.lock().foreign_keys.push(ForeignKey {
            kind: kind.to_owned(),
            column: column.to_owned(),
            parent: parent.to_owned(),
        });
        self
    }

    /// Gives it a row that it had before the test began.
    pub fn insert(&self, entity: &str, row: Value) {
        self.lock().rows.insert(entity.to_owned(), row);
    }

    /// One endpoint for everything, which goes by `Kinrelay-Op`. A create replaces the row, an
    /// update is merged into it or makes it, and a plain event changes nothing.
    pub fn apply(&self, request: &Request) -> Reply {
        let (mut state, entity) = (self.lock(), request.entity());
        match request.header("kinrelay-op") {
            "create" => state.write(entity, Map::new(), request),
            "update" => {
                let row = state.columns(&entity).unwrap_or_default();
                state.write(entity, row, request)
            }
            "delete" => {
                state.rows.remove(&entity);
                Reply::ok()
            }
            _ => Reply::ok(),
        }
    }

    /// `POST /KIND`, which gives 409 for a row that exists; `PATCH /KIND/ID` and `DELETE /KIND/ID`,
    /// which give 404 for one that does not; and `PUT /KIND/ID`, which replaces or makes one.
    pub fn apply_rest(&self, request: &Request) -> Reply {
        let mut state = self.lock();
        let path = request.path.trim_start_matches('/');
        let entity = match path.split_once('/') {
            Some((kind, id)) => format!("{kind} {id}"),
            None => format!("{path} {}", request.header("kinrelay-id")),
        };
        match (request.method.as_str(), state.columns(&entity)) {
            ("POST", Some(_)) => Reply::status(409),
            ("POST" | "PUT", _) => state.write(entity, Map::new(), request),
            ("PATCH", Some(row)) => state.write(entity, row, request),
            ("DELETE", Some(_)) => {
                state.rows.remove(&entity);
                Reply::status(204)
            }
            _ => Reply::status(404),
        }
    }

    pub fn rows(&self) -> Rows {
        self.lock().rows.clone()
    }

    pub fn row(&self, entity: &str) -> Option<Value> {
        self.lock().rows.get(entity).cloned()
    }

    /// Waits until `entity` is `row`, or is absent for `None`.
    pub async fn wait_for_row(&self, entity: &str, row: Option<Value>) {
        eventually(&format!("{entity} is {row:?}"), async || {
            self.row(entity) == row
        })
        .await;
    }

    /// Checks that it has these rows and no others.
    #[track_caller]
    pub fn assert_rows(&self, expected: &Rows) {
        let rows = self.rows();
        let show = |row: Option<&Value>| row.map_or("nothing".to_owned(), Value::to_string);
        let differences: Vec<_> = BTreeSet::from_iter(rows.keys().chain(expected.keys()))
            .into_iter()
            .filter(|&entity| rows.get(entity) != expected.get(entity))
            .map(|entity| {
                let (has, wanted) = (show(rows.get(entity)), show(expected.get(entity)));
                format!("{entity}: has {has:.200}\n    in place of {wanted:.200}")
            })
            .collect();
        assert!(
            differences.is_empty(),
            "{} rows are wrong:\n{}",
            differences.len(),
            differences.join("\n")
        );
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn columns(&self, entity: &str) -> Option<Map<String, Value>> {
        self.rows.get(entity)?.as_object().cloned()
    }

    /// Stores `row` with the request's columns laid over it.
    fn write(&mut self, entity: String, mut row: Map<String, Value>, request: &Request) -> Reply {
        let Ok(columns) = serde_json::from_slice::<Map<String, Value>>(&request.body) else {
            return Reply::status(400).body("the body is no object");
        };
        // Fields that start with `__` are those that Debezium adds to a flattened row.
        let columns = columns.into_iter();
        row.extend(columns.filter(|(name, it)| !name.starts_with("__") && it != UNAVAILABLE));
        for key in &self.foreign_keys {
            let id = match row.get(&key.column) {
                _ if !entity.starts_with(&format!("{} ", key.kind)) => continue,
                None | Some(Value::Null) => continue,
                Some(Value::String(id)) => id.clone(),
                Some(id) => id.to_string(),
            };
            if !self.rows.contains_key(&format!("{} {id}", key.parent)) {
                return Reply::status(409).body(format!("no {} {id}", key.parent));
            }
        }
        self.rows.insert(entity, Value::Object(row));
        Reply::ok()
    }
}
