//! Background work, in small steps with rests between: the sweep, resending and pruning.
//!
//! The sweep goes through what orphans wait for. It finds the parents whose wake-up died with a
//! relay or that an operator has imported, and those that are due to be looked up again.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc};
use tokio::time::timeout_at;

use super::resend::{Pruner, resend_deletes};
use super::version_sources::check_version_sources;
use crate::clock::now;
use crate::message::Key;
use crate::pipeline::{Finding, Settings};
use crate::rules::backoff::fell_due;
use crate::rules::{Standing, State, Time, Topic, micros};
use crate::store::{Query, Store, StoreError};
use crate::target::Lookups;

const PAGE: usize = 512;
const BETWEEN_PASSES: Duration = Duration::from_millis(500);
/// The rest after a step, as a multiple of the time that it took.
const HURRIED: u32 = 9;
const LEISURELY: u32 = 300;
const LONGEST_REST: Duration = Duration::from_secs(10);
const PRUNE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Upkeep {
    pub store: Store,
    pub settings: Settings,
    pub lookups: Arc<Lookups>,
    pub findings: mpsc::Sender<Finding>,
    /// A wake-up may have been lost.
    pub hurry: Arc<Notify>,
    /// When the service last accepted anything.
    pub well_at: Rc<Cell<Time>>,
    /// Until they have been checked against the store's.
    pub version_sources: BTreeMap<String, String>,
}

/// Where the sweep is.
#[derive(Default)]
struct Sweep {
    after: Option<Key>,
    /// When this pass and the one before it began.
    began: Time,
    previous: Time,
    hurried: bool,
    /// The next pass is to be hurried too, as this one had begun before the cause.
    again: bool,
    nudges: i64,
    /// When the last step ended, and how long it took.
    last_step: Option<(Instant, Duration)>,
}

impl Sweep {
    fn next_step(&self) -> Option<Instant> {
        let (ended, took) = self.last_step?;
        let rest = match (&self.after, self.again) {
            (None, false) => BETWEEN_PASSES,
            (Some(_), false) if !self.hurried => took * LEISURELY,
            _ => took * HURRIED,
        };
        Some(ended + rest.min(LONGEST_REST))
    }
}

impl Upkeep {
    /// Never returns. The pipeline reports a store that is away, so errors here only end a step.
    pub async fn run(&mut self) {
        let (mut sweep, mut pruner) = (Sweep::default(), Pruner::default());
        let (mut next_poll, mut next_prune) = (Instant::now(), Instant::now());
        loop {
            let started = Instant::now();
            if started >= next_poll {
                let nudges = self.store.nudges().await.unwrap_or(sweep.nudges);
                sweep.again |= std::mem::replace(&mut sweep.nudges, nudges) != nudges;
                if !self.version_sources.is_empty()
                    && check_version_sources(&mut self.store, &self.version_sources)
                        .await
                        .is_ok()
                {
                    self.version_sources.clear();
                }
                _ = resend_deletes(&mut self.store, &self.settings.policy, self.well_at.get())
                    .await;
                next_poll = started + BETWEEN_PASSES;
            }
            if started >= next_prune {
                next_prune = match self.prune(&mut pruner).await {
                    // Pruning must keep up with the fastest traffic.
                    Ok(true) => Instant::now() + started.elapsed() * 2,
                    _ => started + PRUNE_EVERY.min(self.settings.policy.remember / 2),
                };
            }
            if sweep.next_step().is_none_or(|at| at <= started) {
                let started = Instant::now();
                let findings = self.step(&mut sweep).await;
                let took = if findings.is_ok() {
                    started.elapsed()
                } else {
                    BETWEEN_PASSES / HURRIED
                };
                sweep.last_step = Some((Instant::now(), took));
                for finding in findings.unwrap_or_default() {
                    _ = self.findings.send(finding).await;
                }
            }
            let next = sweep
                .next_step()
                .unwrap_or(started)
                .min(next_poll)
                .min(next_prune);
            sweep.again |= timeout_at(next.into(), self.hurry.notified()).await.is_ok();
        }
    }

    async fn step(&mut self, sweep: &mut Sweep) -> Result<Vec<Finding>, StoreError> {
        if sweep.after.is_none() {
            (sweep.previous, sweep.began) = (sweep.began, now());
            sweep.hurried = std::mem::take(&mut sweep.again) || sweep.previous == 0;
        }
        let (page, more) = self.store.awaited(sweep.after.as_ref(), PAGE).await?;
        let query = Query {
            parents: page.iter().map(|awaited| awaited.key.clone()).collect(),
            ..Query::default()
        };
        let found = self.store.read(&query).await?;
        sweep.after = query.parents.last().filter(|_| more).cloned();
        let findings = page.into_iter().filter_map(|awaited| {
            let age = |at: Time| Duration::from_micros((at - awaited.since).max(0) as u64);
            match found.standing(&awaited.key) {
                standing if standing.is_present() => Some(Finding::Present(awaited.key)),
                Standing::Unknown if self.lookups.covers(awaited.key.kind()) => {
                    fell_due(age(sweep.previous), age(sweep.began))
                        .then_some(Finding::Unknown(awaited.key))
                }
                _ => None,
            }
        });
        Ok(findings.collect())
    }

    /// Says whether there is more to prune.
    async fn prune(&mut self, pruner: &mut Pruner) -> Result<bool, StoreError> {
        let now = now();
        let mut most = self.store.prune_receipts(now, PAGE).await?;
        let kept = [
            (State::Skipped, Some(self.settings.policy.remember)),
            (State::Delivered, self.settings.journal_for),
        ];
        for (state, span) in kept {
            if let Some(span) = span {
                let (cutoff, well_at) = (now - micros(span), self.well_at.get());
                let step = pruner.step(&mut self.store, state, cutoff, well_at, PAGE);
                most = most.max(step.await?);
            }
        }
        if most < PAGE {
            let cutoff = now - micros(self.settings.policy.remember);
            for topic in [Topic::StaleRun, Topic::FormerVersionSource] {
                self.store.prune_notes(topic, cutoff).await?;
            }
        }
        Ok(most == PAGE)
    }
}
