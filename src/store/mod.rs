//! The ledger, the receipts and the stored messages, in SQLite, PostgreSQL or MySQL.
//!
//! Every column is an integer or bytes, so a statement can be text with decimal and hexadecimal
//! literals. That needs no escaping, sends a whole batch to a server in one round trip, and passes
//! through any connection pooler. SQLite, which has no round trips, is given a batch's values
//! through prepared statements, and PostgreSQL, which logs a failed statement's text, is given
//! messages as parameters. `layout` says what the bytes are.

mod browse;
mod commit;
mod connection;
mod damage;
mod dialect;
mod hunch;
mod layout;
mod lease;
mod location;
mod migrate;
mod notes;
mod read;
mod record;
mod roster;
mod sql;
mod sqlite;
mod table;
mod upkeep;

use std::sync::Arc;
use std::time::Duration;

pub use browse::{Cursor, Stored};
pub use lease::{Claim, LeaseKind};
pub use location::Location;
pub use read::{Found, Page, Query, Rows};
pub use record::Record;
pub use roster::RosterRow;
pub use sqlite::Memory;
pub use upkeep::Awaited;

use connection::Connection;
use hunch::Hunches;
use layout::Scope;

#[derive(Debug, Clone)]
pub struct Settings {
    pub location: Location,
    /// Scopes every row.
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{0}")]
    Unreachable(String),
    /// The database has answered with an error.
    #[error("{0}")]
    Refused(String),
    #[error("the database did not answer within {0:?}")]
    Timeout(Duration),
    #[error("a stored row cannot be read: {0}")]
    Corrupt(String),
    /// The schema is outdated, and must stay so while a relay of an older release uses it.
    #[error("{0}")]
    OlderRelay(String),
    /// Trying again will not help.
    #[error("{0}")]
    Unusable(String),
}

impl StoreError {
    /// Whether waiting may help.
    pub fn may_pass(&self) -> bool {
        !matches!(self, Self::Corrupt(_) | Self::Unusable(_))
    }
}

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Database(cause) => Self::Refused(cause.to_string()),
            error => Self::Unreachable(error.to_string()),
        }
    }
}

impl From<postcard::Error> for StoreError {
    fn from(error: postcard::Error) -> Self {
        Self::Corrupt(error.to_string())
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

/// One connection, made on first use and again after it fails.
pub struct Store {
    settings: Arc<Settings>,
    scope: Scope,
    connection: Connection,
    hunches: Hunches,
    /// See [`Store::commit_before`].
    deadline: Option<crate::rules::Time>,
    /// How many migrations the schema had had when that was last read.
    version: usize,
}

impl Store {
    /// A handle on the same store, with a connection of its own.
    pub fn another(&self) -> Self {
        Self {
            version: self.version,
            ..Self::new(self.settings.clone())
        }
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Lets SQLite fold its log into the database file, and servers log no aborted connection.
    pub async fn close(self) {
        self.connection.close().await;
    }

    fn new(settings: Arc<Settings>) -> Self {
        let connection = Connection::new(settings.location.clone());
        Self {
            scope: Scope::of(&settings.name),
            settings,
            connection,
            hunches: Hunches::default(),
            deadline: None,
            version: 0,
        }
    }

    fn dialect(&self) -> &'static dialect::Dialect {
        self.settings.location.dialect()
    }
}
