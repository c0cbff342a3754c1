//! `--store`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::dialect::{Dialect, MYSQL, POSTGRES, SQLITE};
use super::sqlite::Memory;
use crate::database_url;

/// Where a store is. It prints without credentials.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    /// No URL names it.
    Memory(Memory),
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
}

impl FromStr for Location {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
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
                match url.split_once('?') {
                    None | Some((_, "mode=rwc")) => {
                        Ok(Self::Sqlite(options.get_filename().to_owned()))
                    }
                    Some(_) => Err(
                        "a SQLite store takes no options; leave out the ? and what follows"
                            .to_owned(),
                    ),
                }
            }
            Some("postgres" | "postgresql") => {
                Ok(Self::Postgres(database_url::postgres(url)?.into()))
            }
            Some("mysql" | "mariadb") => {
                let options = database_url::mysql(url)?;
                if options.get_database().is_none() {
                    return Err("name a database, as in mysql://user@host/shop".to_owned());
                }
                Ok(Self::MySql(options.into()))
            }
            _ => Err("write a sqlite://, postgres:// or mysql:// URL".to_owned()),
        }
    }
}

impl Location {
    /// The file of an embedded store.
    pub fn file(&self) -> Option<&Path> {
        match self {
            Self::Sqlite(file) => Some(file),
            _ => None,
        }
    }

    /// The DDL that makes a current schema from none.
    pub fn schema(&self) -> String {
        self.dialect().migrations.concat()
    }

    pub(super) fn dialect(&self) -> &'static Dialect {
        match self {
            Self::Sqlite(_) | Self::Memory(_) => &SQLITE,
            Self::Postgres(_) => &POSTGRES,
            Self::MySql(_) => &MYSQL,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port, database) = match self {
            Self::Sqlite(file) => return write!(f, "sqlite://{}", file.display()),
            Self::Memory(_) => return f.write_str("sqlite::memory:"),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_an_option_names_is_read_at_once() {
        for url in [
            "postgres://db/relay?sslrootcert",
            "mysql://db/relay?ssl-cert",
        ] {
            let refusal = format!("{url}=/no/such/file")
                .parse::<Location>()
                .unwrap_err();
            assert!(refusal.contains("/no/such/file"), "{refusal}");
        }
    }

    #[test]
    fn a_file_takes_no_option_that_would_change_what_is_promised() {
        let parse = |url: &str| url.parse::<Location>().map(|it| it.to_string());
        assert_eq!(
            parse("sqlite://a%20b.db?mode=rwc").unwrap(),
            "sqlite://a b.db"
        );
        assert!(parse("sqlite://a.db?immutable=true").is_err());
    }
}
