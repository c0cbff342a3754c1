//! Calls to the store and to Redis. Each takes effect at one moment between its start and its
//! result, and may fail before or after that.

use kinrelay::pipeline::{Commit, Input, LockRequest};
use kinrelay::rules::{Row, Time, Write};
use kinrelay::store::Query;

use crate::faults::Server;
use crate::plan::{Fault, LEASE};
use crate::world::{World, at_once};

impl World {
    pub fn lock(&mut self, id: usize, request: LockRequest) {
        let effect = move |world: &mut Self, request: &LockRequest| {
            let exchange = world.redis.exchange(id, request, world.now);
            let text = format!("r{id} {request:?} {exchange:?}");
            world.trace.detail(world.now, text);
            exchange
        };
        self.call(id, Server::Redis, request, effect, Input::Locked);
    }

    pub fn load(&mut self, id: usize, query: Query) {
        let effect = move |world: &mut Self, query: &Query| {
            let text = format!("r{id} reads {:?} {:?}", query.entities, query.parents);
            world.trace.detail(world.now, text);
            at_once(world.replicas[id].store.read(query))
        };
        self.call(id, Server::Store, query, effect, Input::Loaded);
    }

    pub fn commit(&mut self, id: usize, commit: Commit) {
        let effect = move |world: &mut Self, commit: &Commit| {
            let replica = &mut world.replicas[id];
            let held = at_once(replica.store.commit(&commit.writes, commit.receipts_expire));
            replica.heard_at = world.now;
            for (write, _) in commit.writes.iter().zip(&held).filter(|(_, held)| **held) {
                world.trace_write(&format!("r{id}"), write);
            }
            held
        };
        let input = |commit: Commit, result| Input::Committed(commit.writes, result);
        self.call(id, Server::Store, commit, effect, input);
    }

    fn call<Q: 'static, A: 'static>(
        &mut self,
        id: usize,
        server: Server,
        question: Q,
        effect: impl FnOnce(&mut Self, &Q) -> A + 'static,
        input: fn(Q, Result<A, String>) -> Input,
    ) {
        let (there, back) = (self.call_delay(), self.call_delay());
        self.after(there, move |world| {
            // What a process had sent when it died may still arrive, though not much later.
            if !world.is_alive(id) && (world.random.bool() || there > LEASE / 20) {
                return;
            }
            let fail = |world: &mut Self, when: &str| {
                let text = format!("r{id}: a call to {server:?} fails {when} its effect");
                world.trace.everyone(world.now, text);
                Err("simulated".to_owned())
            };
            let result = if world.is_down(server, id) {
                Err("down".to_owned())
            } else if matches!(server, Server::Redis) && world.redis.broken.remove(&id)
                || world.strikes(server.errors(), 25)
            {
                fail(world, "before")
            } else {
                let answer = effect(world, &question);
                match world.strikes(server.errors(), 25) {
                    true => fail(world, "after"),
                    false => Ok(answer),
                }
            };
            world.inside(id, back, move |it| it.tell(id, input(question, result)));
        });
    }

    fn call_delay(&mut self) -> Time {
        if !self.strikes(Fault::SlowCalls, 50) {
            return self.hop();
        }
        let longest = [LEASE / 8, LEASE * 3 / 2][self.random.usize(..2)];
        let delay = self.random.i64(0..longest);
        self.faults.last_until(self.now + delay);
        let text = format!("a call is held up for {} ms", delay / 1000);
        self.trace.everyone(self.now, text);
        delay
    }

    pub fn trace_write(&mut self, writer: &str, write: &Write) {
        let mut parts = Vec::from_iter(write.ledger.iter().map(|ledger| {
            let version = ledger
                .version
                .as_ref()
                .map(|it| format!(" v{}", it.as_str()));
            format!("{:?}{}", ledger.standing, version.unwrap_or_default())
        }));
        parts.extend(write.rows.iter().map(|row| {
            let (sign, entry) = match row {
                Row::Insert(_, entry) => ('+', entry),
                Row::Update(entry) => ('~', entry),
                Row::Delete(entry) => ('-', entry),
            };
            let version = entry
                .facts
                .version
                .as_ref()
                .map(|it| format!(" v{}", it.as_str()));
            let (op, version) = (entry.facts.op.as_str(), version.unwrap_or_default());
            let (state, reason) = (entry.hold.state, entry.hold.reason);
            format!("{sign}{op}{version} {state:?}/{reason:?}")
        }));
        if parts.is_empty() {
            return self.trace.detail(self.now, format!("{writer} commits"));
        }
        let text = format!("{writer} commits {}", parts.join(", "));
        self.trace.entity(self.now, &write.key, text);
    }
}
