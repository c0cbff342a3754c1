//! `kinrelay replay`

use foldhash::HashMap;

use super::operate::filter;
use super::operate::mend::{Tally, group, mend};
use super::operate::messages::{messages, portions};
use super::operate::pass::{Pass, PassFlags};
use super::operate::terminal::count;
use super::variables;
use crate::clock::now;
use crate::message::Key;
use crate::observe::report::Selection;
use crate::rules::{Entity, Entry, Ids, State};
use crate::store::{Store, Stored};

const EXAMPLE: &str = "\
Example:
  kinrelay replay dead --kind category --id 10
  kinrelay replay delivered --all";

const STATES: [State; 5] = [
    State::Dead,
    State::Skipped,
    State::Delivered,
    State::Orphan,
    State::Retry,
];

/// A journal shorter than this is read again for each page that its entity is in.
const LONG_JOURNAL: usize = 8;

/// Send dead, skipped or delivered messages again, read orphans again, or try retries now
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("replay"))]
pub struct Replay {
    #[arg(value_parser = filter::state(&STATES), ignore_case = true)]
    state: State,

    /// Also send what would overwrite a newer state
    #[arg(long)]
    force: bool,

    #[command(flatten)]
    rows: PassFlags,
}

impl Replay {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (mut store, mut pass) = self.rows.begin(self.state).await?;
        if self.state == State::Retry {
            pass.selection.ignore_clock();
        }
        let work = match self.state {
            State::Delivered => redeliver(&mut store, &mut pass, self.force).await,
            _ => {
                let replay = |entity: &mut Entity, rows: &[Entry]| replay(entity, rows, self.force);
                pass.mend_all(&mut store, replay).await
            }
        };
        match pass.end(store, "Replayed", work).await? {
            0 => Ok(()),
            left => anyhow::bail!(
                "left {} that would overwrite a newer state; add --force if that is meant",
                count(left, "row")
            ),
        }
    }
}

fn replay(entity: &mut Entity, rows: &[Entry], force: bool) -> Tally {
    let now = now();
    let outcomes: Vec<_> = rows
        .iter()
        .map(|row| entity.replay(row, force, now))
        .collect();
    let queued = outcomes.iter().filter(|outcome| **outcome == Ok(true));
    Tally::of(
        queued.count(),
        outcomes.iter().filter(|outcome| outcome.is_err()).count(),
    )
}

/// In the journal's order, in which each parent comes before its children.
async fn redeliver(store: &mut Store, pass: &mut Pass, force: bool) -> anyhow::Result<()> {
    let (mut ids, mut newest) = (Ids::new(fastrand::u64(..)), Newest::default());
    while let Some(page) = pass.selection.next_page(store).await? {
        for portion in portions(page.iter().map(|stored| &stored.entry)) {
            let rows = &page[portion];
            if !force {
                newest.read(store, &pass.selection, rows).await?;
            }
            let messages = messages(store, rows.iter().map(|stored| &stored.entry)).await?;
            let intact = rows.iter().filter(|stored| !stored.entry.is_damaged());
            let copies = intact.filter_map(|Stored { key, entry }| {
                Some((
                    key.clone(),
                    (entry, messages.get(&entry.id)?, ids.next(now())),
                ))
            });
            let tally = mend(store, group(copies), |entity, copies| {
                let last = newest.0.get(entity.key());
                if last.is_some_and(|(last, _)| entity.would_overwrite(last)) {
                    return Tally::of(0, copies.len());
                }
                for &(entry, message, id) in copies {
                    entity.redeliver(entry, message.clone(), id);
                }
                Tally::of(copies.len(), 0)
            });
            let tally = tally.await?;
            pass.add(tally);
        }
    }
    Ok(())
}

/// The last selected row of each entity, which is the state that a replay leaves it in, and the
/// length of its journal.
#[derive(Default)]
struct Newest(HashMap<Key, (Entry, usize)>);

impl Newest {
    async fn read(
        &mut self,
        store: &mut Store,
        selection: &Selection,
        rows: &[Stored],
    ) -> anyhow::Result<()> {
        let from = rows.first().map_or(0, |stored| stored.entry.hold.at);
        self.0
            .retain(|_, (last, length)| *length >= LONG_JOURNAL && last.hold.at >= from);
        let entities = rows.iter().map(|stored| &stored.key);
        let mut keys: Vec<Key> = entities
            .filter(|key| !key.is_event() && !self.0.contains_key(*key))
            .cloned()
            .collect();
        keys.sort_unstable();
        keys.dedup();
        // A few at a time, as each may have a long history.
        for keys in keys.chunks(64) {
            let history = store.entries_of(keys, false).await?.into_iter();
            for (key, history) in group(history.map(|stored| (stored.key, stored.entry))) {
                let length = history.len();
                let selected = history
                    .into_iter()
                    .filter(|entry| selection.includes(&key, entry));
                if let Some(last) = selected.max_by_key(|entry| (entry.hold.at, entry.id)) {
                    self.0.insert(key, (last, length));
                }
            }
        }
        Ok(())
    }
}
