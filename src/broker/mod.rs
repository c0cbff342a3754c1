//! RabbitMQ: consuming, settling and publishing.
//!
//! lapin speaks the protocol, but message contents go around it (see `link`): it fails a whole
//! connection on one property that is not UTF-8, and puts no bound on the bytes it buffers.

mod cluster;
mod consumer;
mod content;
mod feed;
mod frames;
mod inbox;
mod intake;
mod link;
mod publisher;
mod reactor;
mod session;
mod topology;
mod turn;
mod unsettled;

use std::time::Instant;

pub use cluster::{Address, Cluster};
pub use intake::Intake;
pub use publisher::Publisher;
pub use turn::{REQUEUE_TIME, Turn};

use crate::message::Envelope;

#[derive(Debug, Clone)]
pub struct Settings {
    pub cluster: Cluster,
    /// Each has passed [`check_name`].
    pub queues: Vec<String>,
    /// Create the queues that are missing.
    pub declare: bool,
    pub bindings: Vec<Binding>,
    /// Stand by while another relay that also sets this consumes one of the queues.
    pub alone: bool,
    /// Consume a queue only under a [`Turn`], and never let a delivery overtake an earlier one.
    pub takes_turns: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub queue: String,
    pub exchange: String,
    pub key: String,
}

/// `name`, if AMQP can carry it as the name of a queue or an exchange.
pub fn check_name(name: &str) -> Result<&str, String> {
    match name.len() {
        0 => Err("the name is empty".to_owned()),
        256.. => Err(format!("{name:?} is longer than AMQP's 255 bytes")),
        _ if name.contains(['\0', '\r', '\n']) => {
            Err(format!("{name:?} holds a line break or a NUL"))
        }
        _ => Ok(name),
    }
}

/// Names a delivery to the connection that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag {
    /// Counts connections.
    pub epoch: u32,
    /// Rises in the order of arrival.
    pub number: u64,
}

#[derive(Debug)]
pub struct Delivery {
    pub tag: Tag,
    pub redelivered: bool,
    /// How often a quorum queue has had it back.
    pub returns: u32,
    pub received: Instant,
    pub envelope: Envelope,
}

/// How the intake fares.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Load {
    /// Unsettled deliveries take so much memory that no more are read. The broker puts up with that
    /// for about 30 seconds.
    pub full: bool,
    /// How many acks and nacks wait to share a frame, and so still use up the prefetch.
    pub stragglers: usize,
    /// Some delivery, read or not, has yet to be acked or nacked.
    pub undecided: bool,
    pub disconnected: bool,
}

#[derive(Debug)]
pub enum Event<D = Delivery> {
    Delivery(D),
    /// The broker has taken back every unsettled delivery of this epoch.
    Lost {
        epoch: u32,
    },
    /// What keeps the relay from consuming, in words for an operator; `None` when nothing does.
    /// Comes first of all, then at each change. The intake has logged it already.
    Obstacle(Option<String>),
}
