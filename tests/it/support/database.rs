//! An empty database for one test.

use sqlx::{
    AssertSqlSafe, Connection, Decode, MySql, MySqlConnection, PgConnection, Postgres, Row, Sqlite,
    SqliteConnection,
};
use tempfile::TempDir;
use url::Url;

use super::wait::clean_up;
use super::{mysql_url, postgres_url, unique};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Engine {
    Sqlite,
    Postgres,
    MySql,
}

pub struct Database {
    engine: Engine,
    url: String,
    home: Home,
}

enum Home {
    Borrowed,
    Folder(TempDir),
    Server { url: String, database: String },
}

impl Database {
    /// A file in a temporary folder, or a database on the shared server.
    pub async fn create(engine: Engine) -> Self {
        match engine {
            Engine::Postgres => Self::create_on(engine, &postgres_url()).await,
            Engine::MySql => Self::create_on(engine, &mysql_url()).await,
            Engine::Sqlite => {
                let folder = TempDir::new().unwrap();
                let url = format!("sqlite://{}/kinrelay.db", folder.path().display());
                Self {
                    engine,
                    url,
                    home: Home::Folder(folder),
                }
            }
        }
    }

    pub async fn create_on(engine: Engine, server: &str) -> Self {
        let database = unique("test");
        query::<i64>(engine, server, &format!("CREATE DATABASE {database}"))
            .await
            .unwrap();
        let mut url = Url::parse(server).unwrap();
        url.set_path(&database);
        let home = Home::Server {
            url: server.to_owned(),
            database,
        };
        Self {
            engine,
            url: url.into(),
            home,
        }
    }

    /// Another handle, which leaves the cleaning to this one.
    pub fn borrowed(&self) -> Self {
        Self {
            engine: self.engine,
            url: self.url.clone(),
            home: Home::Borrowed,
        }
    }

    pub fn engine(&self) -> Engine {
        self.engine
    }

    /// The value for `--store`.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Runs one or more statements on a connection of their own.
    pub async fn execute(&self, sql: &str) {
        self.numbers(sql).await;
    }

    /// As [`Database::execute`], for statements that may fail.
    pub async fn attempt(&self, sql: &str) -> sqlx::Result<()> {
        query::<i64>(self.engine, &self.url, sql).await.map(drop)
    }

    /// The first column of each row, which must be a 64-bit integer.
    pub async fn numbers(&self, sql: &str) -> Vec<i64> {
        let rows = query(self.engine, &self.url, sql).await;
        rows.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    /// The first column of each row, which must be text.
    pub async fn texts(&self, sql: &str) -> Vec<String> {
        let rows = query(self.engine, &self.url, sql).await;
        rows.unwrap_or_else(|error| panic!("{sql}: {error}"))
    }

    pub async fn count(&self, table: &str) -> i64 {
        self.numbers(&format!("SELECT COUNT(*) FROM {table}")).await[0]
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if let Home::Server { url, database } = &self.home {
            let force = if self.engine == Engine::Postgres {
                "(FORCE)"
            } else {
                ""
            };
            let sql = format!("DROP DATABASE {database} {force}");
            clean_up(async || query::<i64>(self.engine, url, &sql).await);
        }
    }
}

async fn query<T>(engine: Engine, url: &str, sql: &str) -> sqlx::Result<Vec<T>>
where
    T: for<'r> Decode<'r, Sqlite> + for<'r> Decode<'r, Postgres> + for<'r> Decode<'r, MySql>,
{
    macro_rules! on {
        ($connection:ty, $url:expr) => {{
            let mut connection = <$connection>::connect($url).await?;
            let rows = sqlx::raw_sql(AssertSqlSafe(sql))
                .fetch_all(&mut connection)
                .await?;
            connection.close().await?;
            rows.iter().map(|row| row.try_get_unchecked(0)).collect()
        }};
    }
    match engine {
        Engine::Sqlite => on!(SqliteConnection, &format!("{url}?mode=rwc")),
        Engine::Postgres => on!(PgConnection, url),
        Engine::MySql => on!(MySqlConnection, url),
    }
}
