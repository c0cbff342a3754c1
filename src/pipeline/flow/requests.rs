//! From the tasks that are ready to requests, and from answers to writes.

use std::collections::BTreeMap;

use crate::message::{Change, Key, Op, Origin};
use crate::observe::Part;
use crate::pipeline::scheduler::Job;
use crate::pipeline::task::{News, Spill};
use crate::pipeline::{Answered, Dispatch, Item, Life, Output, Pipeline, Report};
use crate::rules::{Answer, Cost, EntryId, Gate, Reply, Settlement, idempotency_key};

impl Pipeline {
    pub(in crate::pipeline) fn dispatch(&mut self) {
        self.queue_batches();
        while self.may_send()
            && let Some(job) = self.scheduler.next_job(self.clock.instant())
        {
            self.start_request(job);
        }
        // What cannot be sent is stored, which keeps its order and frees its lock for other replicas.
        if self.breaker().gate(self.time()) == Gate::Shut || !self.is_leading() {
            for key in self.scheduler.take_queued() {
                let task = self.tasks.wake(&key).filter(|it| it.is_queued_with(None));
                task.into_iter()
                    .for_each(|it| it.want_spill(Spill::Stalled));
            }
        }
        let probe = self.scheduler.start_probe();
        self.outputs
            .extend(probe.map(|failures| Output::ConnectProbe { failures }));
        if let Life::Draining { since } = &mut self.life
            && self.scheduler.running() > 0
        {
            *since = self.clock.instant();
        }
    }

    fn may_send(&self) -> bool {
        self.gate() != Gate::Shut
            && !self
                .locks
                .as_ref()
                .is_some_and(|locks| locks.is_unchecked())
            && self.commits.has_room(self.setup.settings.concurrency)
            && self.peers.may_send(self.clock.instant())
    }

    fn queue_batches(&mut self) {
        // A batch waits only for earlier ones, so no two wait for each other.
        let is_coming = |key: &Key, batch| {
            let mut chain = self.parents.chain(key).filter_map(|it| self.tasks.get(it));
            self.tasks.get(key).is_some_and(|it| it.has_item_of(batch))
                && !chain.any(|task| task.gathered() >= Some(batch))
        };
        let (paging, now) = (self.backlog.paging(), self.clock.instant());
        for (batch, ready) in self.scheduler.batches.take_ready(is_coming, paging, now) {
            // Items share a request if they share a route and have been tried equally often, so that
            // a request that is repeated is the same request.
            let mut requests: BTreeMap<_, BTreeMap<EntryId, Key>> = BTreeMap::new();
            for key in ready {
                if let Some((front, op)) = self
                    .tasks
                    .get_mut(&key)
                    .and_then(|it| it.leave_batch(batch))
                {
                    let tried = front.tries.attempts + front.tries.excused;
                    let request = requests.entry(((self.setup.route_of)(key.kind(), op), tried));
                    request.or_default().insert(front.id, key);
                }
            }
            for items in requests.into_values() {
                self.scheduler
                    .queue(items.into_iter().map(|(id, key)| (key, id)).collect());
            }
        }
    }

    fn start_request(&mut self, job: Job) {
        let mut attempt = 1;
        let items = job
            .into_iter()
            .filter_map(|(key, id)| self.item(key, id, &mut attempt));
        let items = Vec::from_iter(items);
        if items.is_empty() {
            return;
        }
        let keys = items.iter().map(|it| it.change.key.clone()).collect();
        let (request, listen_for) = self
            .scheduler
            .start(keys, self.time(), self.clock.instant());
        self.outputs.push_back(Output::Send(Dispatch {
            request,
            items,
            attempt,
            listen_for,
        }));
    }

    /// `None` if the task has moved on since it was queued, or must take its lock anew.
    fn item(&mut self, key: Key, id: EntryId, attempt: &mut u32) -> Option<Item> {
        let task = self
            .tasks
            .get_mut(&key)
            .filter(|it| it.is_queued_with(Some(id)))?;
        if let Some(locks) = self.locks.as_mut().filter(|_| !task.is_anonymous())
            && !locks.may_send(&key, self.clock.instant())
        {
            locks.release(&key);
            self.lock_lost(key);
            return None;
        }
        let (entity, op) = task.start_sending()?;
        let front = entity.front()?;
        *attempt = front.tries.attempts + 1;
        let real_create = op == Op::Create
            && front.facts.op == Op::Create
            && front.facts.origin != Origin::Placeholder
            && !front.is_repair();
        Some(Item {
            op,
            idempotency_key: idempotency_key(&self.setup.name, &key, front, entity.ledger()),
            look_first: real_create && self.setup.settings.skip_existing.contains(key.kind()),
            is_repair: front.is_repair(),
            first_try_runs: entity.first_try_runs(self.clock.time()),
            change: Change {
                key,
                facts: front.facts.clone(),
                message: front.message.clone()?,
            },
        })
    }

    pub(in crate::pipeline) fn answered(&mut self, answered: Answered) {
        let (was_well, existing) = (self.breaker().is_well(), answered.existing.clone());
        let tries = |key: &Key| Some(&self.tasks.get(key)?.entity()?.front()?.tries);
        let Some((keys, mut settlement)) = self.scheduler.end(answered, tries, self.clock.time())
        else {
            return;
        };
        if let Settlement::Answered { answer, .. } = &settlement
            && was_well != self.breaker().is_well()
        {
            self.report_service(answer.failure());
        }
        // Waiting for the first try to end must neither use up the attempts nor back off for long.
        let mut entities = keys.iter().filter_map(|key| self.tasks.get(key)?.entity());
        if let Settlement::Answered {
            answer: Answer::Failed(reply),
            cost,
            ..
        } = &mut settlement
            && reply.status == Some(409)
            && entities.any(|entity| entity.first_try_runs(self.time()))
        {
            *cost = Cost::Nothing;
        }
        for key in keys {
            let settlement = if existing.contains(&key) {
                &Settlement::Existing
            } else {
                &settlement
            };
            let Some(task) = self.tasks.get_mut(&key) else {
                continue;
            };
            let (write, cargo) = task.answered(settlement, &mut self.rules.at(self.clock.time()));
            self.save_in_place(write, cargo);
        }
    }

    pub(in crate::pipeline) fn listening_ended(&mut self, request: u64, answered: bool) {
        for key in self.scheduler.stop_listening(request) {
            self.tell(&key, News::ListeningEnded { request, answered });
        }
    }

    pub(in crate::pipeline) fn connected(&mut self) {
        self.scheduler.connected();
        if self.breaker().is_well() {
            self.report_service(None);
        }
    }

    fn report_service(&mut self, failure: Option<&Reply>) {
        let cause = |reply: &Reply| match reply.status {
            Some(status) => format!("paused, as it answers {status}"),
            None => format!("paused: {}", reply.text),
        };
        self.report(Report::Obstacle(Part::Service, failure.map(cause)));
    }
}
