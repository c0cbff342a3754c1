//! Statement text. Values enter it only as decimal or hexadecimal digits.

use std::fmt::Write;
use std::ops::Range;

use super::dialect::Dialect;

pub(super) struct Sql {
    dialect: &'static Dialect,
    text: String,
}

impl Sql {
    pub fn new(dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            text: String::new(),
        }
    }

    /// The start of one or more queries.
    pub fn queries(dialect: &'static Dialect) -> Self {
        Self {
            dialect,
            text: dialect.steer.to_owned(),
        }
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// The text so far, leaving none.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.text)
    }

    pub fn push(&mut self, sql: &'static str) -> &mut Self {
        self.text.push_str(sql);
        self
    }

    pub fn int(&mut self, value: i64) -> &mut Self {
        _ = write!(self.text, "{value}");
        self
    }

    pub fn bytes(&mut self, value: &[u8]) -> &mut Self {
        let mut digits = [0; 512];
        self.text.reserve(2 * value.len());
        self.push(self.dialect.bytes.0);
        for chunk in value.chunks(digits.len() / 2) {
            let digits = const_hex::encode_to_str(chunk, &mut digits[..2 * chunk.len()]);
            self.text.push_str(digits.map_or("", |digits| digits));
        }
        self.push(self.dialect.bytes.1)
    }

    pub fn bytes_or_null(&mut self, value: Option<&[u8]>) -> &mut Self {
        match value {
            Some(value) => self.bytes(value),
            None => self.push("NULL"),
        }
    }

    /// ` IN (…)`, of at least one value.
    pub fn is_in<B: AsRef<[u8]>>(&mut self, values: impl IntoIterator<Item = B>) -> &mut Self {
        self.push(" IN (");
        for (index, value) in values.into_iter().enumerate() {
            self.push(if index == 0 { "" } else { "," })
                .bytes(value.as_ref());
        }
        self.push(")")
    }

    /// That `column` lies strictly between two values.
    pub fn between(&mut self, column: &'static str, bounds: &Range<Vec<u8>>) -> &mut Self {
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

    /// Ends an `INSERT` that leaves existing rows, which have `column`, as they are.
    pub fn or_keep(&mut self, column: &'static str) -> &mut Self {
        self.text.push_str(&self.dialect.keep.replace("{}", column));
        self
    }
}
