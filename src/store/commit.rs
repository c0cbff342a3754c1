//! One transaction for all that has finished.

use super::sql::Sql;
use super::{Result, Store, StoreError, layout};
use crate::message::Key;
use crate::rules::{Entry, Ledger, Row, Time, Write};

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
                Err(error @ StoreError::Database(sqlx::Error::Database(_))) => error,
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
        self.insert_messages(&mut sql, writes).await?;
        self.update_messages(&mut sql, writes).await?;
        let deleted = rows(writes).filter_map(|row| match row {
            Row::Delete(entry) => Some(layout::id(entry.id)),
            _ => None,
        });
        for ids in deleted.collect::<Vec<_>>().chunks(4096) {
            sql.push("DELETE FROM kinrelay_messages WHERE id")
                .is_in(ids)
                .push(";");
            sql.push("DELETE FROM kinrelay_parts WHERE id")
                .is_in(ids)
                .push(";");
            self.send_if_full(&mut sql).await?;
        }
        self.connection.execute(sql.push("COMMIT").take()).await
    }

    /// First, so that a lost race ends the transaction early, and in order, against deadlocks.
    async fn revise_ledgers(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        let ledgers = writes
            .iter()
            .filter_map(|write| Some((&write.key, write.ledger.as_ref()?)));
        let mut ledgers: Vec<(&Key, &Ledger)> = ledgers.collect();
        ledgers.sort_unstable_by_key(|(key, _)| *key);
        let (scope, revise) = (self.scope, self.dialect().revise);
        let head = "INSERT INTO kinrelay_ledger (entity, revision, standing, record) VALUES ";
        self.insert(
            sql,
            head,
            ledgers,
            |sql| sql.push(revise),
            |sql, (key, ledger)| {
                sql.bytes(&scope.entity(key))
                    .push(",")
                    .int(ledger.revision)
                    .push(",")
                    .int(ledger.standing as i64);
                sql.push(",").bytes(&postcard::to_stdvec(ledger)?);
                Ok(())
            },
        )
        .await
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
            receipts.extend(
                write
                    .receipts
                    .iter()
                    .map(|identity| scope.receipt(&write.key, identity)),
            );
        }
        receipts.sort_unstable();
        let head = "INSERT INTO kinrelay_receipts (receipt, expires) VALUES ";
        self.insert(
            sql,
            head,
            receipts,
            |sql| sql.or_keep("expires"),
            |sql, receipt| {
                sql.bytes(&receipt).push(",").int(expire);
                Ok(())
            },
        )
        .await
    }

    async fn insert_messages(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        let inserted = rows(writes).filter_map(|row| match row {
            Row::Insert(key, entry) => Some((key, &**entry)),
            _ => None,
        });
        let inserted: Vec<(&Key, &Entry)> = inserted.collect();
        let (scope, overwrite) = (self.scope, self.dialect().overwrite_message);
        let mut long = Vec::new();
        let head =
            "INSERT INTO kinrelay_messages (id, place, turn, awaits, entry, message) VALUES ";
        self.insert(
            sql,
            head,
            inserted,
            |sql| sql.push(overwrite),
            |sql, (key, entry)| {
                let missing =
                    || StoreError::Unusable(format!("a new entry of {key} has no message"));
                let message = entry.message.as_ref().ok_or_else(missing)?.encode();
                sql.bytes(&layout::id(entry.id));
                for (_, value) in columns(scope, key, entry)? {
                    sql.push(",").bytes_or_null(value.as_deref());
                }
                sql.push(",").bytes(&message[..message.len().min(PART)]);
                if message.len() >= PART {
                    long.push((layout::id(entry.id), message));
                }
                Ok(())
            },
        )
        .await?;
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
        let head = "INSERT INTO kinrelay_parts (id, part, message) VALUES ";
        self.insert(
            sql,
            head,
            parts,
            |sql| sql.or_keep("part"),
            |sql, (id, part, bytes)| {
                sql.bytes(id)
                    .push(",")
                    .int(part as i64)
                    .push(",")
                    .bytes(bytes);
                Ok(())
            },
        )
        .await
    }

    async fn update_messages(&mut self, sql: &mut Sql, writes: &[&Write]) -> Result<()> {
        for write in writes {
            for row in &write.rows {
                let Row::Update(entry) = row else { continue };
                let mut before = "UPDATE kinrelay_messages SET ";
                for (column, value) in columns(self.scope, &write.key, entry)? {
                    sql.push(before)
                        .push(column)
                        .push(" = ")
                        .bytes_or_null(value.as_deref());
                    before = ", ";
                }
                sql.push(" WHERE id = ")
                    .bytes(&layout::id(entry.id))
                    .push(";");
                self.send_if_full(sql).await?;
            }
        }
        Ok(())
    }

    /// As few statements as the packet size allows, each of `head`, rows of `values`, and `tail`.
    async fn insert<T>(
        &mut self,
        sql: &mut Sql,
        head: &'static str,
        items: Vec<T>,
        tail: impl Fn(&mut Sql) -> &mut Sql,
        mut values: impl FnMut(&mut Sql, T) -> Result<()>,
    ) -> Result<()> {
        let (mut left, mut open) = (items.len(), false);
        for item in items {
            values(sql.push(if open { "," } else { head }).push("("), item)?;
            left -= 1;
            open = left > 0 && sql.len() < self.dialect().packet;
            sql.push(")");
            if !open {
                tail(sql).push(";");
                self.send_if_full(sql).await?;
            }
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

fn rows<'a>(writes: &[&'a Write]) -> impl Iterator<Item = &'a Row> {
    writes.iter().flat_map(|write| &write.rows)
}

/// A name and a value.
type Column = (&'static str, Option<Vec<u8>>);

/// Those that change as an entry moves on.
fn columns(scope: layout::Scope, key: &Key, entry: &Entry) -> Result<[Column; 4]> {
    let hold = &entry.hold;
    Ok([
        ("place", Some(scope.place(key, hold.state.is_held()))),
        ("turn", Some(scope.turn(hold, entry.id))),
        ("awaits", hold.awaits.as_ref().map(|key| scope.entity(key))),
        ("entry", Some(postcard::to_stdvec(entry)?)),
    ])
}
