//! Deletes that met a 404 while other requests were failing with one, and may have done nothing.

use crate::clock::now;
use crate::rules::{Note, Policy, Reason, State, Time, Topic};
use crate::store::{Cursor, Result, Store};

const PAGE: usize = 512;

/// Queues them again, for each spell that has been over since `well_at`.
pub(super) async fn resend_deletes(
    store: &mut Store,
    policy: &Policy,
    well_at: Time,
) -> Result<()> {
    let mut spells = store.notes(Topic::NotFound, PAGE).await?;
    spells.retain(|spell| spell.at <= well_at);
    let Some(since) = spells
        .iter()
        .map(|it| it.subject.parse().unwrap_or(0))
        .min()
    else {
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
