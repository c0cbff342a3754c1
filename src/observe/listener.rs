//! A small HTTP server for pages that are only read.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;

use http::header::{ALLOW, CACHE_CONTROL, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Response, StatusCode, request};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// One more closes the oldest, so idle connections cannot lock a probe out.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 32 << 10;
const HEAD_DEADLINE: Duration = Duration::from_secs(5);
/// For the whole exchange. It outlasts a drain.
const DEADLINE: Duration = Duration::from_secs(600);
/// How long answers that are under way may hold up the exit.
const LAST_ANSWERS: Duration = Duration::from_millis(250);

pub(super) type Page = Response<String>;

/// Where to listen: the first of these that this machine has.
#[derive(Debug, Clone, PartialEq)]
pub struct Address(Vec<SocketAddr>);

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let bare = text.strip_prefix("http://").unwrap_or(text);
        let bare = bare.trim_end_matches('/');
        if let Ok(port) = bare.parse::<u16>() {
            return Ok(Self(vec![(Ipv4Addr::LOCALHOST, port).into()]));
        }
        if let Some(Ok(port)) = bare.strip_prefix(':').map(str::parse::<u16>) {
            let v6 = (Ipv6Addr::UNSPECIFIED, port).into();
            return Ok(Self(vec![v6, (Ipv4Addr::UNSPECIFIED, port).into()]));
        }
        let mut addresses = Vec::from_iter(bare.to_socket_addrs().map_err(|_| {
            format!(
                "{text:?} is no address; write it like 127.0.0.1:9090, or :9090 for all interfaces"
            )
        })?);
        // `localhost` has both, and clients that try only one try IPv4.
        addresses.sort_by_key(SocketAddr::is_ipv6);
        Ok(Self(addresses))
    }
}

/// A bound port. Any runtime can serve it.
pub struct Listener {
    socket: std::net::TcpListener,
    pub address: SocketAddr,
}

impl Listener {
    /// The error says what to do.
    pub fn bind(Address(addresses): &Address) -> Result<Self, String> {
        let mut problem = String::new();
        for address in addresses {
            match Self::bind_one(address) {
                Ok(listener) => return Ok(listener),
                Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                    return Err(format!(
                        "{address} is in use; stop what listens there, or choose another port"
                    ));
                }
                Err(error) => problem = format!("cannot listen on {address}: {error}"),
            }
        }
        Err(problem)
    }

    fn bind_one(address: &SocketAddr) -> io::Result<Self> {
        let socket = std::net::TcpListener::bind(address)?;
        socket.set_nonblocking(true)?;
        let address = socket.local_addr()?;
        Ok(Self { socket, address })
    }

    /// Answers GET and HEAD with `page`, one request a connection, until `stop`.
    pub(super) async fn serve<F>(
        self,
        stop: &CancellationToken,
        page: impl Fn(request::Parts) -> F + Clone + Send + Sync + 'static,
    ) where
        F: Future<Output = Page> + Send + 'static,
    {
        let socket = match TcpListener::from_std(self.socket) {
            Ok(socket) => socket,
            Err(error) => return tracing::error!("cannot serve {}: {error}", self.address),
        };
        let mut connections = VecDeque::<AbortOnDropHandle<()>>::new();
        while let Some(accepted) = stop.run_until_cancelled(socket.accept()).await {
            let Ok((stream, _)) = accepted else {
                // Out of file descriptors, most likely.
                sleep(Duration::from_millis(100)).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MAX_CONNECTIONS {
                connections.pop_front();
            }
            let answering = tokio::spawn(answer(stream, page.clone()));
            connections.push_back(AbortOnDropHandle::new(answering));
        }
        let answered = async {
            for connection in connections {
                _ = connection.await;
            }
        };
        _ = timeout(LAST_ANSWERS, answered).await;
    }
}

async fn answer<F: Future<Output = Page>>(stream: TcpStream, page: impl Fn(request::Parts) -> F) {
    let service = service_fn(async |request: http::Request<_>| {
        let (head, _body) = request.into_parts();
        let mut page = match head.method {
            Method::GET | Method::HEAD => page(head).await,
            _ => {
                let mut refusal = text(StatusCode::METHOD_NOT_ALLOWED, "this port is read-only");
                let allowed = HeaderValue::from_static("GET, HEAD");
                refusal.headers_mut().insert(ALLOW, allowed);
                refusal
            }
        };
        for (name, value) in [
            (CACHE_CONTROL, "no-store"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        ] {
            let value = HeaderValue::from_static(value);
            page.headers_mut().insert(name, value);
        }
        Ok::<_, Infallible>(page)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_DEADLINE)
        .max_buf_size(MAX_HEAD)
        .keep_alive(false)
        .serve_connection(TokioIo::new(stream), service);
    // A client's failure is its own.
    _ = timeout(DEADLINE, connection).await;
}

pub(super) fn typed(content_type: &'static str, body: String) -> Page {
    let mut page = Response::new(body);
    let content_type = HeaderValue::from_static(content_type);
    page.headers_mut().insert(CONTENT_TYPE, content_type);
    page
}

pub(super) fn text(status: StatusCode, lines: &str) -> Page {
    let mut page = typed("text/plain; charset=utf-8", format!("{lines}\n"));
    *page.status_mut() = status;
    page
}

/// A server that is running.
pub struct Serving {
    pub(super) stop: CancellationToken,
    pub(super) task: JoinHandle<()>,
}

impl Serving {
    /// Lets the answers that are under way go out, and closes the server's store.
    pub async fn stop(self) {
        self.stop.cancel();
        _ = self.task.await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(text: &str) -> String {
        text.parse::<Address>().unwrap().0[0].to_string()
    }

    #[test]
    fn an_address_is_read_as_people_write_it() {
        assert_eq!(first("9090"), "127.0.0.1:9090");
        assert_eq!(first(":9090"), "[::]:9090");
        assert_eq!(first(" 0.0.0.0:9090 "), "0.0.0.0:9090");
        assert_eq!(first("[::1]:9090"), "[::1]:9090");
        assert_eq!(first("http://localhost:9090/"), "127.0.0.1:9090");
        for wrong in ["", "127.0.0.1", "70000", ":x"] {
            let problem = wrong.parse::<Address>().unwrap_err();
            assert!(problem.contains("is no address"), "{problem}");
        }
    }
}
