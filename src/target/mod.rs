//! The service: requests, and lookups of what it already has.

use crate::message::{Change, Digest, Key, Op};
use crate::rules::Answer;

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
}

/// Shared by all requests in flight.
#[derive(Debug)]
pub struct Target;

impl Target {
    /// Answers within `--timeout`.
    pub async fn send(&self, request: Request) -> Answer {
        todo!("{request:?}")
    }

    /// Whether the service takes connections, found out without a request.
    pub async fn reachable(&self) -> Result<(), String> {
        todo!()
    }

    /// Items of a batch can share a request only where this is equal.
    pub fn route_of(&self, kind: &str, op: Op) -> usize {
        todo!("{kind} {op:?}")
    }
}

/// `--exists` and `--exists-sql`.
#[derive(Debug)]
pub struct Lookups;

impl Lookups {
    pub fn covers(&self, kind: &str) -> bool {
        todo!("{kind}")
    }

    /// Answers within `--timeout`. An error is neither yes nor no, and is fit for a log.
    pub async fn exists(&self, key: &Key) -> Result<bool, String> {
        todo!("{key}")
    }
}
