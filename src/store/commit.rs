//! One transaction for all that has finished.

use std::ops::Range;

use super::layout::{Column, Scope};
use super::read::LIST;
use super::sql::Sql;
use super::table::{Table, Value};
use super::{Result, Store, StoreError, layout};
use crate::message::Key;
use crate::rules::{Entry, Ledger, Reason, Receipt, Row, State, Time, Write};

/// A longer message goes on in `kinrelay_parts`, as MariaDB takes 16 MiB at once by default.
pub(super) const PART: usize = 1 << 20;
/// A statement that fails for no lost race may have been a deadlock's victim, or found SQLite busy.
const TRIES: u32 = 4;

impl Store {
    /// Makes `writes` durable, and says of each whether it held. One does not if its entity has
    /// been written since it was read. After an error it is safe to commit the same writes again.
    pub async fn commit(&mut self, writes: &[Write], receipts_expire: Time) -> Result<Vec<bool>> {
        let mut held = vec![true; writes.len()];
        let mut tries = 0;
        loop {
            let standing = writes
                .iter()
                .zip(&held)
                .filter(|(write, held)| **held && !write.is_empty());
            let standing: Vec<&Write> = standing.map(|(write, _)| write).collect();
            let error = match self.transact(&standing, receipts_expire).await {
                Ok(()) => return Ok(held),
                Err(error @ StoreError::Refused(_)) => error,
                Err(error) => return Err(error),
            };
            if !self.mark_lost(writes, &mut held).await? {
                tries += 1;
                if tries == TRIES {
                    return Err(error);
                }
            }
        }
    }

    /// Says whether it found a write that has lost its race.
    async fn mark_lost(&mut self, writes: &[Write], held: &mut [bool]) -> Result<bool> {
        let guarded = writes
            .iter()
            .zip(held)
            .filter(|(write, held)| **held && write.ledger.is_some());
        let guarded: Vec<_> = guarded.collect();
        let stored = self
            .entities(guarded.iter().map(|(write, _)| write.key.clone()).collect())
            .await?;
        let mut any = false;
        for ((write, held), stored) in guarded.into_iter().zip(stored) {
            *held = write
                .ledger
                .as_ref()
                .is_some_and(|ledger| ledger.revision == stored.ledger().revision + 1);
            any |= !*held;
        }
        Ok(any)
    }

    async fn transact(&mut self, writes: &[&Write], receipts_expire: Time) -> Result<()> {
        if writes.is_empty() {
            return Ok(());
        }
        let mut sql = Sql::new(self.dialect());
        sql.push(self.dialect().begin);
        self.revise_ledgers(&mut sql, writes).await?;
        self.write_receipts(&mut sql, writes, receipts_expire)
            .await?;
        self.write_notes(&mut sql, writes);
        self.insert_messages(&mut sql, writes).await?;
        self.update_messages(&mut sql, writes).await?;
        self.delete_messages(&mut sql, writes).await?;
        self.check_deadline(&mut sql);
        self.connection.execute(sql.push("COMMIT").take()).await
    }

    /// First, so that a lost race ends the transaction early, and in order, against deadlocks.
    async fn revise_ledgers(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        let ledgers = writes
            .iter()
            .filter_map(|write| Some((&write.key, write.ledger.as_ref()?)));
        let mut ledgers: Vec<(&Key, &Ledger)> = ledgers.collect();
        ledgers.sort_unstable_by_key(|(key, ledger)| (ledger.revision > 1, *key));
        let (new, revised) = ledgers.split_at(ledgers.partition_point(|(_, it)| it.revision == 1));
        let scope = self.scope;
        // A plain insert is cheaper, and fails as well if the race is lost.
        for (ledgers, on_conflict) in [(new, ""), (revised, self.dialect().revise)] {
            let into = "kinrelay_ledger (entity, revision, standing, record)";
            let row = |rows: &mut Table, (key, ledger): &(&Key, &Ledger)| {
                rows.bytes(&scope.entity(key)).int(ledger.revision);
                rows.int(ledger.standing as i64).record(*ledger).map(drop)
            };
            self.bulk(sql, ledgers, row, |sql, rows| {
                sql.insert(into, rows, on_conflict)
            })
            .await?;
        }
        Ok(())
    }

    async fn write_receipts(
        &mut self,
        sql: &mut Sql,
        writes: &[&Write],
        expire: Time,
    ) -> Result<()> {
        let scope = self.scope;
        let mut receipts = Vec::new();
        for write in writes {
            if write.forget {
                sql.push("DELETE FROM kinrelay_receipts WHERE ");
                sql.between("receipt", &scope.receipts_of(&write.key))
                    .push(";");
            }
            let column = |it: &Receipt| (scope.receipt(&write.key, &it.identity), it.epoch);
            receipts.extend(write.receipts.iter().rev().map(column));
        }
        // PostgreSQL lets no statement write a row twice.
        receipts.sort_by(|a, b| a.0.cmp(&b.0));
        receipts.dedup_by(|a, b| a.0 == b.0);
        let into = "kinrelay_receipts (receipt, expires, epoch)";
        let renew = self
            .dialect()
            .or_overwrite("receipt", &["expires", "epoch"]);
        let row = |rows: &mut Table, (receipt, epoch): &(Column, u32)| {
            rows.bytes(receipt).int(expire).int((*epoch).into());
            Ok(())
        };
        self.bulk(sql, &receipts, row, |sql, rows| {
            sql.insert(into, rows, &renew)
        })
        .await
    }

    async fn insert_messages(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        // A commit that seemed to fail may have stored an arrival with its outcome, which must
        // stand if the arrival is then deferred.
        let (mut deferred, mut others) = (Vec::new(), Vec::new());
        for write in writes {
            for row in &write.rows {
                let Row::Insert(key, entry) = row else {
                    continue;
                };
                match write.ledger.is_none() && entry.hold.reason == Reason::Deferred {
                    true => deferred.push((key, &**entry)),
                    false => others.push((key, &**entry)),
                }
            }
        }
        let (scope, mut long) = (self.scope, Vec::new());
        let into = "kinrelay_messages (place, turn, awaits, entry, id, message)";
        let mut row = |rows: &mut Table, &(key, entry): &(&Key, &Entry)| {
            let missing = || StoreError::Unusable(format!("a new entry of {key} has no message"));
            let message = entry.message.as_ref().ok_or_else(missing)?.encode();
            describe(rows, scope, key, entry)?.bytes(&message[..message.len().min(PART)]);
            if message.len() >= PART {
                long.push((layout::id(entry.id), message));
            }
            Ok(())
        };
        let (keep, overwrite) = (
            self.dialect().or_keep("turn"),
            self.dialect()
                .or_overwrite("id", &["place", "turn", "awaits", "entry"]),
        );
        for (inserted, on_conflict) in [(deferred, &keep[..]), (others, &overwrite[..])] {
            self.bulk(sql, &inserted, &mut row, |sql, rows| {
                sql.insert_private(into, rows, on_conflict)
            })
            .await?;
        }
        // A message that fills its first part exactly gets an empty second, so that one is always there.
        let mut parts = Vec::new();
        for (id, message) in &long {
            let starts = (PART..=message.len()).step_by(PART);
            parts.extend(starts.map(|start| {
                (
                    id,
                    start / PART,
                    &message[start..message.len().min(start + PART)],
                )
            }));
        }
        let (into, keep) = (
            "kinrelay_parts (id, part, message)",
            self.dialect().or_keep("part"),
        );
        let row = |rows: &mut Table, &(id, part, bytes): &(&Column, usize, &[u8])| {
            rows.bytes(id).int(part as i64).bytes(bytes);
            Ok(())
        };
        self.bulk(sql, &parts, row, |sql, rows| {
            sql.insert_private(into, rows, &keep)
        })
        .await
    }

    async fn update_messages(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        let mut updated = Vec::new();
        for write in writes {
            updated.extend(write.rows.iter().filter_map(|row| match row {
                Row::Update(entry) => Some((&write.key, &**entry)),
                _ => None,
            }));
        }
        // One statement may take them all, and must meet only the last word on each.
        updated.reverse();
        updated.sort_by_key(|(_, entry)| entry.id);
        updated.dedup_by_key(|(_, entry)| entry.id);
        let (scope, update) = (self.scope, self.dialect().update_message);
        let row = |rows: &mut Table, &(key, entry): &(&Key, &Entry)| {
            describe(rows, scope, key, entry).map(drop)
        };
        self.bulk(sql, &updated, row, |sql, rows| sql.for_rows(update, rows))
            .await
    }

    async fn delete_messages(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        let deleted = |held| {
            Vec::from_iter(rows(writes).filter_map(|row| match row {
                Row::Delete(entry) if entry.hold.state.is_held() == held => {
                    Some(layout::id(entry.id))
                }
                _ => None,
            }))
        };
        for ids in deleted(true).chunks(LIST) {
            for table in ["kinrelay_messages", "kinrelay_parts"] {
                sql.push("DELETE FROM ")
                    .push(table)
                    .push(" WHERE id")
                    .is_each(ids.iter().cloned());
            }
            self.send_if_full(sql).await?;
        }
        let history =
            self.scope.turns(State::Skipped).start..self.scope.turns(State::Delivered).end;
        for ids in deleted(false).chunks(LIST) {
            delete_history(sql, ids, &history);
            self.send_if_full(sql).await?;
        }
        Ok(())
    }

    /// Makes a `row` of each item, and of those a `statement` for each packet that they take.
    async fn bulk<T>(
        &mut self,
        sql: &mut Sql,
        items: &[T],
        mut row: impl FnMut(&mut Table, &T) -> Result<()>,
        statement: impl Fn(&mut Sql, Table),
    ) -> Result<()> {
        let mut items = items.iter().peekable();
        while items.peek().is_some() {
            let (mut rows, room) = (
                Table::default(),
                self.dialect().packet.saturating_sub(sql.len()),
            );
            while let Some(item) = items.next_if(|_| rows.size() <= room) {
                row(&mut rows, item)?;
                rows.end_row();
            }
            statement(sql, rows);
            self.send_if_full(sql).await?;
        }
        Ok(())
    }

    async fn send_if_full(&mut self, sql: &mut Sql) -> Result<()> {
        if sql.len() >= self.dialect().packet {
            let (end, start) = self.dialect().between_packets;
            self.connection.execute(sql.push(end).take()).await?;
            sql.push(start);
        }
        Ok(())
    }
}

/// No revision guards history, so an entry goes only if its turn is still among `turns`: it may
/// have been replayed since it was read.
pub(super) fn delete_history(sql: &mut Sql, ids: &[Column], turns: &Range<Column>) {
    sql.push("DELETE FROM kinrelay_messages WHERE id")
        .is_in(ids);
    // Taking a part of `turn` keeps the planner on the ids.
    sql.push(" AND ").between("substr(turn, 1)", turns);
    sql.push("; DELETE FROM kinrelay_parts WHERE id").is_in(ids);
    sql.push(" AND NOT EXISTS (SELECT 1 FROM kinrelay_messages WHERE id = kinrelay_parts.id);");
}

fn rows<'a>(writes: &[&'a Write]) -> impl Iterator<Item = &'a Row> {
    writes.iter().flat_map(|write| &write.rows)
}

/// The columns that change as an entry moves on, and then its id.
fn describe<'a>(
    rows: &'a mut Table,
    scope: Scope,
    key: &Key,
    entry: &Entry,
) -> Result<&'a mut Table> {
    let hold = &entry.hold;
    let awaits = hold.awaits.as_ref().map(|key| scope.entity(key));
    rows.bytes(&scope.place(key, hold.state.is_held()));
    rows.bytes(&scope.turn(&layout::turn(hold, entry.id)));
    rows.push(awaits.as_deref().map_or(Value::Null, Value::Bytes));
    Ok(rows.record(entry)?.bytes(&layout::id(entry.id)))
}
