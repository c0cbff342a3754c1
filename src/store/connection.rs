//! Reaching a database, and running text on it.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{
    AssertSqlSafe, ColumnIndex, ConnectOptions, Connection as _, Database, Decode, Executor,
};
use tokio::time::timeout;

use super::dialect::{Dialect, MYSQL, POSTGRES, SQLITE};
use super::{Result, StoreError};

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(30);
const CLOSE_DEADLINE: Duration = Duration::from_millis(500);
/// So that a query's rows come from SQLite's thread without stopping it.
const ROW_BUFFER: usize = 1024;

/// Where a store is. It prints without credentials.
#[derive(Clone)]
pub enum Location {
    Sqlite(Box<SqliteConnectOptions>),
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
}

impl FromStr for Location {
    type Err = String;

    fn from_str(url: &str) -> std::result::Result<Self, String> {
        let invalid = |error: sqlx::Error| {
            format!("the URL is not valid ({error}); percent-encode its password")
        };
        // The drivers read these only when they connect, and their errors do not name the file.
        for (option, path) in url::Url::parse(url).iter().flat_map(url::Url::query_pairs) {
            let is_file = option.starts_with("ssl") && !option.ends_with("mode");
            if is_file && let Err(error) = std::fs::File::open(&*path) {
                return Err(format!(
                    "cannot read {path:?}, which {option} names: {error}"
                ));
            }
        }
        // A logged statement would hold message bodies.
        match url.split_once(':').map(|(scheme, _)| scheme) {
            Some("sqlite") if url.contains(":memory:") || url.contains("mode=memory") => {
                Err("a store in memory would lose its messages; name a file".to_owned())
            }
            Some("sqlite") => {
                let options =
                    SqliteConnectOptions::from_str(url).map_err(|error| error.to_string())?;
                if options.get_filename().file_name().is_none() {
                    return Err(
                        "name a file, as in sqlite:///var/lib/kinrelay/kinrelay.db".to_owned()
                    );
                }
                let options = options.create_if_missing(true).row_buffer_size(ROW_BUFFER);
                Ok(Self::Sqlite(Box::new(options.disable_statement_logging())))
            }
            Some("postgres" | "postgresql") => {
                // PgBouncer refuses a connection that sets extra_float_digits.
                let options = PgConnectOptions::from_str(url)
                    .map_err(invalid)?
                    .extra_float_digits(None);
                Ok(Self::Postgres(Box::new(
                    options.disable_statement_logging(),
                )))
            }
            Some("mysql" | "mariadb") => {
                let options = MySqlConnectOptions::from_str(url).map_err(invalid)?;
                if options.get_database().is_none() {
                    return Err("name a database, as in mysql://user@host/shop".to_owned());
                }
                Ok(Self::MySql(Box::new(options.disable_statement_logging())))
            }
            _ => Err("write a sqlite://, postgres:// or mysql:// URL".to_owned()),
        }
    }
}

impl Location {
    /// The file of an embedded store.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(options) => Some(options.get_filename()),
            _ => None,
        }
    }

    /// The DDL that makes a current schema from none.
    pub fn schema(&self) -> String {
        self.dialect().migrations.concat()
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        match self {
            Self::Sqlite(_) => &SQLITE,
            Self::Postgres(_) => &POSTGRES,
            Self::MySql(_) => &MYSQL,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port, database) = match self {
            Self::Sqlite(options) => {
                return write!(f, "sqlite://{}", options.get_filename().display());
            }
            Self::Postgres(to) => ("postgres", to.get_host(), to.get_port(), to.get_database()),
            Self::MySql(to) => ("mysql", to.get_host(), to.get_port(), to.get_database()),
        };
        write!(
            f,
            "{scheme}://{host}:{port}/{}",
            database.unwrap_or_default()
        )
    }
}

impl fmt::Debug for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A row of any database. A column is what the query says it is, so types go unchecked.
pub(super) trait Cells {
    fn int(&self, column: usize) -> Result<i64>;
    fn bytes(&self, column: usize) -> Result<Vec<u8>>;
}

impl<R: sqlx::Row> Cells for R
where
    usize: ColumnIndex<R>,
    for<'r> i64: Decode<'r, R::Database>,
    for<'r> Vec<u8>: Decode<'r, R::Database>,
{
    fn int(&self, column: usize) -> Result<i64> {
        Ok(self.try_get_unchecked(column)?)
    }

    fn bytes(&self, column: usize) -> Result<Vec<u8>> {
        Ok(self.try_get_unchecked(column)?)
    }
}

type Each<'a> = &'a mut (dyn FnMut(&dyn Cells) -> Result<()> + Send);

enum Driver {
    Sqlite(SqliteConnection),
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
    /// drops the connection, which rolls back what was begun on it.
    pub async fn run(&mut self, sql: String, each: Each<'_>) -> Result<()> {
        let mut driver = match self.driver.take() {
            Some(driver) => driver,
            None => within(CONNECT_DEADLINE, Driver::connect(&self.location)).await?,
        };
        within(DEADLINE, driver.run(sql, each)).await?;
        self.driver = Some(driver);
        Ok(())
    }

    pub async fn execute(&mut self, sql: String) -> Result<()> {
        self.run(sql, &mut |_| Ok(())).await
    }

    /// What `read` makes of each row.
    pub async fn rows<T: Send>(
        &mut self,
        sql: String,
        read: fn(&dyn Cells) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut rows = Vec::new();
        self.run(sql, &mut |row| read(row).map(|row| rows.push(row)))
            .await?;
        Ok(rows)
    }

    /// The first column of the last row, or 0.
    pub async fn number(&mut self, sql: String) -> Result<i64> {
        Ok(self.rows(sql, |row| row.int(0)).await?.pop().unwrap_or(0))
    }

    pub async fn close(self) {
        let closing = match self.driver {
            Some(Driver::Sqlite(connection)) => {
                Box::pin(connection.close()) as futures_util::future::BoxFuture<_>
            }
            Some(Driver::Postgres(connection)) => Box::pin(connection.close()),
            Some(Driver::MySql(connection)) => Box::pin(connection.close()),
            None => return,
        };
        _ = timeout(CLOSE_DEADLINE, closing).await;
    }
}

impl Driver {
    async fn connect(location: &Location) -> Result<Self> {
        let mut driver = match location {
            Location::Sqlite(options) => Self::Sqlite(options.connect().await.map_err(|error| {
                StoreError::Unusable(format!("cannot open {location} ({error}); check that its folder exists and can be written"))
            })?),
            Location::Postgres(options) => Self::Postgres(options.connect().await?),
            Location::MySql(options) => Self::MySql(options.connect().await?),
        };
        let session = location.dialect().session;
        if !session.is_empty() {
            driver.run(session.to_owned(), &mut |_| Ok(())).await?;
        }
        Ok(driver)
    }

    async fn run(&mut self, sql: String, each: Each<'_>) -> Result<()> {
        match self {
            Self::Sqlite(connection) => stream(connection, sql, each).await,
            Self::Postgres(connection) => stream(connection, sql, each).await,
            Self::MySql(connection) => stream(connection, sql, each).await,
        }
    }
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
