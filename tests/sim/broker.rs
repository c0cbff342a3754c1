//! One quorum queue. What comes back takes its old place.

use std::collections::{BTreeMap, BTreeSet};

use kinrelay::broker::Tag;
use kinrelay::message::Envelope;

/// A replica, and the epoch of its connection.
pub type Link = (usize, u32);

pub struct Message {
    pub envelope: Envelope,
    pub returns: u32,
}

#[derive(Default)]
struct Consumer {
    prefetch: u16,
    delivered: u64,
    /// The message of each tag.
    unacked: BTreeMap<u64, usize>,
}

#[derive(Default)]
pub struct Broker {
    pub messages: Vec<Message>,
    /// Only the oldest connection is served, as when relays take turns.
    pub single_consumer: bool,
    /// It rises with each connection that ends, as no relay can help those returns.
    delivery_limit: u32,
    /// The messages that came back more often than that.
    pub dropped: Vec<usize>,
    ready: BTreeSet<usize>,
    consumers: BTreeMap<Link, Consumer>,
}

impl Broker {
    pub fn new(single_consumer: bool) -> Self {
        Self {
            single_consumer,
            delivery_limit: 1,
            ..Self::default()
        }
    }

    pub fn publish(&mut self, envelope: Envelope) {
        self.ready.insert(self.messages.len());
        let returns = 0;
        self.messages.push(Message { envelope, returns });
    }

    pub fn connect(&mut self, link: Link, prefetch: u16) {
        self.consumers.entry(link).or_default().prefetch = prefetch;
    }

    pub fn set_prefetch(&mut self, link: Link, prefetch: u16) {
        if let Some(consumer) = self.consumers.get_mut(&link) {
            consumer.prefetch = prefetch;
        }
    }

    pub fn close(&mut self, link: Link) {
        if let Some(consumer) = self.consumers.remove(&link) {
            self.delivery_limit += 1;
            (consumer.unacked.into_values()).for_each(|message| self.take_back(message));
        }
    }

    pub fn ack(&mut self, replica: usize, tag: Tag) -> Option<usize> {
        let consumer = self.consumers.get_mut(&(replica, tag.epoch))?;
        let message = consumer.unacked.remove(&tag.number);
        Some(message.expect("a delivery is settled once"))
    }

    pub fn nack(&mut self, replica: usize, tag: Tag) {
        if let Some(message) = self.ack(replica, tag) {
            self.take_back(message);
        }
    }

    fn take_back(&mut self, message: usize) {
        self.messages[message].returns += 1;
        match self.messages[message].returns > self.delivery_limit {
            true => self.dropped.push(message),
            false => _ = self.ready.insert(message),
        }
    }

    /// The replica, tag and message of the next delivery, if a consumer has room for one.
    pub fn deliver(&mut self, random: &mut fastrand::Rng) -> Option<(usize, Tag, usize)> {
        self.ready.first()?;
        let served = if self.single_consumer { 1 } else { usize::MAX };
        let consumers = self.consumers.iter_mut().take(served);
        let open = consumers.filter(|(_, it)| it.unacked.len() < it.prefetch.into());
        let (&(replica, epoch), consumer) = random.choice(Vec::from_iter(open))?;
        let message = self.ready.pop_first()?;
        consumer.delivered += 1;
        let number = consumer.delivered;
        consumer.unacked.insert(number, message);
        Some((replica, Tag { epoch, number }, message))
    }

    /// Ready or unacked.
    pub fn depth(&self) -> usize {
        let unacked = self.consumers.values().map(|it| it.unacked.len());
        self.ready.len() + unacked.sum::<usize>()
    }
}
