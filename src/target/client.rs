//! Requests to one endpoint, over held connections. No redirects and no proxies.

use std::error::Error;
use std::time::Duration;
use std::{io, iter};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, RETRY_AFTER};
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Incoming};
use hyper::client::conn::TrySendError;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use parking_lot::Mutex;
use rustls::AlertDescription;
use tokio::time::{Instant, timeout_at};

use super::Endpoint;
use super::connection::{Connection, Driver};
use super::idle::Idle;
use crate::rules::{Answer, Reply, Response};

/// Common servers close an idle connection after 2 to 5 seconds, and a request that crosses such
/// a close has an unknown outcome.
const IDLE: Duration = Duration::from_secs(1);
const MAX_ANSWER: usize = 16 << 20;

#[derive(Debug)]
pub struct Client {
    pub endpoint: Endpoint,
    idle: Idle<Connection>,
    /// hyper parses a response into its request's map, which then serves the next request.
    spare_headers: Mutex<Vec<HeaderMap>>,
}

/// Why there is no response, fit for a log.
pub enum Silence {
    Unsent(String),
    Unanswered(String),
    TimedOut(String, Overdue),
}

type Sending =
    BoxFuture<'static, Result<http::Response<Incoming>, TrySendError<http::Request<Full<Bytes>>>>>;

/// A request that has timed out. Dropping it closes its connection.
pub struct Overdue(Box<(Connection, Sending)>);

impl Overdue {
    /// Says whether the service has answered by `deadline`, and so has ended the request.
    pub async fn listen(mut self, deadline: Instant) -> bool {
        let (connection, sending) = &mut *self.0;
        let response = timeout_at(deadline, connection.driver.during(sending)).await;
        // A gateway that gives up says nothing of the service behind it.
        matches!(response, Ok(Ok(it)) if !matches!(it.status().as_u16(), 502 | 504))
    }
}

impl Client {
    pub fn new(endpoint: Endpoint) -> Self {
        let idle = Idle::new(IDLE);
        Self {
            endpoint,
            idle,
            spare_headers: Mutex::default(),
        }
    }

    /// The headers that every request has, with room for `more`.
    pub fn headers(&self, more: usize) -> HeaderMap {
        let mut headers = self.spare_headers.lock().pop().unwrap_or_default();
        headers.reserve(2 + more);
        headers.insert(HOST, self.endpoint.host_header.clone());
        if let Some(login) = &self.endpoint.authorization {
            headers.insert(AUTHORIZATION, login.clone());
        }
        headers
    }

    /// The response has its `whole` body, or else the start.
    pub async fn exchange(
        &self,
        request: http::Request<Bytes>,
        whole: bool,
        deadline: Instant,
    ) -> Result<Response, Silence> {
        let mut request = request.map(Full::new);
        loop {
            let held = self.held(deadline).await;
            let is_new = held.is_none();
            let mut connection = match held {
                Some(connection) => connection,
                None => self.connect(deadline).await.map_err(Silence::Unsent)?,
            };
            let mut sending: Sending = Box::pin(connection.sender.try_send_request(request));
            let sent = timeout_at(deadline, connection.driver.during(&mut sending)).await;
            let (mut response, body) = match sent {
                Ok(Ok(response)) => self.split(response, whole),
                Ok(Err(failure)) => {
                    request = self.take_back(failure, is_new)?;
                    continue;
                }
                Err(_) => {
                    let cause = self.unanswered("--timeout has passed");
                    let overdue = Overdue(Box::new((connection, sending)));
                    return Err(Silence::TimedOut(cause, overdue));
                }
            };
            if !body.is_end_stream() {
                (response.body, response.cut_short) =
                    read(body, &mut connection.driver, whole, deadline).await;
            }
            if response.cut_short.is_none() && connection.driver.is_open() {
                self.idle.put(connection);
            }
            return Ok(response);
        }
    }

    /// The request, if it may go over another connection.
    fn take_back<T>(&self, mut failure: TrySendError<T>, was_new: bool) -> Result<T, Silence> {
        let cause = causes(failure.error()).last().map(ToString::to_string);
        let cause = cause.unwrap_or_default();
        match failure.take_message() {
            Some(unsent) if !was_new => Ok(unsent),
            None if !refuses_certificate(failure.error()) => {
                Err(Silence::Unanswered(self.unanswered(&cause)))
            }
            _ => Err(Silence::Unsent(self.unconnected(&cause))),
        }
    }

    /// What the head says, and the body that has yet to be read.
    fn split(&self, response: http::Response<Incoming>, whole: bool) -> (Response, Incoming) {
        let (mut head, body) = response.into_parts();
        let content_type = head.headers.get(CONTENT_TYPE).filter(|_| whole);
        let retry_after = head.headers.get(RETRY_AFTER);
        let response = Response {
            status: head.status.as_u16(),
            content_type: content_type.map(|it| Bytes::copy_from_slice(it.as_bytes())),
            retry_after: retry_after.and_then(|it| wait(it, Timestamp::now())),
            ..Response::default()
        };
        // No more are kept than were once in use together.
        head.headers.clear();
        self.spare_headers.lock().push(head.headers);
        (response, body)
    }

    pub(super) async fn connect(&self, deadline: Instant) -> Result<Connection, String> {
        // Boxed, or every request's future would have room for a TLS handshake.
        match timeout_at(deadline, Box::pin(Connection::open(&self.endpoint))).await {
            Ok(opened) => opened.map_err(|error| self.unconnected(&error.to_string())),
            Err(_) => Err(self.unconnected("--timeout has passed")),
        }
    }

    async fn held(&self, deadline: Instant) -> Option<Connection> {
        loop {
            let mut connection = self.idle.take()?;
            // hyper reads before it writes, so a close during the rest leaves the request unsent.
            if connection.sender.is_ready() {
                return Some(connection);
            }
            // One that was answered early may still be writing, to a service that does not read.
            let patience = deadline.min(Instant::now() + IDLE / 20);
            if timeout_at(patience, connection.is_usable()).await == Ok(true) {
                return Some(connection);
            }
        }
    }

    fn unconnected(&self, cause: &str) -> String {
        format!("cannot connect to {}: {cause}", self.endpoint)
    }

    fn unanswered(&self, cause: &str) -> String {
        format!("no answer from {}: {cause}", self.endpoint)
    }
}

impl From<Silence> for (Answer, Option<Overdue>) {
    fn from(silence: Silence) -> Self {
        match silence {
            Silence::Unsent(cause) => (Answer::Unreachable(Reply::cause(cause)), None),
            Silence::Unanswered(cause) => (Answer::Unanswered(Reply::cause(cause)), None),
            Silence::TimedOut(cause, it) => (Answer::Unanswered(Reply::cause(cause)), Some(it)),
        }
    }
}

/// What is kept of the body, and why it was not read to its end.
async fn read(
    mut body: Incoming,
    driver: &mut Driver,
    whole: bool,
    deadline: Instant,
) -> (Bytes, Option<&'static str>) {
    let room = if whole { MAX_ANSWER } else { Reply::EXCERPT };
    let (mut kept, mut length) = (Vec::new(), 0);
    let reading = async {
        while !body.is_end_stream()
            && let Some(frame) = driver.during(body.frame()).await
        {
            let frame = frame.or(Err("the answer was cut short"))?;
            let data = frame.into_data().unwrap_or_default();
            kept.extend_from_slice(&data[..data.len().min(room - kept.len())]);
            length += data.len();
            if length > MAX_ANSWER {
                return Err("the answer is longer than 16 MiB");
            }
        }
        Ok(())
    };
    let ended = timeout_at(deadline, reading).await;
    let ended = ended.unwrap_or(Err("the answer did not end within --timeout"));
    (kept.into(), ended.err())
}

/// `Retry-After` is in seconds, or a date.
fn wait(retry_after: &HeaderValue, now: Timestamp) -> Option<Duration> {
    let text = retry_after.to_str().ok()?;
    let seconds = text.parse().ok().or_else(|| {
        let then = DateTimeParser::new().parse_timestamp(text).ok()?;
        Some(then.duration_since(now).as_secs_f64())
    })?;
    Duration::try_from_secs_f64(seconds.clamp(0.0, u32::MAX.into())).ok()
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

/// TLS 1.3 tells a client that its certificate is refused only after the client has written.
fn refuses_certificate(error: &hyper::Error) -> bool {
    use AlertDescription::{
        AccessDenied, BadCertificate, CertificateExpired, CertificateRequired, CertificateRevoked,
        CertificateUnknown, DecryptError, UnknownCA, UnsupportedCertificate,
    };
    let tls =
        causes(error).find_map(|it| it.downcast_ref::<io::Error>()?.get_ref()?.downcast_ref());
    matches!(
        tls,
        Some(rustls::Error::AlertReceived(
            AccessDenied
                | BadCertificate
                | CertificateExpired
                | CertificateRequired
                | CertificateRevoked
                | CertificateUnknown
                | DecryptError
                | UnknownCA
                | UnsupportedCertificate
        ))
    )
}
