//! Notes: few rows, each found by its topic and subject.

use super::layout::{self, Column, Scope};
use super::sql::Sql;
use super::table::{Cells, Table};
use super::{Result, Store};
use crate::rules::{NEVER, Note, Time, Topic, Write};

impl Store {
    /// The first of a topic, by their subjects.
    pub async fn notes(&mut self, topic: Topic, limit: usize) -> Result<Vec<Note>> {
        if !self.is_current() {
            return Ok(Vec::new());
        }
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT note, noted, detail FROM kinrelay_notes WHERE ");
        sql.between("note", &self.topic(topic));
        sql.push(" ORDER BY note").limit(limit);
        let mut notes = Vec::new();
        let mut add = |row: &dyn Cells| {
            let (subject, detail) = (layout::subject_from(&row.bytes(0)?), row.bytes(2)?);
            let detail = String::from_utf8_lossy(&detail);
            notes.push(Note::new(topic, subject, row.int(1)?, &detail));
            Ok(())
        };
        self.connection.run(sql.take(), &mut add).await?;
        Ok(notes)
    }

    pub async fn count_notes(&mut self, topic: Topic) -> Result<u64> {
        if !self.is_current() {
            return Ok(0);
        }
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT count(*) FROM kinrelay_notes WHERE ");
        sql.between("note", &self.topic(topic));
        Ok(self.connection.number(sql.take()).await?.unsigned_abs())
    }

    /// Writes and erases notes in a commit of their own.
    pub async fn take_notes(&mut self, notes: Vec<Note>) -> Result<()> {
        self.commit(&[Write::noting(notes)], NEVER).await.map(drop)
    }

    /// Erases those of a topic from before `cutoff`.
    pub async fn prune_notes(&mut self, topic: Topic, cutoff: Time) -> Result<()> {
        let mut sql = Sql::new(self.dialect());
        sql.push("DELETE FROM kinrelay_notes WHERE noted < ")
            .int(cutoff);
        sql.push(" AND ").between("note", &self.topic(topic));
        self.connection.execute(sql.take()).await
    }

    pub(super) fn write_notes(&self, sql: &mut Sql, writes: &[&Write]) {
        let notes = writes.iter().flat_map(|write| &write.notes).rev();
        let mut notes =
            Vec::from_iter(notes.map(|it| (self.scope.note(it.topic, &it.subject), it)));
        // In order, against deadlocks, and only the last of each.
        notes.sort_by(|a, b| a.0.cmp(&b.0));
        notes.dedup_by(|a, b| a.0 == b.0);
        let overwrite = self.dialect().or_overwrite("note", &["noted", "detail"]);
        for (column, note) in notes {
            let Some(detail) = &note.detail else {
                sql.push("DELETE FROM kinrelay_notes WHERE note = ")
                    .bytes(&column);
                sql.push(" AND noted <= ").int(note.at).push(";");
                continue;
            };
            let mut row = Table::default();
            row.bytes(&column)
                .int(note.at)
                .bytes(detail.as_bytes())
                .end_row();
            sql.insert("kinrelay_notes (note, noted, detail)", row, &overwrite);
        }
    }

    fn topic(&self, topic: Topic) -> std::ops::Range<Column> {
        Scope::starting_with(self.scope.note(topic, ""))
    }
}
