//! Asking whether the service has an entity that the ledger does not know.

mod database;
mod http;
mod query;

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

pub use self::database::{Database, SqlLookup};
pub use self::http::HttpLookup;
use crate::message::Key;

#[derive(Debug, Clone)]
pub enum Lookup {
    Http(HttpLookup),
    Sql(SqlLookup),
}

/// `--exists` and `--exists-sql`.
#[derive(Debug)]
pub struct Lookups {
    pub by_kind: Vec<(String, Lookup)>,
    pub timeout: Duration,
}

impl Lookups {
    pub fn covers(&self, kind: &str) -> bool {
        self.of(kind).is_some()
    }

    /// Answers within `--timeout`. An error is neither yes nor no, and is fit for a log.
    pub async fn exists(&self, key: &Key) -> Result<bool, String> {
        let deadline = Instant::now() + self.timeout;
        match self.of(key.kind()) {
            Some(Lookup::Http(lookup)) => {
                let found = lookup.exists(key, deadline).await;
                found.map_err(|problem| format!("--exists: {problem}"))
            }
            Some(Lookup::Sql(lookup)) => {
                let asking = Box::pin(lookup.exists(key.id(), self.timeout));
                let found = timeout_at(deadline, asking).await;
                let found = found.unwrap_or_else(|_| Err("no answer within --timeout".to_owned()));
                found.map_err(|problem| format!("--exists-sql: {problem}"))
            }
            None => Ok(false),
        }
    }

    fn of(&self, kind: &str) -> Option<&Lookup> {
        let found = self.by_kind.iter().find(|(it, _)| it == kind);
        found.map(|(_, lookup)| lookup)
    }
}
