//! Moving a task as far as it can go, and the locks and lookups that it waits for.

use smallvec::smallvec;

use crate::lock::Exchange;
use crate::message::Key;
use crate::observe::Part;
use crate::pipeline::locks::Event;
use crate::pipeline::lookups::Asked;
use crate::pipeline::resolver::Others;
use crate::pipeline::task::{Closing, Judged, News, Spill, Step, Task};
use crate::pipeline::{Arrival, LockRequest, Output, Pipeline, Report};
use crate::rules::Entry;

impl Pipeline {
    pub(in crate::pipeline) fn advance(&mut self, key: Key) {
        let Some(mut task) = self.tasks.take(&key) else {
            return;
        };
        loop {
            task.drop_lost(&mut self.acks);
            if !task.is_unrecorded() {
                self.peers.recorded(&key);
            }
            match task.step() {
                Step::Nothing => break,
                Step::Lock => {
                    let mut locks = self.locks.iter_mut();
                    if !locks.all(|locks| locks.acquire(&key, task.is_patient())) {
                        break;
                    }
                    // What was read now could be out of date by the time that it may be sent.
                    if self.peers.are_awaited() {
                        break;
                    }
                    self.load(&key, &mut task);
                }
                Step::Load => self.load(&key, &mut task),
                Step::Judge => self.judge(&key, &mut task),
                Step::Spill(why) => {
                    self.parents.stop_waiting(&key);
                    self.spill(&key, &mut task, why);
                    if task.is_sending() {
                        break;
                    }
                }
                Step::Close(closing) => return self.close(&key, &task, closing),
            }
        }
        self.tasks.put(key, task);
    }

    fn load(&mut self, key: &Key, task: &mut Task) {
        self.parents.stop_waiting(key);
        let is_in_hand = |parent: &Key| self.tasks.get(parent).is_some();
        task.load(is_in_hand, |needs| self.reads.ask(key, needs));
    }

    fn judge(&mut self, key: &Key, task: &mut Task) {
        let (mut placeholders, now) = (Vec::new(), self.clock.instant());
        let has_placeholders = self.setup.settings.placeholders.contains(key.kind());
        let others = Others {
            tasks: &self.tasks,
            parents: &mut self.parents,
            placeholders: has_placeholders.then_some(&mut placeholders),
            now,
        };
        match task.judge(key, others, &mut self.rules.at(self.clock.time())) {
            Some(Judged::Write(write, cargo)) => self.save(task, write, cargo),
            Some(Judged::Send(_, Some(batch))) => self.scheduler.batches.join(batch, key, now),
            Some(Judged::Send(id, None)) => self.scheduler.queue(smallvec![(key.clone(), id)]),
            Some(Judged::Wait(needs)) => task.wait_for(self.reads.ask(key, needs)),
            None => {}
        }
        for (parent, message) in placeholders {
            let change = self.rules.reader.placeholder(&parent, &message);
            let (parent, entry) = Entry::of(change, self.rules.ids.next(self.time()));
            let (entry, handle) = (Box::new(entry), None);
            self.open(&parent).push(Arrival { entry, handle }, false);
        }
    }

    fn close(&mut self, key: &Key, task: &Task, closing: Closing) {
        self.release_waiters(key);
        if let Some(row) = task.due_row() {
            self.backlog.finished(row, closing);
        }
        self.locks.iter_mut().for_each(|locks| locks.release(key));
    }

    /// Says whether any task was waiting in memory for `key`.
    pub(super) fn release_waiters(&mut self, key: &Key) -> bool {
        let waiters = self.parents.release(key);
        for waiter in &waiters {
            self.tasks.wake(waiter).map(Task::resume);
        }
        !waiters.is_empty()
    }

    pub(in crate::pipeline) fn start_locks(&mut self) {
        let (now, hurried) = (self.clock.instant(), self.scheduler.is_hurried());
        let probe = self.peers.wants_exchange(now) && self.is_present();
        let request = (self.locks.as_mut()).and_then(|locks| locks.start(hurried, probe, now));
        self.outputs.extend(request.map(Output::Lock));
    }

    pub(in crate::pipeline) fn locked(
        &mut self,
        request: LockRequest,
        result: Result<Exchange, String>,
    ) {
        let (Some(locks), now) = (&mut self.locks, self.clock.instant()) else {
            return;
        };
        let cause = result.as_ref().err().cloned();
        let (events, health) = locks.end(request, result.ok(), now);
        self.report_stage(Part::Locks, self.redis_is_unreachable(), cause);
        self.peers.note_locks(health, now);
        self.update_suspicion();
        for (key, event) in events {
            match (event, self.tasks.wake(&key)) {
                (Event::Busy, Some(task)) => task.want_spill(Spill::Contended),
                (Event::Lost, _) => self.lock_lost(key),
                _ => {}
            }
        }
    }

    pub(super) fn lock_lost(&mut self, key: Key) {
        self.tasks.wake(&key).map(Task::invalidate);
        self.peers.expose(&key);
        self.report(Report::LockLost(key));
    }

    /// A first failure is only a connection to make anew.
    pub(super) fn report_stage(&mut self, part: Part, failing: bool, cause: Option<String>) {
        let cause = cause.filter(|_| failing).map(|it| format!("away: {it}"));
        self.report(Report::Obstacle(part, cause));
    }

    pub(in crate::pipeline) fn start_lookups(&mut self) {
        while !self.is_draining()
            && let Some(key) = self.parents.lookups.start()
        {
            self.outputs.push_back(Output::LookUp(key));
        }
    }

    pub(in crate::pipeline) fn looked_up(&mut self, key: Key, answer: Result<bool, String>) {
        let state = if answer == Ok(false) {
            Asked::No
        } else {
            Asked::Unsure
        };
        let before = self.parents.lookups.end(&key, state, self.clock.instant());
        let parked = !self.release_waiters(&key) || before.is_some_and(|it| it != Asked::Waiting);
        match answer {
            Ok(true) => self.tell(&key, News::Exists),
            // Children that parked without an answer can have their placeholder now.
            Ok(false) if parked && !self.setup.settings.placeholders.is_empty() => {
                self.wake_orphans(key)
            }
            _ => {}
        }
    }

    pub(super) fn tell(&mut self, key: &Key, news: News) {
        if self.is_leading() {
            self.open(key).tell(news);
        }
    }
}
