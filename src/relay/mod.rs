//! The pipeline, which is one task that never waits for any one thing.
//!
//! ```text
//! broker ─▶ reception ─▶ arrive ─▶ lanes ─▶ leases ─▶ reads ─▶ judge ─▶ deliver ─▶ settle ─▶ ack
//!                                    ▲                                                │
//!                                    └───── backlog: due rows and woken orphans ◀─────┘
//! ```
//!
//! Each entity with work in hand has a lane. A lane that needs something from outside (a lock,
//! a read, a request, a commit) adds that to the next batch of its stage, and moves on when the
//! batch returns. A stage starts its next batch as soon as it is idle, unless the service has a
//! queue of work anyway. So batches are as large as the load makes them, and no timer delays a lone
//! message.

mod arrive;
mod aside;
mod asks;
mod backlog;
mod courier;
mod deliver;
mod gather;
mod judge;
mod lane;
mod leases;
mod pace;
mod parents;
mod reads;
mod reception;
mod resend;
mod settle;
mod stage;
mod start;
mod tenure;
mod turns;
mod upkeep;
mod version_sources;

use std::cell::Cell;
use std::collections::{BTreeSet, VecDeque};
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use tokio::sync::{mpsc, watch};
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

pub use start::{Parts, run};

use crate::clock::now;
use crate::message::Key;
use crate::observe::{Observer, Part};
use crate::rules::{Breaker, Gate, Policy, Time, micros};
use lane::Lane;

#[derive(Debug, Clone)]
pub struct Settings {
    pub policy: Policy,
    pub concurrency: usize,
    /// Requests a second.
    pub rate: Option<f64>,
    /// Fixes what otherwise follows the service's pace.
    pub prefetch: Option<u16>,
    /// How long delivered messages are kept, where the policy keeps them and not for ever.
    pub journal_for: Option<Duration>,
    pub lease: Duration,
    /// Kinds whose missing parents get placeholders.
    pub placeholders: BTreeSet<String>,
    /// Kinds that are looked up before a create.
    pub skip_existing: BTreeSet<String>,
}

/// How often ages are checked, and the store is asked what others have made due.
const TICK: Duration = Duration::from_millis(250);
/// How long a stopping relay waits for the store and Redis once its requests have ended.
const LAST_WRITES: Duration = Duration::from_secs(10);

struct Relay {
    settings: Settings,
    name: String,
    rules: judge::Rules,
    observer: Arc<Observer>,

    /// Both clocks, as of the start of this turn of the loop.
    now: Time,
    instant: Instant,

    timer: Pin<Box<Sleep>>,
    next_tick: Instant,

    reception: reception::Reception,
    shares: arrive::Shares,
    lanes: HashMap<Key, Box<Lane>>,
    /// Lanes for which something has changed.
    stirred: VecDeque<Key>,
    leases: Option<leases::Leases>,
    reads: reads::Reads,
    parents: parents::Parents,
    asks: asks::Asks,
    gatherings: gather::Gatherings,
    requests: deliver::Requests,
    breaker: Breaker,
    /// When the service last accepted anything, for the upkeep.
    well_at: Rc<Cell<Time>>,
    commits: settle::Commits,
    backlog: backlog::Backlog,

    tenure: watch::Receiver<tenure::Term>,
    /// The term in which the lanes' entities were read.
    term: Option<u64>,
    /// Under `--consumers one`.
    turns: Option<turns::Turns>,
    findings: mpsc::Receiver<upkeep::Finding>,
    /// When the relay was told to take nothing more or, if later, its last request ended.
    draining: Option<Instant>,
}

impl Relay {
    /// Returns once `drain` is cancelled and all that was started has been settled.
    async fn serve(&mut self, drain: &CancellationToken) {
        let mut drain = std::pin::pin!(drain.cancelled());
        let turns = poll_fn(|cx| {
            if self.draining.is_none() && drain.as_mut().poll(cx).is_ready() {
                self.draining = Some(Instant::now());
                self.shed_all();
            }
            self.turn(cx)
        });
        // Each turn is bounded, and ends in the runtime. Its budget would only cut a round of requests short.
        tokio::task::coop::unconstrained(turns).await;
    }

    /// Takes in all that has happened, moves the lanes, and starts the batches that they need.
    fn turn(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let before = self.now;
        (self.now, self.instant) = (now(), Instant::now());
        if self.now < before - micros(Duration::from_secs(1)) {
            // The clock has been set back, and a pause would last that much longer.
            self.breaker = Breaker::default();
        }
        self.check_tenure();
        self.check_connection();
        self.tick();

        self.poll_work(cx);
        self.poll_findings(cx);
        self.poll_deliveries(cx);

        loop {
            while let Some(key) = self.stirred.pop_front() {
                self.advance(key);
            }
            self.start_commit();
            self.dispatch();
            if self.stirred.is_empty() {
                break;
            }
        }

        // Again, as the requests that have just started may have left the service short of work.
        self.start_commit();
        self.start_leases();
        self.start_read();
        self.start_asks();
        self.start_turns();
        self.answer_broker();

        if self.has_drained() {
            return Poll::Ready(());
        }
        // What has just been started needs its first poll. If that ends something, the next turn
        // comes through the runtime, so that the connections' tasks run in between.
        if self.poll_work(cx) || self.poll_timer(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Says whether any stage, request or lookup has ended.
    fn poll_work(&mut self, cx: &mut Context<'_>) -> bool {
        self.poll_commit(cx)
            | self.poll_requests(cx)
            | self.poll_leases(cx)
            | self.poll_read(cx)
            | self.poll_asks(cx)
            | self.poll_turns(cx)
    }

    fn tick(&mut self) {
        if self.instant < self.next_tick {
            return;
        }
        self.next_tick = self.instant + TICK.min(self.settings.lease / 6);
        self.renew_leases();
        self.shed_overdue();
        self.tick_asks();
        self.backlog.tick(self.instant);
        let shared = self.leases.is_some() && !self.keeps_order();
        self.shares
            .window
            .tick(self.instant, self.shares.deliveries(), shared);
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let times = [
            self.breaker.next_change(self.now),
            self.backlog.next_due(self.now),
        ];
        let waits = times
            .into_iter()
            .flatten()
            .map(|at| Duration::from_micros((at - self.now).max(0) as u64));
        let instants = waits
            .map(|wait| self.instant + wait)
            .chain(self.requests.next_start(self.instant))
            .chain(self.leases.as_ref().and_then(leases::Leases::next_retry));
        let stages = [
            self.reads.stage.next_due(self.instant),
            self.commits.stage.next_due(self.instant),
            (self.leases.as_ref()).and_then(|leases| leases.next_due(self.instant)),
        ];
        let held_back = stages.into_iter().flatten().filter(|_| !self.is_hurried());
        let deadline = instants
            .chain(held_back)
            .fold(self.next_tick, Instant::min)
            .into();
        // Moving a timer takes a lock, so it is left alone where it will ring early enough.
        if self.timer.is_elapsed() || deadline + Duration::from_millis(1) < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.as_mut().poll(cx)
    }

    /// What was read in one term says nothing of the next, as another relay may have run between.
    fn check_tenure(&mut self) {
        let term = self.tenure.borrow().at(self.instant);
        if self.term != term {
            self.term = term;
            self.shed_all();
            self.backlog.hurry_sweep();
        }
    }

    /// Whether nothing but the service's health bears on taking up work.
    fn is_working(&self) -> bool {
        let away = self.store_is_away() || self.redis_is_away();
        self.draining.is_none() && self.term.is_some() && !away
    }

    fn redis_is_away(&self) -> bool {
        self.leases.as_ref().is_some_and(leases::Leases::is_away)
    }

    /// Whether an entity's changes arrive in the queue's order, which must then be kept.
    fn keeps_order(&self) -> bool {
        self.turns.is_some()
    }

    fn store_is_away(&self) -> bool {
        self.reads.stage.is_failing() || self.commits.stage.is_failing()
    }

    fn gate(&self) -> Gate {
        if self.is_working() {
            self.breaker.gate(self.now)
        } else {
            Gate::Shut
        }
    }

    fn has_drained(&mut self) -> bool {
        let Some(since) = &mut self.draining else {
            return false;
        };
        if self.requests.running() > 0 {
            *since = self.instant;
        }
        let unlocked = self.leases.as_ref().is_none_or(leases::Leases::is_finished);
        let idle = self.lanes.is_empty() && self.reception.intake.is_answered();
        idle && unlocked || self.instant > *since + LAST_WRITES
    }

    /// Reports on a stage's batch. A first failure is only a connection to make anew.
    fn report<T>(&self, part: Part, failing: bool, result: &Result<T, impl std::fmt::Display>) {
        let cause = result.as_ref().err().filter(|_| failing);
        self.observer
            .obstacle(part, cause.map(|cause| format!("away: {cause}")));
    }
}
