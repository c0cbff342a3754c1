//! Rows of integers and bytes in three allocations, on their way to a statement or from one.

use std::borrow::Cow;
use std::ops::Range;

use super::{Record, Result, StoreError};

/// A row of any database. A column is what the query says it is.
pub(super) trait Cells {
    fn int(&self, column: usize) -> Result<i64>;
    fn bytes(&self, column: usize) -> Result<Cow<'_, [u8]>>;
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    Int(i64),
    Bytes(&'a [u8]),
}

enum Cell {
    Null,
    Int(i64),
    Bytes(Range<usize>),
}

#[derive(Default)]
pub(super) struct Table {
    cells: Vec<Cell>,
    bytes: Vec<u8>,
    /// Where in `cells` each row ends.
    ends: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    cells: &'a [Cell],
    bytes: &'a [u8],
}

impl Table {
    pub fn push(&mut self, value: Value) -> &mut Self {
        self.cells.push(match value {
            Value::Null => Cell::Null,
            Value::Int(number) => Cell::Int(number),
            Value::Bytes(bytes) => {
                let start = self.bytes.len();
                self.bytes.extend_from_slice(bytes);
                Cell::Bytes(start..self.bytes.len())
            }
        });
        self
    }

    pub fn int(&mut self, number: i64) -> &mut Self {
        self.push(Value::Int(number))
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.push(Value::Bytes(bytes))
    }

    pub fn record(&mut self, record: &impl Record) -> Result<&mut Self> {
        let start = self.bytes.len();
        self.bytes = record.encode(std::mem::take(&mut self.bytes))?;
        self.cells.push(Cell::Bytes(start..self.bytes.len()));
        Ok(self)
    }

    pub fn end_row(&mut self) {
        self.ends.push(self.cells.len());
    }

    /// About how long it is as text.
    pub fn size(&self) -> usize {
        2 * self.bytes.len() + 8 * self.cells.len()
    }

    pub fn width(&self) -> usize {
        self.ends.first().copied().unwrap_or(0)
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| Row {
            cells: &self.cells[start..end],
            bytes: &self.bytes,
        })
    }
}

impl<'a> Row<'a> {
    pub fn values(self) -> impl Iterator<Item = Value<'a>> {
        (0..self.cells.len()).map(move |column| self.value(column))
    }

    pub fn value(self, column: usize) -> Value<'a> {
        match self.cells.get(column) {
            Some(Cell::Int(number)) => Value::Int(*number),
            Some(Cell::Bytes(span)) => Value::Bytes(&self.bytes[span.clone()]),
            Some(Cell::Null) | None => Value::Null,
        }
    }
}

impl Cells for Row<'_> {
    fn int(&self, column: usize) -> Result<i64> {
        match self.value(column) {
            Value::Int(number) => Ok(number),
            _ => Err(StoreError::Corrupt("a number is malformed".to_owned())),
        }
    }

    fn bytes(&self, column: usize) -> Result<Cow<'_, [u8]>> {
        match self.value(column) {
            Value::Bytes(bytes) => Ok(bytes.into()),
            _ => Err(StoreError::Corrupt("its bytes are malformed".to_owned())),
        }
    }
}
