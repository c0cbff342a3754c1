//! Pages of stored entries, by each of their indexes.

use std::ops::Range;

use super::connection::Cells;
use super::layout::{self, Shelf};
use super::sql::Sql;
use super::{Result, Store};
use crate::message::Key;
use crate::rules::{Entry, EntryId, Hold, Reason, State, Time};

/// An entry without its message.
#[derive(Debug, Clone)]
pub struct Stored {
    pub key: Key,
    pub entry: Entry,
}

/// Where a page ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Cursor {
    hold: Hold,
    id: EntryId,
}

impl Cursor {
    /// The [`Hold::at`] of the last entry.
    pub fn at(&self) -> Time {
        self.hold.at
    }

    /// Before every entry in `state` whose [`Hold::at`] is `at` or later.
    pub fn before(state: State, at: Time) -> Self {
        Self {
            hold: Hold::new(state, Reason::Ready, at),
            id: EntryId::default(),
        }
    }
}

impl Stored {
    pub fn cursor(&self) -> Cursor {
        Cursor {
            hold: Hold {
                awaits: None,
                ..self.entry.hold
            },
            id: self.entry.id,
        }
    }

    fn from(row: &dyn Cells) -> Result<Self> {
        Ok(Self {
            key: layout::place_from(&row.bytes(0)?)?,
            entry: postcard::from_bytes(&row.bytes(1)?)?,
        })
    }
}

impl Store {
    /// Entries in `state`, by [`Hold::at`]. Among the skipped, conflicts come first.
    pub async fn page(
        &mut self,
        state: State,
        after: Option<&Cursor>,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let mut sql = self.select_by("turn");
        sql.between("turn", &self.turns_after(state, after))
            .push(" ORDER BY turn")
            .limit(limit);
        self.connection.rows(sql.take(), Stored::from).await
    }

    /// Like [`Store::page`], but only up to the time `until`, and without conflicts.
    pub async fn page_until(
        &mut self,
        state: State,
        until: Time,
        after: Option<&Cursor>,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let (_, shelf) = Shelf::all_of(state);
        let start = self
            .turns_after(state, after)
            .start
            .max(self.scope.turn_at(shelf, 0));
        let turns = start..self.scope.turn_at(shelf, until.saturating_add(1));
        let mut sql = self.select_by("turn");
        sql.between("turn", &turns)
            .push(" ORDER BY turn")
            .limit(limit);
        self.connection.rows(sql.take(), Stored::from).await
    }

    /// Orphans that wait for any of `awaited`, grouped by it, the oldest of each first. `after` is
    /// for going on through the orphans of one.
    pub async fn orphans_of(
        &mut self,
        awaited: &[Key],
        after: Option<&Cursor>,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        let mut sql = self.select_by("awaits");
        sql.push("awaits IS NOT NULL AND awaits")
            .is_in(awaited.iter().map(|key| self.scope.entity(key)));
        if after.is_some() {
            sql.push(" AND ")
                .between("turn", &self.turns_after(State::Orphan, after));
        }
        sql.push(" ORDER BY awaits, turn").limit(limit);
        self.connection.rows(sql.take(), Stored::from).await
    }

    /// The latest skipped and delivered entries of one entity, the latest first.
    pub async fn history(&mut self, key: &Key, limit: usize) -> Result<Vec<Stored>> {
        let mut sql = self.select_by("place");
        sql.push("place = ").bytes(&self.scope.place(key, false));
        let mut history = self.connection.rows(sql.take(), Stored::from).await?;
        history.sort_unstable_by_key(|stored| {
            std::cmp::Reverse((stored.entry.hold.at, stored.entry.id))
        });
        history.truncate(limit);
        Ok(history)
    }

    /// Reads a whole range of an index, so it takes time in proportion to the count.
    pub async fn count(&mut self, state: State) -> Result<u64> {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT count(*)")
            .messages_by("turn")
            .between("turn", &self.scope.turns(state));
        Ok(self.connection.number(sql.take()).await?.unsigned_abs())
    }

    fn select_by(&self, index: &'static str) -> Sql {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT place, entry").messages_by(index);
        sql
    }

    fn turns_after(&self, state: State, after: Option<&Cursor>) -> Range<Vec<u8>> {
        let turns = self.scope.turns(state);
        after.map_or(turns.start, |cursor| {
            self.scope.turn(&cursor.hold, cursor.id)
        })..turns.end
    }
}
