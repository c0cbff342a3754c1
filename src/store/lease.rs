//! Who may run under a name: one relay, or any number that lock alike.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::sql::Sql;
use super::table::{Cells, Table};
use super::{Result, Store, StoreError};
use crate::message::Digest;

/// On what terms a relay runs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum LeaseKind {
    /// Alone, known by a random token.
    Sole(u64),
    /// Beside any relay that locks in Redis with this key template.
    Shared(String),
}

#[derive(Debug)]
pub enum Claim {
    /// For a lease. `ledger` tells this store from every other.
    Leased { ledger: String },
    /// Until the file is closed, which the system does for a process that dies.
    Locked(File),
    /// Says who holds the name.
    Refused(String),
}

const SOLE: &str = "a relay without --redis";

impl LeaseKind {
    /// Whether `holder`, which was given with a refusal, is a relay that has the name alone.
    pub fn is_sole(holder: &str) -> bool {
        holder.starts_with(SOLE)
    }

    /// Relays share a name if this is equal, which it must not be across formats.
    fn holder(&self) -> String {
        match self {
            Self::Sole(token) => format!("{SOLE} ({token:x})"),
            Self::Shared(template) => {
                format!("relays with --redis and --lock-key {template:?} (format 2)")
            }
        }
    }
}

impl Store {
    /// The lock on an embedded store's name, or `None` for a server. It settles the matter for a
    /// sole relay; those that share must go on to [`Store::lease`].
    pub fn lock_file(&self, lease_kind: &LeaseKind) -> Result<Option<Claim>> {
        let Some(database) = self.settings.location.file() else {
            return Ok(None);
        };
        let unusable = |error| cannot_lock(database, error);
        let path = lock_path(database, &self.settings.name)?;
        let file = File::options()
            .create(true)
            .append(true)
            .read(true)
            .open(path)
            .map_err(unusable)?;
        let locked = match lease_kind {
            LeaseKind::Sole(_) => file.try_lock(),
            LeaseKind::Shared(_) => file.try_lock_shared(),
        };
        match locked {
            Ok(()) => Ok(Some(Claim::Locked(file))),
            Err(TryLockError::WouldBlock) => Ok(Some(Claim::Refused(
                "another relay on this file".to_owned(),
            ))),
            Err(TryLockError::Error(error)) => Err(unusable(error)),
        }
    }

    /// Takes or renews the name for `lease`, by the database's clock. Zero gives it up.
    pub async fn lease(&mut self, lease_kind: &LeaseKind, lease: Duration) -> Result<Claim> {
        let (dialect, name, holder) = (
            self.dialect(),
            self.settings.name.as_bytes(),
            lease_kind.holder(),
        );
        let token = format!("{:032x}", fastrand::u128(..));
        let mut sql = Sql::new(dialect);
        let mut row = Table::default();
        row.bytes(name).bytes(token.as_bytes()).bytes(&[]);
        row.int(0).int(0).end_row();
        let into = "kinrelay_names (name, ledger_id, holder, held_until, nudges)";
        sql.push(dialect.begin)
            .insert(into, row, &dialect.or_keep("nudges"));
        // Relays that share may differ in their leases, and none may cut another's short.
        sql.push("UPDATE kinrelay_names SET holder = ")
            .bytes(holder.as_bytes())
            .push(", held_until = ");
        let until = |sql: &mut Sql| {
            _ = sql
                .push(dialect.now)
                .push(" + ")
                .int(lease.as_millis() as i64)
        };
        until(&mut sql);
        sql.push(" WHERE name = ")
            .bytes(name)
            .push(" AND (held_until <= ")
            .push(dialect.now);
        sql.push(" OR holder = ").bytes(holder.as_bytes());
        if matches!(lease_kind, LeaseKind::Shared(_)) {
            until(sql.push(" AND held_until < "));
        }
        sql.push("); COMMIT; SELECT 0, ledger_id, holder FROM kinrelay_names WHERE name = ")
            .bytes(name);
        let mut claim = Claim::Refused("nobody".to_owned());
        self.connection
            .run(sql.take(), &mut |row| {
                // PostgreSQL's `begin` may return a row of its own, with one column.
                if let (Ok(token), Ok(current)) = (row.bytes(1), row.bytes(2)) {
                    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
                    let ours = current == holder.as_bytes();
                    claim = if ours {
                        Claim::Leased {
                            ledger: text(&token),
                        }
                    } else {
                        Claim::Refused(text(&current))
                    };
                }
                Ok(())
            })
            .await?;
        Ok(claim)
    }

    /// Whether some relay has the name on these terms.
    pub async fn is_leased(&mut self, lease_kind: &LeaseKind) -> Result<bool> {
        let mut sql = Sql::new(self.dialect());
        sql.push("SELECT count(*) FROM kinrelay_names WHERE name = ")
            .bytes(self.settings.name.as_bytes());
        sql.push(" AND holder = ")
            .bytes(lease_kind.holder().as_bytes());
        sql.push(" AND held_until > ").push(self.dialect().now);
        Ok(self.connection.number(sql.take()).await? > 0)
    }

    /// Tells running relays that parents may have appeared, so that they sweep the orphanage now.
    pub async fn nudge(&mut self) -> Result<()> {
        let mut sql = Sql::new(self.dialect());
        sql.push("UPDATE kinrelay_names SET nudges = nudges + 1 WHERE name = ")
            .bytes(self.settings.name.as_bytes());
        self.connection.execute(sql.take()).await
    }

    /// How often [`Store::nudge`] has been called.
    pub async fn nudges(&mut self) -> Result<i64> {
        let mut sql = Sql::new(self.dialect());
        sql.push("SELECT nudges FROM kinrelay_names WHERE name = ")
            .bytes(self.settings.name.as_bytes());
        self.connection.number(sql.take()).await
    }

    /// Every name that a relay has run under.
    pub async fn names(&mut self) -> Result<Vec<String>> {
        let sql = "SELECT name FROM kinrelay_names ORDER BY name".into();
        self.connection.rows(sql, name_from).await
    }

    /// The names that a relay has now, by a lease or by a lock on a file.
    pub(super) async fn names_in_use(&mut self) -> Result<Vec<String>> {
        let mut sql = Sql::new(self.dialect());
        sql.push("SELECT name FROM kinrelay_names WHERE held_until > ")
            .push(self.dialect().now);
        let leased = self.connection.rows(sql.take(), name_from).await?;
        let mut in_use = Vec::new();
        for name in self.names().await? {
            if leased.contains(&name) || self.is_locked(&name)? {
                in_use.push(name);
            }
        }
        Ok(in_use)
    }

    fn is_locked(&self, name: &str) -> Result<bool> {
        let Some(database) = self.settings.location.file() else {
            return Ok(false);
        };
        match File::open(lock_path(database, name)?).map(|file| file.try_lock()) {
            Ok(Ok(())) => Ok(false),
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            Err(error) | Ok(Err(TryLockError::Error(error))) => Err(cannot_lock(database, error)),
        }
    }
}

fn name_from(row: &dyn Cells) -> Result<String> {
    Ok(String::from_utf8_lossy(&row.bytes(0)?).into_owned())
}

/// Canonical, so that two spellings of the path meet at one lock.
fn lock_path(database: &Path, name: &str) -> Result<PathBuf> {
    let path = database.canonicalize();
    let mut path = path
        .map_err(|error| cannot_lock(database, error))?
        .into_os_string();
    path.push(format!(
        "-{:.8}.lock",
        Digest::of(&[name.as_bytes()]).to_string()
    ));
    Ok(path.into())
}

fn cannot_lock(database: &Path, error: io::Error) -> StoreError {
    StoreError::Unusable(format!("cannot lock {}: {error}", database.display()))
}
