//! The URLs of database servers, whose TLS options mean what they mean to psql and mysql.
//!
//! sqlx passes over options that it does not know, and checks a CA file only in some modes. So the
//! options are judged here first, and the driver is then told what to trust.

mod options;

use std::env;
use std::str::FromStr;

use sqlx::ConnectOptions;
use sqlx::mysql::{MySqlConnectOptions, MySqlSslMode};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use url::Url;

use crate::tls;
use options::{Client, MYSQL, Mode, PSQL, Tls};

// Cargo applies the patch only to builds of this package itself.
const _: () = assert!(
    webpki_roots::TLS_SERVER_ROOTS.is_empty(),
    "without patches/webpki-roots, a database's CA file would not be trusted alone"
);

const MALFORMED: &str = "the URL is malformed; write it like postgres://user:password@host:5432/database, \
    and percent-encode its password";

/// An error quotes no password.
pub fn postgres(url: &str) -> Result<PgConnectOptions, String> {
    let (url, mut tls) = split(url, &PSQL)?;
    // PgBouncer refuses a connection that sets extra_float_digits.
    let mut options = driver::<PgConnectOptions>(&url)?.extra_float_digits(None);
    // As psql, which never encrypts a Unix socket.
    if options.get_socket().is_some() || options.get_host().starts_with('/') {
        tls.mode = Some(Mode::Off);
    }
    if tls.ca.is_none() && tls.mode >= Some(Mode::Required) {
        let usual = env::home_dir().map(|home| home.join(".postgresql/root.crt"));
        tls.ca = usual
            .filter(|file| file.exists())
            .map(|file| file.display().to_string());
    }
    let (mode, authorities) = trust(&tls)?;
    options = options.ssl_mode(match mode {
        Mode::Off => PgSslMode::Disable,
        Mode::Preferred => PgSslMode::Prefer,
        Mode::Required => PgSslMode::Require,
        Mode::VerifyCa => PgSslMode::VerifyCa,
        Mode::VerifyHost => PgSslMode::VerifyFull,
    });
    if let Some((cert, key)) = identity(&tls)? {
        options = options.ssl_client_cert(cert).ssl_client_key(key);
    }
    Ok(options.ssl_root_cert_from_pem(authorities.into()))
}

/// An error quotes no password.
pub fn mysql(url: &str) -> Result<MySqlConnectOptions, String> {
    let (url, tls) = split(url, &MYSQL)?;
    let (mode, authorities) = trust(&tls)?;
    let mut options = driver::<MySqlConnectOptions>(&url)?.ssl_mode(match mode {
        Mode::Off => MySqlSslMode::Disabled,
        Mode::Preferred => MySqlSslMode::Preferred,
        Mode::Required => MySqlSslMode::Required,
        Mode::VerifyCa => MySqlSslMode::VerifyCa,
        Mode::VerifyHost => MySqlSslMode::VerifyIdentity,
    });
    if let Some((cert, key)) = identity(&tls)? {
        options = options.ssl_client_cert(cert).ssl_client_key(key);
    }
    Ok(options.ssl_ca_from_pem(authorities.into()))
}

fn split(url: &str, client: &Client) -> Result<(Url, Tls), String> {
    let url = Url::from_str(url).or(Err(MALFORMED))?;
    client.split(url, |variable| env::var(variable).ok())
}

/// A logged statement could hold a message.
fn driver<O: ConnectOptions>(url: &Url) -> Result<O, String> {
    Ok(O::from_url(url)
        .or(Err(MALFORMED))?
        .disable_statement_logging())
}

/// The mode in effect, and in PEM all the authorities that it trusts.
fn trust(tls: &Tls) -> Result<(Mode, String), String> {
    let mode = tls.mode_in_effect()?;
    let authorities = match (mode >= Mode::VerifyCa, tls.ca_file()) {
        (false, _) => String::new(),
        (true, Some(file)) => tls::authorities_pem(file)?,
        (true, None) => tls::system_authorities_pem()?,
    };
    Ok((mode, authorities))
}

/// The files of the client's certificate and key. The driver would read them only when it
/// connects, and name neither in an error.
fn identity(tls: &Tls) -> Result<Option<(&str, &str)>, String> {
    if tls.mode == Some(Mode::Off) {
        return Ok(None);
    }
    let (cert, key) = (tls.cert.as_deref(), tls.key.as_deref());
    tls::identity(cert, key)?;
    Ok(cert.map(|cert| (cert, key.unwrap_or(cert))))
}
