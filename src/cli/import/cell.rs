//! One cell, as spreadsheets and database clients write it, and what they do to numbers.

const NULLS: [&str; 4] = ["NULL", "\\N", "(null)", "[NULL]"];
const SUMS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];
const GROUP_MARKS: [char; 7] = [',', '.', ' ', '\'', '\u{2019}', '\u{a0}', '\u{202f}'];

/// Without padding, and without the wrapping that keeps a spreadsheet from changing it. A null is empty.
pub fn clean(cell: &str) -> &str {
    let cell = cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
    });
    // A quote after a space is not one to the CSV reader.
    let quoted = cell.strip_prefix("=\"").or(cell.strip_prefix('"'));
    let cell = quoted
        .and_then(|rest| rest.strip_suffix('"'))
        .unwrap_or(cell);
    if NULLS.contains(&cell) { "" } else { cell }
}

/// A heading, without the differences between `Product ID` and `product_id`.
pub fn label(cell: &str) -> String {
    cell.chars()
        .filter(|c| c.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

/// Whether a row is blank, a comment, or what a database client draws or says around its rows.
pub fn is_furniture(cells: &[&str]) -> bool {
    let is_rule = |cell: &&str| cell.chars().all(|c| "-+=: ".contains(c)) && cell.len() != 1;
    let is_row_count = |cell: &str| {
        let (number, words) = cell
            .trim_start_matches('(')
            .split_once(" row")
            .unwrap_or_default();
        let words = words.trim_start_matches('s');
        is_digits(number)
            && [")", " in set", " affected", " selected"]
                .iter()
                .any(|end| words.starts_with(end))
    };
    let is_remark = |first: &&str| {
        ["# ", "```", "sep="]
            .iter()
            .any(|start| first.starts_with(start))
            || is_row_count(first)
    };
    cells.iter().all(is_rule) || cells.first().is_some_and(is_remark)
}

/// Why a cell is no longer the value that it once was. Completes "the id" or "the version".
pub fn damage(cell: &str) -> Option<&'static str> {
    let (mantissa, exponent) = cell.split_once(['e', 'E']).unwrap_or_default();
    let scientific = match mantissa.split_once(['.', ',']) {
        Some((whole, fraction)) => {
            is_digits(whole) && is_digits(fraction) && is_digits(exponent.trim_start_matches('+'))
        }
        // Without the sign it could be hexadecimal.
        None => is_digits(mantissa) && exponent.strip_prefix('+').is_some_and(is_digits),
    };
    let grouped = GROUP_MARKS.iter().any(|&mark| {
        cell.split_once(mark).is_some_and(|(first, rest)| {
            let leads = is_digits(first) && first.len() <= 3 && !first.starts_with('0');
            leads
                && rest
                    .split(mark)
                    .all(|group| group.len() == 3 && is_digits(group))
        })
    });
    let error = cell.starts_with("###")
        || cell == "#N/A"
        || cell.starts_with('#') && cell.ends_with(['!', '?']);
    match () {
        () if scientific => Some("has been rounded by a spreadsheet; export the column as text"),
        () if grouped => Some("seems to have thousands separators; export the column as text"),
        () if error => Some("is a spreadsheet's error"),
        () if cell.contains('\u{fffd}') => Some("is in another encoding; name it with --charset"),
        () if cell.contains(['\n', '\t']) || cell.contains("  ") => {
            Some("seems to be several cells; export the rows as CSV")
        }
        () => None,
    }
}

/// As [`damage`], with what is harmless in a version but makes another id.
pub fn id_damage(cell: &str) -> Option<&'static str> {
    let (whole, zeros) = cell.split_once(['.', ',']).unwrap_or_default();
    let decimal = is_digits(whole)
        && (cell.contains('.') || zeros.len() > 1)
        && !zeros.is_empty()
        && zeros.bytes().all(|byte| byte == b'0');
    let sum = SUMS
        .iter()
        .any(|sum| sum.eq_ignore_ascii_case(cell.trim_end_matches(':')));
    damage(cell).or(match () {
        () if decimal => Some("has been made a decimal number; export the column as text"),
        () if cell
            .strip_prefix('\'')
            .is_some_and(|rest| is_digits(rest.trim_end_matches('\''))) =>
        {
            Some("has an apostrophe before its digits; take that out")
        }
        () if sum => Some("seems to be a row of totals; take it out"),
        () => None,
    })
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}
