//! A small HTTP server for pages that are only read.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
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

use super::Address;

/// One more closes the oldest, so idle connections cannot lock a probe out.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 32 << 10;
const HEAD_DEADLINE: Duration = Duration::from_secs(5);
/// For the whole exchange. It outlasts a drain.
const DEADLINE: Duration = Duration::from_secs(600);
/// How long answers that are under way may hold up the exit.
const LAST_ANSWERS: Duration = Duration::from_millis(250);

pub(super) type Page = Response<String>;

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
        _ = timeout(LAST_ANSWERS, join_all(connections)).await;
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
