//! From the beginning of a file: what parts its cells, and which of them are ids and versions.

use std::io::Read;

use super::cell::{clean, is_furniture, label};

const DELIMITERS: [u8; 4] = [b'|', b'\t', b';', b','];
/// The rows among which a header is looked for.
const SAMPLE: usize = 30;

/// The flags, as typed.
pub struct Wanted<'a> {
    pub kind: &'a str,
    pub id: Option<&'a str>,
    pub version: Option<&'a str>,
}

#[derive(Debug)]
pub struct Layout {
    pub delimiter: u8,
    /// The rows down to the header, furniture aside.
    pub skip: usize,
    pub header: Option<Vec<String>>,
    /// No row has a cell beyond it.
    pub width: usize,
    /// The columns, of which several make a tuple.
    pub id: Vec<usize>,
    pub version: Vec<usize>,
}

pub fn reader<R: Read>(input: R, delimiter: u8) -> csv::Reader<R> {
    csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(input)
}

/// The sample as one delimiter cuts it.
struct Table {
    delimiter: u8,
    rows: Vec<Vec<String>>,
}

impl Table {
    fn of(sample: &str, delimiter: u8) -> Self {
        let rows = reader(sample.as_bytes(), delimiter)
            .into_records()
            .flatten()
            .filter_map(|record| {
                let cells: Vec<&str> = record.iter().map(clean).collect();
                (!is_furniture(&cells)).then(|| cells.into_iter().map(str::to_owned).collect())
            });
        Self {
            delimiter,
            rows: rows.take(SAMPLE).collect(),
        }
    }

    fn width(&self, row: usize) -> usize {
        self.rows.get(row).map_or(0, Vec::len)
    }

    /// The first row with a cell that `is_id`. What is above it must be titles, and not ids.
    fn header(&self, is_id: impl Fn(&str) -> bool) -> Option<usize> {
        let at = self
            .rows
            .iter()
            .position(|row| row.iter().any(|cell| is_id(cell)))?;
        let is_title = |row: &Vec<String>| {
            row.len() < self.width(at)
                || row.iter().any(|cell| cell.is_empty() || cell.contains(' '))
        };
        self.rows[..at].iter().all(is_title).then_some(at)
    }
}

impl Wanted<'_> {
    /// Whether a heading is that of the ids, or of their first part.
    fn is_id(&self, heading: &str) -> bool {
        let heading = label(heading);
        match self.id.filter(|id| !is_by_number(id)) {
            Some(id) => {
                [id, id.split(',').next().unwrap_or(id)]
                    .map(label)
                    .contains(&heading)
                    && !heading.is_empty()
            }
            None => {
                ["", "id", "ids"].contains(&heading.strip_prefix(&label(self.kind)).unwrap_or("-"))
                    || heading == "id"
            }
        }
    }
}

impl Layout {
    pub fn find(sample: &str, wanted: &Wanted) -> Result<Self, String> {
        if sample.trim().is_empty() {
            return Err("the input is empty; did the export fail?".into());
        }
        if sample.contains('\0') {
            return Err("this is not text; save a workbook as CSV, and give --charset utf-16 for UTF-16 with no byte-order mark".into());
        }
        if ["[", "{\"", "{\n", "<"]
            .iter()
            .any(|start| sample.trim_start().starts_with(start))
        {
            return Err(
                "this seems to be JSON or markup; give CSV, or one id a line with --verbatim"
                    .into(),
            );
        }
        let tables = DELIMITERS.map(|delimiter| Table::of(sample, delimiter));
        let headed = tables
            .iter()
            .filter_map(|table| Some((table, table.header(|cell| wanted.is_id(cell))?)));
        if let Some((table, at)) = headed.max_by_key(|(table, at)| table.width(*at)) {
            return Self::with_header(table, at, wanted);
        }
        let [.., commas] = &tables;
        Self::without_header(
            tables
                .iter()
                .max_by_key(|table| table.width(0))
                .unwrap_or(commas),
            wanted,
        )
    }

    fn with_header(table: &Table, at: usize, wanted: &Wanted) -> Result<Self, String> {
        let header = &table.rows[at];
        let labelled = |names: &[&str]| -> Vec<usize> {
            (0..header.len())
                .filter(|&column| names.contains(&label(&header[column]).as_str()))
                .collect()
        };
        let id = match wanted.id {
            Some(id) => columns("--id-column", id, header)?,
            None => {
                // Beside an id, a column that has the kind's name is the entity's name or code.
                let mut ids: Vec<usize> = (0..header.len())
                    .filter(|&column| wanted.is_id(&header[column]))
                    .collect();
                if ids.len() > 1 {
                    let names = labelled(&[&label(wanted.kind)]);
                    ids.retain(|column| !names.contains(column));
                }
                match ids.len() {
                    1 => ids,
                    _ => {
                        return Err(format!(
                            "more than one column of {header:?} could be the id; choose with --id-column"
                        ));
                    }
                }
            }
        };
        let version = match wanted.version {
            Some(version) => columns("--version-column", version, header)?,
            None => labelled(&["version"]),
        };
        if wanted.version.is_none() && version.len() > 1 {
            return Err(
                "more than one column is the version; choose by number with --version-column"
                    .into(),
            );
        }
        Ok(Self {
            delimiter: table.delimiter,
            skip: at + 1,
            header: Some(header.clone()),
            width: header.len(),
            id,
            version,
        })
    }

    fn without_header(table: &Table, wanted: &Wanted) -> Result<Self, String> {
        let first = table.rows.first().map_or(&[][..], Vec::as_slice);
        let mut filled = (0..first.len()).filter(|&column| !first[column].is_empty());
        let id = match (wanted.id, filled.next(), filled.next()) {
            (_, None, _) => vec![0],
            (Some(id), ..) => columns("--id-column", id, first)?,
            (None, Some(only), None) if starts_with_heading(table, only) => {
                return Err(format!(
                    "the first line, {:?}, is unlike the rest; name it with --id-column if it is a heading, or give --id-column 1 if it is an id",
                    first[only]
                ));
            }
            (None, Some(only), None) => vec![only],
            (None, ..) => {
                return Err(format!(
                    "no column of {first:?} is headed id; name it with --id-column. Without a header give numbers, as in \
                     --id-column 1 --version-column 2, or --verbatim if each line is one id"
                ));
            }
        };
        let version = match wanted.version.filter(|_| !first.is_empty()) {
            Some(version) => columns("--version-column", version, first)?,
            None => Vec::new(),
        };
        // A version's column that was found by its name shows the first row to be a header.
        let headed =
            !version.is_empty() && wanted.version.is_some_and(|version| !is_by_number(version));
        let width = if wanted.id.is_some() {
            first.len()
        } else {
            id[0] + 1
        };
        Ok(Self {
            delimiter: table.delimiter,
            skip: headed.into(),
            header: None,
            width,
            id,
            version,
        })
    }
}

/// Whether the first cell alone has a space, or alone lacks a digit.
fn starts_with_heading(table: &Table, column: usize) -> bool {
    let signs: [fn(&str) -> bool; 2] = [
        |cell| cell.contains(' '),
        |cell| !cell.contains(|c: char| c.is_ascii_digit()),
    ];
    let cells: Vec<&str> = table
        .rows
        .iter()
        .filter_map(|row| Some(row.get(column)?.as_str()))
        .collect();
    cells.len() > 1
        && signs
            .iter()
            .any(|sign| sign(cells[0]) && !cells[1..].iter().any(|cell| sign(cell)))
}

fn is_by_number(columns: &str) -> bool {
    columns
        .split(',')
        .all(|column| column.trim().parse::<usize>().is_ok())
}

/// The columns that a flag gives, by their headings or from 1.
fn columns(flag: &str, given: &str, header: &[String]) -> Result<Vec<usize>, String> {
    let find = |name: &str| {
        let exact = header.iter().position(|heading| heading == name.trim());
        match name.trim().parse::<usize>() {
            Ok(number) => number
                .checked_sub(1)
                .filter(|&column| column < header.len()),
            Err(_) => exact.or_else(|| {
                header
                    .iter()
                    .position(|heading| label(heading) == label(name) && !heading.is_empty())
            }),
        }
    };
    let whole = header
        .iter()
        .position(|heading| heading == given)
        .filter(|_| !is_by_number(given));
    let found = match whole {
        Some(column) => Some(vec![column]),
        None if flag == "--version-column" && given.eq_ignore_ascii_case("none") => {
            Some(Vec::new())
        }
        None => given.split(',').map(find).collect(),
    };
    found.ok_or_else(|| format!("{flag}: {given:?} is not among the columns of {header:?}"))
}
