//! The embedded database. A whole script runs in one trip to a blocking thread.

use std::path::Path;

use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Batch, Connection, Statement};
use tokio::task::spawn_blocking;

use super::sql::Script;
use super::table::{Table, Value};
use super::{Result, StoreError};

pub(super) struct Sqlite(Connection);

impl Sqlite {
    pub async fn open(file: &Path) -> Result<Self> {
        let file = file.to_owned();
        off_thread(move || {
            let connection = Connection::open(file)?;
            // Or a prepared statement may be planned again for each row of values.
            connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
            Ok(Self(connection))
        })
        .await
    }

    /// Gives the rows of all its statements. An error closes the connection.
    pub async fn run(self, script: Script) -> Result<(Self, Table)> {
        off_thread(move || {
            let (mut found, mut done) = (Table::default(), 0);
            for repeat in &script.repeats {
                self.run_once(&script.text[done..repeat.span.start], &mut found)?;
                self.repeat(&script.text[repeat.span.clone()], &repeat.rows, &mut found)?;
                done = repeat.span.end;
            }
            self.run_once(&script.text[done..], &mut found)?;
            Ok((self, found))
        })
        .await
    }

    pub async fn close(self) {
        _ = off_thread(move || self.0.close().map_err(|(_, error)| error)).await;
    }

    fn run_once(&self, text: &str, found: &mut Table) -> rusqlite::Result<()> {
        let mut statements = Batch::new(&self.0, text);
        while let Some(mut statement) = statements.next()? {
            collect(&mut statement, found)?;
        }
        Ok(())
    }

    fn repeat(&self, text: &str, rows: &Table, found: &mut Table) -> rusqlite::Result<()> {
        // Outside a transaction, each run would lock and unlock the file.
        let own = self.0.is_autocommit();
        let transaction = own.then(|| self.0.unchecked_transaction()).transpose()?;
        let mut statement = self.0.prepare_cached(text)?;
        for row in rows.rows() {
            for (number, value) in (1_usize..).zip(row.values()) {
                let value = match value {
                    Value::Null => ValueRef::Null,
                    Value::Int(number) => ValueRef::Integer(number),
                    Value::Bytes(bytes) => ValueRef::Blob(bytes),
                };
                statement.raw_bind_parameter(number, ToSqlOutput::Borrowed(value))?;
            }
            collect(&mut statement, found)?;
        }
        transaction.map_or(Ok(()), rusqlite::Transaction::commit)
    }
}

fn collect(statement: &mut Statement, found: &mut Table) -> rusqlite::Result<()> {
    let columns = statement.column_count();
    let mut rows = statement.raw_query();
    while let Some(row) = rows.next()? {
        for column in 0..columns {
            found.push(match row.get_ref(column)? {
                ValueRef::Integer(number) => Value::Int(number),
                ValueRef::Blob(bytes) | ValueRef::Text(bytes) => Value::Bytes(bytes),
                ValueRef::Null | ValueRef::Real(_) => Value::Null,
            });
        }
        found.end_row();
    }
    Ok(())
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> rusqlite::Result<T> + Send + 'static,
) -> Result<T> {
    let ended = spawn_blocking(work).await;
    let ended = ended.map_err(|error| StoreError::Unreachable(error.to_string()))?;
    ended.map_err(|error| match error {
        // It would quote the statement.
        rusqlite::Error::SqlInputError { msg, .. } => StoreError::Refused(msg),
        error => StoreError::Refused(error.to_string()),
    })
}
