//! Reaching a database, and running scripts on it.

use std::borrow::Cow;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnection, MySqlRow};
use sqlx::postgres::{PgConnection, PgRow};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection as _, Database, Executor, Row};
use tokio::time::timeout;

use super::sql::Script;
use super::sqlite::{Memory, Sqlite};
use super::table::{Cells, Table, Value};
use super::{Location, Result, StoreError};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(30);
const CLOSE_DEADLINE: Duration = Duration::from_millis(500);

type Each<'a> = &'a mut (dyn FnMut(&dyn Cells) -> Result<()> + Send);

enum Driver {
    Sqlite(Sqlite),
    Memory(Memory),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

pub(super) struct Connection {
    location: Location,
    driver: Option<Driver>,
}

impl Connection {
    pub fn new(location: Location) -> Self {
        Self {
            location,
            driver: None,
        }
    }

    /// Runs statements, and gives each row that they return to `each`. Any error or cancellation
    /// drops the connection. That rolls back what was begun on it, unless its `COMMIT` is on its way.
    pub async fn run(&mut self, script: Script, each: Each<'_>) -> Result<()> {
        let mut driver = match self.driver.take() {
            Some(driver) => driver,
            None => within(CONNECT_DEADLINE, Driver::connect(&self.location)).await?,
        };
        within(DEADLINE, driver.run(script, each)).await?;
        self.driver = Some(driver);
        Ok(())
    }

    pub async fn execute(&mut self, script: Script) -> Result<()> {
        self.run(script, &mut |_| Ok(())).await
    }

    /// What `read` makes of each row.
    pub async fn rows<T: Send>(
        &mut self,
        script: Script,
        read: fn(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.run(script, &mut |row| read(row).map(|row| rows.push(row)))
            .await?;
        Ok(rows)
    }

    /// The first column of the last row, or 0.
    pub async fn number(&mut self, script: Script) -> Result<i64> {
        Ok(self
            .rows(script, |row| row.int(0))
            .await?
            .pop()
            .unwrap_or(0))
    }

    pub async fn close(self) {
        let closing = async {
            match self.driver {
                Some(Driver::Sqlite(connection)) => connection.close().await,
                Some(Driver::Postgres(connection)) => _ = connection.close().await,
                Some(Driver::MySql(connection)) => _ = connection.close().await,
                Some(Driver::Memory(_)) | None => {}
            }
        };
        _ = timeout(CLOSE_DEADLINE, closing).await;
    }
}

impl Driver {
    async fn connect(location: &Location) -> Result<Self> {
        let mut driver = match location {
            Location::Sqlite(file) => Self::Sqlite(Sqlite::open(file).await.map_err(|error| {
                StoreError::Unusable(format!("cannot open {location} ({error}); check that its folder exists and can be written"))
            })?),
            Location::Memory(memory) => Self::Memory(memory.clone()),
            Location::Postgres(options) => Self::Postgres(options.connect().await?),
            Location::MySql(options) => Self::MySql(options.connect().await?),
        };
        let session = location.dialect().session;
        if !session.is_empty() {
            driver.run(session.into(), &mut |_| Ok(())).await?;
        }
        Ok(driver)
    }

    async fn run(&mut self, script: Script, each: Each<'_>) -> Result<()> {
        match self {
            Self::Sqlite(connection) => connection
                .run(script)
                .await?
                .rows()
                .try_for_each(|row| each(&row)),
            Self::Memory(memory) => memory.run(script)?.rows().try_for_each(|row| each(&row)),
            Self::Postgres(connection) if script.bound.is_empty() => {
                stream(connection, script.text, each).await
            }
            Self::Postgres(connection) => {
                for (text, rows) in script.steps() {
                    match rows {
                        Some(rows) => with_arrays(connection, text, rows).await?,
                        None => stream(&mut *connection, text.to_owned(), each).await?,
                    }
                }
                Ok(())
            }
            Self::MySql(connection) => stream(connection, script.text, each).await,
        }
    }
}

/// Runs a statement that returns nothing, with each column of `rows` as a parameter. It has no
/// name, so within a transaction it passes through any pooler.
async fn with_arrays(connection: &mut PgConnection, sql: &str, rows: &Table) -> Result<()> {
    let mut query = sqlx::query(AssertSqlSafe(sql)).persistent(false);
    for column in 0..rows.width() {
        let (mut numbers, mut bytes) = (Vec::new(), Vec::new());
        for row in rows.rows() {
            match row.value(column) {
                Value::Int(number) => numbers.push(number),
                Value::Bytes(value) => bytes.push(Some(value)),
                Value::Null => bytes.push(None),
            }
        }
        query = match numbers.is_empty() {
            true => query.bind(bytes),
            false => query.bind(numbers),
        };
    }
    query.execute(connection).await?;
    Ok(())
}

fn stream<'a, E>(
    connection: E,
    sql: String,
    each: Each<'a>,
) -> impl Future<Output = Result<()>> + Send
where
    E: Executor<'a> + 'a,
    <E::Database as Database>::Row: Cells,
{
    let rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(connection);
    rows.err_into()
        .try_for_each(move |row| std::future::ready(each(&row)))
}

async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(deadline, work)
        .await
        .map_err(|_| StoreError::Timeout(deadline))?
}

impl Cells for PgRow {
    fn int(&self, column: usize) -> Result<i64> {
        Ok(self.try_get_unchecked(column)?)
    }

    /// Bytes come in hexadecimal, which sqlx decodes at a tenth of this speed.
    fn bytes(&self, column: usize) -> Result<Cow<'_, [u8]>> {
        let text: &str = self.try_get_unchecked(column)?;
        let bytes = text
            .strip_prefix(r"\x")
            .and_then(|digits| const_hex::decode(digits).ok());
        let refusal = || StoreError::Unusable("PostgreSQL's bytea_output must be hex".to_owned());
        Ok(bytes.ok_or_else(refusal)?.into())
    }
}

impl Cells for MySqlRow {
    fn int(&self, column: usize) -> Result<i64> {
        Ok(self.try_get_unchecked(column)?)
    }

    fn bytes(&self, column: usize) -> Result<Cow<'_, [u8]>> {
        Ok(self.try_get_unchecked::<&[u8], _>(column)?.into())
    }
}
