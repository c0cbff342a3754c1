//! Standard output, on which a producer's text stays text.

use std::fmt::{Display, Write as _};
use std::io::{self, Write as _};

use comfy_table::{Table, presets};
use serde::Serialize;

use crate::observe::report::steers;

/// In characters. `--json` has the whole text.
const WIDEST_CELL: usize = 100;

/// Whoever read the output has had enough, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("standard output was closed")]
pub struct Closed;

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct OutputFlags {
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

/// Text that is already safe, or the program's own.
pub fn write(text: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(Closed.into()),
        result => Ok(result?),
    }
}

pub fn line(text: impl Display) -> anyhow::Result<()> {
    write(&(printable(&text.to_string()) + "\n"))
}

/// A remark that is no part of the result.
pub fn note(text: impl Display) {
    _ = writeln!(io::stderr(), "{}", printable(&text.to_string()));
}

pub fn json_lines(values: impl IntoIterator<Item = impl Serialize>) -> anyhow::Result<()> {
    let mut text = String::new();
    for value in values {
        // JSON lets some of these through. They can only be inside a string.
        for c in serde_json::to_string(&value)?.chars() {
            match steers(c) {
                true => write!(text, "\\u{:04x}", u32::from(c))?,
                false => text.push(c),
            }
        }
        text.push('\n');
    }
    write(&text)
}

/// Leaves out the columns that are empty throughout.
pub fn table<const N: usize>(header: [&str; N], rows: &[[String; N]]) -> anyhow::Result<()> {
    let used = |&column: &usize| rows.iter().any(|row| !row[column].is_empty());
    let columns: Vec<usize> = (0..N).filter(used).collect();
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    table.set_header(columns.iter().map(|&column| header[column]));
    for row in rows {
        table.add_row(columns.iter().map(|&column| cell(&row[column])));
    }
    table
        .column_iter_mut()
        .for_each(|column| _ = column.set_padding((0, 2)));
    write(&(table.trim_fmt() + "\n"))
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn cell(text: &str) -> String {
    match text.char_indices().nth(WIDEST_CELL) {
        Some((end, _)) => printable(&text[..end]) + "…",
        None => printable(text),
    }
}

pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        match steers(c) {
            true => safe.extend(c.escape_default()),
            false => safe.push(c),
        }
    }
    safe
}
