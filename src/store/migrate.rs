//! Opening a store, and bringing its schema up to date safely beside other processes.
//!
//! A relay of an older release cannot read what this one writes. So no migration starts while one
//! has a name, and a migration takes from those that have none the means to get one.

use std::sync::Arc;
use std::time::Duration;

use super::{Result, Settings, Store, StoreError};

/// What a migration's own guard says. It sees a lease that was taken after the last look.
const GUARD: &str = "an older kinrelay runs on this store";

impl Store {
    /// Connects, and brings the schema up to date.
    pub async fn open(settings: Settings) -> Result<Self> {
        let mut store = Self::new(Arc::new(settings));
        match store.migrate().await {
            Ok(()) => Ok(store),
            Err(error) => {
                store.close().await;
                Err(error)
            }
        }
    }

    /// Connects, and leaves the schema as it is. A mistyped location is an error and not a new,
    /// empty store. To write, call [`Store::migrate`] first.
    pub async fn open_existing(settings: Settings) -> Result<Self> {
        let mut store = Self::new(Arc::new(settings));
        if store.is_missing() || store.read_version().await? == 0 {
            return Err(StoreError::Unusable(format!(
                "there is no store at {}; give the --store that the relay runs with",
                store.settings.location
            )));
        }
        Ok(store)
    }

    /// The DDL that the schema still lacks. It changes nothing.
    pub async fn pending_ddl(settings: Settings) -> Result<String> {
        let mut store = Self::new(Arc::new(settings));
        if !store.is_missing() {
            store.read_version().await?;
        }
        let pending = store.dialect().migrations[store.version..].concat();
        store.close().await;
        Ok(pending)
    }

    /// Whether the schema was up to date when it was last read. If not, the store can only be
    /// read, and lacks the tables and columns of later formats.
    pub fn is_current(&self) -> bool {
        self.version == self.dialect().migrations.len()
    }

    /// A current schema is only read, so that needs no right to change it.
    pub async fn migrate(&mut self) -> Result<()> {
        let dialect = self.dialect();
        self.read_version().await?;
        if self.is_current() {
            return Ok(());
        }
        if self.connection.number(dialect.lock_schema.into()).await? != 1 {
            return Err(StoreError::Timeout(Duration::from_secs(20)));
        }
        // Under the lock, whoever has a name in an outdated schema is of an older release.
        let version = self.read_version().await?;
        let in_use = match version == 0 || self.is_current() {
            true => Vec::new(),
            false => self.names_in_use().await?,
        };
        if !in_use.is_empty() {
            self.connection
                .execute(dialect.unlock_schema.into())
                .await?;
            return Err(older_relay(&in_use));
        }
        for migration in &dialect.migrations[version..] {
            let applied = self.connection.execute((*migration).into()).await;
            applied.map_err(|error| match error {
                StoreError::Refused(cause) if cause.contains(GUARD) => older_relay(&[]),
                StoreError::Refused(cause) => StoreError::Unusable(format!(
                    "the schema cannot be brought up to date: {cause}; \
                     have a user with that right run `kinrelay migrate`"
                )),
                error => error,
            })?;
        }
        self.connection
            .execute(dialect.unlock_schema.into())
            .await?;
        self.version = dialect.migrations.len();
        Ok(())
    }

    /// Reads how many migrations the schema has had.
    pub async fn read_version(&mut self) -> Result<usize> {
        let dialect = self.dialect();
        let latest = "SELECT COALESCE(max(version), 0) FROM kinrelay_migrations";
        let found = match self.connection.number(dialect.has_history.into()).await? {
            0 => 0,
            _ => self.connection.number(latest.into()).await?,
        };
        let known = dialect.migrations.len();
        self.version = usize::try_from(found).ok().filter(|&found| found <= known).ok_or_else(|| {
            StoreError::Unusable(format!(
                "the store's schema is version {found}, newer than the {known} that this kinrelay knows; upgrade kinrelay"
            ))
        })?;
        Ok(self.version)
    }

    /// Connecting would create the file.
    fn is_missing(&self) -> bool {
        let file = self.settings.location.file();
        file.is_some_and(|file| !file.exists())
    }
}

fn older_relay(names: &[String]) -> StoreError {
    let names = match names {
        [] => String::new(),
        names => format!(" under --name {}", names.join(", ")),
    };
    StoreError::OlderRelay(format!(
        "{GUARD}{names}, so its schema cannot be brought up to date; \
         stop every older relay, and allow --lock-ttl for its lease to end"
    ))
}
