//! Statements. Values enter their text only as decimal or hexadecimal digits.

use std::fmt::Write;
use std::ops::Range;

use super::dialect::{Bulk, Dialect};
use super::layout::Column;
use super::table::{Table, Value};

/// Statements for one round trip, unless a server is given some that are [`Bound`].
#[derive(Default)]
pub(super) struct Script {
    pub text: String,
    /// In order. [`Bulk::Lists`] makes none.
    pub bound: Vec<Bound>,
}

/// A statement whose values are not in its text. Under [`Bulk::Prepared`] it is run for each row,
/// which fills its `?`s. Under [`Bulk::Arrays`] each column is one parameter.
pub(super) struct Bound {
    pub span: Range<usize>,
    pub rows: Table,
}

impl Script {
    /// Each bound statement with its rows, and the text around those, in order.
    pub fn steps(&self) -> Vec<(&str, Option<&Table>)> {
        let (mut steps, mut done) = (Vec::new(), 0);
        for Bound { span, rows } in &self.bound {
            steps.push((&self.text[done..span.start], None));
            steps.push((&self.text[span.clone()], Some(rows)));
            done = span.end;
        }
        steps.push((&self.text[done..], None));
        steps.retain(|(text, _)| !text.trim_start_matches(';').is_empty());
        steps
    }
}

impl From<&str> for Script {
    fn from(text: &str) -> Self {
        Self {
            text: text.to_owned(),
            bound: Vec::new(),
        }
    }
}

pub(super) struct Sql {
    dialect: &'static Dialect,
    script: Script,
}

impl Sql {
    pub fn new(dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            script: Script::default(),
        }
    }

    /// The start of one or more queries.
    pub fn queries(dialect: &'static Dialect) -> Self {
        let mut sql = Self::new(dialect);
        sql.push(dialect.steer);
        sql
    }

    pub fn len(&self) -> usize {
        let values = self.script.bound.iter().map(|bound| bound.rows.size());
        self.script.text.len() + values.sum::<usize>()
    }

    /// The statements so far, leaving none.
    pub fn take(&mut self) -> Script {
        std::mem::take(&mut self.script)
    }

    pub fn push(&mut self, sql: &'static str) -> &mut Self {
        self.script.text.push_str(sql);
        self
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        _ = write!(self.script.text, "{value}");
        self
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        let (before, after) = self.dialect.bytes;
        self.push(before).hex(value).push(after)
    }

    /// ` IN (…)`, of at least one value.
    pub fn is_in<B: AsRef<[u8]>>(&mut self, values: &[B]) -> &mut Self {
        let values = values.iter().map(|value| Value::Bytes(value.as_ref()));
        match self.dialect.bulk {
            Bulk::Arrays => self.push(" = ANY (").array(values).push(")"),
            Bulk::Lists | Bulk::Prepared => self.push(" IN ").list(values),
        }
    }

    /// Ends a statement whose rows are in no order with [`Sql::is_in`], unless there are no `keys`.
    pub fn is_each(&mut self, keys: impl Iterator<Item = Column>) {
        // In order, each page of the index is read once.
        let mut keys = Vec::from_iter(keys);
        keys.sort_unstable();
        keys.dedup();
        if keys.is_empty() {
            self.script.text.truncate(self.statement_start());
        } else if self.dialect.bulk == Bulk::Prepared {
            let mut rows = Table::default();
            keys.iter().for_each(|key| rows.bytes(key).end_row());
            self.push(" = ?").bind(rows);
        } else {
            self.is_in(&keys).push(";");
        }
    }

    /// Inserts at least one row `into` a table and its columns.
    pub fn insert(&mut self, into: &'static str, rows: Table, on_conflict: &str) {
        let width = rows.width();
        self.push("INSERT INTO ").push(into);
        match self.dialect.bulk {
            Bulk::Prepared => self
                .push(" VALUES (")
                .joined(0..width, |sql, _| sql.push("?"))
                .push(")"),
            Bulk::Lists => self
                .push(" VALUES ")
                .joined(rows.rows(), |sql, row| sql.list(row.values())),
            Bulk::Arrays => self.push(" SELECT ").joined(0..width, |sql, column| {
                let values = rows.rows().map(|row| row.value(column));
                sql.push("unnest(").array(values).push(")")
            }),
        };
        self.script.text.push_str(on_conflict);
        match self.dialect.bulk {
            Bulk::Prepared => self.bind(rows),
            Bulk::Lists | Bulk::Arrays => _ = self.push(";"),
        }
    }

    /// As [`Sql::insert`], for rows that hold any part of a message or of an answer. PostgreSQL
    /// logs the text of a statement that fails, but not its parameters.
    pub fn insert_private(&mut self, into: &'static str, rows: Table, on_conflict: &str) {
        if self.dialect.bulk != Bulk::Arrays {
            return self.insert(into, rows, on_conflict);
        }
        self.push("INSERT INTO ").push(into).push(" SELECT ");
        self.joined(1..=rows.width(), |sql, number| {
            sql.push("unnest($").int(number as i64).push(")")
        });
        self.script.text.push_str(on_conflict);
        self.bind(rows);
    }

    /// Runs `statement` for `rows`, which are as private as those of [`Sql::insert_private`]. Its
    /// parameters are as [`Bound`] says.
    pub fn for_rows(&mut self, statement: &'static str, rows: Table) {
        if self.dialect.bulk != Bulk::Lists {
            return self.push(statement).bind(rows);
        }
        for row in rows.rows() {
            let mut values = row.values();
            for piece in statement.split('?') {
                self.push(piece);
                values.next().map(|value| self.value(value));
            }
            self.push(";");
        }
    }

    /// That `column` lies strictly between two values.
    pub fn between(&mut self, column: &'static str, bounds: &Range<Column>) -> &mut Self {
        self.push(column).push(" > ").bytes(&bounds.start);
        self.push(" AND ")
            .push(column)
            .push(" < ")
            .bytes(&bounds.end)
    }

    /// The `FROM` and `WHERE` of a query for messages that must use `index`.
    pub fn messages_by(&mut self, index: &'static str) -> &mut Self {
        self.push(" FROM kinrelay_messages");
        if let Some((before, after)) = self.dialect.index {
            self.push(before)
                .push("kinrelay_messages_")
                .push(index)
                .push(after);
        }
        self.push(" WHERE ")
    }

    pub fn limit(&mut self, rows: usize) -> &mut Self {
        self.push(" LIMIT ").int(rows as i64).push(";")
    }

    /// No literal holds a semicolon.
    fn statement_start(&self) -> usize {
        self.script.text.rfind(';').map_or(0, |at| at + 1)
    }

    fn bind(&mut self, rows: Table) {
        let span = self.statement_start()..self.script.text.len();
        self.script.bound.push(Bound { span, rows });
        self.push(";");
    }

    fn value(&mut self, value: Value) -> &mut Self {
        match value {
            Value::Null => self.push("NULL"),
            Value::Int(number) => self.int(number),
            Value::Bytes(bytes) => self.bytes(bytes),
        }
    }

    fn list<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> &mut Self {
        self.push("(").joined(values, Self::value).push(")")
    }

    /// Between dollars, a backslash means the same whatever the server's settings. The server
    /// splits a string faster than it parses an array.
    fn array<'a>(&mut self, values: impl Iterator<Item = Value<'a>>) -> &mut Self {
        let mut sort = "bytea[]";
        self.push("string_to_array($$");
        self.joined(values, |sql, value| match value {
            Value::Bytes(bytes) => sql.push(r"\x").hex(bytes),
            Value::Null => sql.value(value),
            Value::Int(_) => {
                sort = "bigint[]";
                sql.value(value)
            }
        });
        self.push("$$, ',', 'NULL')::").push(sort)
    }

    fn joined<T>(
        &mut self,
        items: impl Iterator<Item = T>,
        mut write: impl FnMut(&mut Self, T) -> &mut Self,
    ) -> &mut Self {
        for (index, item) in items.enumerate() {
            write(self.push(if index == 0 { "" } else { "," }), item);
        }
        self
    }

    fn hex(&mut self, value: &[u8]) -> &mut Self {
        let mut digits = [0; 256];
        self.script.text.reserve(2 * value.len());
        for chunk in value.chunks(digits.len() / 2) {
            let digits = const_hex::encode_to_str(chunk, &mut digits[..2 * chunk.len()]);
            self.script
                .text
                .push_str(digits.map_or("", |digits| digits));
        }
        self
    }
}
