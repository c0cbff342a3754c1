//! What the relay tells of itself as it runs.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::message::Key;
use crate::rules::{Outcome, Reason};

/// At most so many warnings about single messages in each period.
const WARNINGS: (u32, Duration) = (10, Duration::from_secs(10));

/// Something that the relay cannot work without.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The store, as its writer sees it.
    Writes,
    Reads,
    /// The right to run under `--name`.
    Name,
    Locks,
    Broker,
    Service,
}

impl Part {
    pub fn as_str(self) -> &'static str {
        match self {
            Part::Writes | Part::Reads => "store",
            Part::Name => "name",
            Part::Locks => "redis",
            Part::Broker => "broker",
            Part::Service => "service",
        }
    }
}

#[derive(Debug)]
pub struct Observer(Mutex<State>);

#[derive(Debug)]
struct State {
    obstacles: BTreeMap<Part, String>,
    totals: BTreeMap<&'static str, u64>,
    warnings: (u32, Instant),
}

const STARTING: &str = "starting";

impl Default for Observer {
    fn default() -> Self {
        let parts = [Part::Writes, Part::Name, Part::Broker, Part::Service];
        Self(Mutex::new(State {
            obstacles: parts.map(|part| (part, STARTING.to_owned())).into(),
            totals: BTreeMap::new(),
            warnings: (0, Instant::now()),
        }))
    }
}

impl Observer {
    /// What keeps `part` from working, or `None` once nothing does. Each change is logged.
    pub fn obstacle(&self, part: Part, cause: Option<String>) {
        let before = self.state().obstacles.get(&part).cloned();
        match (&before, &cause) {
            (_, Some(cause)) if before.as_ref() != Some(cause) => {
                tracing::warn!("{}: {cause}", part.as_str())
            }
            (Some(before), None) if before != STARTING => {
                tracing::info!("{}: ready", part.as_str())
            }
            _ => {}
        }
        self.note(part, cause);
    }

    /// Like [`Observer::obstacle`], for what has been logged already.
    pub fn note(&self, part: Part, cause: Option<String>) {
        let mut state = self.state();
        match cause {
            Some(cause) => state.obstacles.insert(part, cause),
            None => state.obstacles.remove(&part),
        };
    }

    /// A change has met an outcome, and that is durable.
    pub fn outcome(&self, key: &Key, outcome: Outcome, reason: Reason) {
        *self.state().totals.entry(outcome.as_str()).or_default() += 1;
        let (entity, why) = (key, reason.as_str());
        match (outcome, reason) {
            (Outcome::Dead, _) if self.may_warn() => {
                tracing::warn!(%entity, reason = why, "a message is dead; see `kinrelay list dead`");
            }
            (_, Reason::Conflict) if self.may_warn() => {
                tracing::warn!(%entity, "a change was skipped as a conflict; see `kinrelay list skipped`");
            }
            _ => tracing::debug!(%entity, reason = why, "{}", outcome.as_str()),
        }
    }

    /// A change's delivery may be acked, this long after it came.
    pub fn settled(&self, _took: Duration) {}

    /// A request has ended.
    pub fn request(&self, _took: Duration) {}

    pub fn lookup(&self, key: &Key, answer: &Result<bool, String>) {
        match answer {
            Err(cause) if self.may_warn() => {
                tracing::warn!(entity = %key, "a lookup failed: {cause}")
            }
            _ => tracing::debug!(entity = %key, ?answer, "looked up"),
        }
    }

    /// A delivery has gone back to its queue, as its entity is locked.
    pub fn nacked(&self, key: &Key) {
        *self.state().totals.entry("nacked").or_default() += 1;
        tracing::debug!(entity = %key, "nacked, as the entity is locked");
    }

    /// A lock expired or vanished while it was held.
    pub fn lock_lost(&self, key: &Key) {
        *self.state().totals.entry("locks_lost").or_default() += 1;
        if self.may_warn() {
            tracing::warn!(entity = %key, "a lock was lost");
        }
    }

    /// A write did not hold, as its entity had been written since it was read.
    pub fn race_lost(&self, key: &Key) {
        *self.state().totals.entry("races_lost").or_default() += 1;
        tracing::debug!(entity = %key, "judging again, as the entity was written meanwhile");
    }

    /// Such as `accepted=12 skipped=3`.
    pub fn summary(&self) -> String {
        let state = self.state();
        let totals: Vec<_> = state
            .totals
            .iter()
            .map(|(name, total)| format!("{name}={total}"))
            .collect();
        totals.join(" ")
    }

    fn may_warn(&self) -> bool {
        let (count, since) = &mut self.state().warnings;
        if since.elapsed() >= WARNINGS.1 {
            (*count, *since) = (0, Instant::now());
        }
        *count = count.saturating_add(1);
        *count <= WARNINGS.0
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
