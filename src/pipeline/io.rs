//! What passes between a pipeline and its driver.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::acks::AckHandle;
use crate::broker::Tag;
use crate::lock::Exchange;
use crate::message::{Change, Digest, Key, Op};
use crate::observe::Part;
use crate::rules::{Answer, Entry, EntryId, Time, Write};
use crate::store::{Found, Query};

/// Seldom more than one.
pub type Few<T> = SmallVec<[T; 1]>;

/// Both of the host's clocks.
#[derive(Debug, Clone, Copy)]
pub struct Now {
    pub wall: Time,
    pub instant: Instant,
}

/// Each batch comes back with its result. An error is its cause, in words for an operator.
#[expect(clippy::large_enum_variant, reason = "it is never kept")]
pub enum Input {
    Delivered(Delivery),
    /// The broker has taken back the unsettled deliveries of earlier connections.
    BrokerLost {
        first_live_epoch: u32,
    },
    Intake(crate::broker::Load),
    Locked(LockRequest, Result<Exchange, String>),
    Loaded(Query, Result<Found, String>),
    Committed(Vec<Write>, Result<Vec<bool>, String>),
    Answered(Answered),
    /// For a request that had timed out. Without an answer, it may still be running.
    ListeningEnded {
        request: u64,
        answered: bool,
    },
    /// The [`Output::ConnectProbe`] has succeeded.
    Connected,
    LookedUp(Key, Result<bool, String>),
    Swept(Finding),
    /// The number of the unbroken stretch for which the relay has had its name, if it has that.
    Lease(Option<u64>),
    /// It has gained its turn on a queue, or is to give one up.
    TurnChanged {
        highest_id: Time,
    },
    /// Whether to leave the store's due work to a fitter replica.
    Outranked(bool),
    Drain,
}

/// A stage has one batch out at a time.
#[expect(clippy::large_enum_variant, reason = "the large one is the commonest")]
pub enum Output {
    Lock(LockRequest),
    Load(Query),
    Commit(Commit),
    Send(Dispatch),
    /// Connect to the service until that works. It has been unreachable so often in a row.
    ConnectProbe {
        failures: u32,
    },
    LookUp(Key),
    /// Comes before the acks of the same poll, which would make room for the former consumer.
    SetPrefetch(u16),
    Settle(Settled),
    /// A wake-up may have been lost.
    Sweep,
    Report(Report),
}

pub struct Delivery {
    pub tag: Tag,
    pub redelivered: bool,
    /// How often a quorum queue has had it back.
    pub returns: u32,
    pub received: Instant,
    pub changes: Few<Change>,
    /// Beyond one for each change.
    pub weight: u64,
}

#[derive(Debug, Default)]
pub struct Settled {
    pub acks: Vec<Tag>,
    pub nacks: Vec<Tag>,
    /// What is no longer in hand.
    pub weight: u64,
}

/// The releases come first. A lock that is held already is renewed.
#[derive(Debug, Default)]
pub struct LockRequest {
    pub release: Vec<Key>,
    pub take: Vec<Key>,
}

pub struct Commit {
    pub writes: Vec<Write>,
    pub receipts_expire: Time,
    /// It stores deliveries unjudged, which no revision guards.
    pub spills: bool,
}

/// One request.
pub struct Dispatch {
    pub request: u64,
    pub items: Vec<Item>,
    pub attempt: u32,
    /// If it times out, go on listening for its answer until this long after it began.
    pub listen_for: Option<Duration>,
}

pub struct Item {
    pub change: Change,
    pub op: Op,
    pub idempotency_key: Option<Digest>,
    /// Send it only if a lookup does not find the entity.
    pub look_first: bool,
    pub is_repair: bool,
    /// An earlier try had no answer, and may be what a 409 speaks of.
    pub first_try_runs: bool,
}

pub struct Answered {
    pub request: u64,
    /// The items that the service turned out to have, and that were not sent.
    pub existing: Vec<Key>,
    pub answer: Answer,
    /// An [`Input::ListeningEnded`] will follow.
    pub listening: bool,
}

/// What the sweep has found of a parent that orphans wait for.
#[derive(Debug)]
pub enum Finding {
    Present(Key),
    Unknown(Key),
}

/// A change that is in memory only.
pub struct Arrival {
    pub entry: Box<Entry>,
    /// A placeholder has none.
    pub(super) handle: Option<AckHandle>,
}

impl Arrival {
    pub fn received(&self) -> Option<Instant> {
        self.handle.map(|handle| handle.received)
    }
}

/// For logs, metrics and traces.
#[expect(clippy::large_enum_variant, reason = "the large one is the commonest")]
pub enum Report {
    /// The write is durable, and settles these arrivals. `sent` is the one that had a request.
    Committed {
        write: Write,
        arrivals: Few<Arrival>,
        sent: Option<EntryId>,
    },
    /// What keeps a part from working, or `None` once nothing does.
    Obstacle(Part, Option<String>),
    Nacked(Key),
    LockLost(Key),
    RaceLost(Key),
    /// Another relay has been silent for a lease.
    PeerDead(String),
}
