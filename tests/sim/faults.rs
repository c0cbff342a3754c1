//! What goes wrong, and when.

use std::collections::BTreeMap;

use kinrelay::pipeline::Input;
use kinrelay::rules::Time;

use crate::plan::{Fault, LEASE, MS, Plan, REDELIVERY, SECOND, TRAFFIC};
use crate::world::World;

/// No fault begins after this.
const CALM: Time = TRAFFIC + SECOND;

#[derive(Debug, Clone, Copy)]
pub enum Server {
    Store,
    Redis,
    Service,
}

impl Server {
    pub fn errors(self) -> Fault {
        match self {
            Self::Store => Fault::StoreErrors,
            Self::Redis => Fault::RedisErrors,
            Self::Service => Fault::ServiceErrors,
        }
    }
}

pub struct Faults {
    /// For each host.
    pub clock_offsets: Vec<Time>,
    /// For each host, until when it cannot reach each [`Server`].
    outages: Vec<[Time; 3]>,
    /// Faults wait for a request, as one that falls on an idle relay shows little.
    due: Vec<Fault>,
    /// A fault, its victim, and the number of events before it falls.
    armed: Option<(Fault, usize, u32)>,
    /// For a replica, a time: its requests that were running then are slow to be applied.
    pub stalls: BTreeMap<usize, Time>,
    /// When the last fault ends.
    pub over: Time,
}

impl Faults {
    pub fn new(plan: &Plan) -> Self {
        Self {
            clock_offsets: vec![0; plan.replicas],
            outages: vec![[0; 3]; plan.replicas],
            due: Vec::new(),
            armed: None,
            stalls: BTreeMap::new(),
            over: CALM,
        }
    }

    pub fn last_until(&mut self, time: Time) {
        self.over = self.over.max(time);
    }

    pub fn can_renew(&self, host: usize, now: Time) -> bool {
        let [store, redis, _] = self.outages[host];
        now >= store.max(redis)
    }
}

impl World {
    pub fn plan_faults(&mut self) {
        for fault in self.plan.faults.clone() {
            let times = match fault {
                Fault::ClockSkew => {
                    let most = [50 * MS, 5 * SECOND, 3600 * SECOND][self.random.usize(..3)];
                    (self.faults.clock_offsets).fill_with(|| self.random.i64(-most..most));
                    let text = format!("clocks are off by {:?} µs", self.faults.clock_offsets);
                    self.trace.everyone(0, text);
                    0
                }
                // These strike single calls.
                Fault::RedisErrors | Fault::StoreErrors | Fault::SlowCalls => 0,
                Fault::LateRequests | Fault::LostAnswers | Fault::ServiceErrors => 0,
                Fault::LostLock | Fault::Operator => self.random.u8(2..10),
                _ => self.random.u8(1..4),
            };
            for _ in 0..times {
                let at = self.random.i64(0..TRAFFIC);
                self.at(at, move |world| world.faults.due.push(fault));
            }
        }
    }

    /// Whether a fault of single calls strikes this one, as it does one in `calls`.
    pub fn strikes(&mut self, fault: Fault, calls: u32) -> bool {
        self.now < CALM && self.plan.has(fault) && self.random.u32(..calls) == 0
    }

    pub fn is_down(&self, server: Server, id: usize) -> bool {
        self.now < self.faults.outages[self.replicas[id].host][server as usize]
    }

    pub fn arm_fault(&mut self, id: usize) {
        if self.faults.armed.is_none() && !self.faults.due.is_empty() && self.random.bool() {
            let events = [4, 16, 64][self.random.usize(..3)];
            self.faults.armed = Some((self.faults.due.remove(0), id, self.random.u32(..events)));
        }
    }

    pub fn count_down_to_fault(&mut self) {
        match self.faults.armed.take() {
            Some((fault, id, 0)) if self.now < CALM && self.is_alive(id) => self.inject(fault, id),
            Some((fault, id, left @ 1..)) => self.faults.armed = Some((fault, id, left - 1)),
            _ => {}
        }
    }

    fn inject(&mut self, fault: Fault, id: usize) {
        let longest = [LEASE / 8, LEASE, 2 * LEASE][self.random.usize(..3)];
        let (length, host) = (self.random.i64(MS..longest), self.replicas[id].host);
        let mut detail = String::new();
        // Left to chance, the two would seldom meet.
        if !self.plan.is_harmless() && self.random.bool() {
            self.faults.stalls.insert(id, self.now);
        }
        match fault {
            Fault::Crash => {
                let longest = [MS, SECOND, REDELIVERY / 2][self.random.usize(..3)];
                let unnoticed = self.random.i64(0..longest);
                self.end_replica(id, unnoticed);
            }
            Fault::Freeze => {
                let until = self.replicas[id].frozen_until.max(self.now + length);
                self.replicas[id].frozen_until = until;
                self.faults.last_until(until);
                detail = format!(" for {} ms", length / MS);
                // The broker misses its heartbeats.
                if length > LEASE {
                    self.after(LEASE, move |world| world.disconnect(id));
                }
            }
            Fault::Stop => self.tell(id, Input::Drain),
            Fault::Disconnect => self.disconnect(id),
            Fault::LostLock => {
                if let Some(key) = self.redis.lose_one(&mut self.random) {
                    let text = "Redis loses its lock".to_owned();
                    self.trace.entity(self.now, &key, text);
                }
                return;
            }
            Fault::EmptiedLocks => self.redis.empty(),
            Fault::Failover => self.redis.fail_over(self.replicas.len(), &mut self.random),
            Fault::StoreOutage => detail = self.cut_off(Server::Store, host, length),
            Fault::RedisOutage if !self.plan.redis => return,
            Fault::RedisOutage => detail = self.cut_off(Server::Redis, host, length),
            Fault::ServiceOutage => detail = self.cut_off(Server::Service, host, length),
            Fault::ClockBack | Fault::ClockForward => {
                let step = length * [1, 1000][self.random.usize(..2)];
                let sign = if fault == Fault::ClockBack { -1 } else { 1 };
                self.faults.clock_offsets[host] += sign * step;
                detail = format!(" by {} ms", step / MS);
            }
            Fault::Operator => return self.operate(),
            _ => unreachable!("{fault:?} has no moment"),
        }
        let text = format!("FAULT {fault:?} at r{id}{detail}");
        self.trace.everyone(self.now, text);
    }

    fn cut_off(&mut self, server: Server, host: usize, length: Time) -> String {
        let (all, until) = (self.random.bool(), self.now + length);
        for (other, outages) in self.faults.outages.iter_mut().enumerate() {
            if all || other == host {
                outages[server as usize] = outages[server as usize].max(until);
            }
        }
        self.faults.last_until(until);
        let others = if all { " and all others" } else { "" };
        format!("{others} for {} ms", length / MS)
    }

    /// The broker takes the deliveries back at once, and the relay learns of it later.
    fn disconnect(&mut self, id: usize) {
        if !std::mem::take(&mut self.replicas[id].connected) {
            return;
        }
        self.broker.close(self.link(id));
        let text = format!("the broker drops r{id}");
        self.trace.everyone(self.now, text);
        let (unnoticed, away) = (
            self.random.i64(0..100 * MS),
            self.random.i64(20 * MS..SECOND),
        );
        self.faults.last_until(self.now + unnoticed + away);
        self.inside(id, unnoticed, move |world| {
            world.replicas[id].epoch += 1;
            let first_live_epoch = world.replicas[id].epoch;
            world.tell(id, Input::BrokerLost { first_live_epoch });
            world.tell_intake(id);
            world.inside(id, away, move |world| world.connect(id));
        });
    }
}
