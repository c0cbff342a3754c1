//! RabbitMQ: consuming, settling and publishing.

use std::task::{Context, Poll};
use std::time::Instant;

use crate::message::Envelope;

#[derive(Debug, Clone)]
pub struct Settings {
    pub queues: Vec<String>,
    /// Stand by while another relay that also sets this consumes one of the queues.
    pub alone: bool,
}

/// Names a delivery to the connection that made it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tag {
    /// Counts connections.
    pub epoch: u32,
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

#[derive(Debug)]
pub enum Event {
    Delivery(Delivery),
    /// The broker has taken back every unsettled delivery of this epoch.
    Lost {
        epoch: u32,
    },
    /// What keeps the relay from consuming, in words for an operator; `None` when nothing does.
    Obstacle(Option<String>),
}

/// The handle of the task that owns the connection, and makes a new one when it ends.
pub struct Intake;

impl Intake {
    /// Connects at once, but consumes nothing before [`Intake::set_window`].
    pub fn start(settings: Settings) -> Self {
        todo!("{settings:?}")
    }

    pub fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        todo!("{cx:?}")
    }

    /// The prefetch of each queue. 0 cancels the consumers; what they delivered can still be settled.
    pub fn set_window(&mut self, prefetch: u16) {
        todo!("{prefetch}")
    }

    /// Acks all of `tags`, in as few frames as is safe. Tags of a lost connection are passed over.
    pub fn ack(&mut self, tags: &[Tag]) {
        todo!("{tags:?}")
    }

    /// Returns `tags` to their queue, after any change of window that was asked for before.
    pub fn nack(&mut self, tags: &[Tag]) {
        todo!("{tags:?}")
    }

    /// Sends what was settled, and closes within a deadline.
    pub async fn close(self) {}
}
