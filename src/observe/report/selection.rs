//! The entries of one state that pass a filter, page by page.

use std::ops::Range;

use super::row::row_id;
use crate::message::Key;
use crate::rules::{Entry, NEVER, Reason, State, Time};
use crate::store::{Cursor, Result, Store, Stored};

const PAGE: usize = 1024;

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
        let status = entry
            .tries
            .failure
            .as_ref()
            .and_then(|(_, reply)| reply.status);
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
            && self.status.is_none_or(|wanted| status == Some(wanted))
            && self.waits_for.as_ref().is_none_or(waits_for)
            && self.period().contains(&time)
            && (self.rows.is_empty() || self.rows.contains(&row_id(entry.id)))
    }

    fn period(&self) -> Range<Time> {
        self.since.unwrap_or(0)..self.until.unwrap_or(NEVER)
    }

    /// The entities that it names outright, which are found without a search.
    fn entities(&self) -> Option<Vec<Key>> {
        let id = self.id.as_ref().filter(|_| !self.kinds.is_empty())?;
        Some(self.kinds.iter().map(|kind| Key::new(kind, id)).collect())
    }
}

/// One pass through a state, oldest first.
#[derive(Debug)]
pub struct Selection {
    state: State,
    filter: Filter,
    started: Time,
    after: Option<Cursor>,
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
            ended: false,
        }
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
        if let Some(keys) = self.filter.entities() {
            let after = self.after.as_ref().map(Cursor::rank);
            page = store.entries_of(&keys, self.state.is_held()).await?;
            page.retain(|stored| Some(stored.cursor().rank()) > after);
            page.sort_by_cached_key(|stored| stored.cursor().rank());
            self.ended = true;
        } else {
            page = store.page(self.state, self.after.as_ref(), PAGE).await?;
            self.after = page.last().map(Stored::cursor);
            self.ended = page.len() < PAGE || page.last().is_some_and(|last| self.is_past(last));
        }
        page.retain(|stored| self.includes(&stored.key, &stored.entry));
        Ok(Some(page))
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
