//! An HTTP service that answers as scripted and records what it is sent.

mod reply;
mod request;

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixListener;
use tokio::task::JoinSet;

pub use self::reply::{Gate, Reply};
pub use self::request::Request;
use super::{Port, eventually};

/// Answers 200 until told otherwise.
pub struct Service {
    address: Address,
    record: Record,
    listener: JoinSet<()>,
}

enum Address {
    Tcp(Port),
    Unix(TempDir),
}

#[derive(Clone)]
struct Record(Arc<Mutex<State>>);

struct State {
    requests: Vec<Request>,
    script: Box<dyn FnMut(&Request) -> Reply + Send>,
}

impl Service {
    pub async fn tcp() -> Self {
        Self::start(Address::Tcp(Port::reserve())).await
    }

    pub async fn unix() -> Self {
        Self::start(Address::Unix(TempDir::new().unwrap())).await
    }

    async fn start(address: Address) -> Self {
        let state = State {
            requests: Vec::new(),
            script: Box::new(|_| Reply::ok()),
        };
        let record = Record(Arc::new(Mutex::new(state)));
        let mut service = Self {
            address,
            record,
            listener: JoinSet::new(),
        };
        service.resume().await;
        service
    }

    /// Closes every connection and refuses new ones.
    pub async fn stop(&mut self) {
        self.listener.shutdown().await;
        if let Some(socket) = self.socket() {
            std::fs::remove_file(socket).unwrap();
        }
    }

    /// Listens again at the same address.
    pub async fn resume(&mut self) {
        let record = self.record.clone();
        let mut connections = JoinSet::new();
        if let Address::Tcp(port) = &self.address {
            let listener = port.listen().await;
            self.listener.spawn(async move {
                loop {
                    let (stream, _) = listener.accept().await.unwrap();
                    stream.set_nodelay(true).unwrap();
                    connections.spawn(record.clone().serve(stream));
                }
            });
        } else {
            let listener = UnixListener::bind(self.socket().unwrap()).unwrap();
            self.listener.spawn(async move {
                loop {
                    let (stream, _) = listener.accept().await.unwrap();
                    connections.spawn(record.clone().serve(stream));
                }
            });
        }
    }

    /// `path` starts with a slash.
    pub fn url(&self, path: &str) -> String {
        match &self.address {
            Address::Tcp(port) => format!("http://{}{path}", port.address()),
            Address::Unix(_) => format!("http://localhost{path}"),
        }
    }

    pub fn socket(&self) -> Option<PathBuf> {
        match &self.address {
            Address::Tcp(_) => None,
            Address::Unix(folder) => Some(folder.path().join("service.sock")),
        }
    }

    /// The flags that send a relay's requests to `/events` here.
    pub fn flags(&self) -> Vec<String> {
        let socket = self
            .socket()
            .map(|socket| format!("--unix-socket={}", socket.display()));
        [format!("--to={}", self.url("/events"))]
            .into_iter()
            .chain(socket)
            .collect()
    }

    pub fn answer_with(&self, script: impl FnMut(&Request) -> Reply + Send + 'static) {
        self.record.lock().script = Box::new(script);
    }

    pub fn answer_all(&self, reply: Reply) {
        self.answer_with(move |_| reply.clone());
    }

    /// Gives these replies in turn, and 200 from then on.
    pub fn answer_next(&self, replies: impl IntoIterator<Item = Reply>) {
        let mut replies = Vec::from_iter(replies).into_iter();
        self.answer_with(move |_| replies.next().unwrap_or_else(Reply::ok));
    }

    /// Every request so far, in the order they started.
    pub fn requests(&self) -> Vec<Request> {
        self.record.lock().requests.clone()
    }

    pub fn count(&self, matches: impl Fn(&Request) -> bool) -> usize {
        self.record
            .lock()
            .requests
            .iter()
            .filter(|request| matches(request))
            .count()
    }

    /// The [`Request::label`] of every request so far.
    pub fn labels(&self) -> Vec<String> {
        self.record
            .lock()
            .requests
            .iter()
            .map(Request::label)
            .collect()
    }

    /// Waits until at least `count` requests have started, and returns all that have.
    pub async fn wait_for_requests(&self, count: usize) -> Vec<Request> {
        let what = format!("the service has had {count} requests");
        eventually(&what, async || self.count(|_| true) >= count).await;
        self.requests()
    }

    /// Waits until at least `count` requests have been answered with 2xx, and returns those.
    pub async fn wait_for_accepted(&self, count: usize) -> Vec<Request> {
        let what = format!("the service has accepted {count} requests");
        eventually(&what, async || self.count(Request::accepted) >= count).await;
        self.requests()
            .into_iter()
            .filter(Request::accepted)
            .collect()
    }

    /// Waits until a request with this [`Request::label`] has been answered with 2xx.
    pub async fn wait_for(&self, label: &str) {
        let matches = |request: &Request| request.accepted() && request.label() == label;
        eventually(&format!("the service has accepted {label}"), async || {
            self.count(matches) > 0
        })
        .await;
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let requests = &self.record.lock().requests;
            eprintln!(
                "--- the service had {} requests, ending with:",
                requests.len()
            );
            for request in &requests[requests.len().saturating_sub(30)..] {
                eprintln!("{:.1?} ago: {request}", request.started.elapsed());
            }
        }
    }
}

impl Record {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve(self, stream: impl AsyncRead + AsyncWrite + Unpin) {
        let handler = service_fn(|request| self.clone().handle(request));
        // Clients that vanish and scripted resets both end here as errors.
        let _ = http1::Builder::new()
            .serve_connection(TokioIo::new(stream), handler)
            .await;
    }

    async fn handle(
        self,
        request: http::Request<Incoming>,
    ) -> io::Result<http::Response<Full<Bytes>>> {
        let (head, body) = request.into_parts();
        let body = body.collect().await.map_err(io::Error::other)?.to_bytes();
        let (index, reply) = {
            let mut state = self.lock();
            let request = Request {
                method: head.method.to_string(),
                path: head.uri.to_string(),
                headers: head.headers,
                body,
                started: Instant::now(),
                ended: None,
                status: None,
            };
            let reply = (state.script)(&request);
            state.requests.push(request);
            (state.requests.len() - 1, reply)
        };
        // As in a real service, the work goes on when the client has gone.
        let work = tokio::spawn(async move {
            let response = reply.response().await;
            let request = &mut self.lock().requests[index];
            request.ended = Some(Instant::now());
            request.status = response.as_ref().map(|response| response.status().as_u16());
            response
        });
        work.await?
            .ok_or_else(|| io::ErrorKind::ConnectionReset.into())
    }
}
