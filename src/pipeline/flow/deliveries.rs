//! Deliveries in, acks out, and what makes the relay let go of them.

use std::time::Duration;

use crate::message::{Key, Origin};
use crate::pipeline::acks::MANY_RETURNS;
use crate::pipeline::commits::Cargo;
use crate::pipeline::task::{Spill, Task};
use crate::pipeline::{Arrival, Delivery, Life, Output, Pipeline, Report};
use crate::rules::{Entry, Gate, Write, micros};

/// While the broker's socket is not being read, for want of memory.
const UNACKED_WHEN_FULL: Duration = Duration::from_secs(5);
const CONTENDED_FOR: Duration = Duration::from_millis(250);

impl Pipeline {
    pub(in crate::pipeline) fn delivered(&mut self, delivery: Delivery) {
        let Some(handle) = self.acks.open(&delivery) else {
            return;
        };
        let stalled = delivery.returns >= MANY_RETURNS || !self.is_leading();
        let mut batch = None;
        for change in delivery.changes {
            let anonymous = change.key.is_anonymous();
            let (key, mut entry) = Entry::of(change, self.rules.ids.next(self.time()));
            entry.redelivered = delivery.redelivered;
            if let (Origin::Batch, Some(message)) = (&entry.facts.origin, &entry.message) {
                // A delivery may hold several messages, and a request has the envelope of one.
                batch.take_if(|(_, first)| !message.shares_envelope(first));
                let batch = batch.get_or_insert_with(|| (entry.id, message.clone())).0;
                entry.batch = Some(batch);
                self.scheduler
                    .batches
                    .expect(batch, &key, self.clock.instant());
            }
            let (entry, handle) = (Box::new(entry), Some(handle));
            let task = self.open(&key);
            task.push(Arrival { entry, handle }, anonymous);
            if stalled {
                task.want_spill(Spill::Stalled);
            }
        }
    }

    pub(in crate::pipeline) fn broker_lost(&mut self, first_live_epoch: u32) {
        self.acks.lose_before(first_live_epoch);
        self.tasks
            .wake_where(|task| task.oldest_delivery().is_some(), |_| ());
        if self.keeps_order() {
            self.commits.drop_lost_spills(&self.acks);
        }
    }

    /// What was read under one lease says nothing of the next, as another relay may have run between.
    pub(in crate::pipeline) fn lease_changed(&mut self, epoch: Option<u64>) {
        if !self.is_draining() {
            self.life = epoch.map_or(Life::Standby, |epoch| Life::Leading { epoch });
        }
        for (key, _) in self.tasks.iter().filter(|(_, task)| task.is_unrecorded()) {
            self.peers.expose(key);
        }
        self.peers.start_over(self.clock.instant());
        self.update_suspicion();
        self.spill_all();
        self.outputs.push_back(Output::Sweep);
    }

    pub(in crate::pipeline) fn drain(&mut self) {
        let since = self.clock.instant();
        self.life = Life::Draining { since };
        self.spill_all();
    }

    /// A request that is running ends as usual, and then its task spills.
    pub(in crate::pipeline) fn spill_all(&mut self) {
        self.tasks
            .wake_where(|_| true, |task| task.want_spill(Spill::Stalled));
    }

    pub(in crate::pipeline) fn tick(&mut self) {
        let (now, intake) = (self.clock.instant(), self.acks.intake());
        let longest = match intake.full {
            true => UNACKED_WHEN_FULL,
            false => self.setup.limits.unacked,
        };
        let is_overdue = |task: &Task| task.oldest_delivery().is_some_and(|at| now >= at + longest);
        self.tasks
            .wake_where(is_overdue, |task| task.want_spill(Spill::Overdue));
        self.locks.iter_mut().for_each(|locks| locks.tick());
        for slow in self.parents.lookups.tick(now) {
            self.release_waiters(&slow);
        }
        self.backlog.tick(now);
        self.acks
            .tick(now, self.locks.is_some() && !self.keeps_order());
        // With no traffic a pause never ends, but a probe that stays open shows that the queue is empty.
        let consumes = matches!(self.gate(), Gate::Open | Gate::Probe { fresh: true, .. });
        if !consumes || intake.disconnected {
            self.peers.note_pause(self.time());
        }
    }

    /// Gives a task's arrivals back to the queue where that is safe, and otherwise to the store.
    pub(super) fn spill(&mut self, key: &Key, task: &mut Task, why: Spill) {
        let sending = task.is_sending();
        // In the store, only a lock keeps other replicas from an event whose request runs.
        let locks = self
            .locks
            .as_mut()
            .filter(|_| sending && task.is_anonymous());
        if locks.is_some_and(|locks| !locks.acquire(key, true)) {
            return;
        }
        let arrivals = task.spill();
        // Some queues return a message to their back, so a stop keeps the order of an entity's changes
        // by storing them.
        let wanted = why == Spill::Contended || self.is_draining() && key.is_event();
        let may_return = wanted && !sending && !self.keeps_order();
        let returns = |it: &Arrival| may_return && it.handle.is_some_and(|it| it.returnable);
        if arrivals.iter().all(returns) {
            for handle in arrivals.iter().filter_map(|arrival| arrival.handle) {
                if why == Spill::Contended {
                    self.report(Report::Nacked(key.clone()));
                }
                self.acks.nack(handle);
            }
            return task.spilled();
        }
        let wait = if why == Spill::Contended {
            micros(CONTENDED_FOR)
        } else {
            0
        };
        let entries = arrivals.iter().map(|arrival| (*arrival.entry).clone());
        let write = Write::deferring(key, entries, self.time() + wait);
        let cargo = Cargo {
            arrivals,
            is_spill: true,
            ..Cargo::default()
        };
        self.commits.push(write, cargo);
    }

    pub(in crate::pipeline) fn answer_broker(&mut self) {
        let (gate, starved) = (self.gate(), self.scheduler.is_starved());
        let prefetch = self.acks.next_prefetch(gate, starved, self.clock.instant());
        self.outputs.extend(prefetch.map(Output::SetPrefetch));
        self.outputs
            .extend(self.acks.take_settled().map(Output::Settle));
    }
}
