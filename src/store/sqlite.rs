//! The embedded database. Each connection has a thread, on which a whole script runs at once.

use std::path::Path;
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Batch, Connection, Statement};
use tokio::sync::{mpsc, oneshot};

use super::sql::Script;
use super::table::{Table, Value};
use super::{Result, StoreError};

type Job = (Script, oneshot::Sender<rusqlite::Result<Table>>);

/// Once it is dropped, its thread closes the connection and ends.
pub(super) struct Sqlite {
    jobs: mpsc::Sender<Job>,
    closed: oneshot::Receiver<()>,
}

struct Worker(Connection);

/// A database in memory, for simulations. Scripts run on the caller's thread and never wait. Its
/// clones share one connection, so each must end its transaction before another is used.
#[derive(Clone)]
pub struct Memory(Arc<Mutex<Worker>>);

impl Memory {
    pub fn new() -> Result<Self> {
        let worker = Connection::open_in_memory().and_then(Worker::new);
        Ok(Self(Arc::new(Mutex::new(worker.map_err(refusal)?))))
    }

    pub(super) fn run(&self, script: Script) -> Result<Table> {
        let worker = self.0.lock();
        let result = worker.run(script);
        // Elsewhere an error drops the connection, which does the same.
        if result.is_err() && !worker.0.is_autocommit() {
            worker.0.execute_batch("ROLLBACK").map_err(refusal)?;
        }
        result.map_err(refusal)
    }
}

impl Sqlite {
    pub async fn open(file: &Path) -> Result<Self> {
        let (file, (jobs, mut queue)) = (file.to_owned(), mpsc::channel::<Job>(1));
        let (opened, opening) = oneshot::channel();
        let (closing, closed) = oneshot::channel::<()>();
        let work = move || {
            let _until_the_end = closing;
            let worker = match Worker::open(&file) {
                Ok(worker) => worker,
                Err(error) => return drop(opened.send(Err(error))),
            };
            _ = opened.send(Ok(()));
            while let Some((script, answer)) = queue.blocking_recv() {
                _ = answer.send(worker.run(script));
            }
        };
        let thread = thread::Builder::new().name("sqlite".to_owned());
        thread
            .spawn(work)
            .map_err(|error| StoreError::Unreachable(error.to_string()))?;
        outcome(opening).await?;
        Ok(Self { jobs, closed })
    }

    /// Gives the rows of all its statements.
    pub async fn run(&mut self, script: Script) -> Result<Table> {
        let (answer, answering) = oneshot::channel();
        // If the thread has gone, so has `answer`.
        _ = self.jobs.send((script, answer)).await;
        outcome(answering).await
    }

    pub async fn close(self) {
        drop(self.jobs);
        _ = self.closed.await;
    }
}

impl Worker {
    fn new(connection: Connection) -> rusqlite::Result<Self> {
        // Or a prepared statement may be planned again for each row of values.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        Ok(Self(connection))
    }

    fn open(file: &Path) -> rusqlite::Result<Self> {
        let Self(connection) = Self::new(Connection::open(file)?)?;
        let room = rustix::fs::statvfs(file).map_or(u64::MAX, |disk| disk.f_bavail * disk.f_frsize);
        let pages = log_pages(room);
        connection.pragma_update(None, "wal_autocheckpoint", pages)?;
        // Above its usual length, so that only a log that has swollen is cut back.
        connection.pragma_update(None, "journal_size_limit", pages * 5000)?;
        Ok(Self(connection))
    }

    fn run(&self, script: Script) -> rusqlite::Result<Table> {
        let mut found = Table::default();
        for (text, rows) in script.steps() {
            match rows {
                Some(rows) => self.repeat(text, rows, &mut found)?,
                None => self.run_once(text, &mut found)?,
            }
        }
        Ok(found)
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

/// A checkpoint writes each page once however often it changed, so rare ones cost less. But the log
/// must leave room on a small volume, where a checkpoint that cannot run would never free any.
fn log_pages(free_bytes: u64) -> i64 {
    (free_bytes / 8 / 4096).clamp(64, 16_000) as i64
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

async fn outcome<T>(work: oneshot::Receiver<rusqlite::Result<T>>) -> Result<T> {
    let ended = work
        .await
        .map_err(|_| StoreError::Unreachable("SQLite's thread has ended".to_owned()))?;
    ended.map_err(refusal)
}

fn refusal(error: rusqlite::Error) -> StoreError {
    match error {
        // It would quote the statement.
        rusqlite::Error::SqlInputError { msg, .. } => StoreError::Refused(msg),
        error => StoreError::Refused(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_leaves_most_of_a_small_volume_free() {
        assert_eq!([8 << 20, 1 << 40].map(log_pages), [256, 16_000]);
    }
}
