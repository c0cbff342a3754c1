//! All the parts of a run, and the one queue of events that moves them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use fastrand::Rng;
use futures_util::FutureExt;
use kinrelay::message::Reader;
use kinrelay::rules::Time;
use kinrelay::store::{self, Location, Memory, Store};

use crate::broker::Broker;
use crate::checker::{Checker, Failure};
use crate::faults::Faults;
use crate::history::History;
use crate::plan::{MS, Plan, Stream};
use crate::redis::Redis;
use crate::replica::Replica;
use crate::service::Service;
use crate::trace::Trace;

/// The time of day at which a run begins.
pub const DAWN: Time = 1_800_000_000_000_000;

type Event = Box<dyn FnOnce(&mut World)>;

pub struct World {
    pub plan: Plan,
    pub history: History,
    pub random: Rng,
    /// Since the run began.
    pub now: Time,
    /// Only differences from it reach a result.
    pub origin: Instant,
    pub reader: Arc<Reader>,
    /// Every process that has run, in the order of their starts.
    pub replicas: Vec<Replica>,
    pub broker: Broker,
    pub redis: Redis,
    pub store: Store,
    pub service: Service,
    pub faults: Faults,
    pub checker: Checker,
    pub trace: Trace,
    events: BTreeMap<(Time, u64), Event>,
    scheduled: u64,
}

/// The result of a call to the store, which in memory never waits.
pub fn at_once<T>(call: impl Future<Output = store::Result<T>>) -> T {
    call.now_or_never().expect("the store waits").unwrap()
}

impl World {
    pub fn new(plan: Plan, mut random: Rng) -> Self {
        let history = History::new(&plan, random.fork());
        let settings = store::Settings {
            location: Location::Memory(Memory::new().unwrap()),
            name: "shop".to_owned(),
        };
        Self {
            now: 0,
            origin: Instant::now(),
            reader: Arc::new(plan.reader()),
            replicas: Vec::new(),
            broker: Broker::new(plan.stream == Stream::Ordered),
            redis: Redis::default(),
            store: at_once(Store::open(settings)),
            service: Service::new(plan.api, plan.honours_keys, history.existing.clone()),
            faults: Faults::new(&plan),
            checker: Checker::default(),
            trace: Trace::default(),
            events: BTreeMap::new(),
            scheduled: 0,
            plan,
            history,
            random,
        }
    }

    pub fn run(&mut self) -> Result<(), Failure> {
        for (at, envelope) in std::mem::take(&mut self.history.messages) {
            self.at(at, |world| world.broker.publish(envelope));
        }
        (0..self.plan.replicas).for_each(|host| self.start_replica(host));
        self.plan_faults();
        self.watch_for_rest();
        loop {
            let ((at, _), event) = self.events.pop_first().expect("the checker has an event");
            self.now = at;
            event(self);
            self.deliver();
            self.count_down_to_fault();
            if let Some(verdict) = self.checker.verdict(self.scheduled) {
                return verdict;
            }
        }
    }

    /// Events of one time happen in the order of these calls.
    pub fn at(&mut self, time: Time, event: impl FnOnce(&mut Self) + 'static) {
        self.scheduled += 1;
        let place = (time.max(self.now), self.scheduled);
        self.events.insert(place, Box::new(event));
    }

    pub fn after(&mut self, delay: Time, event: impl FnOnce(&mut Self) + 'static) {
        self.at(self.now + delay, event);
    }

    /// One way across a healthy network.
    pub fn hop(&mut self) -> Time {
        let longest = if self.random.u8(..10) == 0 { 15 } else { 2 };
        self.random.i64(50..longest * MS)
    }
}
