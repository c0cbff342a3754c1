//! `--store`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::dialect::{Dialect, MYSQL, POSTGRES, SQLITE};

/// Where a store is. It prints without credentials.
#[derive(Clone)]
pub enum Location {
    Sqlite(PathBuf),
    Postgres(Box<PgConnectOptions>),
    MySql(Box<MySqlConnectOptions>),
}

impl FromStr for Location {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        let invalid = |error: sqlx::Error| {
            format!("the URL is not valid ({error}); percent-encode its password")
        };
        // The drivers read these only when they connect, and their errors do not name the file.
        for (option, path) in url::Url::parse(url).iter().flat_map(url::Url::query_pairs) {
            let is_file = option.starts_with("ssl")
                && ["ca", "cert", "key"]
                    .iter()
                    .any(|end| option.ends_with(end));
            if is_file && path.contains("-----BEGIN") {
                return Err(format!(
                    "{option} must name a file, and not hold its contents"
                ));
            }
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
            Self::Sqlite(_) => &SQLITE,
            Self::Postgres(_) => &POSTGRES,
            Self::MySql(_) => &MYSQL,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host, port, database) = match self {
            Self::Sqlite(file) => return write!(f, "sqlite://{}", file.display()),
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
    fn only_options_that_name_files_are_opened_and_quoted() {
        let parse = |query| format!("postgres://db/relay?{query}").parse::<Location>();
        assert!(
            parse("sslrootcert=/no/such/file")
                .unwrap_err()
                .contains("/no/such/file")
        );
        assert!(
            !parse("sslkey=-----BEGIN%20hunter2")
                .unwrap_err()
                .contains("hunter2")
        );
        for query in ["sslpassword=hunter2", "ssl=true"] {
            assert!(parse(query).is_ok(), "{query}");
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
