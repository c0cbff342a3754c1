//! Where the broker is, and a socket to it.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use lapin::uri::{AMQPScheme, AMQPUri};
use rustls::ClientConfig;
use tokio::net::TcpStream;

use crate::tls::{self, Socket};

/// In seconds. Either side gives up on the other after two or three of them in silence.
const HEARTBEAT: u16 = 5;
const CONNECT_DEADLINE: Duration = Duration::from_secs(5);

/// The nodes of one broker, in the order to try them.
#[derive(Clone)]
pub struct Cluster {
    pub addresses: Vec<Address>,
    /// For those that are `amqps`.
    pub tls: Option<Arc<ClientConfig>>,
}

impl Cluster {
    /// The longest that the broker keeps a silent connection. It looks once in each heartbeat, and
    /// gives up at the second look that finds nothing new.
    pub fn heartbeat_timeout(&self) -> Duration {
        let heartbeats = self.addresses.iter().filter_map(|it| it.0.query.heartbeat);
        Duration::from_secs(3 * u64::from(heartbeats.max().unwrap_or(HEARTBEAT)) + 1)
    }

    /// Makes [`Cluster::heartbeat_timeout`] true of a URL that has `heartbeat=0`.
    pub fn require_heartbeats(&mut self) {
        for Address(uri) in &mut self.addresses {
            if uri.query.heartbeat == Some(0) {
                uri.query.heartbeat = Some(HEARTBEAT);
            }
        }
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.addresses.fmt(f)
    }
}

/// An `amqp://` or `amqps://` URL. It prints as its host and port alone.
#[derive(Clone, PartialEq, Eq)]
pub struct Address(pub(super) AMQPUri);

impl Address {
    pub fn is_tls(&self) -> bool {
        self.0.scheme == AMQPScheme::AMQPS
    }

    pub(super) fn deadline(&self) -> Duration {
        let asked = self.0.query.connection_timeout();
        asked.unwrap_or(CONNECT_DEADLINE)
    }

    pub(super) async fn dial(&self, cluster: &Cluster) -> io::Result<Box<dyn Socket>> {
        let host = self.0.authority.host.as_str();
        let tcp = TcpStream::connect((host, self.0.authority.port)).await?;
        tcp.set_nodelay(true)?;
        match &cluster.tls {
            None if self.is_tls() => Err(io::Error::other("TLS is not set up")),
            config => tls::secure(tcp, host, config.as_ref().filter(|_| self.is_tls())).await,
        }
    }
}

impl FromStr for Address {
    /// Quotes no part of the URL.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut uri = AMQPUri::from_str(text).map_err(|cause| {
            format!("{cause}; write it like amqp://user:password@host:5672/vhost")
        })?;
        // The specification reads a lone slash as the empty vhost, which nobody means.
        if uri.vhost.is_empty() {
            uri.vhost = "/".to_owned();
        }
        uri.query.heartbeat.get_or_insert(HEARTBEAT);
        Ok(Self(uri))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (host, port) = (&self.0.authority.host, self.0.authority.port);
        match host.contains(':') {
            true => write!(f, "[{host}]:{port}"),
            false => write!(f, "{}:{port}", host.escape_debug()),
        }
    }
}

impl fmt::Debug for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lone_slash_is_the_default_vhost() {
        let vhost = |url: &str| url.parse::<Address>().unwrap().0.vhost;
        for url in ["amqp://h", "amqp://h/", "amqp://h/%2f", "amqp://h//"] {
            assert_eq!(vhost(url), "/", "{url}");
        }
        assert_eq!(vhost("amqp://h/shop"), "shop");
    }
}
