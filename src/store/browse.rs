//! Pages of stored entries, by each of their indexes.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use super::layout::{self, Column, Scope, Shelf};
use super::read::LIST;
use super::sql::Sql;
use super::table::Cells;
use super::{Result, Store, damage};
use crate::message::Key;
use crate::rules::{Entry, EntryId, Hold, Reason, State, Time};

/// An entry without its message.
#[derive(Debug, Clone)]
pub struct Stored {
    pub key: Key,
    pub entry: Entry,
}

/// Where a page ended. It sorts as the pages of one state do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Cursor([u8; layout::TURN]);

impl Cursor {
    pub fn is_in(&self, state: State) -> bool {
        let (first, last) = Shelf::all_of(state);
        (first as u8..=last as u8).contains(&self.0[0])
    }

    /// Before every entry in `state` whose [`Hold::at`] is `at` or later.
    pub fn before(state: State, at: Time) -> Self {
        let hold = Hold::new(state, Reason::Ready, at);
        Self(layout::turn(&hold, EntryId::default()))
    }
}

/// One word that an operator can hand back to go on from here.
impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&const_hex::encode(self.0))
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let bytes = const_hex::decode_to_array(text.trim());
        bytes.map(Self).or(Err("it is not the end of a page"))
    }
}

impl Stored {
    pub fn cursor(&self) -> Cursor {
        Cursor(layout::turn(&self.entry.hold, self.entry.id))
    }

    fn from(row: &dyn Cells) -> Result<Self> {
        Ok(Self {
            key: layout::place_from(&row.bytes(0)?)?,
            entry: damage::entry(row, 1)?,
        })
    }
}

impl Store {
    /// Whether this name has no ledger row and no entry.
    pub async fn is_blank(&mut self) -> Result<bool> {
        let (all, mut sql) = (self.scope.all_entities(), Sql::queries(self.dialect()));
        sql.push("SELECT 1 FROM kinrelay_ledger WHERE ")
            .between("entity", &all)
            .limit(1);
        sql.push("SELECT 1")
            .messages_by("place")
            .between("place", &all)
            .limit(1);
        Ok(self.connection.number(sql.take()).await? == 0)
    }

    /// Whether an entity of `kind` is in the ledger, is awaited, or has a held entry.
    pub async fn has_kind(&mut self, kind: &str) -> Result<bool> {
        let (key, mut sql) = (Key::new(kind, ""), Sql::queries(self.dialect()));
        let entities = Scope::starting_with(self.scope.entity(&key));
        let places = Scope::starting_with(self.scope.place(&key, true));
        sql.push("SELECT 1 FROM kinrelay_ledger WHERE ")
            .between("entity", &entities)
            .limit(1);
        for (index, range) in [("awaits", &entities), ("place", &places)] {
            sql.push("SELECT 1")
                .messages_by(index)
                .between(index, range)
                .limit(1);
        }
        Ok(!self
            .connection
            .rows(sql.take(), |_| Ok(()))
            .await?
            .is_empty())
    }

    /// The entities of `kind`, or of every kind, that have a ledger row, in order.
    pub async fn ledger_keys(
        &mut self,
        kind: Option<&str>,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<Key>> {
        let of_kind = |kind| Scope::starting_with(self.scope.entity(&Key::new(kind, "")));
        let all = kind.map_or(self.scope.all_entities(), of_kind);
        let rest = after.map_or(all.start, |after| self.scope.entity(after))..all.end;
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT entity FROM kinrelay_ledger WHERE ")
            .between("entity", &rest);
        sql.push(" ORDER BY entity").limit(limit);
        let key = |row: &dyn Cells| layout::entity_from(&row.bytes(0)?);
        self.connection.rows(sql.take(), key).await
    }

    /// Entries in `state`, by [`Hold::at`]. Among the skipped, conflicts come first.
    pub async fn page(
        &mut self,
        state: State,
        after: Option<&Cursor>,
        limit: usize,
    ) -> Result<Vec<Stored>> {
        self.page_of(self.turns_after(state, after), limit).await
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
        self.page_of(turns, limit).await
    }

    async fn page_of(&mut self, turns: Range<Column>, limit: usize) -> Result<Vec<Stored>> {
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
            .is_in(&Vec::from_iter(
                awaited.iter().map(|key| self.scope.entity(key)),
            ));
        if after.is_some() {
            sql.push(" AND ")
                .between("turn", &self.turns_after(State::Orphan, after));
        }
        sql.push(" ORDER BY awaits, turn").limit(limit);
        self.connection.rows(sql.take(), Stored::from).await
    }

    /// Every held entry of `keys`, or every skipped and delivered one, in no order.
    pub async fn entries_of(&mut self, keys: &[Key], held: bool) -> Result<Vec<Stored>> {
        let mut entries = Vec::new();
        for keys in keys.chunks(LIST) {
            let mut sql = self.select_by("place");
            sql.push("place")
                .is_each(keys.iter().map(|key| self.scope.place(key, held)));
            entries.extend(self.connection.rows(sql.take(), Stored::from).await?);
        }
        Ok(entries)
    }

    /// Reads a whole range of an index, so it takes time in proportion to the count.
    pub async fn count(&mut self, state: State) -> Result<u64> {
        self.count_turns(self.scope.turns(state)).await
    }

    /// How many of the skipped are conflicts.
    pub async fn count_conflicts(&mut self) -> Result<u64> {
        let turns = self.scope.turn_at(Shelf::Conflict, 0)..self.scope.turn_at(Shelf::Skipped, 0);
        self.count_turns(turns).await
    }

    /// What is awaited, in order, with the number of entries that wait for each.
    pub async fn count_awaited(
        &mut self,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<Vec<(Key, u64)>> {
        let all = self.scope.all_entities();
        let rest = after.map_or(all.start, |after| self.scope.entity(after))..all.end;
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT awaits, count(*)")
            .messages_by("awaits")
            .between("awaits", &rest);
        sql.push(" GROUP BY awaits ORDER BY awaits").limit(limit);
        self.connection.rows(sql.take(), counted).await
    }

    /// Those of `awaited` that entries wait for, with their number.
    pub async fn count_orphans_of(&mut self, awaited: &[Key]) -> Result<Vec<(Key, u64)>> {
        let mut counts = Vec::new();
        for keys in awaited.chunks(LIST) {
            let mut sql = Sql::queries(self.dialect());
            sql.push("SELECT awaits, count(*)").messages_by("awaits");
            sql.push("awaits IS NOT NULL AND awaits")
                .is_in(&Vec::from_iter(
                    keys.iter().map(|key| self.scope.entity(key)),
                ))
                .push(" GROUP BY awaits");
            counts.extend(self.connection.rows(sql.take(), counted).await?);
        }
        Ok(counts)
    }

    async fn count_turns(&mut self, turns: Range<Column>) -> Result<u64> {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT count(*)")
            .messages_by("turn")
            .between("turn", &turns);
        Ok(self.connection.number(sql.take()).await?.unsigned_abs())
    }

    fn select_by(&self, index: &'static str) -> Sql {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT place, entry, turn, awaits")
            .messages_by(index);
        sql
    }

    fn turns_after(&self, state: State, after: Option<&Cursor>) -> Range<Column> {
        let turns = self.scope.turns(state);
        after.map_or(turns.start, |cursor| self.scope.turn(&cursor.0))..turns.end
    }
}

fn counted(row: &dyn Cells) -> Result<(Key, u64)> {
    Ok((
        layout::entity_from(&row.bytes(0)?)?,
        row.int(1)?.unsigned_abs(),
    ))
}
