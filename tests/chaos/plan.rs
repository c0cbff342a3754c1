//! What a seed decides for each round.

use std::fmt;
use std::time::Duration;

use clap::ValueEnum;
use fastrand::Rng;

use crate::Options;
use crate::faults::Fault;
use crate::support::{Engine, QueueType};

pub const CONCURRENCY: usize = 16;
/// Short in every round, or each hanging request would take half a minute.
pub const TIMEOUT: Duration = Duration::from_secs(2);
/// Every so many rounds run with the default lease, retry delay and prefetch.
const AT_DEFAULTS: u64 = 7;

#[derive(Clone, Copy, ValueEnum)]
pub enum Store {
    Sqlite,
    Postgres,
    Mysql,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Keys {
    Honoured,
    Ignored,
}

pub struct Plan {
    /// The campaign's.
    pub seed: u64,
    pub number: u64,
    pub engine: Engine,
    pub keys: Keys,
    pub replicas: usize,
    /// Without it, a second relay stands by.
    pub redis: bool,
    pub queue: QueueType,
    pub cluster: bool,
    pub together: bool,
    pub defaults: bool,
    pub messages: usize,
    pub orphans: usize,
    /// The faults of one episode overlap.
    pub episodes: Vec<Vec<Fault>>,
    pub random: Rng,
}

impl Plan {
    pub fn campaign(options: &Options) -> Vec<Self> {
        let mut random = Rng::with_seed(options.seed);
        let mut setups = [(1, false), (2, false), (2, true), (3, true), (3, true)];
        random.shuffle(&mut setups);
        // Faults are dealt from a deck, so that a campaign has about as many of each kind.
        let mut deck = Vec::new();
        let plan = |number: u64| {
            let (replicas, redis) = match options.replicas {
                Some(replicas) => (replicas.into(), replicas > 1),
                None => setups[number as usize % setups.len()],
            };
            let mut plan = Self {
                seed: options.seed,
                number,
                engine: match options.stores[(number - 1) as usize % options.stores.len()] {
                    Store::Sqlite => Engine::Sqlite,
                    Store::Postgres => Engine::Postgres,
                    Store::Mysql => Engine::MySql,
                },
                keys: options.keys[(number - 1) as usize % options.keys.len()],
                replicas,
                redis,
                queue: match random.bool() || options.cluster {
                    true => QueueType::Quorum,
                    false => QueueType::Classic,
                },
                cluster: options.cluster,
                together: random.bool(),
                defaults: number.is_multiple_of(AT_DEFAULTS),
                messages: options.messages,
                orphans: options.orphans,
                episodes: Vec::new(),
                random: random.fork(),
            };
            plan.deal(options, &mut deck, &mut random);
            plan
        };
        (1..=options.rounds).map(plan).collect()
    }

    fn deal(&mut self, options: &Options, deck: &mut Vec<Fault>, random: &mut Rng) {
        let kinds = match options.kinds.is_empty() {
            true => Fault::value_variants(),
            false => &options.kinds,
        };
        if !kinds.iter().any(|fault| fault.suits(self)) {
            return;
        }
        for _ in 0..options.faults {
            let fault = loop {
                match deck.iter().position(|fault| fault.suits(self)) {
                    Some(index) => break deck.remove(index),
                    None => {
                        let mut pack = kinds.to_vec();
                        random.shuffle(&mut pack);
                        deck.extend(pack);
                    }
                }
            };
            let joins = |episode: &&mut Vec<Fault>| {
                random.u8(..5) < 2 && !episode.iter().any(|other| other.clashes(fault))
            };
            match self.episodes.last_mut().filter(joins) {
                Some(episode) => episode.push(fault),
                None => self.episodes.push(vec![fault]),
            }
        }
    }

    pub fn lease(&self) -> Duration {
        Duration::from_secs(if self.defaults { 10 } else { 2 })
    }

    /// The most that a relay takes from the queue at once.
    pub fn prefetch(&self) -> usize {
        if self.defaults { 1024 } else { 200 }
    }

    pub fn flags(&self) -> String {
        let mode = if self.together { "together" } else { "each" };
        let flags = format!("--batch {mode} --concurrency {CONCURRENCY} --timeout {TIMEOUT:?}");
        let (lease, prefetch) = (self.lease(), self.prefetch());
        match self.defaults {
            true => flags,
            false => {
                format!("{flags} --lock-ttl {lease:?} --prefetch {prefetch} --retry-delay 100ms")
            }
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relays = match (self.replicas, self.redis) {
            (1, _) => "1 relay".to_owned(),
            (count, true) => format!("{count} relays with Redis"),
            (count, false) => format!("{count} relays in turn"),
        };
        let (number, engine, queue) = (self.number, self.engine, self.queue);
        let batches = if self.together {
            ", batches together"
        } else {
            ""
        };
        let keys = match self.keys {
            Keys::Honoured => "keys honoured",
            Keys::Ignored => "keys ignored",
        };
        let defaults = if self.defaults { ", defaults" } else { "" };
        write!(
            f,
            "round {number} ({engine:?}, {relays}, {queue:?}, {keys}{batches}{defaults})"
        )
    }
}
