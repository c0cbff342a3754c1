//! What tests are made of: real servers, the real binary, and a service that records.
//!
//! Everything here cleans up when dropped, and prints what it saw if the test is failing.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part")]

pub mod catalogue;
mod certificates;
mod database;
mod engines;
mod flags;
mod http;
mod message;
mod port;
mod proxy;
mod queue;
mod read_only;
mod redis;
mod relay;
mod replica;
mod scene;
mod server;
mod service;
mod tap;
mod wait;

pub use certificates::{Authority, Identity};
pub use database::{Database, Engine};
pub(crate) use engines::on_every_engine;
pub use engines::subject;
pub use flags::{broker_settings, check_flags, locks, parse_flags};
pub use http::{Page, get};
pub use message::Message;
pub use port::Port;
pub use proxy::Proxy;
pub use queue::{Queue, QueueType};
pub use read_only::ReadOnly;
pub use redis::ask_redis;
pub use relay::{Output, Relay, kinrelay, run};
pub use replica::{Replica, Rows, UNAVAILABLE};
pub use scene::{Scene, summary};
pub use server::{Server, ServerKind, amqp_url, mysql_url, postgres_url, redis_url};
pub use service::{Gate, Reply, Request, Service};
pub use tap::{Tap, numbered, numbers, tags};
pub use wait::{A_WHILE, PATIENCE, eventually, eventually_within, throughout};

/// A name that no other test uses, valid for a queue, a database or a relay.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}_{:016x}", fastrand::u64(..))
}
