//! What the relay tells of itself as it runs.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::watch;

use super::health::{Health, Life, Part};
use super::metrics::{Metrics, OUTCOMES};
use super::traces::Traces;
use crate::message::Key;
use crate::rules::{Outcome, Reason, Reset, Topic, Write};

/// At most so many warnings about single messages in each period.
const WARNINGS: (u32, Duration) = (10, Duration::from_secs(10));

/// The calls that come with every message allocate nothing.
#[derive(Debug)]
pub struct Observer {
    pub(super) metrics: Metrics,
    /// `None` unless spans are exported.
    pub traces: Option<Traces>,
    health: Mutex<Health>,
    life: watch::Sender<Life>,
    /// How many in this period, and when it began.
    warnings: Mutex<(u32, Instant)>,
    /// The last that was logged.
    reset: Mutex<Option<Reset>>,
}

impl Observer {
    pub fn new(kinds: &[&str], traces: Option<Traces>) -> Self {
        Self {
            metrics: Metrics::new(kinds),
            traces,
            health: Mutex::default(),
            life: watch::Sender::new(Life::Running),
            warnings: Mutex::new((0, Instant::now())),
            reset: Mutex::default(),
        }
    }

    /// What keeps `part` from working, or `None` once nothing does. A change is logged.
    pub fn obstacle(&self, part: Part, cause: Option<String>) {
        match (self.is_news(part, cause.as_deref()), cause) {
            (true, Some(cause)) => tracing::warn!("{}: {cause}", part.as_str()),
            (true, None) => tracing::info!("{}: ready", part.as_str()),
            (false, _) => {}
        }
    }

    /// Like [`Observer::obstacle`], for what has been logged already.
    pub fn note(&self, part: Part, cause: Option<String>) {
        self.is_news(part, cause.as_deref());
    }

    /// All that `write` says is durable.
    pub fn committed(&self, write: &Write) {
        let entity = &write.key;
        for &(outcome, reason) in &write.outcomes {
            self.outcome(entity, outcome, reason);
        }
        for note in write.notes.iter().filter(|it| it.topic == Topic::StaleRun) {
            let Some(version) = &note.detail else {
                continue;
            };
            self.metrics.stale_runs.inc();
            if self.may_warn() {
                tracing::warn!(%entity, ?version, "its last several changes were all stale; if the ledger's version is wrong, see `kinrelay forget --versions`");
            }
        }
        for note in write.notes.iter().filter(|it| it.topic == Topic::Damage) {
            if let Some(what) = note.detail.as_ref().filter(|_| self.may_warn()) {
                tracing::error!(%entity, "{what} is damaged, and cannot be decoded; see `kinrelay status`");
            }
        }
        if let Some(reset) = &write.reset {
            self.reset(entity, reset);
        }
    }

    /// Each entity meets a reset with its next change, but the log tells of it once.
    fn reset(&self, entity: &Key, reset: &Reset) {
        self.metrics.resets.inc();
        let mut logged = self.reset.lock();
        if logged.as_ref().is_none_or(|logged| reset.is_after(logged)) {
            let (from, to) = (reset.from.as_str(), reset.to.as_str());
            tracing::warn!(%entity, ?from, ?to, server = reset.source.server, "the source's log was reset, as by a failover or a restore; the ledger follows it");
            *logged = Some(reset.clone());
        }
    }

    fn outcome(&self, key: &Key, outcome: Outcome, reason: Reason) {
        self.metrics.add(key.kind(), outcome, reason, 1);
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
    pub fn settled(&self, took: Duration) {
        self.metrics.settling.observe(took.as_secs_f64());
    }

    /// A request has ended.
    pub fn request(&self, took: Duration) {
        self.metrics.requests.observe(took.as_secs_f64());
    }

    pub fn lookup(&self, key: &Key, answer: &Result<bool, String>) {
        let label = match answer {
            Ok(true) => "found",
            Ok(false) => "missing",
            Err(_) => "failed",
        };
        self.metrics.add_lookups(label, 1);
        match answer {
            Err(cause) if self.may_warn() => {
                tracing::warn!(entity = %key, "a lookup failed: {cause}")
            }
            _ => tracing::debug!(entity = %key, ?answer, "looked up"),
        }
    }

    /// A delivery has gone back to its queue, as its entity is locked.
    pub fn nacked(&self, key: &Key) {
        self.metrics.nacks.inc();
        tracing::debug!(entity = %key, "nacked, as the entity is locked");
    }

    /// A lock expired or vanished while it was held.
    pub fn lock_lost(&self, key: &Key) {
        self.metrics.locks_lost.inc();
        if self.may_warn() {
            tracing::warn!(entity = %key, "a lock was lost");
        }
    }

    /// A write did not hold, as its entity had been written since it was read.
    pub fn race_lost(&self, key: &Key) {
        self.metrics.races_lost.inc();
        tracing::debug!(entity = %key, "judging again, as the entity was written meanwhile");
    }

    /// Life only moves forward.
    pub fn enter(&self, life: Life) {
        self.life.send_modify(|now| *now = life.max(*now));
    }

    /// Such as `accepted=12 skipped=3`.
    pub fn summary(&self) -> String {
        let metrics = &self.metrics;
        let outcomes = OUTCOMES.map(|outcome| (outcome.as_str(), metrics.total(outcome)));
        let others = [
            ("nacked", metrics.nacks.get()),
            ("locks_lost", metrics.locks_lost.get()),
            ("races_lost", metrics.races_lost.get()),
        ];
        let totals = outcomes.iter().chain(&others).filter(|(_, sum)| *sum > 0);
        Vec::from_iter(totals.map(|(name, total)| format!("{name}={total}"))).join(" ")
    }

    pub(super) fn health(&self) -> Health {
        self.health.lock().clone()
    }

    pub(super) fn life(&self) -> Life {
        *self.life.borrow()
    }

    pub(super) async fn reaches(&self, life: Life) {
        _ = self.life.subscribe().wait_for(|now| *now >= life).await;
    }

    /// Why the relay is not ready, in words that anyone may see.
    pub(super) fn missing(&self) -> Vec<String> {
        match self.life() {
            Life::Running => self.health.lock().missing(),
            Life::Draining => vec!["draining".to_owned()],
            Life::Drained => vec!["drained".to_owned()],
        }
    }

    fn is_news(&self, part: Part, cause: Option<&str>) -> bool {
        match cause {
            Some(cause) => self.health.lock().obstruct(part, cause, Instant::now()),
            None => self.health.lock().clear(part),
        }
    }

    fn may_warn(&self) -> bool {
        let (count, since) = &mut *self.warnings.lock();
        if since.elapsed() >= WARNINGS.1 {
            (*count, *since) = (0, Instant::now());
        }
        *count = count.saturating_add(1);
        *count <= WARNINGS.0
    }
}
