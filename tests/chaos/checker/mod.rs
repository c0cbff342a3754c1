//! Judges the service's record against the promises. It uses none of the relay's logic: it knows
//! the history, the requests, the service's rows, the times of the faults, and what `kinrelay list` prints at the end.

mod conflicts;
mod doubt;
mod ending;
mod sequence;
mod visit;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::time::{Duration, Instant};

pub use doubt::{Effect, Incident};

use crate::history::{Entity, History};
use crate::service::Service;
use crate::support::Request;
use visit::Visit;

pub struct Evidence<'a> {
    pub history: &'a History,
    /// In the order in which they began.
    pub requests: &'a [Request],
    /// The indexes of the requests that the service applied, in the order in which it did.
    pub applied: &'a [usize],
    pub service: &'a Service,
    pub incidents: &'a [Incident],
    pub shelves: &'a Shelves,
    pub lease: Duration,
    /// A relay has logged a lost lock or a dead peer. A busy machine can cause that with no fault.
    pub stalled: bool,
}

/// The rows of `list STATE --bodies`.
pub struct Shelves {
    pub orphans: Vec<String>,
    pub retries: Vec<String>,
    pub dead: Vec<String>,
    pub skipped: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    NothingLost,
    Once,
    ParentsFirst,
    NoOrphanStranded,
    ForwardOnly,
    BadStopsOnlyItself,
    FinalState,
    /// Only the stated limits are left to an operator.
    NoOperator,
    /// A request is a change as it was published, under a key of its own.
    Faithful,
    KeepsRunning,
}

pub struct Breach {
    promise: Promise,
    entity: Option<Entity>,
    what: String,
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let entity = self.entity.map_or(String::new(), |it| format!(" {it}:"));
        write!(f, "{:?}:{entity} {}", self.promise, self.what)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub requests: usize,
    /// This and the next three count what an unrecorded outcome excuses.
    pub repeats: usize,
    /// Repeats of a batch's item in other company, and so in another request with another key.
    pub regrouped: usize,
    pub overlaps: usize,
    pub reversals: usize,
    pub repairs: usize,
    /// Those that a fault has caused, within the stated limits.
    pub conflicts: usize,
    /// Changes whose parent is deleted or never came.
    pub orphans: usize,
}

impl Tally {
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.repeats += other.repeats;
        self.regrouped += other.regrouped;
        self.overlaps += other.overlaps;
        self.reversals += other.reversals;
        self.repairs += other.repairs;
        self.conflicts += other.conflicts;
        self.orphans += other.orphans;
    }
}

/// The requests that one incident caused to be repeated.
pub struct Repeats {
    pub count: usize,
    pub last: Instant,
}

#[derive(Default)]
pub struct Verdict {
    pub breaches: Vec<Breach>,
    pub tally: Tally,
    /// By the index of the incident.
    pub repeats: HashMap<usize, Repeats>,
}

impl Verdict {
    pub fn breach(&mut self, promise: Promise, entity: Option<Entity>, what: String) {
        self.breaches.push(Breach {
            promise,
            entity,
            what,
        });
    }

    /// Whether it has breaches that more time could mend.
    pub fn is_unfinished(&self) -> bool {
        use Promise::{FinalState, NoOrphanStranded, NothingLost};
        let mut promises = self.breaches.iter().map(|breach| breach.promise);
        promises.any(|promise| matches!(promise, NothingLost | NoOrphanStranded | FinalState))
    }
}

/// Each entity's requests, in order.
type Visits<'a> = BTreeMap<Entity, Vec<Visit<'a>>>;

pub fn judge(evidence: &Evidence) -> Verdict {
    let mut verdict = Verdict::default();
    verdict.tally.requests = evidence.requests.len();
    let visits = visit::read_all(evidence, &mut verdict);
    sequence::check(evidence, &visits, &mut verdict);
    let deltas = conflicts::check(evidence, &visits, &mut verdict);
    ending::check(evidence, &visits, &deltas, &mut verdict);
    verdict
}
