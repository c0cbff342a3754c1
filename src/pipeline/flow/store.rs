//! Reads and commits, and what follows from them: acks, wake-ups, second looks.

use crate::message::Key;
use crate::observe::Part;
use crate::pipeline::backlog::DueRow;
use crate::pipeline::commits::Cargo;
use crate::pipeline::task::{Recorded, Task};
use crate::pipeline::{Commit, Output, Pipeline, Report};
use crate::rules::{Standing, Write, micros};
use crate::store::{Found, Query, Stored};

impl Pipeline {
    pub(in crate::pipeline) fn start_read(&mut self) {
        let now = self.clock.instant();
        if !self.reads.is_due(self.scheduler.is_hurried(), now) {
            return;
        }
        let query = self.reads.retry(now).or_else(|| {
            self.parents.purge(now);
            let (gate, starved) = (self.gate(), self.scheduler.is_starved());
            let pages = self
                .backlog
                .next_pages(gate, starved, self.clock.time(), now);
            let busy = !pages.is_empty() || self.reads.has_waiters();
            let peers = self.is_leading() && self.peers.wants_read(busy, now);
            let at = self.rules.ids.next(self.time()).arrived;
            self.reads.start(pages, peers, at, now)
        });
        self.outputs.extend(query.map(Output::Load));
    }

    pub(in crate::pipeline) fn loaded(&mut self, query: Query, result: Result<Found, String>) {
        let now = self.clock.instant();
        let mut found = match result {
            Ok(found) => found,
            Err(cause) => {
                self.reads.failed(query, now);
                return self.report_stage(Part::Reads, self.reads.is_failing(), Some(cause));
            }
        };
        let (batch, began) = self.reads.succeeded(now);
        self.report_stage(Part::Reads, false, None);
        if query.peers {
            let adopted = self
                .peers
                .observe(found.peers.split_off(0), began, self.time(), now);
            self.clock.reach(adopted.time);
            self.update_suspicion();
            adopted
                .wakes
                .iter()
                .for_each(|it| self.reads.look_again(it));
            self.outputs.extend(adopted.sweep.then_some(Output::Sweep));
            adopted
                .dead
                .into_iter()
                .for_each(|it| self.report(Report::PeerDead(it)));
        }
        for parent in &query.parents {
            self.parents
                .note(parent, found.standing(parent), batch.at, now);
        }
        for parent in batch.second_looks {
            if found.standing(&parent).is_present() {
                self.wake_orphans(parent);
            }
        }
        for waiter in &batch.waiters {
            let Some(task) = self.tasks.wake(&waiter.key) else {
                continue;
            };
            let cx = &mut self.rules.at(self.clock.time());
            if let Some((write, cargo)) =
                task.loaded(waiter, (&query, &mut found), &mut self.acks, cx)
            {
                self.save_in_place(write, cargo);
            }
        }
        for (stored, parent) in self.backlog.take_pages(query.pages, found.pages) {
            self.take_up(stored, parent);
        }
    }

    /// Has the entity's task look at a stored entry. `parent` is the one whose arrival calls for that.
    fn take_up(&mut self, Stored { key, entry }: Stored, parent: Option<Key>) {
        if !self.is_leading() {
            return self.backlog.miss(parent);
        }
        if let Some(batch) = entry.batch {
            self.scheduler
                .batches
                .expect(batch, &key, self.clock.instant());
        }
        let Some(task) = self.tasks.wake(&key) else {
            let row = DueRow::of(&entry, parent);
            self.backlog.started(&row);
            return self.open(&key).start_for(row);
        };
        if task.entity().is_some_and(|entity| !entity.has(entry.id)) {
            task.invalidate();
        }
        // The task may yet spill or have read the parent too early, and the wake-up would go with it.
        self.backlog.miss(parent);
    }

    pub(super) fn wake_orphans(&mut self, parent: Key) {
        if !self.backlog.wake(parent) {
            self.outputs.push_back(Output::Sweep);
        }
    }

    /// Commits the write of a task that is not among the others, or settles it now if it is empty.
    pub(super) fn save(&mut self, task: &mut Task, write: Write, cargo: Cargo) {
        if !write.is_empty() {
            return self.commits.push(write, cargo);
        }
        let recorded = task.committed(&write);
        self.settle(write, cargo, recorded);
    }

    pub(super) fn save_in_place(&mut self, write: Write, cargo: Cargo) {
        match write.is_empty() {
            true => self.write_ended(write, cargo, true),
            false => self.commits.push(write, cargo),
        }
    }

    /// Whether the relay may have a request running, or start one.
    pub(super) fn is_present(&self) -> bool {
        self.is_leading() || !self.tasks.is_empty()
    }

    pub(in crate::pipeline) fn start_commit(&mut self) {
        let (now, present) = (self.clock.instant(), self.is_present());
        let hurried =
            self.scheduler.is_hurried() || !self.commits.has_room(self.setup.settings.concurrency);
        let anyway = self.peers.wants_commit(present, now);
        let Some((mut writes, spills)) = self.commits.start(hurried, anyway, now) else {
            return;
        };
        // What this commit is about to call for, and all that earlier ones still do.
        let appeared = writes.iter().filter(|write| {
            let present = write
                .ledger
                .as_ref()
                .is_some_and(|it| it.standing.is_present());
            present
                && self.rules.reader.is_parent(write.key.kind())
                && !self.tasks.get(&write.key).is_some_and(Task::is_present)
        });
        let awaited = writes
            .iter()
            .flat_map(Write::entries)
            .filter_map(|it| it.hold.awaits.as_ref());
        let wakes = (self.backlog.wakes().chain(self.reads.second_looks()))
            .chain(appeared.map(|write| &write.key))
            .chain(awaited);
        let cannot_send =
            self.redis_is_unreachable() && !self.tasks.iter().any(|(_, task)| task.is_unrecorded());
        let time = self.rules.ids.next(self.clock.time()).arrived;
        let notes = self.peers.notes(present, cannot_send, wakes, time);
        writes.push(Write::noting(notes));
        self.outputs.push_back(Output::Commit(Commit {
            writes,
            receipts_expire: self
                .time()
                .saturating_add(micros(self.rules.policy.remember)),
            spills,
        }));
    }

    pub(in crate::pipeline) fn committed(
        &mut self,
        mut writes: Vec<Write>,
        result: Result<Vec<bool>, String>,
    ) {
        let now = self.clock.instant();
        writes.pop();
        self.peers.committed(result.is_ok(), now);
        match result {
            Ok(held) => {
                let cargoes = self.commits.succeeded(now);
                self.report_stage(Part::Writes, false, None);
                for ((write, cargo), held) in writes.into_iter().zip(cargoes).zip(held) {
                    self.write_ended(write, cargo, held);
                }
            }
            Err(cause) => {
                self.commits.failed(writes, now);
                self.report_stage(Part::Writes, self.commits.is_failing(), Some(cause));
                if self.keeps_order() {
                    self.commits.drop_lost_spills(&self.acks);
                }
            }
        }
    }

    fn write_ended(&mut self, write: Write, cargo: Cargo, held: bool) {
        // Also after a lost race, which may be this very write, committed by a try that seemed to fail.
        for entry in write.entries() {
            self.backlog.expect(&entry.hold, self.clock.time());
            entry
                .hold
                .awaits
                .iter()
                .for_each(|it| self.reads.look_again(it));
        }
        let Some(task) = self.tasks.wake(&write.key) else {
            unreachable!("a task outlasts its writes");
        };
        if cargo.is_spill {
            task.spilled();
            cargo
                .arrivals
                .iter()
                .for_each(|it| self.acks.ack(it.handle));
            self.release_waiters(&write.key);
        } else if held {
            let recorded = task.committed(&write);
            self.settle(write, cargo, recorded);
        } else {
            task.lost_race(cargo);
            self.locks.iter_mut().for_each(|locks| locks.invalidate());
            self.reads.look_again(&write.key);
            self.report(Report::RaceLost(write.key));
        }
    }

    /// All that `write` says is in the store.
    fn settle(&mut self, write: Write, cargo: Cargo, recorded: Recorded) {
        let key = &write.key;
        cargo
            .arrivals
            .iter()
            .for_each(|it| self.acks.ack(it.handle));
        if recorded.has_children || self.rules.reader.is_parent(key.kind()) {
            self.note_parent(key, recorded.standing);
            if recorded.appeared {
                self.wake_orphans(key.clone());
            }
        }
        self.release_waiters(key);
        self.report(Report::Committed {
            write,
            arrivals: cargo.arrivals,
            sent: cargo.sent.map(|sent| sent.id),
        });
    }

    fn note_parent(&mut self, key: &Key, standing: Option<Standing>) {
        if let Some(standing) = standing {
            let at = self.rules.ids.next(self.time()).arrived;
            self.parents.note(key, standing, at, self.clock.instant());
        }
    }
}
