//! `--batch together`: the items of one message are judged apart, and meet again for one request.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::Relay;
use super::lane::Phase;
use super::parents::chain;
use crate::message::Key;
use crate::rules::EntryId;

/// An item that is held up for longer, say behind a request that hangs, follows on its own.
const PATIENCE: Duration = Duration::from_secs(2);

struct Gathering {
    expected: Vec<Key>,
    ready: Vec<Key>,
    /// When the last item joined.
    since: Instant,
}

#[derive(Default)]
pub(super) struct Gatherings(BTreeMap<EntryId, Gathering>);

impl Gatherings {
    pub fn expect(&mut self, batch: EntryId, key: &Key, now: Instant) {
        self.of(batch, now).expected.push(key.clone());
    }

    pub fn join(&mut self, batch: EntryId, key: &Key, now: Instant) {
        let gathering = self.of(batch, now);
        gathering.ready.push(key.clone());
        gathering.since = now;
    }

    fn of(&mut self, batch: EntryId, since: Instant) -> &mut Gathering {
        self.0.entry(batch).or_insert(Gathering {
            expected: Vec::new(),
            ready: Vec::new(),
            since,
        })
    }
}

impl Relay {
    /// Queues a request for each batch that has all the items that it can expect soon.
    pub(super) fn gather(&mut self) {
        let mut gatherings = std::mem::take(&mut self.gatherings);
        gatherings.0.retain(|&batch, gathering| {
            while gathering
                .expected
                .pop_if(|key| !self.is_coming(key, batch))
                .is_some()
            {}
            let incomplete = !gathering.expected.is_empty() || self.backlog.is_paging(batch);
            if incomplete
                && (gathering.ready.is_empty() || self.instant < gathering.since + PATIENCE)
            {
                return true;
            }
            self.queue_batch(batch, std::mem::take(&mut gathering.ready));
            incomplete
        });
        self.gatherings = gatherings;
    }

    /// Whether the lane has an item of `batch` that can become ready before `batch` is sent. A
    /// batch waits only for earlier ones, so no two wait for each other.
    fn is_coming(&self, key: &Key, batch: EntryId) -> bool {
        let has_item = self.lanes.get(key).is_some_and(|lane| {
            lane.call
                .as_ref()
                .is_some_and(|call| call.batch == Some(batch))
                || lane
                    .arrivals
                    .iter()
                    .any(|arrival| arrival.entry.batch == Some(batch))
        });
        has_item
            && !chain(&self.lanes, key)
                .any(|lane| matches!(lane.phase, Phase::Gathered(_, other) if other >= batch))
    }

    /// Items share a request if they share a route and have been tried equally often, so that a
    /// request that is repeated is the same request.
    fn queue_batch(&mut self, batch: EntryId, ready: Vec<Key>) {
        let mut requests: BTreeMap<_, BTreeMap<EntryId, Key>> = BTreeMap::new();
        for key in ready {
            if let Some(lane) = self.lanes.get_mut(&key)
                && let Phase::Gathered(op, of) = lane.phase
                && let Some(front) = lane.front().filter(|_| of == batch)
            {
                let tried = front.tries.attempts + front.tries.excused;
                let route = self.requests.courier.target.route_of(key.kind(), op);
                let request = requests.entry((route, tried));
                request.or_default().insert(front.id, key);
                lane.phase = Phase::Queued(op);
            }
        }
        for items in requests.into_values() {
            self.requests
                .queue(items.into_iter().map(|(id, key)| (key, id)).collect());
        }
    }
}
