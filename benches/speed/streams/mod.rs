//! Streams of messages, and what each must cause. Every change has a number, its mark, in its body.

mod catalogue;
mod shapes;

use std::fmt::Display;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

pub use catalogue::{Preset, sku_row};

use crate::support::Message;
use crate::support::catalogue::CATALOGUE;

pub type Mark = usize;
pub const MARK: &str = r#""mark":"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// The catalogue: all categories (1%), then all products (19%), then all SKUs.
    Ordered,
    /// The catalogue, each parent directly before its children.
    Nested,
    /// The catalogue in any order, and a fifth of it again.
    Shuffled,
    /// A catalogue that the store has seen, between two new messages.
    Duplicates,
    /// The catalogue with UUIDs for ids.
    Uuids,
    /// Categories that are created, then updated in any order, and then deleted in any order.
    Lifetimes,
    /// The catalogue with message ids, and no kinds declared.
    Events,
    /// The catalogue with message ids, and times for versions.
    Clocks,
    Preset(Preset),
    /// The catalogue in bodies that inflate to 4 KiB.
    Gzip,
    Bodies {
        kib: usize,
    },
    UnixSocket,
    ToQueue,
    Journal,
    /// Versions of one entity, in order.
    Hot,
    /// A hundred versions of one entity, then of the next.
    Histories,
    /// Categories, each the child of the next to arrive.
    Chain,
    /// SKUs, and then the product that they all wait for.
    FanOut,
    /// SKUs, 100 to a message.
    Batches {
        together: bool,
    },
    /// SKUs, all in one message.
    Batch {
        together: bool,
    },
    /// Orders of ten lines, and an update of each that changes one and adds one.
    ChildLists,
    /// Ten versions of each entity, shuffled.
    Strict,
    /// SKUs, four to each product that never comes.
    Placeholders,
    /// SKUs, four to each product that only the service knows.
    Lookups,
}

pub struct Stream {
    pub flags: String,
    pub messages: Vec<Message>,
    /// By mark: the change that must arrive before it.
    follows: Vec<Option<Mark>>,
    /// Marks below this must not arrive.
    first_new: Mark,
    /// Requests whose bodies the relay makes itself.
    unmarked: usize,
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            flags: CATALOGUE.to_owned(),
            messages: Vec::new(),
            follows: Vec::new(),
            first_new: 0,
            unmarked: 0,
        }
    }
}

/// Where the ids of the `serial`th run start. As text, they sort in among those of a full store.
pub fn first_id(serial: u64) -> u64 {
    (serial + 1) * 10_000_000
}

impl Stream {
    pub fn of(work: Work, size: u64, serial: u64) -> Self {
        let mut stream = Self::default();
        let ids = first_id(serial)..first_id(serial) + size;
        match work {
            Work::Duplicates => stream.duplicates(ids),
            Work::Lifetimes => stream.lifetimes(ids),
            Work::Hot => stream.hot(ids),
            Work::Histories => stream.histories(ids),
            Work::Chain => stream.chain(ids),
            Work::FanOut => stream.fan_out(ids),
            Work::Batches { together } => stream.batches(ids, 100, together),
            Work::Batch { together } => stream.batches(ids, size as usize, together),
            Work::ChildLists => stream.child_lists(ids),
            Work::Strict => stream.strict(ids),
            Work::Placeholders | Work::Lookups => stream.parentless(ids, work),
            _ => stream.catalogue(ids, work),
        }
        stream
    }

    /// How many messages it has, or how many changes if those are more.
    pub fn count(&self) -> u64 {
        self.messages.len().max(self.arrivals()) as u64
    }

    /// How many changes the service must get.
    pub fn arrivals(&self) -> usize {
        self.follows.len() - self.first_new + self.unmarked
    }

    /// Each change once and, if `in_order`, after the one that it follows.
    pub fn check(&self, arrivals: &[(Option<Mark>, Instant)], in_order: bool) -> Result<()> {
        let mut seen = vec![false; self.follows.len()];
        seen[..self.first_new].fill(true);
        for mark in arrivals.iter().filter_map(|&(mark, _)| mark) {
            ensure!(seen.get(mark) == Some(&false), "change {mark} was repeated");
            if let Some(earlier) = self.follows[mark].filter(|&it| in_order && !seen[it]) {
                bail!("change {mark} came before change {earlier}");
            }
            seen[mark] = true;
        }
        if let Some(mark) = seen.iter().position(|seen| !seen) {
            bail!("change {mark} never came");
        }
        let (sent, expected) = (arrivals.len(), self.arrivals());
        ensure!(sent == expected, "{sent} changes came, not {expected}");
        Ok(())
    }

    fn mark(&mut self, follows: Option<Mark>) -> Mark {
        self.follows.push(follows);
        self.follows.len() - 1
    }

    fn push(&mut self, key: &str, body: String) {
        let message = Message::new(key, body).content_type("application/json");
        self.messages.push(message);
    }

    fn add_flags(&mut self, flags: &str) {
        self.flags = format!("{} {flags}", self.flags);
    }

    fn shuffle(&mut self) {
        fastrand::Rng::with_seed(1).shuffle(&mut self.messages);
    }
}

/// A record of about 300 bytes. `fields` has a comma after each.
fn row(mark: Mark, id: impl Display, fields: &str) -> String {
    format!(
        r#"{{{MARK}{mark},"id":{id},{fields}"name":"Enamelled stock pot {mark:08}","price":"49.90","currency":"EUR","active":true,"tags":["kitchen","cookware","induction"],"size":{{"width":240,"height":180,"unit":"mm"}},"description":"Heavy base, two handles, glass lid."}}"#
    )
}
