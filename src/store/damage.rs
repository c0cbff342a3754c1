//! Stand-ins for records that cannot be decoded, made from the other columns of their rows. So
//! one bad row fails no read, and holds up only its entity.

use super::layout::{self, Shelf};
use super::sql::Sql;
use super::table::Cells;
use super::{Record, Result, Store};
use crate::message::{Key, Message};
use crate::rules::{Entry, Hold, Ledger, Reason, Standing, Time, Topic};

/// From the columns `record`, `revision` and `standing`, which start at `first`.
pub(super) fn ledger(row: &dyn Cells, first: usize) -> Result<Ledger> {
    let (record, revision) = (row.bytes(first)?, row.int(first + 1)?);
    let ledger = Ledger::decode(&record).unwrap_or_else(|_| Ledger {
        standing: standing(row, first + 2).unwrap_or_default(),
        // No less than the true count, so that no idempotency key comes again.
        accepted: revision.unsigned_abs(),
        damaged: Some(record[..].into()),
        ..Ledger::default()
    });
    // A restored record may be older than its row.
    Ok(Ledger { revision, ..ledger })
}

pub(super) fn standing(row: &dyn Cells, column: usize) -> Option<Standing> {
    layout::standing_from(row.int(column).ok()?).ok()
}

/// From the columns `entry`, `turn` and `awaits`, which start at `first`.
pub(super) fn entry(row: &dyn Cells, first: usize) -> Result<Entry> {
    let (shelf, at, id) = layout::turn_from(&row.bytes(first + 1)?)?;
    let decoded = row.bytes(first).and_then(|bytes| Entry::decode(&bytes));
    if let Some(entry) = decoded.ok().filter(|it| it.id == id) {
        return Ok(entry);
    }
    let shelf = shelf.ok_or_else(|| layout::corrupt("turn"))?;
    // A page's cursor is made from the hold, which must therefore keep its shelf.
    let reason = match shelf {
        Shelf::Conflict => Reason::Conflict,
        _ => Reason::Damaged,
    };
    let awaits = row.bytes(first + 2).and_then(|it| layout::entity_from(&it));
    let hold = Hold {
        awaits: awaits.ok(),
        ..Hold::new(shelf.state(), reason, at)
    };
    Ok(Entry::damaged(id, hold))
}

pub(super) fn message(bytes: &[u8]) -> Message {
    Message::decode(bytes).unwrap_or_else(|_| Message::damaged())
}

impl Store {
    /// The standing that the record of `key` has.
    pub(super) async fn recorded_standing(&mut self, key: &Key) -> Result<Standing> {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT record, revision, standing FROM kinrelay_ledger WHERE entity = ")
            .bytes(&self.scope.entity(key));
        let mut rows = self
            .connection
            .rows(sql.take(), |row| ledger(row, 0))
            .await?;
        Ok(rows.pop().unwrap_or_default().standing)
    }

    /// When the damage of `key` was last noted.
    pub(super) async fn damage_noted(&mut self, key: &Key) -> Result<Option<Time>> {
        if !self.is_current() {
            return Ok(None);
        }
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT noted FROM kinrelay_notes WHERE note = ")
            .bytes(&self.scope.note(Topic::Damage, key.as_str()));
        let mut times = self.connection.rows(sql.take(), |row| row.int(0)).await?;
        Ok(times.pop())
    }
}
