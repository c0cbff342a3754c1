//! `--exists-sql`: a read-only query of the service's own database.
//!
//! An id is text, and the key column may be a number, a UUID or text. Each database is brought
//! to convert the id and not the column, so that it can use its index.

use std::fmt;
use std::str::FromStr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sqlx::mysql::{MySqlConnectOptions, MySqlConnection};
use sqlx::postgres::{PgConnectOptions, PgConnection};
use sqlx::sqlite::{SqliteConnectOptions, SqliteConnection};
use sqlx::{
    AssertSqlSafe, ConnectOptions, Decode, Either, Executor, Row, SqlSafeStr, Statement, Type,
    ValueRef,
};

use super::query::Query;
use crate::database_url;
use crate::target::idle::Idle;

const IDLE: Duration = Duration::from_secs(30);

/// `--exists-db`. Connects on first use.
pub struct Database {
    options: Options,
    idle: Idle<Connection>,
}

enum Options {
    Sqlite(SqliteConnectOptions),
    Postgres(PgConnectOptions),
    MySql(MySqlConnectOptions),
}

enum Connection {
    Sqlite(SqliteConnection),
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

#[derive(Debug, Clone)]
pub struct SqlLookup {
    query: Query,
    /// The query as PostgreSQL takes it, once that has said what types it compares.
    with_casts: OnceLock<String>,
    database: Arc<Database>,
}

#[derive(Clone, Copy, PartialEq)]
enum Found {
    Nothing,
    /// One column that holds NULL, false or 0, as `count(*)` gives for no row.
    Zero,
    Row,
}

impl Database {
    /// Errors quote no password.
    pub fn new(url: &str) -> Result<Self, String> {
        let options = match url.split_once(':').unwrap_or_default().0 {
            "sqlite" => {
                let options = SqliteConnectOptions::from_str(url);
                let options =
                    options.or(Err("the URL is malformed; write it like sqlite://shop.db"))?;
                Options::Sqlite(options.read_only(true).create_if_missing(false))
            }
            // Named statements would outlive a transaction, which a pooler does not allow.
            "postgres" | "postgresql" => {
                Options::Postgres(database_url::postgres(url)?.statement_cache_capacity(0))
            }
            "mysql" | "mariadb" => Options::MySql(database_url::mysql(url)?),
            _ => return Err("the URL starts with sqlite://, postgres:// or mysql://".to_owned()),
        };
        let idle = Idle::new(IDLE);
        Ok(Self { options, idle })
    }

    async fn connect(&self) -> sqlx::Result<Connection> {
        Ok(match &self.options {
            Options::Sqlite(options) => Connection::Sqlite(quietly(options).await?),
            Options::Postgres(options) => Connection::Postgres(quietly(options).await?),
            Options::MySql(options) => {
                let mut connection = quietly(options).await?;
                (connection.execute("SET SESSION TRANSACTION READ ONLY")).await?;
                Connection::MySql(connection)
            }
        })
    }
}

async fn quietly<O: ConnectOptions<Connection: Sized>>(options: &O) -> sqlx::Result<O::Connection> {
    options.clone().disable_statement_logging().connect().await
}

impl SqlLookup {
    /// The check of `sql` comes first, so that its mistakes are told without a database.
    pub fn new(sql: &str, database: Option<&Arc<Database>>) -> Result<Option<Self>, String> {
        let query = Query::parse(sql)?;
        Ok(database.cloned().map(|database| Self {
            query,
            with_casts: OnceLock::new(),
            database,
        }))
    }

    pub(super) async fn exists(&self, id: &str, timeout: Duration) -> Result<bool, String> {
        let values = self.query.values(id)?;
        let found = self.find(&values, timeout).await;
        // The database's words may quote the id.
        let found = found.map_err(|error| error.to_string().replace(char::is_control, " "))?;
        Ok(found == Found::Row || found == Found::Zero && self.query.zero_is_yes(id))
    }

    async fn find(&self, values: &[String], timeout: Duration) -> sqlx::Result<Found> {
        // The server may have closed a connection while it rested.
        if let Some(held) = self.database.idle.take()
            && let Ok(found) = self.ask(held, values, timeout).await
        {
            return Ok(found);
        }
        self.ask(self.database.connect().await?, values, timeout)
            .await
    }

    async fn ask(
        &self,
        mut connection: Connection,
        values: &[String],
        timeout: Duration,
    ) -> sqlx::Result<Found> {
        let found = match &mut connection {
            Connection::Sqlite(connection) => self.sqlite(connection, values).await?,
            Connection::Postgres(connection) => self.postgres(connection, values, timeout).await?,
            Connection::MySql(connection) => self.mysql(connection, values).await?,
        };
        self.database.idle.put(connection);
        Ok(found)
    }

    /// A typed column converts text itself. An untyped one, or an expression, needs the number.
    async fn sqlite(&self, db: &mut SqliteConnection, values: &[String]) -> sqlx::Result<Found> {
        let sql = || sqlx::query(AssertSqlSafe(self.query.text(|_| "?".to_owned())));
        let as_text = values.iter().fold(sql(), |sql, it| sql.bind(it));
        let found = classify(as_text.fetch_optional(&mut *db).await?);
        if found == Found::Row || values.iter().all(|it| whole(it).is_none()) {
            return Ok(found);
        }
        let as_numbers = values.iter().fold(sql(), |sql, it| match whole(it) {
            Some(number) => sql.bind(number),
            None => sql.bind(it),
        });
        Ok(classify(as_numbers.fetch_optional(db).await?))
    }

    /// MySQL finds the number 12 for `'12abc'`, and 0 for `'abc'`, and only warns of it.
    async fn mysql(&self, db: &mut MySqlConnection, values: &[String]) -> sqlx::Result<Found> {
        const TRUNCATED: u32 = 1292;
        let sql = sqlx::query(AssertSqlSafe(self.query.text(|_| "?".to_owned())));
        let sql = values.iter().fold(sql, |sql, it| sql.bind(it));
        let found = classify(sql.fetch_optional(&mut *db).await?);
        if found == Found::Nothing || values.iter().all(|it| whole(it).is_some()) {
            return Ok(found);
        }
        let warnings = db.fetch_all("SHOW WARNINGS").await?;
        let mut codes = warnings.iter().map(|it| it.try_get_unchecked::<u32, _>(1));
        match codes.any(|code| code.is_ok_and(|code| code == TRUNCATED)) {
            true => Ok(Found::Nothing),
            false => Ok(found),
        }
    }

    /// All state is the transaction's, as a pooler needs it.
    async fn postgres(
        &self,
        db: &mut PgConnection,
        values: &[String],
        timeout: Duration,
    ) -> sqlx::Result<Found> {
        let limit = timeout.as_millis().min(i32::MAX as u128);
        let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {limit}");
        db.execute(AssertSqlSafe(begin)).await?;
        let sql = match self.with_casts.get() {
            Some(sql) => sql,
            None => {
                let sql = self.add_casts(db).await?;
                self.with_casts.get_or_init(|| sql)
            }
        };
        let sql = sqlx::query(AssertSqlSafe(sql.as_str()));
        let sql = values.iter().fold(sql, |sql, it| sql.bind(it));
        let found = match sql.fetch_optional(&mut *db).await {
            Ok(row) => classify(row),
            // The id is no value of the column's type: malformed, out of range, or with a NUL.
            Err(sqlx::Error::Database(error))
                if matches!(error.code().as_deref(), Some("22P02" | "22003" | "22021")) =>
            {
                Found::Nothing
            }
            Err(error) => return Err(error),
        };
        db.execute("ROLLBACK").await?;
        Ok(found)
    }

    async fn add_casts(&self, db: &mut PgConnection) -> sqlx::Result<String> {
        let bare = AssertSqlSafe(self.query.text(|n| format!("${}", n + 1)));
        let statement = db.prepare(bare.into_sql_str()).await?;
        let mut names = Vec::new();
        for inferred in statement.parameters().and_then(Either::left).unwrap_or(&[]) {
            let name = sqlx::query_scalar("SELECT format_type($1, -1)").bind(inferred.oid());
            let name: String = name.fetch_one(&mut *db).await?;
            names.push(name);
        }
        let name = |n: usize| names.get(n).map_or("text", String::as_str);
        Ok((self.query).text(|n| format!("CAST(${}::text AS {})", n + 1, name(n))))
    }
}

fn whole(text: &str) -> Option<i64> {
    text.parse().ok().filter(|it: &i64| it.to_string() == text)
}

fn classify<R: Row>(row: Option<R>) -> Found
where
    usize: sqlx::ColumnIndex<R>,
    for<'r> bool: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> i32: Decode<'r, R::Database> + Type<R::Database>,
    for<'r> i64: Decode<'r, R::Database> + Type<R::Database>,
{
    let Some(row) = row else {
        return Found::Nothing;
    };
    let zero = || match row.try_get::<i64, _>(0) {
        Ok(number) => number == 0,
        Err(_) => matches!(row.try_get(0), Ok(0_i32)) || matches!(row.try_get(0), Ok(false)),
    };
    match row.len() {
        1 if row.try_get_raw(0).is_ok_and(|it| it.is_null()) || zero() => Found::Zero,
        _ => Found::Row,
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.idle.fmt(f)
    }
}
