//! The ids and versions of a file, one by one. An error names the line, the value and the fix.

use std::io::{self, BufRead, BufReader, Chain, Read};

use csv::StringRecord;
use serde::Serialize;

use super::cell::{clean, damage, id_damage, is_furniture};
use super::layout::{Layout, Wanted, reader};
use super::text::Text;
use crate::message::Version;
use crate::message::{Key, tuple};

/// A row after the last. The CSV reader forgives a quote that is never closed, and that shows as
/// this row's being swallowed.
const END: &str = "\n\0\n";

#[derive(Debug, PartialEq, Serialize)]
pub struct Record {
    pub id: String,
    pub version: Option<Version>,
}

impl Record {
    pub fn exact(id: &str) -> Result<Self, String> {
        match id.len() {
            0 => Err("the id is empty".to_owned()),
            1..=Key::MAX_ID => Ok(Self {
                id: id.to_owned(),
                version: None,
            }),
            _ => Err(format!("the id is longer than {} bytes", Key::MAX_ID)),
        }
    }
}

/// Each line that is not empty.
pub fn verbatim(text: Text) -> impl Iterator<Item = Result<Record, String>> {
    let (mut input, mut line) = (BufReader::new(text), String::new());
    let lines = std::iter::from_fn(move || {
        line.clear();
        input.get_mut().record_ended();
        let record = match input.read_line(&mut line) {
            Ok(0) => return None,
            Ok(_) if line == "\n" => return Some(None),
            Ok(_) if line.contains(['\u{fffd}', '\0']) => {
                Err("it is in another encoding; name it with --charset".to_owned())
            }
            Ok(_) => Record::exact(line.trim_end_matches('\n')),
            Err(error) => Err(error.to_string()),
        };
        Some(Some(record))
    });
    lines
        .zip(1u64..)
        .filter_map(|(record, line)| Some(record?.map_err(|cause| format!("line {line}: {cause}"))))
}

pub struct Records {
    reader: csv::Reader<Chain<Text, &'static [u8]>>,
    row: StringRecord,
    layout: Layout,
    /// All versions of a kind must be comparable.
    first_version: Option<Version>,
}

impl Records {
    pub fn new(mut text: Text, wanted: &Wanted) -> Result<Self, String> {
        let (sample, whole) = text.sample().map_err(unreadable)?;
        let lines = sample
            .rsplit_once('\n')
            .filter(|_| !whole)
            .map_or(sample, |(lines, _)| lines);
        let layout = Layout::find(lines, wanted)?;
        Ok(Self {
            reader: reader(text.chain(END.as_bytes()), layout.delimiter),
            row: StringRecord::new(),
            layout,
            first_version: None,
        })
    }

    /// `None` for a row that holds no entity.
    fn read_row(&mut self) -> Result<Option<Record>, String> {
        let cells: Vec<&str> = self.row.iter().map(clean).collect();
        let layout = &mut self.layout;
        if self.row.as_slice().contains('\0') {
            return Err("a quote is not closed, or this is not text".to_owned());
        }
        if is_furniture(&cells) {
            return Ok(None);
        }
        if layout.skip > 0
            || layout
                .header
                .as_ref()
                .is_some_and(|header| *header == cells)
        {
            layout.skip = layout.skip.saturating_sub(1);
            return Ok(None);
        }
        if cells.iter().skip(layout.width).any(|cell| !cell.is_empty()) {
            let delimiter = char::from(layout.delimiter);
            return Err(format!(
                "it has more cells than the first row; quote a value that holds {delimiter:?}"
            ));
        }
        if cells.len() == 1 && layout.width > 1 && cells[0].contains([' ', ',', ';', '\t', '|']) {
            return Err(format!(
                "{:?} is not a row of this table; take it out",
                cells[0]
            ));
        }
        let id = value("id", &cells, &layout.id, id_damage)?;
        let mut record = Record::exact(&id.unwrap_or_default())?;
        if let Some(text) = value("version", &cells, &layout.version, damage)?
            && let Some(version) =
                Version::read(&text).map_err(|cause| format!("the version {text:?} {cause}"))?
        {
            let first = self.first_version.get_or_insert_with(|| version.clone());
            if version.compare(first).is_none() {
                return Err(format!(
                    "the version {text:?} cannot be compared with the first, {:?}",
                    first.as_str()
                ));
            }
            record.version = Some(version);
        }
        Ok(Some(record))
    }
}

impl Iterator for Records {
    type Item = Result<Record, String>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            self.reader.get_mut().get_mut().0.record_ended();
            match self.reader.read_record(&mut self.row) {
                Ok(true) if self.row.as_slice() != "\0" => {}
                Ok(_) => return None,
                Err(error) => return Some(Err(unreadable(error.into()))),
            }
            if let Some(record) = self.read_row().transpose() {
                // The reader's own position for a row is before the empty lines above it.
                let unclosed = self.row.as_slice().ends_with(END);
                let spanned =
                    self.row.as_slice().matches('\n').count() as u64 + u64::from(!unclosed);
                let line = self.reader.position().line() - spanned;
                return Some(record.map_err(|cause| format!("line {line}: {cause}")));
            }
        }
    }
}

/// The cell or the tuple in `columns`, unless a part of it is empty.
fn value(
    what: &str,
    cells: &[&str],
    columns: &[usize],
    damage: fn(&str) -> Option<&'static str>,
) -> Result<Option<String>, String> {
    let parts: Vec<&str> = columns
        .iter()
        .map(|&column| cells.get(column).copied().unwrap_or(""))
        .collect();
    if let Some((part, cause)) = parts.iter().find_map(|part| Some((part, damage(part)?))) {
        let start: String = part.chars().take(80).collect();
        return Err(format!("the {what} {start:?} {cause}"));
    }
    Ok(match parts[..] {
        _ if parts.is_empty() || parts.contains(&"") => None,
        [only] => Some(only.to_owned()),
        _ => Some(tuple::join(parts)),
    })
}

fn unreadable(error: io::Error) -> String {
    format!("cannot read the ids: {error}")
}
