//! What a seed chooses before its run: the flags, the service's manners and the faults.

use std::fmt;
use std::time::Duration;

use clap::{Args, FromArgMatches, ValueEnum};
use fastrand::Rng;
use kinrelay::cli::flags::Mistakes;
use kinrelay::cli::flags::reading::ReadingFlags;
use kinrelay::message::Reader;
use kinrelay::pipeline::{Limits, Settings};
use kinrelay::rules::{DEFAULT_MAX_ATTEMPTS, Policy, Time};

pub use crate::service::Api;

pub const MS: Time = 1000;
pub const SECOND: Time = 1000 * MS;
/// `--lock-ttl`, and the silence after which a relay is found dead.
pub const LEASE: Time = 2 * SECOND;
pub const TIMEOUT: Time = 400 * MS;
pub const LONGEST_REQUEST: Time = 4 * SECOND;
pub const REDELIVERY: Time = 6 * SECOND;
/// Messages are published, and faults begin, until then.
pub const TRAFFIC: Time = 3 * SECOND;

pub fn span(time: Time) -> Duration {
    Duration::from_micros(time.unsigned_abs())
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Fault {
    Crash,
    Freeze,
    Stop,
    Disconnect,
    /// One lock goes, and nothing else shows it.
    LostLock,
    /// Some locks go, and every connection to Redis breaks.
    Failover,
    EmptiedLocks,
    RedisErrors,
    RedisOutage,
    StoreErrors,
    StoreOutage,
    SlowCalls,
    LateRequests,
    LostAnswers,
    ServiceErrors,
    ServiceOutage,
    ClockSkew,
    ClockBack,
    ClockForward,
    Operator,
}

/// These leave no request's outcome in doubt, and so excuse no repeat and no step back.
const HARMLESS: [Fault; 7] = [
    Fault::Stop,
    Fault::Disconnect,
    Fault::ServiceErrors,
    Fault::ServiceOutage,
    Fault::ClockSkew,
    Fault::ClockBack,
    Fault::Operator,
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Shuffled,
    /// In order, under `--consumers one`.
    Ordered,
}

#[derive(Debug)]
pub struct Plan {
    pub replicas: usize,
    pub redis: bool,
    pub stream: Stream,
    pub every: bool,
    pub together: bool,
    pub placeholders: bool,
    pub lookups: bool,
    pub api: Api,
    pub honours_keys: bool,
    /// Otherwise the orphanage is so large that only a sweep that is asked for ever ends.
    pub sweeps: bool,
    pub concurrency: usize,
    pub prefetch: Option<u16>,
    pub unacked: Time,
    pub messages: usize,
    pub faults: Vec<Fault>,
}

impl Plan {
    pub fn new(mut random: Rng, without: &[Fault]) -> Self {
        let replicas = random.usize(1..=3);
        let ordered = replicas == 1 && random.u8(..3) > 0;
        // Runs with few kinds of fault reach states that the others would upset.
        let share = [0, 10, 10, 20, 20, 20, 40, 80][random.usize(..8)];
        let mut faults = Fault::value_variants().to_vec();
        faults.retain(|fault| random.u8(..100) < share && !without.contains(fault));
        Self {
            replicas,
            redis: replicas > 1 || random.u8(..4) == 0,
            stream: [Stream::Shuffled, Stream::Ordered][usize::from(ordered)],
            every: random.bool(),
            together: random.bool(),
            placeholders: random.u8(..4) == 0,
            lookups: random.u8(..3) == 0,
            api: [Api::Upsert, Api::Rest][random.usize(..2)],
            honours_keys: random.bool(),
            sweeps: random.bool(),
            concurrency: [1, 2, 4, 16][random.usize(..4)],
            prefetch: random.bool().then(|| random.u16(1..20)),
            unacked: [200 * MS, 30 * SECOND][random.usize(..2)],
            messages: random.usize(8..50),
            faults,
        }
    }

    pub fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn is_harmless(&self) -> bool {
        self.faults.iter().all(|it| HARMLESS.contains(it))
    }

    /// Whether updates hold only some columns, so that each must arrive, and in order.
    pub fn has_partial_updates(&self) -> bool {
        self.every && self.stream == Stream::Ordered
    }

    pub fn reader(&self) -> Reader {
        let mut line = "--kind category --kind product --kind sku --kind review --kind price \
            --kind stock --kind order --kind line --kind note --kind row \
            --version-from /version --version-from line=none --version-from note=none \
            --parent product=category:/parent --parent sku=product:/parent \
            --parent review=product:/parent --parent price=category:/parent \
            --parent stock=category:/parent --parent note=category:/parent \
            --parent row=category:/parent --order review=clock --order stock=strict \
            --items price=/prices --children order=line:/lines"
            .to_owned();
        let ordered = self.stream == Stream::Ordered;
        for (wanted, flags) in [
            (ordered, " --consumers one --order row=queue"),
            (self.every, " --deliver every"),
            (self.together, " --batch price=together"),
        ] {
            line.extend(wanted.then_some(flags));
        }
        let command = ReadingFlags::augment_args(clap::Command::new("").no_binary_name(true));
        let matches = command.get_matches_from(line.split_whitespace());
        let flags = ReadingFlags::from_arg_matches(&matches).unwrap();
        let mut mistakes = Mistakes::default();
        let reader = flags.check(&mut mistakes);
        mistakes.or(reader).unwrap()
    }

    pub fn settings(&self) -> Settings {
        let placeholders = self.placeholders.then_some(["product", "sku"]);
        Settings {
            policy: Policy {
                retry_delay: span(30 * MS),
                max_attempts: DEFAULT_MAX_ATTEMPTS,
                orphan_timeout: None,
                journal: false,
                remember: span(7 * 86_400 * SECOND),
            },
            concurrency: self.concurrency,
            rate: None,
            prefetch: self.prefetch,
            journal_for: None,
            lease: span(LEASE),
            placeholders: (placeholders.into_iter().flatten().map(String::from)).collect(),
            skip_existing: Default::default(),
        }
    }

    pub fn limits(&self) -> Limits {
        Limits {
            longest_request: span(LONGEST_REQUEST),
            redelivery: span(REDELIVERY),
            unacked: span(self.unacked),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (stream, api) = (self.stream, self.api);
        write!(f, "{} replicas, {stream:?}, {api:?}", self.replicas)?;
        let traits = [
            (self.redis, "Redis"),
            (self.every, "every"),
            (self.together, "together"),
            (self.placeholders, "placeholders"),
            (self.lookups, "lookups"),
            (self.honours_keys, "honours keys"),
            (!self.sweeps, "no idle sweep"),
        ];
        for (_, name) in traits.iter().filter(|(has, _)| *has) {
            write!(f, ", {name}")?;
        }
        write!(f, ", concurrency {}, {:?}", self.concurrency, self.faults)
    }
}
