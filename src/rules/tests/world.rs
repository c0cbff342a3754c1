//! A store and a service. Each step has a new relay, so that nothing unsaved can carry over.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use super::note::Note;
use super::relay::{Pause, Relay};
use super::store::Tables;
use crate::message::tests::reader;
use crate::message::{Change, Digest, Envelope, Facts, Key, Op, Reader};
use crate::pipeline::Dispatch;
use crate::rules::*;

const HOUR: Time = 3_600_000_000;

#[derive(Debug, Clone)]
pub struct Sent {
    pub key: Key,
    pub op: Op,
    pub body: String,
    pub facts: Facts,
    pub idempotency_key: Option<Digest>,
    pub is_repair: bool,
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
    /// Whether the winner of a [race](World::race) knows that the loser is not sound.
    pub suspects_loser: bool,
    pub sent: Vec<Sent>,
    pub outcomes: Vec<(Outcome, Reason)>,
}

impl World {
    pub fn new() -> Self {
        const FLAGS: &str = "--kind product --kind sku --parent sku=product:/product";
        static PLAIN: LazyLock<Arc<Reader>> = LazyLock::new(|| Arc::new(reader(FLAGS)));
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
            suspects_loser: true,
            sent: Vec::new(),
            outcomes: Vec::new(),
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
        let change = self.read(routing_key, body).remove(0);
        let mut relay = self.start();
        if stored {
            let (key, entry) = Entry::of(change, self.ids.next(self.now));
            self.tables.commit(Write::deferring(&key, [entry], 0));
        } else {
            relay.deliver(change);
        }
        self.tables.takes_peer = self.suspects_loser;
        assert!(
            self.run(&mut relay) == Pause::Request,
            "{body} is not ready"
        );
        self.tables.takes_peer = false;
        meanwhile(self);
        self.finish(&mut relay);
        self.tables.peer = None;
        self.wait();
    }

    pub fn arrive(&mut self, change: Change) {
        loop {
            let mut relay = self.start();
            relay.deliver(change.clone());
            // After a crash, the broker delivers again what was not acked.
            if self.finish(&mut relay) == Pause::Idle || !relay.unacked {
                return;
            }
        }
    }

    /// Those that wrote more than notes.
    pub fn commits(&self) -> usize {
        self.tables.commits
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
        let progress = |world: &Self| (world.outcomes.len(), world.tables.ids());
        let before = progress(self);
        self.sweep();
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
        for (key, entry) in Vec::from_iter(rows.map(|(key, entry)| (key.clone(), entry.clone()))) {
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
            .map(|(_, entry)| entry.clone())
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

    fn start(&mut self) -> Relay {
        self.now += 1;
        Relay::start(&self.policy, &self.reader, self.now)
    }

    fn sweep(&mut self) {
        let is_waiting =
            |entry: &Entry| entry.hold.state.is_held() && entry.hold.state != State::Dead;
        if self.tables.entries().any(|(_, entry)| is_waiting(entry)) {
            let mut relay = self.start();
            relay.sweep(&self.tables);
            self.finish(&mut relay);
        }
    }

    fn run(&mut self, relay: &mut Relay) -> Pause {
        let pause = relay.run(&mut self.tables, &mut self.outcomes);
        self.now = self.now.max(relay.time());
        pause
    }

    fn finish(&mut self, relay: &mut Relay) -> Pause {
        loop {
            for request in std::mem::take(&mut relay.requests) {
                let (number, answer) = (request.request, self.serve(request));
                relay.answer(number, answer, self.now);
            }
            match self.run(relay) {
                Pause::Request => {}
                pause => return pause,
            }
        }
    }

    fn serve(&mut self, request: Dispatch) -> Answer {
        let Ok([item]) = <[_; 1]>::try_from(request.items) else {
            panic!("a request has several items");
        };
        let body = String::from_utf8(item.change.message.payload().to_vec()).unwrap();
        let answer = (self.service)(&self.sent, &body);
        self.sent.push(Sent {
            key: item.change.key,
            op: item.op,
            body,
            facts: item.change.facts,
            idempotency_key: item.idempotency_key,
            is_repair: item.is_repair,
            accepted: answer == Answer::Accepted,
        });
        answer
    }

    fn commit(&mut self, entity: &mut Entity) {
        let mut write = entity.save();
        self.outcomes.extend(write.outcomes.drain(..));
        assert!(self.tables.commit(write));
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
