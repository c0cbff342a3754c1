//! `--batch together`: the items of one message are judged apart, and meet again for one request.

use std::collections::BTreeMap;
use std::mem;
use std::time::{Duration, Instant};

use crate::message::Key;
use crate::rules::EntryId;

/// An item that is held up for longer, say behind a request that hangs, follows on its own.
const PATIENCE: Duration = Duration::from_secs(2);

struct Batch {
    expected: Vec<Key>,
    ready: Vec<Key>,
    /// When the last item joined.
    since: Instant,
}

#[derive(Default)]
pub(super) struct Batches(BTreeMap<EntryId, Batch>);

impl Batches {
    pub fn expect(&mut self, batch: EntryId, key: &Key, now: Instant) {
        self.of(batch, now).expected.push(key.clone());
    }

    pub fn join(&mut self, batch: EntryId, key: &Key, now: Instant) {
        let batch = self.of(batch, now);
        batch.ready.push(key.clone());
        batch.since = now;
    }

    /// The ready items of each batch that has all that it can expect soon. More of `paging` are on
    /// their way from the store.
    pub fn take_ready(
        &mut self,
        is_coming: impl Fn(&Key, EntryId) -> bool,
        paging: Option<EntryId>,
        now: Instant,
    ) -> Vec<(EntryId, Vec<Key>)> {
        let mut all = Vec::new();
        self.0.retain(|&id, batch| {
            while batch.expected.pop_if(|key| !is_coming(key, id)).is_some() {}
            let incomplete = !batch.expected.is_empty() || paging == Some(id);
            if !incomplete || !batch.ready.is_empty() && now >= batch.since + PATIENCE {
                all.push((id, mem::take(&mut batch.ready)));
            }
            incomplete
        });
        all
    }

    fn of(&mut self, batch: EntryId, since: Instant) -> &mut Batch {
        self.0.entry(batch).or_insert(Batch {
            expected: Vec::new(),
            ready: Vec::new(),
            since,
        })
    }
}
