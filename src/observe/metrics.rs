//! What is counted as the relay runs, and its form for Prometheus.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::{HashMap, HashSet};
use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;

use super::census::Count;
use super::health::{Health, Life, Part};
use crate::rules::{Outcome, Reason, State, Time};

pub(super) const OUTCOMES: [Outcome; 7] = [
    Outcome::Accepted,
    Outcome::Skipped,
    Outcome::Parked,
    Outcome::Released,
    Outcome::Retried,
    Outcome::Dead,
    Outcome::Repaired,
];

/// These exist from the start, as `increase()` misses the event that makes a series.
const ALERTED: [(Outcome, Reason); 6] = [
    (Outcome::Accepted, Reason::Accepted),
    (Outcome::Skipped, Reason::Conflict),
    (Outcome::Dead, Reason::Rejected),
    (Outcome::Dead, Reason::Exhausted),
    (Outcome::Dead, Reason::Unreadable),
    (Outcome::Dead, Reason::OrphanTimeout),
];

const SECONDS: [f64; 16] = [
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0,
    60.0,
];

#[derive(Debug, Clone, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Series {
    kind: Arc<String>,
    outcome: &'static str,
    reason: &'static str,
}

type ByOne<M> = Family<[(&'static str, &'static str); 1], M>;

#[derive(Debug)]
pub(super) struct Metrics {
    /// The declared kinds, and the empty one of plain events.
    kinds: HashMap<String, Arc<String>>,
    /// For a stored change of a kind that is no longer declared.
    undeclared: Arc<String>,
    outcomes: Family<Series, Counter>,
    totals: [AtomicU64; OUTCOMES.len()],
    lookups: ByOne<Counter>,
    pub nacks: Counter,
    pub locks_lost: Counter,
    pub races_lost: Counter,
    pub stale_runs: Counter,
    pub resets: Counter,
    pub requests: Histogram,
    pub settling: Histogram,
}

impl Metrics {
    pub fn new(declared: &[&str]) -> Self {
        let kinds = declared.iter().chain(&[""]).map(|&kind| kind.to_owned());
        let metrics = Self {
            kinds: kinds.map(|kind| (kind.clone(), kind.into())).collect(),
            undeclared: "(undeclared)".to_owned().into(),
            outcomes: Family::default(),
            totals: Default::default(),
            lookups: Family::default(),
            nacks: Counter::default(),
            locks_lost: Counter::default(),
            races_lost: Counter::default(),
            stale_runs: Counter::default(),
            resets: Counter::default(),
            requests: Histogram::new(SECONDS),
            settling: Histogram::new(SECONDS),
        };
        for kind in metrics.kinds.keys() {
            for (outcome, reason) in ALERTED {
                metrics.add(kind, outcome, reason, 0);
            }
        }
        for answer in ["found", "missing", "failed"] {
            metrics.add_lookups(answer, 0);
        }
        metrics
    }

    pub fn add(&self, kind: &str, outcome: Outcome, reason: Reason, changes: u64) {
        let series = Series {
            kind: self.kinds.get(kind).unwrap_or(&self.undeclared).clone(),
            outcome: outcome.as_str(),
            reason: reason.as_str(),
        };
        self.outcomes.get_or_create(&series).inc_by(changes);
        self.totals[outcome as usize].fetch_add(changes, Ordering::Relaxed);
    }

    pub fn add_lookups(&self, answer: &'static str, lookups: u64) {
        let counter = self.lookups.get_or_create(&[("answer", answer)]);
        counter.inc_by(lookups);
    }

    pub fn total(&self, outcome: Outcome) -> u64 {
        self.totals[outcome as usize].load(Ordering::Relaxed)
    }

    /// In the OpenMetrics text format.
    pub fn page(&self, health: &Health, life: Life, held: Option<&Count>, now: Time) -> String {
        let mut registry = Registry::with_prefix("kinrelay");
        self.register(&mut registry);
        register_health(&mut registry, health, life);
        if let Some(held) = held {
            register_held(&mut registry, held, now);
        }
        let mut page = String::new();
        // Writing to a string cannot fail.
        _ = prometheus_client::encoding::text::encode(&mut page, &registry);
        page
    }

    fn register(&self, registry: &mut Registry) {
        let version = Info::new([("version", env!("CARGO_PKG_VERSION"))]);
        registry.register("build", "The version of the binary", version);
        let help = "Changes that met an outcome, once it was durable";
        registry.register("outcomes", help, self.outcomes.clone());
        let help = "Lookups of missing parents";
        registry.register("lookups", help, self.lookups.clone());
        let help = "Deliveries returned to the queue, as their entity was locked";
        registry.register("nacks", help, self.nacks.clone());
        let help = "Locks that expired or vanished while held";
        registry.register("locks_lost", help, self.locks_lost.clone());
        let help = "Writes judged again, as their entity was written meanwhile";
        registry.register("races_lost", help, self.races_lost.clone());
        let help = "Times that five changes of an entity in a row were stale";
        registry.register("stale_runs", help, self.stale_runs.clone());
        let help = "Entities whose ledger row followed the source's log back to a lower position";
        registry.register("resets", help, self.resets.clone());
        let help = "Time that a request to the service took";
        registry.register("request_duration_seconds", help, self.requests.clone());
        let help = "Time from a change's delivery by the broker to its durable outcome";
        registry.register("end_to_end_duration_seconds", help, self.settling.clone());
    }
}

fn register_health(registry: &mut Registry, health: &Health, life: Life) {
    let obstacles = ByOne::<Gauge>::default();
    let obstructed = Part::ALL
        .into_iter()
        .filter(|&part| health.is_obstructed(part));
    let obstructed = HashSet::from_iter(obstructed.map(Part::as_str));
    for part in Part::ALL.map(Part::as_str) {
        let gauge = obstacles.get_or_create(&[("part", part)]);
        gauge.set(obstructed.contains(part).into());
    }
    registry.register("obstacle", "1 while a part is away or refuses", obstacles);

    let ready = life == Life::Running && health.missing().is_empty();
    let paused = health.is_obstructed(Part::Service);
    for (name, help, on) in [
        ("ready", "1 while /readyz answers 200", ready),
        ("paused", "1 while the service is unwell", paused),
        ("draining", "1 once told to stop", life != Life::Running),
    ] {
        registry.register(name, help, ConstGauge::new(i64::from(on)));
    }
}

fn register_held(registry: &mut Registry, count: &Count, now: Time) {
    let seconds_since = |at: Time| now.saturating_sub(at).max(0) as f64 / 1e6;
    let held = ByOne::<Gauge<u64, AtomicU64>>::default();
    let ages = ByOne::<Gauge<f64, AtomicU64>>::default();
    for shelf in &count.shelves {
        let state = match shelf.state {
            State::Orphan => "orphan",
            State::Retry => "retry",
            _ => "dead",
        };
        let labels = [("state", state)];
        held.get_or_create(&labels).set(shelf.entries);
        let age = shelf.earliest.map_or(0.0, seconds_since);
        ages.get_or_create(&labels).set(age);
    }
    registry.register("held", "Changes in the store, of all replicas", held);
    let help = "The longest that a change has been an orphan, been dead, or been due for a retry";
    registry.register("held_oldest_seconds", help, ages);
    let help = "Kinds whose --version-from has changed since their versions were recorded";
    let changed = ConstGauge::new(count.changed_version_sources);
    registry.register("changed_version_sources", help, changed);
    let help = "Time since the held changes were counted";
    let age = ConstGauge::new(seconds_since(count.at));
    registry.register("census_age_seconds", help, age);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_declared_kinds_become_labels() {
        let metrics = Metrics::new(&["sku"]);
        for kind in ["sku", "gone", "also\"gone"] {
            metrics.add(kind, Outcome::Skipped, Reason::Stale, 1);
        }
        let page = metrics.page(&Health::default(), Life::Running, None, 0);
        let mut stale = Vec::from_iter(page.lines().filter(|line| line.contains("\"stale\"")));
        stale.sort_unstable();
        assert_eq!(
            stale,
            [
                r#"kinrelay_outcomes_total{kind="(undeclared)",outcome="skipped",reason="stale"} 2"#,
                r#"kinrelay_outcomes_total{kind="sku",outcome="skipped",reason="stale"} 1"#,
            ]
        );
        assert_eq!(metrics.total(Outcome::Skipped), 3);
    }
}
