//! Changing entities beside running relays, without their locks: a write holds only if nothing
//! else has written its entity since it was read.

use std::hash::Hash;
use std::ops::AddAssign;

use anyhow::bail;
use foldhash::HashMap;

use crate::message::Key;
use crate::rules::{Entity, NEVER};
use crate::store::Store;

/// Lost races in a row, for one entity.
const TRIES: usize = 200;

/// Rows that a command has changed, and rows that it had a reason to leave.
#[derive(Debug, Clone, Copy, Default, serde::Serialize)]
pub struct Tally {
    pub changed: u64,
    pub left: u64,
}

impl Tally {
    pub fn of(changed: usize, left: usize) -> Self {
        Self {
            changed: changed as u64,
            left: left as u64,
        }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.changed += other.changed;
        self.left += other.left;
    }
}

/// Applies `change` to each entity of `work`, which names none twice, and commits them together.
/// `change` is called again, on a fresh read, for an entity that has lost a race.
pub async fn mend<T>(
    store: &mut Store,
    mut work: Vec<(Key, T)>,
    mut change: impl FnMut(&mut Entity, &T) -> Tally,
) -> anyhow::Result<Tally> {
    let mut total = Tally::default();
    for _ in 0..TRIES {
        let entities = store
            .entities(work.iter().map(|(key, _)| key.clone()).collect())
            .await?;
        let changed = entities.into_iter().zip(&work);
        let (tallies, writes): (Vec<_>, Vec<_>) = changed
            .map(|(mut entity, (_, item))| (change(&mut entity, item), entity.save()))
            .unzip();
        // These writes leave no receipts.
        let held = store.commit(&writes, NEVER).await?;
        for ((item, tally), held) in std::mem::take(&mut work).into_iter().zip(tallies).zip(held) {
            match held {
                true => total += tally,
                false => work.push(item),
            }
        }
        if work.is_empty() {
            return Ok(total);
        }
    }
    bail!(
        "{} changes faster than it can be read and written; try again",
        work[0].0
    )
}

/// The items of each key, with keys and items in the order of their first appearance.
pub fn group<K: Clone + Eq + Hash, T>(items: impl IntoIterator<Item = (K, T)>) -> Vec<(K, Vec<T>)> {
    let (mut groups, mut places) = (Vec::<(K, Vec<T>)>::new(), HashMap::default());
    for (key, item) in items {
        let place = *places.entry(key.clone()).or_insert(groups.len());
        match groups.get_mut(place) {
            Some((_, items)) => items.push(item),
            None => groups.push((key, vec![item])),
        }
    }
    groups
}
