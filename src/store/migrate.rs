//! Bringing the schema up to date, safely beside other processes that do the same.

use std::time::Duration;

use super::{Result, Store, StoreError};

impl Store {
    /// A current schema is only read, so that needs no right to change it.
    pub(super) async fn migrate(&mut self) -> Result<()> {
        let dialect = self.dialect();
        if self.schema_version().await? == dialect.migrations.len() {
            return Ok(());
        }
        if self.connection.number(dialect.lock_schema.into()).await? != 1 {
            return Err(StoreError::Timeout(Duration::from_secs(20)));
        }
        for migration in &dialect.migrations[self.schema_version().await?..] {
            self.connection
                .execute((*migration).into())
                .await
                .map_err(|error| match error {
                    StoreError::Refused(cause) => StoreError::Unusable(format!(
                        "the schema cannot be brought up to date: {cause}; \
                     have a user with that right run `kinrelay migrate`"
                    )),
                    error => error,
                })?;
        }
        self.connection.execute(dialect.unlock_schema.into()).await
    }

    async fn schema_version(&mut self) -> Result<usize> {
        let dialect = self.dialect();
        if self.connection.number(dialect.has_history.into()).await? == 0 {
            return Ok(0);
        }
        let latest = "SELECT COALESCE(max(version), 0) FROM kinrelay_migrations";
        let found = self.connection.number(latest.into()).await?;
        let known = dialect.migrations.len();
        usize::try_from(found).ok().filter(|&found| found <= known).ok_or_else(|| {
            StoreError::Unusable(format!(
                "the store's schema is version {found}, newer than the {known} that this kinrelay knows; upgrade kinrelay"
            ))
        })
    }
}
