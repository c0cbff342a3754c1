//! The service: requests, and lookups of what it already has.

mod client;
mod cloudevents;
mod connection;
mod endpoint;
mod extra;
mod headers;
mod holes;
mod idle;
mod lookup;
mod path;
mod queue;
mod route;
mod service;
mod unfound;

use bytes::Bytes;

pub use client::{Client, Overdue, Silence};
pub use endpoint::Endpoint;
pub use extra::ExtraHeader;
pub use holes::Names;
pub use lookup::{Database, HttpLookup, Lookup, Lookups, SqlLookup};
pub use path::Path;
pub use queue::Queue;
pub use route::{Route, Routes};
pub use service::{Proven, Service};
pub use unfound::Unfound;

use crate::message::{Change, Digest, Envelope, Message, Op, Origin};
use crate::rules::{Answer, Reply};

#[derive(Debug, Clone)]
pub struct Request {
    /// One change, or the items of one batch that go together. Never empty.
    pub changes: Vec<Change>,
    /// The op to send, which the rules may have changed from the first change's own.
    pub op: Op,
    /// From 1.
    pub attempt: u32,
    pub idempotency_key: Option<Digest>,
    /// Sent in place of the producer's.
    pub traceparent: Option<String>,
    /// It restores a state that an older request may have overwritten.
    pub is_repair: bool,
    /// An earlier try had no answer, and may be what a 409 speaks of.
    pub first_try_runs: bool,
}

impl Request {
    /// The idempotency key of a request whose changes have these.
    pub fn joint_key(keys: &[Digest]) -> Option<Digest> {
        match keys.len() {
            0 | 1 => keys.first().copied(),
            _ => Some(Digest::of(&Vec::from_iter(keys.iter().map(|it| &it.0[..])))),
        }
    }

    fn first(&self) -> &Change {
        &self.changes[0]
    }

    /// What `part` gives, if that is the same for every change.
    fn shared<'a, T: PartialEq>(&'a self, part: impl Fn(&'a Change) -> T) -> Option<T> {
        let mut parts = self.changes.iter().map(part);
        parts.next().filter(|first| parts.all(|it| it == *first))
    }

    /// The body, if this is a batch.
    fn together(&self) -> Option<Bytes> {
        (self.first().facts.origin == Origin::Batch).then(|| {
            let items: Vec<_> = self.changes.iter().map(|it| &it.message).collect();
            Message::together(&items)
        })
    }
}

/// Shared by all requests in flight.
#[derive(Debug)]
pub enum Target {
    Service(Box<Service>),
    Queue(Box<dyn Queue>),
}

/// What [`Target::send`] would send. The values of headers that may be secrets are marked as
/// sensitive.
pub enum Preview<'a> {
    Http {
        url: String,
        request: Box<http::Request<Bytes>>,
    },
    Amqp {
        queue: &'a str,
        envelope: Box<Envelope>,
    },
}

impl Target {
    /// Answers within `--timeout`.
    pub async fn send(&self, request: Request) -> Answer {
        self.send_and_keep(request).await.0
    }

    /// Like [`Target::send`], but keeps the connection of a request that times out.
    pub async fn send_and_keep(&self, request: Request) -> (Answer, Option<Overdue>) {
        match self {
            Target::Service(service) => service.send(request).await,
            Target::Queue(queue) => (queue.publish(request.copy_for(queue.name())).await, None),
        }
    }

    /// Whether the service takes connections, found out without a request.
    pub async fn reachable(&self) -> Result<(), String> {
        match self {
            Target::Service(service) => service.reachable().await,
            Target::Queue(queue) => queue.reachable().await,
        }
    }

    /// Items of a batch can share a request only where this is equal.
    pub fn route_of(&self, kind: &str, op: Op) -> usize {
        match self {
            Target::Service(service) => service.routes.number(kind, op),
            Target::Queue(_) => 0,
        }
    }

    /// Reads no file and opens no connection.
    pub fn preview(&self, request: &Request) -> Result<Preview<'_>, Reply> {
        match self {
            Target::Service(service) => service.preview(request).map_err(Reply::cause),
            Target::Queue(queue) => Ok(Preview::Amqp {
                queue: queue.name(),
                envelope: Box::new(request.copy_for(queue.name())),
            }),
        }
    }

    /// Takes leave of the broker, if that is where messages go.
    pub async fn close(&self) {
        if let Target::Queue(queue) = self {
            queue.close().await;
        }
    }
}
