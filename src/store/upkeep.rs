//! Small steps of background work: the sweep of the orphanage, and pruning.

use super::commit::delete_history;
use super::layout::{self, Column, Shelf};
use super::sql::Sql;
use super::{Result, Store};
use crate::message::Key;
use crate::rules::{State, Time};

/// Something that orphans wait for.
#[derive(Debug, Clone, PartialEq)]
pub struct Awaited {
    pub key: Key,
    /// When the oldest of them began to wait.
    pub since: Time,
}

impl Store {
    /// What is awaited, in order, from looking at no more than `limit` orphans. Says whether there may be more.
    pub async fn awaited(
        &mut self,
        after: Option<&Key>,
        limit: usize,
    ) -> Result<(Vec<Awaited>, bool)> {
        let all = self.scope.all_entities();
        let rest = after.map_or(all.start, |after| self.scope.entity(after))..all.end;
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT awaits, turn")
            .messages_by("awaits")
            .between("awaits", &rest);
        sql.push(" ORDER BY awaits, turn").limit(limit);
        let mut page = self
            .connection
            .rows(sql.take(), |row| {
                Ok(Awaited {
                    key: layout::entity_from(&row.bytes(0)?)?,
                    since: layout::time_from(&row.bytes(1)?)?,
                })
            })
            .await?;
        let more = page.len() == limit;
        page.dedup_by(|later, first| later.key == first.key);
        Ok((page, more))
    }

    /// Drops up to `limit` receipts that expired before `now`, and says how many.
    pub async fn prune_receipts(&mut self, now: Time, limit: usize) -> Result<usize> {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT receipt FROM kinrelay_receipts WHERE expires < ")
            .int(now);
        sql.push(" ORDER BY expires").limit(limit);
        let receipts = self
            .connection
            .rows(sql.take(), |row| row.bytes(0).map(Vec::from))
            .await?;
        if !receipts.is_empty() {
            sql.push(self.dialect().begin)
                .push("DELETE FROM kinrelay_receipts WHERE receipt")
                .is_in(&receipts);
            self.connection.execute(sql.push("; COMMIT").take()).await?;
        }
        Ok(receipts.len())
    }

    /// Drops up to `limit` skipped or delivered entries from before `cutoff`, and says how many.
    /// Conflicts stay.
    pub async fn prune_history(
        &mut self,
        state: State,
        cutoff: Time,
        limit: usize,
    ) -> Result<usize> {
        if state.is_held() {
            return Ok(0);
        }
        let (_, shelf) = Shelf::all_of(state);
        let old = self.scope.turn_at(shelf, 0)..self.scope.turn_at(shelf, cutoff);
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT id")
            .messages_by("turn")
            .between("turn", &old)
            .push(" ORDER BY turn")
            .limit(limit);
        let ids = self
            .connection
            .rows(sql.take(), |row| Ok(Column::from_slice(&row.bytes(0)?)))
            .await?;
        if !ids.is_empty() {
            delete_history(sql.push(self.dialect().begin), &ids, &old);
            self.connection.execute(sql.push("COMMIT").take()).await?;
        }
        Ok(ids.len())
    }
}
