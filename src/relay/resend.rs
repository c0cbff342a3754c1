//! Deletes that met a 404 while other requests were failing with one, and may have done nothing.

use crate::clock::now;
use crate::rules::{Note, Policy, Reason, Row, State, Time, Topic, Write};
use crate::store::{Cursor, Result, Store};

const PAGE: usize = 512;
/// How long before the last sign of health a spell may yet turn out to have begun.
const DOUBT: Time = 3_600_000_000;

fn start(spell: &Note) -> Time {
    spell.subject.parse().unwrap_or(0)
}

/// Drops old history, but spares the deletes that may yet have to be sent again.
#[derive(Default)]
pub(super) struct Pruner {
    /// How far it has looked among the skipped, and among the delivered.
    passed: [Option<Cursor>; 2],
}

impl Pruner {
    /// Deals with up to `limit` entries from before `cutoff`, and says how many.
    pub async fn step(
        &mut self,
        store: &mut Store,
        state: State,
        cutoff: Time,
        well_at: Time,
        limit: usize,
    ) -> Result<usize> {
        let spells = store.notes(Topic::NotFound, PAGE).await?;
        let doubted = if well_at > 0 { well_at } else { now() } - DOUBT;
        let spared = spells.iter().map(start).fold(doubted, Time::min);
        let dropped = store
            .prune_history(state, cutoff.min(spared), limit)
            .await?;
        if cutoff <= spared {
            return Ok(dropped);
        }
        let passed = &mut self.passed[usize::from(state == State::Delivered)];
        let page = store
            .page_until(state, cutoff, passed.as_ref(), limit)
            .await?;
        let (count, last) = (page.len(), page.last().map(|last| last.cursor()));
        let spent = page
            .into_iter()
            .filter(|it| it.entry.hold.reason != Reason::Absent);
        let writes = Vec::from_iter(spent.map(|stored| Write {
            rows: vec![Row::Delete(Box::new(stored.entry))],
            ..Write::new(stored.key)
        }));
        if !writes.is_empty() {
            store.commit(&writes, 0).await?;
        }
        // Each pass starts from the oldest, as a commit may come long after the time in its rows.
        *passed = last.filter(|_| count == limit);
        Ok(dropped.max(count))
    }
}

/// Queues them again, for each spell that has been over since `well_at`.
pub(super) async fn resend_deletes(
    store: &mut Store,
    policy: &Policy,
    well_at: Time,
) -> Result<()> {
    let mut spells = store.notes(Topic::NotFound, PAGE).await?;
    spells.retain(|spell| spell.at <= well_at);
    let Some(since) = spells.iter().map(start).min() else {
        return Ok(());
    };
    let (until, mut all_held) = (now(), true);
    for state in [State::Skipped, State::Delivered] {
        let mut after = Some(Cursor::before(state, since));
        while let Some(cursor) = after {
            let mut page = store.page_until(state, until, Some(&cursor), PAGE).await?;
            after = page.get(PAGE - 1).map(|last| last.cursor());
            page.retain(|stored| stored.entry.hold.reason == Reason::Absent);
            // Only an entity's last delete can be its last change.
            page.sort_by(|a, b| (&a.key, b.entry.id).cmp(&(&b.key, a.entry.id)));
            page.dedup_by(|a, b| a.key == b.key);
            let keys = page.iter().map(|stored| stored.key.clone()).collect();
            let mut writes = Vec::new();
            for (mut entity, stored) in store.entities(keys).await?.into_iter().zip(&page) {
                entity.resend(&stored.entry, policy, now());
                writes.push(entity.save());
            }
            all_held &= !store.commit(&writes, 0).await?.contains(&false);
        }
    }
    // After a lost race, the notes bring the next pass.
    let over = spells.into_iter().filter(|_| all_held);
    let erased = over.map(|it| Note::erasing(it.topic, it.subject, it.at));
    store.take_notes(erased.collect()).await
}
