//! Where Redis is, and a connection to it.

use std::fmt;
use std::time::Duration;

use deadpool_redis::redis::cluster::ClusterClientBuilder;
use deadpool_redis::redis::cluster_async::ClusterConnection;
use deadpool_redis::redis::io::tcp::TcpSettings;
use deadpool_redis::redis::sentinel::{SentinelClientBuilder, SentinelServerType};
use deadpool_redis::redis::{
    AsyncConnectionConfig, Client, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisResult,
    TlsCertificates, TlsMode,
};
use deadpool_redis::{Manager, Pool, PoolError};
use percent_encoding::percent_decode_str;
use url::Url;

const SENTINEL_PORT: u16 = 26379;
const FORMS: &str = "write redis://HOST, redis+sentinel://HOST,HOST/MASTER or \
                     redis+cluster://HOST,HOST, with rediss for TLS";

/// It prints as its hosts and ports alone.
#[derive(Clone)]
pub struct Deployment {
    shape: Shape,
    /// The server, the sentinels or some nodes. Never empty, and the login is that of the first.
    nodes: Vec<ConnectionInfo>,
    certificates: Option<TlsCertificates>,
}

#[derive(Clone, PartialEq)]
enum Shape {
    Server,
    Cluster,
    Sentinel {
        master: String,
        /// The sentinels' own login.
        username: Option<String>,
        password: Option<String>,
    },
}

pub(super) enum Connection {
    Server(deadpool_redis::Connection),
    Cluster(ClusterConnection),
}

impl Deployment {
    /// There is a URL for each host. An error quotes none of them.
    pub fn parse(urls: &[String]) -> Result<Self, String> {
        let parsed: Result<Vec<_>, _> = urls.iter().map(|url| parse_node(url)).collect();
        let (shapes, nodes): (Vec<_>, Vec<_>) = parsed?.into_iter().unzip();
        let alike = |shape| {
            shapes.iter().all(|other| other == shape)
                && nodes.iter().all(|node| is_tls(node) == is_tls(&nodes[0]))
        };
        match shapes.as_slice() {
            [Shape::Server, _, ..] => Err(format!("redis:// takes one host; {FORMS}")),
            [shape, ..] if alike(shape) => Ok(Self {
                shape: shape.clone(),
                nodes,
                certificates: None,
            }),
            _ => Err(format!("the URLs are not of one deployment; {FORMS}")),
        }
    }

    pub fn is_tls(&self) -> bool {
        is_tls(&self.nodes[0])
    }

    /// Trusts the authorities in `pem`, in place of the system's.
    pub fn trust(&mut self, pem: String) {
        self.certificates = Some(TlsCertificates {
            client_tls: None,
            root_cert: Some(pem.into()),
        });
    }

    pub(super) async fn connect(&self) -> RedisResult<Connection> {
        let server = match &self.shape {
            Shape::Cluster => return self.connect_to_cluster().await.map(Connection::Cluster),
            Shape::Server => match self.certificates.clone() {
                Some(certificates) => Client::build_with_tls(self.nodes[0].clone(), certificates)?,
                None => Client::open(self.nodes[0].clone())?,
            },
            Shape::Sentinel {
                master,
                username,
                password,
            } => self.find_master(master, username, password).await?,
        };
        let info = server.get_connection_info().clone();
        // The caller sets the deadlines.
        let config = AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let manager = Manager::new_with_config(info.set_tcp_settings(no_delay()), config)?;
        // The connection is kept, never put back: a pool spends a round trip on each reuse.
        let pool = Pool::builder(manager).max_size(1).build();
        match pool.map_err(std::io::Error::other)?.get().await {
            Ok(connection) => Ok(Connection::Server(connection)),
            Err(PoolError::Backend(error)) => Err(error),
            Err(error) => Err(std::io::Error::other(error).into()),
        }
    }

    async fn connect_to_cluster(&self) -> RedisResult<ClusterConnection> {
        let mut builder = ClusterClientBuilder::new(self.nodes.clone())
            .tcp_settings(no_delay())
            .connection_timeout(Duration::from_secs(2));
        if let Some(certificates) = self.certificates.clone() {
            builder = builder.certs(certificates);
        }
        builder.build()?.get_async_connection().await
    }

    async fn find_master(
        &self,
        master: &str,
        username: &Option<String>,
        password: &Option<String>,
    ) -> RedisResult<Client> {
        let sentinels = self.nodes.iter().map(|node| node.addr().clone());
        let login = self.nodes[0].redis_settings();
        let mut builder =
            SentinelClientBuilder::new(sentinels, master, SentinelServerType::Master)?
                .set_client_to_redis_db(login.db());
        if let Some(username) = login.username() {
            builder = builder.set_client_to_redis_username(username);
        }
        if let Some(password) = login.password() {
            builder = builder.set_client_to_redis_password(password);
        }
        if let Some(username) = username {
            builder = builder.set_client_to_sentinel_username(username);
        }
        if let Some(password) = password {
            builder = builder.set_client_to_sentinel_password(password);
        }
        if self.is_tls() {
            builder = builder.set_client_to_redis_tls_mode(TlsMode::Secure);
        }
        if let Some(certificates) = &self.certificates {
            builder = builder
                .set_client_to_redis_certificates(certificates.clone())
                .set_client_to_sentinel_certificates(certificates.clone());
        }
        builder.build()?.async_get_client().await
    }
}

fn no_delay() -> TcpSettings {
    TcpSettings::default().set_nodelay(true)
}

fn is_tls(node: &ConnectionInfo) -> bool {
    matches!(node.addr(), ConnectionAddr::TcpTls { .. })
}

fn parse_node(text: &str) -> Result<(Shape, ConnectionInfo), String> {
    let malformed = |cause: &dyn fmt::Display| format!("{cause}; {FORMS}");
    let mut url = Url::parse(text).map_err(|cause| malformed(&cause))?;
    let scheme = url.scheme().to_owned();
    let (transport, shape) = scheme.split_once('+').unwrap_or((&scheme, ""));
    let shape = match (transport, shape) {
        ("redis" | "rediss", "") => Shape::Server,
        ("redis" | "rediss", "cluster") => Shape::Cluster,
        ("redis" | "rediss", "sentinel") => take_sentinel(&mut url)?,
        _ => return Err(malformed(&"the scheme is unknown")),
    };
    if url.query().is_some() || url.fragment().is_some() {
        return Err(malformed(&"the URL takes no options"));
    }
    let plain = format!("{transport}{}", &url[url::Position::AfterScheme..]);
    let node = plain.into_connection_info();
    let node = node.map_err(|cause| malformed(&cause))?;
    if shape == Shape::Cluster && node.redis_settings().db() != 0 {
        return Err("a cluster has only database 0; leave the number out".to_owned());
    }
    Ok((shape, node))
}

/// Leaves in `url` what a plain server's would have.
fn take_sentinel(url: &mut Url) -> Result<Shape, String> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let path = url.path().trim_matches('/').to_owned();
    let (master, database) = path.split_once('/').unwrap_or((&path, ""));
    if master.is_empty() {
        return Err("name the master, as in redis+sentinel://HOST,HOST/mymaster".to_owned());
    }
    let (mut username, mut password) = (None, None);
    for option in url.query().into_iter().flat_map(|query| query.split('&')) {
        match option.split_once('=') {
            Some(("sentinel_username", value)) => username = Some(decode(value)),
            Some(("sentinel_password", value)) => password = Some(decode(value)),
            _ => return Err("the options are sentinel_username and sentinel_password".to_owned()),
        }
    }
    url.set_query(None);
    url.set_path(database);
    // This fails only without a host, which is reported later.
    let _ = url.set_port(url.port().or(Some(SENTINEL_PORT)));
    Ok(Shape::Sentinel {
        master: decode(master),
        username,
        password,
    })
}

impl fmt::Display for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.shape {
            Shape::Server => write!(f, "Redis at ")?,
            Shape::Cluster => write!(f, "the Redis Cluster at ")?,
            Shape::Sentinel { master, .. } => write!(f, "Redis {master:?} of the sentinels at ")?,
        }
        let nodes: Vec<_> = self.nodes.iter().map(|n| n.addr().to_string()).collect();
        f.write_str(&nodes.join(", "))
    }
}

impl fmt::Debug for Deployment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
