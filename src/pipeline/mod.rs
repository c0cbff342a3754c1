//! The core of a relay: a state machine with no I/O, clock or randomness of its own.
//!
//! A driver gives it all that has happened with [`Pipeline::handle`], calls [`Pipeline::poll`], carries
//! out the [`Output`]s, and comes back at the [`Pipeline::deadline`] or with the next input.
//!
//! Each entity with work in hand has a task. A task that needs a lock, a read or a commit adds that to
//! the next batch of its stage, which starts as soon as the last has ended. So batches are as large as
//! the load makes them, and no timer delays a lone message. Each part owns its state. Only the
//! `flow` files pass between them.

mod acks;
mod backlog;
mod batches;
mod clock;
mod commits;
mod flow;
mod io;
mod locks;
mod lookups;
mod pace;
mod parents;
mod peers;
mod reads;
mod resolver;
mod scheduler;
mod stage;
mod task;

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::fast::FixedState;

pub use io::{
    Answered, Arrival, Commit, Delivery, Dispatch, Few, Finding, Input, Item, LockRequest, Now,
    Output, Report, Settled,
};
pub use stage::retry_wait;

use crate::message::{Consumers, Key, Op, Reader};
use crate::rules::{Breaker, Context, Gate, Ids, Policy, Suspicion, Time};
use pace::Window;

/// Its order depends only on the pipeline's seed.
type Map<K, V> = std::collections::HashMap<K, V, FixedState>;

/// How often ages are checked.
pub const TICK: Duration = Duration::from_millis(250);
/// How long a stopping relay waits for the store and Redis once its requests have ended.
const LAST_WRITES: Duration = Duration::from_secs(10);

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

/// From a kind and an op. Equal for changes that can share a request.
pub type RouteOf = Box<dyn Fn(&str, Op) -> usize>;

/// What a pipeline knows of its surroundings.
pub struct Setup {
    pub settings: Settings,
    pub name: String,
    pub reader: Arc<Reader>,
    pub timeout: Duration,
    pub has_redis: bool,
    /// The kinds that can be looked up.
    pub looked_up: BTreeSet<String>,
    pub route_of: RouteOf,
    pub limits: Limits,
    /// No two relays have the same.
    pub seed: u64,
}

/// Spans that no flag sets.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    /// How long after it began a request may still be applied.
    pub longest_request: Duration,
    /// How long the broker may take to hand on a dead relay's deliveries.
    pub redelivery: Duration,
    /// How long a delivery may stay unacked. The broker's consumer timeout would return it.
    pub unacked: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            longest_request: crate::rules::LONGEST_REQUEST,
            redelivery: Duration::from_secs(120),
            unacked: Duration::from_secs(30),
        }
    }
}

/// What the rules are given.
struct Rules {
    policy: Policy,
    ids: Ids,
    reader: Arc<Reader>,
    suspicion: Suspicion,
}

impl Rules {
    fn at(&mut self, now: Time) -> Context<'_> {
        Context {
            now,
            policy: &self.policy,
            ids: &mut self.ids,
            reader: &self.reader,
            suspicion: self.suspicion,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Life {
    /// It does not have its name.
    Standby,
    /// In one unbroken stretch of having it.
    Leading { epoch: u64 },
    /// Since it was told to take nothing more or, if later, its last request ended.
    Draining { since: Instant },
}

pub struct Pipeline {
    setup: Setup,
    rules: Rules,
    clock: clock::Clock,
    life: Life,
    tasks: task::Tasks,
    acks: acks::Acks,
    locks: Option<locks::Locks>,
    reads: reads::Reads,
    commits: commits::Commits,
    parents: parents::Parents,
    scheduler: scheduler::Scheduler,
    backlog: backlog::Backlog,
    peers: peers::Peers,
    outputs: VecDeque<Output>,
}

impl Pipeline {
    pub fn new(setup: Setup, now: Now) -> Self {
        let (settings, instant) = (&setup.settings, now.instant);
        let mut random = fastrand::Rng::with_seed(setup.seed);
        let (token, hasher) = (random.u64(..), FixedState::with_seed(random.u64(..)));
        let window = || Window::new(settings.concurrency, settings.prefetch, instant);
        let locks = || locks::Locks::new(token, settings.lease, &hasher, random.fork(), instant);
        Self {
            locks: setup.has_redis.then(locks),
            rules: Rules {
                policy: settings.policy.clone(),
                ids: Ids::new(token),
                reader: setup.reader.clone(),
                suspicion: Suspicion::default(),
            },
            clock: clock::Clock::new(now, TICK.min(settings.lease / 10)),
            life: Life::Standby,
            tasks: task::Tasks::new(&hasher),
            acks: acks::Acks::new(window()),
            reads: reads::Reads::new(instant),
            commits: commits::Commits::new(instant),
            parents: parents::Parents::new(setup.looked_up.clone(), &hasher),
            scheduler: scheduler::Scheduler::new(&setup, random.fork(), instant),
            backlog: backlog::Backlog::new(window(), settings.policy.orphan_timeout),
            peers: peers::Peers::new(token, &setup, instant),
            outputs: VecDeque::new(),
            setup,
        }
    }

    /// Comes before each round of inputs.
    pub fn set_time(&mut self, now: Now) {
        self.clock.set(now);
        self.update_suspicion();
    }

    pub fn handle(&mut self, input: Input) {
        match input {
            Input::Delivered(delivery) => self.delivered(delivery),
            Input::BrokerLost { first_live_epoch } => self.broker_lost(first_live_epoch),
            Input::Intake(intake) => self.acks.note_intake(intake),
            Input::Locked(request, result) => self.locked(request, result),
            Input::Loaded(query, result) => self.loaded(query, result),
            Input::Committed(writes, result) => self.committed(writes, result),
            Input::Answered(answered) => self.answered(answered),
            Input::ListeningEnded { request, answered } => self.listening_ended(request, answered),
            Input::Connected => self.connected(),
            Input::LookedUp(key, answer) => self.looked_up(key, answer),
            Input::Swept(Finding::Present(parent)) => self.reads.look_again(&parent),
            Input::Swept(Finding::Unknown(parent)) => {
                _ = self.parents.lookups.ask(&parent, self.clock.instant())
            }
            Input::Lease(epoch) => self.lease_changed(epoch),
            Input::TurnChanged { highest_id } => {
                // What arrives from now on comes after all that former holders have stored. An
                // entity that was read before may lack their last changes.
                self.rules.ids.next(highest_id);
                self.spill_all();
            }
            Input::Outranked(outranked) => self.backlog.stand_aside(outranked),
            Input::Drain => self.drain(),
        }
    }

    /// Moves every task as far as it can go, and starts the batches that they need.
    pub fn poll(&mut self) -> impl Iterator<Item = Output> {
        if self.clock.take_tick() {
            self.tick();
        }
        if self.peers.end_wait(self.clock.instant()) {
            self.tasks.wake_where(|_| true, |_| ());
        }
        loop {
            while let Some(key) = self.tasks.next_woken() {
                self.advance(key);
            }
            self.start_commit();
            self.dispatch();
            if !self.tasks.any_woken() {
                break;
            }
        }
        // Again, as the requests that have just started may have left the service short of work.
        self.start_commit();
        self.start_locks();
        self.start_read();
        self.start_lookups();
        self.answer_broker();
        #[cfg(debug_assertions)]
        self.assert_invariants();
        self.outputs.drain(..)
    }

    /// When to poll again if no input comes.
    pub fn deadline(&self) -> Instant {
        let (now, instant) = (self.clock.time(), self.clock.instant());
        let times = [self.breaker().next_change(now), self.backlog.next_due(now)];
        let hurried = self.scheduler.is_hurried();
        let instants = [
            self.scheduler.next_start(instant),
            self.reads.next_start(hurried, instant),
            self.commits.next_start(hurried, instant),
            (self.locks.as_ref()).and_then(|locks| locks.next_start(hurried, instant)),
        ];
        let times = times
            .into_iter()
            .flatten()
            .map(|it| self.clock.instant_of(it));
        (instants.into_iter().flatten().chain(times)).fold(self.clock.next_tick(), Instant::min)
    }

    /// Whether it was told to drain, and has nothing left that is worth waiting for.
    pub fn has_drained(&self) -> bool {
        let Life::Draining { since } = self.life else {
            return false;
        };
        let unlocked = self.locks.as_ref().is_none_or(locks::Locks::is_finished);
        let left = self.peers.has_left() || self.store_is_unreachable();
        let idle = self.tasks.is_empty() && self.acks.is_answered();
        idle && unlocked && left || self.clock.instant() > since + LAST_WRITES
    }

    pub fn breaker(&self) -> &Breaker {
        self.scheduler.breaker()
    }

    /// The relay's own time, which never goes back.
    pub fn time(&self) -> Time {
        self.clock.time()
    }

    /// No arrival so far has a higher id.
    pub fn last_id(&self) -> Time {
        self.rules.ids.last().max(self.time())
    }

    pub fn running(&self) -> usize {
        self.scheduler.running()
    }

    pub fn uncommitted(&self) -> usize {
        self.commits.uncommitted()
    }

    pub fn is_draining(&self) -> bool {
        matches!(self.life, Life::Draining { .. })
    }

    pub fn store_is_unreachable(&self) -> bool {
        self.reads.is_failing() || self.commits.is_failing()
    }

    pub fn redis_is_unreachable(&self) -> bool {
        self.locks.as_ref().is_some_and(locks::Locks::is_failing)
    }

    /// Whether there are deliveries in hand, and none is near a quorum queue's delivery limit.
    pub fn may_all_return(&self) -> bool {
        self.acks.may_all_return()
    }

    /// Whether it has room for more of what the sweep finds.
    pub fn takes_findings(&self) -> bool {
        self.parents.lookups.has_room() && self.backlog.has_room()
    }

    /// Whether an entity's changes arrive in the queue's order, which must then be kept.
    fn keeps_order(&self) -> bool {
        self.rules.reader.schema().consumers == Consumers::One
    }

    fn is_leading(&self) -> bool {
        matches!(self.life, Life::Leading { .. })
    }

    fn gate(&self) -> Gate {
        let unreachable = self.store_is_unreachable() || self.redis_is_unreachable();
        match self.is_leading() && self.peers.are_known() && !unreachable {
            true => self.breaker().gate(self.time()),
            false => Gate::Shut,
        }
    }

    fn update_suspicion(&mut self) {
        self.peers.note_step(self.clock.take_steps(), self.time());
        self.rules.suspicion = self.peers.suspicion(self.time(), self.clock.instant());
    }

    fn report(&mut self, report: Report) {
        self.outputs.push_back(Output::Report(report));
    }

    fn open(&mut self, key: &Key) -> &mut task::Task {
        let (ids, now) = (&mut self.rules.ids, self.clock.time());
        self.tasks.open(key, || ids.next(now).arrived)
    }

    /// Only with few tasks, as it looks at them all.
    #[cfg(debug_assertions)]
    fn assert_invariants(&self) {
        if self.tasks.iter().len() > 64 {
            return;
        }
        let tasks = || self.tasks.iter().map(|(_, task)| task);
        let handles = tasks().map(task::Task::ack_handles).sum::<usize>();
        assert_eq!(handles + self.commits.ack_handles(), self.acks.handles());
        let sending = tasks().filter(|task| task.is_sending()).count();
        assert_eq!(sending, self.scheduler.changes_running());
        let due_rows = tasks().filter(|task| task.due_row().is_some()).count();
        assert_eq!(due_rows, self.backlog.tasks());
        assert!(self.running() <= self.setup.settings.concurrency);
        for key in self.locks.iter().flat_map(locks::Locks::keys) {
            assert!(self.tasks.get(key).is_some(), "{key} is locked for no task");
        }
    }
}
