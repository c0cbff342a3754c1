//! The one record in which the relays of a name agree whose turn it is on each queue.

use std::time::Duration;

use super::sql::Sql;
use super::table::Table;
use super::{Result, Store};
use crate::rules::{Time, micros};

/// The record as it was read.
#[derive(Debug, Default)]
pub struct RosterRow {
    /// Empty before the first write.
    pub record: Vec<u8>,
    /// By the database's clock.
    pub read_at: Time,
    /// Random for each write, and 0 before the first.
    stamp: i64,
}

impl Store {
    /// Has commits refused that reach the database after `deadline`, by its own clock, however long
    /// they were held up on their way. It takes effect once the name has a roster.
    pub fn commit_before(&mut self, deadline: Option<Time>) {
        self.deadline = deadline;
    }

    /// Breaks a `NOT NULL` if it is too late, and otherwise touches no row.
    pub(super) fn check_deadline(&self, sql: &mut Sql) {
        if let Some(deadline) = self.deadline {
            sql.push("UPDATE kinrelay_rosters SET stamp = NULL WHERE name = ")
                .bytes(self.settings.name.as_bytes());
            sql.push(" AND ").push(self.dialect().now);
            sql.push(" >= ").int(deadline / 1000).push(";");
        }
    }

    pub async fn roster(&mut self) -> Result<RosterRow> {
        let mut sql = Sql::new(self.dialect());
        sql.push("SELECT ").push(self.dialect().now);
        sql.push(", COALESCE(stamp, 0), COALESCE(record, ")
            .bytes(&[]);
        sql.push(") FROM (SELECT 1 AS n) AS always LEFT JOIN kinrelay_rosters ON name = ")
            .bytes(self.settings.name.as_bytes());
        let rows = self.connection.rows(sql.take(), |row| {
            Ok(RosterRow {
                read_at: micros(Duration::from_millis(row.int(0)?.unsigned_abs())),
                stamp: row.int(1)?,
                record: row.bytes(2)?.into_owned(),
            })
        });
        Ok(rows.await?.pop().unwrap_or_default())
    }

    /// Says whether it was written. It is not if another relay has written it since `read`.
    pub async fn replace_roster(&mut self, read: &RosterRow, record: &[u8]) -> Result<bool> {
        let (dialect, name) = (self.dialect(), self.settings.name.as_bytes());
        let stamp = fastrand::i64(1..);
        let mut sql = Sql::new(dialect);
        sql.push(dialect.begin);
        if read.stamp == 0 {
            let mut row = Table::default();
            row.bytes(name).int(0).bytes(&[]).end_row();
            let into = "kinrelay_rosters (name, stamp, record)";
            sql.insert(into, row, &dialect.or_keep("stamp"));
        }
        sql.push("UPDATE kinrelay_rosters SET stamp = ").int(stamp);
        sql.push(", record = ").bytes(record);
        sql.push(" WHERE name = ").bytes(name);
        sql.push(" AND stamp = ").int(read.stamp);
        sql.push("; SELECT stamp FROM kinrelay_rosters WHERE name = ")
            .bytes(name)
            .push("; COMMIT");
        let mut written = false;
        self.connection
            .run(sql.take(), &mut |row| {
                // PostgreSQL's `begin` may return a row of its own first.
                written = row.int(0).is_ok_and(|found| found == stamp);
                Ok(())
            })
            .await?;
        Ok(written)
    }
}
