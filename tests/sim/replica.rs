//! A relay's process: the driver of one real pipeline.

use std::collections::VecDeque;

use kinrelay::pipeline::{Delivery, Input, Now, Output, Pipeline, Report, Settled, Setup};
use kinrelay::rules::{Time, micros};
use kinrelay::store::Store;

use crate::broker::Link;
use crate::plan::{Api, LEASE, MS, TIMEOUT, span};
use crate::service::Service;
use crate::world::{DAWN, World};

pub struct Replica {
    pub host: usize,
    /// `None` once the process has ended.
    pub pipeline: Option<Pipeline>,
    pub store: Store,
    pub frozen_until: Time,
    /// When its last commit took effect. Its silence counts from then.
    pub heard_at: Time,
    /// That of its connection to the broker, or of the next while it has none.
    pub epoch: u32,
    pub connected: bool,
    pub prefetch: u16,
    pub sweep_wanted: bool,
    inbox: VecDeque<Input>,
    /// When it is next polled.
    wake: Option<Time>,
    /// The connection keeps the order of what goes either way: when the last of each arrives.
    last_delivery: Time,
    last_frame: Time,
    /// The epoch of its lease on the name, and when that was last renewed.
    lease: Option<(u64, Time)>,
    leases: u64,
}

impl World {
    pub fn start_replica(&mut self, host: usize) {
        let (id, api) = (self.replicas.len(), self.plan.api);
        let looked_up = self.plan.lookups.then(|| "category".to_owned());
        let setup = Setup {
            settings: self.plan.settings(),
            name: "shop".to_owned(),
            reader: self.reader.clone(),
            timeout: span(TIMEOUT),
            has_redis: self.plan.redis,
            looked_up: looked_up.into_iter().collect(),
            route_of: Box::new(move |kind, op| match Service::api_of(api, kind) {
                Api::Upsert if op != kinrelay::message::Op::Delete => 0,
                _ => 1 + op as usize,
            }),
            limits: self.plan.limits(),
            seed: self.random.u64(..),
        };
        self.replicas.push(Replica {
            host,
            pipeline: Some(Pipeline::new(setup, self.clocks(host))),
            store: self.store.another(),
            frozen_until: 0,
            heard_at: self.now,
            epoch: 0,
            connected: false,
            prefetch: 0,
            sweep_wanted: false,
            inbox: VecDeque::new(),
            wake: None,
            last_delivery: 0,
            last_frame: 0,
            lease: None,
            leases: 0,
        });
        self.trace.everyone(self.now, format!("r{id} starts"));
        self.connect(id);
        self.sweep(id, 0);
    }

    pub fn clocks(&self, host: usize) -> Now {
        Now {
            wall: DAWN + self.now + self.faults.clock_offsets[host],
            instant: self.origin + span(self.now),
        }
    }

    pub fn is_alive(&self, id: usize) -> bool {
        self.replicas[id].pipeline.is_some()
    }

    /// Has `action` happen inside the process: after `delay` and any freeze, and never if it ends.
    pub fn inside(&mut self, id: usize, delay: Time, action: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, move |world| {
            let frozen = world.replicas[id].frozen_until - world.now;
            match world.is_alive(id) {
                true if frozen > 0 => {
                    // What has piled up is seen in any order. Boxed, or the type would be endless.
                    let action: Box<dyn FnOnce(&mut Self)> = Box::new(action);
                    let delay = frozen + world.random.i64(0..MS);
                    world.inside(id, delay, action);
                }
                true => action(world),
                false => {}
            }
        });
    }

    pub fn tell(&mut self, id: usize, input: Input) {
        if self.is_alive(id) {
            self.replicas[id].inbox.push_back(input);
            // Inputs that come close together share a poll.
            let at = self.now + self.random.i64(0..300);
            self.wake(id, at);
        }
    }

    fn wake(&mut self, id: usize, at: Time) {
        if self.replicas[id].wake.is_none_or(|planned| at < planned) {
            self.replicas[id].wake = Some(at);
            self.inside(id, at - self.now, move |world| {
                if world.replicas[id].wake == Some(at) {
                    world.replicas[id].wake = None;
                    world.step(id);
                }
            });
        }
    }

    fn step(&mut self, id: usize) {
        let (lease, now) = (self.renew_lease(id), self.clocks(self.replicas[id].host));
        let replica = &mut self.replicas[id];
        let pipeline = replica.pipeline.as_mut().unwrap();
        pipeline.set_time(now);
        for input in lease.into_iter().chain(replica.inbox.drain(..)) {
            pipeline.handle(input);
        }
        let outputs = Vec::from_iter(pipeline.poll());
        let (deadline, drained) = (pipeline.deadline(), pipeline.has_drained());
        outputs.into_iter().for_each(|it| self.carry_out(id, it));
        if drained {
            self.trace.everyone(self.now, format!("r{id} has stopped"));
            // It closes its connection after its last acks.
            return self.end_replica(id, self.replicas[id].last_frame - self.now);
        }
        self.wake(id, micros(deadline - self.origin).max(self.now) + 1);
    }

    /// Without Redis the name is held by a lock on the store's file, which never lapses.
    fn renew_lease(&mut self, id: usize) -> Option<Input> {
        let (now, replica) = (self.now, &mut self.replicas[id]);
        let reachable = self.faults.can_renew(replica.host, now);
        match replica.lease {
            Some(_) if !self.plan.redis => return None,
            Some((_, at)) if now >= at + LEASE * 4 / 5 => replica.lease = None,
            Some((epoch, at)) => {
                if reachable && now >= at + LEASE / 4 {
                    replica.lease = Some((epoch, now));
                }
                return None;
            }
            None if reachable => {
                replica.leases += 1;
                replica.lease = Some((replica.leases, now));
            }
            None => return None,
        }
        let epoch = replica.lease.map(|(epoch, _)| epoch);
        let text = format!("r{id} has lease {epoch:?}");
        match epoch {
            Some(1) => self.trace.detail(now, text),
            _ => self.trace.everyone(now, text),
        }
        Some(Input::Lease(epoch))
    }

    /// The broker notices after `unnoticed`, and another process takes its place.
    pub fn end_replica(&mut self, id: usize, unnoticed: Time) {
        self.replicas[id].pipeline = None;
        let (link, host) = (self.link(id), self.replicas[id].host);
        self.after(unnoticed, move |world| world.broker.close(link));
        let longest = [20 * MS, LEASE * 3 / 2][self.random.usize(..2)];
        let pause = self.random.i64(MS..longest);
        self.faults.last_until(self.now + pause.max(unnoticed));
        self.after(pause, move |world| world.start_replica(host));
    }

    fn carry_out(&mut self, id: usize, output: Output) {
        match output {
            Output::Lock(request) => self.lock(id, request),
            Output::Load(query) => self.load(id, query),
            Output::Commit(commit) => self.commit(id, commit),
            Output::Send(dispatch) => self.send(id, dispatch),
            Output::ConnectProbe { failures } => self.probe(id, failures),
            Output::LookUp(key) => self.look_up(id, key),
            Output::SetPrefetch(prefetch) => {
                self.replicas[id].prefetch = prefetch;
                let (link, text) = (self.link(id), format!("r{id} sets prefetch {prefetch}"));
                self.trace.detail(self.now, text);
                self.tell_broker(id, move |world| world.broker.set_prefetch(link, prefetch));
            }
            Output::Settle(Settled { acks, nacks, .. }) => self.tell_broker(id, move |world| {
                for tag in acks {
                    if let Some(message) = world.broker.ack(id, tag) {
                        world.check_ack(id, message);
                    }
                }
                nacks.into_iter().for_each(|tag| world.broker.nack(id, tag));
            }),
            Output::Sweep => self.replicas[id].sweep_wanted = true,
            Output::Report(report) => {
                let (key, what) = match report {
                    Report::Nacked(key) => (key, "nacks"),
                    Report::LockLost(key) => (key, "finds its lock lost"),
                    Report::RaceLost(key) => (key, "has lost a race"),
                    _ => return,
                };
                self.trace.entity(self.now, &key, format!("r{id} {what}"));
            }
        }
    }

    pub fn link(&self, id: usize) -> Link {
        (id, self.replicas[id].epoch)
    }

    pub fn connect(&mut self, id: usize) {
        let link = self.link(id);
        self.broker.connect(link, self.replicas[id].prefetch);
        self.replicas[id].connected = true;
        self.tell_intake(id);
    }

    pub fn tell_intake(&mut self, id: usize) {
        let load = kinrelay::broker::Load {
            disconnected: !self.replicas[id].connected,
            ..Default::default()
        };
        self.tell(id, Input::Intake(load));
    }

    fn tell_broker(&mut self, id: usize, frame: impl FnOnce(&mut Self) + 'static) {
        let at = (self.now + self.hop()).max(self.replicas[id].last_frame);
        self.replicas[id].last_frame = at;
        self.at(at, frame);
    }

    pub fn deliver(&mut self) {
        while let Some((id, tag, message)) = self.broker.deliver(&mut self.random) {
            let at = (self.now + self.hop()).max(self.replicas[id].last_delivery);
            self.replicas[id].last_delivery = at;
            let message = &self.broker.messages[message];
            let (changes, returns) = (self.reader.read(message.envelope.clone()), message.returns);
            for change in &changes {
                let (op, body) = (change.facts.op.as_str(), crate::target::label(change));
                let again = if returns > 0 { " again" } else { "" };
                let text = format!("r{id} is delivered {op} {body}{again}");
                self.trace.entity(self.now, &change.key, text);
            }
            let delivery = Delivery {
                tag,
                redelivered: returns > 0,
                returns,
                received: self.origin + span(at),
                changes: changes.into(),
                weight: 0,
            };
            self.at(at, move |world| world.tell(id, Input::Delivered(delivery)));
        }
    }
}
