//! One relay without I/O, which reads an entity back from its store before every step.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::note::Note;
use super::store::Tables;
use crate::message::tests::reader;
use crate::message::{Change, Digest, Envelope, Facts, Key, Op, Reader};
use crate::rules::*;

const HOUR: Time = 3_600_000_000;

#[derive(Debug, Clone)]
pub struct Sent {
    pub key: Key,
    pub op: Op,
    pub body: String,
    pub facts: Facts,
    pub idempotency_key: Option<Digest>,
    pub accepted: bool,
}

/// Decides the answer to a request, from the requests so far and this one's body.
pub type Service = Box<dyn FnMut(&[Sent], &str) -> Answer>;

pub struct World {
    tables: Tables,
    now: Time,
    ids: Ids,
    reader: Arc<Reader>,
    pub policy: Policy,
    pub service: Service,
    pub sent: Vec<Sent>,
    pub outcomes: Vec<(Outcome, Reason)>,
    pub commits: usize,
}

impl World {
    pub fn new() -> Self {
        static PLAIN: LazyLock<Arc<Reader>> = LazyLock::new(|| Arc::new(reader("")));
        Self::with(PLAIN.clone())
    }

    /// With a reader for [`World::publish`], under these flags.
    pub fn reading(flags: &str) -> Self {
        Self::with(Arc::new(reader(flags)))
    }

    pub fn with(reader: Arc<Reader>) -> Self {
        Self {
            tables: Tables::default(),
            now: HOUR,
            ids: Ids::new(1),
            reader,
            policy: Policy {
                retry_delay: Duration::from_secs(1),
                max_attempts: 5,
                orphan_timeout: None,
                journal: false,
                remember: Duration::from_secs(7 * 86_400),
            },
            service: Box::new(|_, _| Answer::Accepted),
            sent: Vec::new(),
            outcomes: Vec::new(),
            commits: 0,
        }
    }

    /// The service gives these answers first, and accepts from then on.
    pub fn answering(mut self, answers: &[Answer]) -> Self {
        let mut answers = VecDeque::from(answers.to_vec());
        self.service = Box::new(move |_, _| answers.pop_front().unwrap_or(Answer::Accepted));
        self
    }

    /// From now on the relay sometimes dies after a commit, or with `None` no longer does.
    pub fn crash_by(&mut self, luck: Option<fastrand::Rng>) {
        self.tables.crashes = luck;
    }

    pub fn deliver(&mut self, note: &Note) {
        self.arrive(note.change());
    }

    pub fn publish(&mut self, routing_key: &str, body: &str) {
        for change in self.read(routing_key, body) {
            self.arrive(change);
        }
    }

    fn read(&self, routing_key: &str, body: &str) -> Vec<Change> {
        let envelope = Envelope {
            routing_key: routing_key.to_owned().into(),
            body: body.to_owned().into(),
            ..Envelope::default()
        };
        self.reader.read(envelope)
    }

    /// Sends a message that is ready, has the service accept it last, and loses the race to commit
    /// that against whatever happens `meanwhile`. It is `stored` before it is sent, or is not.
    pub fn race(
        &mut self,
        routing_key: &str,
        body: &str,
        stored: bool,
        meanwhile: impl FnOnce(&mut Self),
    ) {
        self.now += 1;
        let change = self.read(routing_key, body).remove(0);
        let (key, entry) = Entry::of(change, self.ids.next(self.now));
        if stored {
            self.tables
                .commit(Write::deferring(&key, [entry.clone()], self.now));
        }
        let (mut entity, message) = (self.tables.entity(&key), entry.message.clone().unwrap());
        let mut arrival = (!stored).then_some(entry);
        let (tables, mut cx) = self.context();
        match &arrival {
            Some(entry) => entity.admit(Box::new(entry.clone()), None, &cx),
            None => entity.admit_deferred(None, &cx),
        }
        entity.supply(entity.front().unwrap().id, message);
        let Next::Send(op) = entity.next(tables, &mut cx) else {
            panic!("{body} is not ready");
        };
        let taken = entity.taken(op, &answered(Answer::Accepted, Cost::Nothing));
        meanwhile(self);
        self.send(&mut entity, op);

        let mut entity = self.tables.entity(&key);
        let settled = entity.recall(&taken.unwrap(), arrival.as_mut(), &mut self.context().1);
        self.commit(&mut entity);
        // Once that is committed the relay may stop, and leave the rest to what falls due.
        if let Some(arrival) = arrival.filter(|_| !settled) {
            self.work(&key, Some(arrival));
        }
        self.wait();
    }

    pub fn arrive(&mut self, change: Change) {
        self.now += 1;
        let (key, entry) = Entry::of(change, self.ids.next(self.now));
        self.work(&key, Some(entry));
    }

    /// Lets time pass until nothing more happens.
    pub fn wait(&mut self) {
        assert!(
            (0..100).any(|_| !self.step()),
            "the rules never come to rest"
        );
    }

    /// Lets an hour pass, and takes up what is due or the sweep finds. Says whether anything came of it.
    pub fn step(&mut self) -> bool {
        self.now += HOUR;
        let timed = |entry: &Entry| {
            entry.hold.state == State::Orphan && self.policy.orphan_timeout.is_some()
        };
        let swept = |entry: &Entry| {
            entry
                .hold
                .awaits
                .as_ref()
                .is_some_and(|parent| self.tables.has(parent))
        };
        let due = |entry: &Entry| {
            entry.hold.state == State::Retry && entry.hold.at <= self.now
                || timed(entry)
                || swept(entry)
        };
        let due: BTreeSet<Key> = self
            .tables
            .entries()
            .filter(|(_, entry)| due(entry))
            .map(|(key, _)| key.clone())
            .collect();
        let progress = |world: &Self| (world.outcomes.len(), world.tables.ids());
        let before = progress(self);
        due.iter().for_each(|key| self.work(key, None));
        before != progress(self)
    }

    /// Lets so much time pass that only the `newest` receipts are left.
    pub fn expire_receipts(&mut self, newest: usize) {
        self.now += micros(self.policy.remember);
        self.tables.expire_receipts(newest);
    }

    /// Does as an operator's command would.
    pub fn mend<T>(&mut self, key: &Key, change: impl FnOnce(&mut Entity, Time) -> T) -> T {
        self.now += 1;
        let mut entity = self.tables.entity(key);
        let result = change(&mut entity, self.now);
        self.commit(&mut entity);
        self.wake(key);
        result
    }

    /// Leaves the entity's ledger row with only what format 1 has.
    pub fn age_ledger(&mut self, key: &Key) {
        let old = self.tables.entity(key).ledger().clone();
        let ledger = Ledger {
            revision: old.revision + 1,
            source: None,
            log: None,
            ..old
        };
        self.tables.commit(Write {
            ledger: Some(ledger),
            ..Write::new(key.clone())
        });
    }

    /// Restarts the relay with other flags.
    pub fn read_with(&mut self, flags: &str) {
        self.reader = Arc::new(reader(flags));
    }

    /// Replays every row in `state` without force, and lets the relay work.
    pub fn replay_all(&mut self, state: State) {
        let rows = self
            .tables
            .entries()
            .filter(|(_, entry)| entry.hold.state == state);
        for (key, entry) in Vec::from_iter(rows.map(|(key, entry)| (key.clone(), entry))) {
            self.now += 1;
            let mut entity = self.tables.entity(&key);
            match state {
                State::Delivered => entity.redeliver(
                    &entry,
                    self.tables.message(entry.id),
                    self.ids.next(self.now),
                ),
                _ => assert_eq!(entity.replay(&entry, false, self.now), Ok(true)),
            }
            self.commit(&mut entity);
        }
        self.wait();
    }

    pub fn stored(&self, state: State) -> Vec<Entry> {
        self.tables
            .entries()
            .map(|(_, entry)| entry)
            .filter(|entry| entry.hold.state == state)
            .collect()
    }

    pub fn reasons(&self, state: State) -> Vec<&'static str> {
        self.stored(state)
            .iter()
            .map(|entry| entry.hold.reason.as_str())
            .collect()
    }

    pub fn accepted(&self) -> impl Iterator<Item = &Sent> {
        self.sent.iter().filter(|sent| sent.accepted)
    }

    /// What a service that applies each accepted request would hold.
    pub fn state(&self) -> BTreeMap<String, String> {
        let mut state = BTreeMap::new();
        for sent in self.accepted() {
            match sent.op {
                Op::Delete => state.remove(sent.key.as_str()),
                _ => state.insert(sent.key.as_str().to_owned(), sent.body.clone()),
            };
        }
        state
    }

    fn work(&mut self, key: &Key, mut arrival: Option<Entry>) {
        let mut entity = self.tables.entity(key);
        let unacked = arrival.clone();
        loop {
            let (tables, mut cx) = self.context();
            let receipt = |entry: &Entry| tables.receipt(key, entry);
            for receipt in entity.deferred().map(receipt).collect::<Vec<_>>() {
                entity.admit_deferred(receipt, &cx);
            }
            if let Some(entry) = arrival.take() {
                let receipt = receipt(&entry);
                entity.admit(Box::new(entry), receipt, &cx);
            }
            match entity.next(tables, &mut cx) {
                Next::Message(id) => entity.supply(id, self.tables.message(id)),
                Next::Send(op) => {
                    self.commit(&mut entity);
                    self.send(&mut entity, op);
                    self.commit(&mut entity);
                    if entity.ledger().standing.is_present() {
                        self.wake(key);
                    }
                    entity = self.tables.entity(key);
                }
                Next::Nothing | Next::Resting => break,
                Next::Pending => {
                    self.commit(&mut entity);
                    // The broker delivers again what was not stored.
                    let unstored = entity.front().is_some_and(|front| !front.is_stored());
                    return if unstored {
                        self.work(key, unacked)
                    };
                }
            }
        }
        self.commit(&mut entity);
    }

    fn wake(&mut self, parent: &Key) {
        let orphans = self
            .tables
            .entries()
            .filter(|(_, entry)| entry.hold.awaits.as_ref() == Some(parent));
        let orphans: BTreeSet<Key> = orphans.map(|(key, _)| key.clone()).collect();
        if self.tables.has(parent) {
            orphans.iter().for_each(|orphan| self.work(orphan, None));
        }
    }

    fn send(&mut self, entity: &mut Entity, op: Op) {
        let front = entity.front().unwrap();
        let body = String::from_utf8(front.message.as_ref().unwrap().payload().to_vec()).unwrap();
        let answer = (self.service)(&self.sent, &body);
        self.sent.push(Sent {
            key: entity.key().clone(),
            op,
            body,
            facts: front.facts.clone(),
            idempotency_key: idempotency_key("shop", entity.key(), front, entity.ledger()),
            accepted: answer == Answer::Accepted,
        });
        let cost = if matches!(answer, Answer::Unwell { .. }) {
            Cost::Nothing
        } else {
            Cost::Attempt
        };
        entity.answered(op, &answered(answer, cost), &mut self.context().1);
    }

    fn commit(&mut self, entity: &mut Entity) {
        let mut write = entity.save();
        self.outcomes.extend(write.outcomes.drain(..));
        self.commits += usize::from(!write.is_empty());
        self.tables.commit(write);
    }

    fn context(&mut self) -> (&mut Tables, Context<'_>) {
        let cx = Context {
            now: self.now,
            policy: &self.policy,
            ids: &mut self.ids,
            reader: &self.reader,
        };
        (&mut self.tables, cx)
    }
}

fn answered(answer: Answer, cost: Cost) -> Settlement {
    Settlement::Answered {
        answer,
        cost,
        jitter: 0,
        well_at: 0,
    }
}

pub fn failed() -> Answer {
    Answer::Failed(Reply::default())
}

pub fn rejected() -> Answer {
    Answer::Rejected(Reply::default())
}

pub fn unanswered() -> Answer {
    Answer::Unanswered(Reply::default())
}
