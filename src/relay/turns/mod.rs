//! `--consumers one`: replicas take turns on each queue.
//!
//! `roster` and `fitness` decide. This file reads and writes the roster, and tells the intake.

mod fitness;
mod roster;
#[cfg(test)]
mod tests;

use std::task::Context;
use std::time::{Duration, Instant};

use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::Relay;
use super::elector::Epoch;
use super::worker::Worker;
use crate::broker::{self, Turn};
use crate::observe::Part;
use crate::pipeline::{Input, TICK, retry_wait};
use crate::rules::{Gate, Time, micros};
use crate::store::{LeaseKind, Store, StoreError};
use fitness::{Assessor, Condition, Fitness};
use roster::{Profile, Report, Role, Roster};

/// In leases: how long a paused replica goes without a probe before it is given another chance.
const REST: u32 = 3;
const EXIT_DEADLINE: Duration = Duration::from_secs(2);

/// The roster after a step.
struct Agreed {
    roster: Roster,
    /// The store's clock said `time` between the two instants.
    time: Time,
    asked: Instant,
    answered: Instant,
}

impl Agreed {
    fn span_to(&self, time: Time) -> Duration {
        Duration::from_micros((time - self.time).max(0).unsigned_abs())
    }
}

pub(super) struct Turns {
    worker: Worker<Store, Result<Agreed, StoreError>>,
    /// Steps that have failed in a row.
    failures: u32,
    /// For the last step, which cannot wait for one that is under way.
    spare: Store,
    next_step: Instant,
    /// As it was last made.
    report: Report,
    shares_name: bool,
    lease: Duration,
    assessor: Assessor,
    /// For each queue.
    held: Vec<Option<Turn>>,
    /// When the others may take its turns, by the store's clock and at the latest by its own.
    expiry: Option<(Time, Instant)>,
    /// Until then, a commit of unjudged deliveries may yet take effect. No turn passes before.
    deferring_until: Option<Instant>,
    outranked: bool,
    /// Its pause is not being reported.
    excused: bool,
    wants_name: watch::Sender<bool>,
}

impl Turns {
    pub fn new(
        store: &Store,
        broker: &broker::Settings,
        lease_kind: &LeaseKind,
        lease: Duration,
        wants_name: watch::Sender<bool>,
    ) -> Self {
        let now = Instant::now();
        Self {
            worker: Worker::new(store.another()),
            failures: 0,
            spare: store.another(),
            next_step: now,
            report: Report {
                token: fastrand::u64(..),
                profile: Profile {
                    queues: broker.queues.clone(),
                    role: Role::Standby,
                    fitness: Fitness::Unable,
                    heartbeat_timeout: micros(broker.cluster.heartbeat_timeout()),
                },
                lease: micros(lease),
                last_id: 0,
                left: Vec::new(),
                exiting: false,
            },
            shares_name: matches!(lease_kind, LeaseKind::Shared(_)),
            lease,
            assessor: Assessor::new(REST * lease, now),
            held: vec![None; broker.queues.len()],
            expiry: None,
            deferring_until: None,
            outranked: false,
            excused: false,
            wants_name,
        }
    }

    /// Whether to leave the store's due work to a fitter replica. Each probe that fails here would
    /// put off a change that the other could deliver.
    fn stands_aside(&self) -> bool {
        self.outranked && self.held.iter().all(Option::is_none)
    }

    /// The time by which a commit of unjudged deliveries must reach the store.
    pub fn start_deferring(&mut self) -> Option<Time> {
        let (deadline, passed) = self.expiry?;
        self.deferring_until = Some(passed);
        Some(deadline)
    }

    pub fn end_deferring(&mut self) {
        self.deferring_until = None;
    }

    fn is_deferring(&self, now: Instant) -> bool {
        self.deferring_until.is_some_and(|until| now < until)
    }

    /// Lets the others take over at once. `left` is what the intake said as it closed.
    pub async fn exit(mut self, left: Vec<Instant>, last_id: Time) {
        if self.is_deferring(Instant::now()) {
            return;
        }
        let queues = self.report.profile.queues.iter().cloned();
        let waits = left.into_iter().map(|at| wait_until(at, Instant::now()));
        self.report.left = queues.zip(waits).collect();
        (self.report.last_id, self.report.exiting) = (last_id, true);
        self.report.profile.role = Role::Standby;
        if let Some(store) = self.worker.into_idle() {
            self.spare = store;
        }
        _ = timeout(EXIT_DEADLINE, agree(&mut self.spare, &self.report)).await;
        self.spare.close().await;
    }

    fn turn(&self, agreed: &Agreed, queue: &str) -> Option<Turn> {
        let slot = agreed.roster.turn_of(self.report.token, queue)?;
        // The last part of the lease is left for the connection to be cut in.
        let lease = agreed
            .span_to(agreed.roster.until(self.report.token)?)
            .saturating_sub(self.lease / 5);
        Some(Turn {
            until: self.expiry.map(|_| agreed.asked + lease),
            clear_at: agreed.answered + agreed.span_to(slot.clear_at),
            leaving: slot.leaving,
        })
    }
}

fn wait_until(at: Instant, now: Instant) -> Time {
    micros(at.saturating_duration_since(now))
}

/// Takes one step, again if another replica has written the roster in between.
async fn agree(store: &mut Store, report: &Report) -> Result<Agreed, StoreError> {
    let corrupt = |error| StoreError::Corrupt(format!("the roster of turns: {error}"));
    loop {
        let asked = Instant::now();
        let row = store.roster().await?;
        let answered = Instant::now();
        // Each replica enters itself again with its next step.
        let before = serde_json::from_slice(&row.record).unwrap_or_else(|_| {
            if !row.record.is_empty() {
                tracing::warn!("the roster of turns cannot be decoded, and is started afresh");
            }
            Roster::default()
        });
        let mut roster = before.clone();
        roster.step(report, row.read_at);
        let record = || serde_json::to_vec(&roster).map_err(corrupt);
        if roster == before || store.replace_roster(&row, &record()?).await? {
            return Ok(Agreed {
                roster,
                time: row.read_at,
                asked,
                answered,
            });
        }
    }
}

impl Relay {
    fn condition(&self) -> Condition {
        let entitled = self.epoch.is_some() || matches!(*self.lease.borrow(), Epoch::Standby);
        let (pipeline, breaker) = (&self.pipeline, self.pipeline.breaker());
        let connected = self.adapters.reception.intake.is_connected() && !breaker.is_unreachable();
        let away = pipeline.store_is_unreachable() || pipeline.redis_is_unreachable();
        match breaker.gate(pipeline.time()) {
            _ if !entitled || !connected || away || pipeline.is_draining() => Condition::Unable,
            Gate::Open => Condition::Well,
            Gate::Probe { .. } if pipeline.running() == 0 => Condition::Unprobed,
            _ => Condition::Probing,
        }
    }

    /// Starts a step of the roster when it is time, or when there is news for the others.
    pub(super) fn start_turns(&mut self) {
        let Some(condition) = self.adapters.turns.is_some().then(|| self.condition()) else {
            return;
        };
        let store_is_away = self.pipeline.store_is_unreachable();
        let Some(turns) = &mut self.adapters.turns else {
            return;
        };
        turns.assessor.observe(condition, self.instant);
        let fitness = turns.assessor.fitness();
        // A replica whose pause no longer counts is ready, like any that waits.
        let paused = !self.pipeline.breaker().is_well();
        let excused = paused
            && fitness == Fitness::Well
            && (turns.excused || turns.assessor.has_rested(self.instant));
        if std::mem::replace(&mut turns.excused, excused) != excused && paused {
            let cause = (!excused).then(|| "paused".to_owned());
            self.adapters.observer.obstacle(Part::Service, cause);
        }
        let recording = self.pipeline.uncommitted() > 0 && !store_is_away;
        let busy = recording || self.pipeline.running() > 0;
        let wanted = busy || !turns.stands_aside();
        (turns.wants_name).send_if_modified(|old| std::mem::replace(old, wanted) != wanted);

        let role = match (self.epoch, *self.lease.borrow()) {
            (None, _) => Role::Standby,
            (_, Epoch::ForGood(_)) => Role::SoleByLock,
            _ if turns.shares_name => Role::Sharing,
            _ => Role::Sole,
        };
        let deferring = turns.is_deferring(self.instant);
        let report = &mut turns.report;
        let news = (report.profile.role, report.profile.fitness) != (role, fitness);
        if !turns.worker.is_idle() || !news && self.instant < turns.next_step {
            return;
        }
        // Between two ticks, so that the next one finds it due.
        turns.next_step = self.instant + TICK.min(turns.lease / 6) / 2;
        (report.profile.role, report.profile.fitness) = (role, fitness);
        report.last_id = self.pipeline.last_id();
        let queues = report.profile.queues.iter().zip(&turns.held).enumerate();
        let left = queues.filter_map(|(index, (queue, turn))| {
            turn.filter(|turn| turn.leaving && !deferring)?;
            let clear_at = self.adapters.reception.intake.left(index)?;
            Some((queue.clone(), wait_until(clear_at, self.instant)))
        });
        report.left = left.collect();
        // A connection that has gone silent must leave time to try another.
        let deadline = turns.lease.max(Duration::from_secs(3)) / 3;
        let (report, failures) = (report.clone(), turns.failures);
        turns.worker.start(async move |store| {
            if failures > 0 {
                sleep(retry_wait(failures)).await;
            }
            let agreed = timeout(deadline, agree(store, &report)).await;
            agreed.unwrap_or(Err(StoreError::Timeout(deadline)))
        });
    }

    /// Says whether a step of the roster has ended.
    pub(super) fn poll_turns(&mut self, cx: &mut Context<'_>) -> bool {
        let Some(turns) = &mut self.adapters.turns else {
            return false;
        };
        let Some(result) = turns.worker.poll(cx) else {
            return false;
        };
        turns.failures = match result {
            Ok(_) => 0,
            Err(_) => turns.failures.saturating_add(1),
        };
        // A first failure is only a connection to make anew.
        let cause = result.as_ref().err().filter(|_| turns.failures > 1);
        let cause = cause.map(|cause| format!("away: {cause}"));
        self.adapters.observer.obstacle(Part::Turns, cause);
        if let Ok(agreed) = result {
            self.follow(&agreed);
        }
        true
    }

    fn follow(&mut self, agreed: &Agreed) {
        let Some(turns) = &mut self.adapters.turns else {
            return;
        };
        turns.outranked = agreed.roster.is_outranked(&turns.report.profile);
        let until = agreed.roster.until(turns.report.token);
        let until = until.filter(|_| turns.report.profile.role != Role::SoleByLock);
        turns.expiry = until.map(|until| (until, agreed.answered + agreed.span_to(until)));
        let queues = &turns.report.profile.queues;
        let held = Vec::from_iter(queues.iter().map(|queue| turns.turn(agreed, queue)));
        let (mut gained, mut leaving) = (false, false);
        for ((queue, before), turn) in queues.iter().zip(&turns.held).zip(&held) {
            let stayed = before.is_some_and(|turn| turn.lasts(Instant::now()) && !turn.leaving);
            match turn {
                Some(turn) if turn.leaving => leaving = true,
                Some(_) if !stayed => {
                    tracing::info!(?queue, "it is this relay's turn");
                    gained = true;
                }
                None if before.is_some() => tracing::info!(?queue, "the turn has passed on"),
                _ => {}
            }
        }
        let (intake, pipeline) = (&mut self.adapters.reception.intake, &mut self.pipeline);
        intake.set_turns(&held);
        turns.held = held;
        pipeline.handle(Input::Outranked(turns.stands_aside()));
        if gained || leaving {
            let highest_id = agreed.roster.highest_id;
            pipeline.handle(Input::TurnChanged { highest_id });
        }
        if leaving && pipeline.store_is_unreachable() && pipeline.may_all_return() {
            intake.cut("it gives up its turn while the store is away");
        }
    }
}
