//! The entries of one state that pass a filter, page by page.

use std::ops::Range;

use super::row::last_status;
use crate::message::Key;
use crate::rules::{Entry, NEVER, Reason, State, Time};
use crate::store::{Cursor, Result, Store, Stored};

const PAGE: usize = 1024;
const FEW: usize = 4 * PAGE;

/// An entry passes if it meets every part that is set. A list offers alternatives.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Filter {
    pub kinds: Vec<String>,
    pub id: Option<String>,
    pub reasons: Vec<Reason>,
    pub status: Option<u16>,
    pub waits_for: Option<Key>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    pub rows: Vec<String>,
}

impl Filter {
    pub fn passes(&self, key: &Key, entry: &Entry) -> bool {
        let hold = &entry.hold;
        // One that is behind another would come to wait for the same parent.
        let waits_for = |parent: &Key| {
            hold.awaits.as_ref() == Some(parent)
                || hold.reason == Reason::Behind && entry.facts.parents.contains(parent)
        };
        let time = match hold.state {
            State::Orphan | State::Retry => entry.id.arrived,
            _ => hold.at,
        };
        (self.kinds.is_empty() || self.kinds.iter().any(|kind| kind == key.kind()))
            && self.id.as_ref().is_none_or(|id| id == key.id())
            && (self.reasons.is_empty() || self.reasons.contains(&hold.reason))
            && self
                .status
                .is_none_or(|wanted| last_status(entry) == Some(wanted))
            && self.waits_for.as_ref().is_none_or(waits_for)
            && self.period().contains(&time)
            && (self.rows.is_empty() || self.rows.contains(&entry.id.to_string()))
    }

    fn period(&self) -> Range<Time> {
        self.since.unwrap_or(0)..self.until.unwrap_or(NEVER)
    }
}

/// One pass through a state, oldest first.
#[derive(Debug)]
pub struct Selection {
    state: State,
    pub filter: Filter,
    started: Time,
    after: Option<Cursor>,
    /// The parent has too many orphans to take at once.
    searching: bool,
    ended: bool,
}

impl Selection {
    /// Leaves out what arrives, is replayed or is settled after `started`, so that the pass ends
    /// and a command never meets its own work. [`NEVER`] leaves out nothing.
    pub fn new(state: State, filter: Filter, started: Time, after: Option<Cursor>) -> Self {
        // Dead letters and the journal are in the order of the time that the filter looks at.
        let skippable = filter
            .since
            .filter(|_| matches!(state, State::Dead | State::Delivered));
        let after = after.or(skippable.map(|since| Cursor::before(state, since)));
        Self {
            state,
            filter,
            started,
            after,
            searching: false,
            ended: false,
        }
    }

    /// Also takes what seems to have come since the start, as it does if this host's clock is behind.
    pub fn ignore_clock(&mut self) {
        self.started = NEVER;
    }

    pub fn state(&self) -> State {
        self.state
    }

    pub fn includes(&self, key: &Key, entry: &Entry) -> bool {
        let settled_since = self.state != State::Retry && entry.hold.at > self.started;
        entry.hold.state == self.state
            && entry.since <= self.started
            && !settled_since
            && self.filter.passes(key, entry)
    }

    /// The next entries, which may be none, or `None` at the end.
    pub async fn next_page(&mut self, store: &mut Store) -> Result<Option<Vec<Stored>>> {
        if self.ended {
            return Ok(None);
        }
        let mut page;
        if let Some(keys) = self.few_entities(store).await? {
            page = store.entries_of(&keys, self.state.is_held()).await?;
            page.retain(|stored| Some(stored.cursor()) > self.after);
            page.sort_by_key(Stored::cursor);
            self.ended = true;
        } else {
            page = store.page(self.state, self.after.as_ref(), PAGE).await?;
            self.after = page.last().map(Stored::cursor);
            self.ended = page.len() < PAGE || page.last().is_some_and(|last| self.is_past(last));
        }
        page.retain(|stored| self.includes(&stored.key, &stored.entry));
        self.drop_strangers(store, &mut page).await?;
        Ok(Some(page))
    }

    /// The entities that an index gives at once, which spares reading through the state.
    async fn few_entities(&mut self, store: &mut Store) -> Result<Option<Vec<Key>>> {
        let Filter {
            kinds,
            id,
            waits_for,
            ..
        } = &self.filter;
        if let Some(id) = id.as_ref().filter(|_| !kinds.is_empty()) {
            return Ok(Some(kinds.iter().map(|kind| Key::new(kind, id)).collect()));
        }
        if waits_for.is_none() || std::mem::replace(&mut self.searching, true) {
            return Ok(None);
        }
        let orphans = store
            .orphans_of(waits_for.as_slice(), None, FEW + 1)
            .await?;
        Ok((orphans.len() <= FEW).then(|| distinct(orphans.iter())))
    }

    /// Takes out the rows that name the awaited parent, but are behind one that waits for another.
    async fn drop_strangers(&self, store: &mut Store, page: &mut Vec<Stored>) -> Result<()> {
        let Some(parent) = &self.filter.waits_for else {
            return Ok(());
        };
        let awaits = |stored: &Stored| stored.entry.hold.awaits.as_ref() == Some(parent);
        let behind = distinct(page.iter().filter(|stored| !awaits(stored)));
        let held = store.entries_of(&behind, true).await?;
        let waiting = distinct(held.iter().filter(|stored| awaits(stored)));
        page.retain(|stored| awaits(stored) || waiting.binary_search(&stored.key).is_ok());
        Ok(())
    }

    /// Whether nothing after `last` can be included.
    fn is_past(&self, last: &Stored) -> bool {
        let hold = &last.entry.hold;
        match self.state {
            State::Retry => false,
            State::Orphan => hold.at > self.started,
            // The other skipped entries follow the conflicts, from their own beginning.
            _ if hold.reason == Reason::Conflict => false,
            _ => hold.at > self.started.min(self.filter.period().end),
        }
    }
}

/// Their keys, sorted.
fn distinct<'a>(entries: impl Iterator<Item = &'a Stored>) -> Vec<Key> {
    let mut keys: Vec<Key> = entries.map(|stored| stored.key.clone()).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}
