//! Where a service listens.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::{Position, Url};

/// A URL without its path. It is shown without the user and password.
#[derive(Clone)]
pub struct Endpoint {
    origin: String,
    /// A name or an address, without brackets.
    pub(super) host: String,
    pub(super) port: u16,
    pub(super) host_header: HeaderValue,
    pub(super) authorization: Option<HeaderValue>,
    /// Dialled in place of the host.
    pub socket: Option<PathBuf>,
    /// To be set if [`Endpoint::is_https`].
    pub tls: Option<Arc<ClientConfig>>,
}

impl Endpoint {
    /// The endpoint, and the path and query that follow it. Errors quote none of `text`.
    pub fn split(text: &str) -> Result<(Self, &str), String> {
        let after_scheme = text.find("://").map_or(0, |at| at + 3);
        let end = text[after_scheme..].find(['/', '?', '#']);
        let (start, path) = text.split_at(end.map_or(text.len(), |at| after_scheme + at));
        let problem = |problem: &dyn fmt::Display| {
            format!("{problem}; write it like http://127.0.0.1:8080/events")
        };
        let url = Url::parse(start).map_err(|error| problem(&error))?;
        let ("http" | "https", Some(host), Some(port)) =
            (url.scheme(), url.host_str(), url.port_or_known_default())
        else {
            return Err(problem(&"the URL is not http:// or https://"));
        };
        if host.contains(['{', '}']) {
            return Err("only the path and the query can hold {…}".to_owned());
        }
        let host_header = HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]);
        let endpoint = Self {
            origin: url.origin().ascii_serialization(),
            host: host.trim_matches(['[', ']']).to_owned(),
            port,
            host_header: host_header.map_err(|error| problem(&error))?,
            authorization: basic_authorization(&url),
            socket: None,
            tls: None,
        };
        Ok((endpoint, path))
    }

    pub fn is_https(&self) -> bool {
        self.origin.starts_with("https:")
    }

    /// The scheme, host and port.
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// Takes the socket of `service`, which has the same origin, and failing its own, the login.
    pub fn join(&mut self, service: &Self) {
        self.socket.clone_from(&service.socket);
        self.authorization = self.authorization.take().or(service.authorization.clone());
    }
}

fn basic_authorization(url: &Url) -> Option<HeaderValue> {
    let login = [url.username(), url.password().unwrap_or_default()].join(":");
    let login: Vec<u8> = percent_decode_str(&login).collect();
    let value = HeaderValue::try_from(format!("Basic {}", BASE64_STANDARD.encode(&login)));
    let mut value = value.ok().filter(|_| login != b":")?;
    value.set_sensitive(true);
    Some(value)
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.socket {
            Some(socket) => socket.display().fmt(f),
            None => f.write_str(&self.origin),
        }
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
