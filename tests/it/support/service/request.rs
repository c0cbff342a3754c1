//! The record of one request.

use std::fmt;
use std::time::Instant;

use bytes::Bytes;
use http::HeaderMap;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// With the query, if any.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub started: Instant,
    /// Taken just before the answer is written, so it precedes whatever the answer causes.
    pub ended: Option<Instant>,
    /// None while it runs, and after a reset.
    pub status: Option<u16>,
}

impl Request {
    /// The header's value, or "" if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers
            .get(name)
            .map_or("", |value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        std::str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// Such as "product 7"; the body, for a plain event.
    pub fn entity(&self) -> String {
        match self.header("kinrelay-id") {
            "" => String::from_utf8_lossy(&self.body).into_owned(),
            id => format!("{} {id}", self.header("kinrelay-kind")),
        }
    }

    /// Such as "product 7 v2", or as [`Self::entity`] where there is no version.
    pub fn label(&self) -> String {
        match self.header("kinrelay-version") {
            "" => self.entity(),
            version => format!("{} v{version}", self.entity()),
        }
    }

    pub fn accepted(&self) -> bool {
        matches!(self.status, Some(200..300))
    }

    pub fn ended_before(&self, other: &Self) -> bool {
        self.ended.is_some_and(|ended| ended <= other.started)
    }
}

impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (op, attempt) = (self.header("kinrelay-op"), self.header("kinrelay-attempt"));
        write!(
            f,
            "{} {} {:.80} {op} attempt {attempt}: {:?}",
            self.method,
            self.path,
            self.label(),
            self.status
        )
    }
}
