//! Versions that are dates: those that can be read, and those that must not pass for text.

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::{rfc2822, temporal::Pieces};

use super::is_digits;

const MONTHS: &str = "jan january feb february mar march apr april may jun june jul july \
    aug august sep sept september oct october nov november dec december";

/// ISO 8601, also as SQL, Ruby and Go print it, or RFC 2822. UTC if it has no zone.
pub(super) fn instant(text: &str) -> Option<SignedDuration> {
    // MySQL's "never".
    if text.starts_with("0000-00-00") {
        return Some(SignedDuration::MIN);
    }
    if text.as_bytes().get(8) == Some(&b'T') && text.get(..8).is_some_and(is_digits) {
        return iso_instant(text);
    }
    if !matches!(text.as_bytes(), [b'0'..=b'9', _, _, _, b'-' | b'/', ..]) {
        let parser = rfc2822::DateTimeParser::new();
        let time = text.contains(' ').then(|| parser.parse_timestamp(text))?;
        return time.ok().map(|time| time.as_duration());
    }
    iso_instant(text).or_else(|| {
        let mut words = text.split_ascii_whitespace().peekable();
        let mut tidy = words.next()?.replace('/', "-");
        if let Some(time) = words.next_if(|it| it.starts_with(|c: char| c.is_ascii_digit())) {
            tidy.extend(["T", time]);
        }
        match words.next() {
            None | Some("UTC" | "GMT" | "Z") => {}
            Some(offset) => tidy.push_str(offset),
        }
        iso_instant(&tidy)
    })
}

fn iso_instant(text: &str) -> Option<SignedDuration> {
    const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
    let pieces = Pieces::parse(text).ok()?;
    let time = pieces.time().unwrap_or(Time::MIN);
    let offset = pieces.to_numeric_offset().map_or(0, |it| it.seconds());
    let local = pieces.date().to_datetime(time).duration_since(EPOCH);
    Some(local - SignedDuration::from_secs(offset.into()))
}

/// As `01/02/2026`, `1 Mar 2026` or `2026-01-02 1:05 PM`, which as text would sort wrongly.
pub(super) fn is_written_date(text: &str) -> bool {
    // This runs for every message, and most versions are one word.
    text.contains([' ', '/', '.', '-'])
        && (ends_in_year(text) || names_month(text) || has_twelve_hours(text))
}

/// With dots or dashes and no time, it may be the number of a release, such as `1.2.2048`.
fn ends_in_year(text: &str) -> bool {
    let date = text.split([' ', 'T']).next().unwrap_or(text);
    let mut fields = date.split(['/', '.', '-']);
    let [Some(a), Some(b), Some(year), None] = [(); 4].map(|()| fields.next()) else {
        return false;
    };
    let plain = date.contains('/') || date != text;
    let padded = a.len() + b.len() == 4;
    let is_year = match year.as_bytes() {
        [_, _] => plain,
        [b'1', b'9', _, _] | [b'2', b'0', _, _] => plain || padded || date.contains('-'),
        _ => false,
    };
    is_year && a.len() <= 2 && b.len() <= 2 && [a, b, year].into_iter().all(is_digits)
}

/// A month's name beside a number.
fn names_month(text: &str) -> bool {
    let is_month = |word: &str| MONTHS.split(' ').any(|it| it.eq_ignore_ascii_case(word));
    let is_number = |word: &str| word.starts_with(|c: char| c.is_ascii_digit());
    let words = text.split([' ', '/', '.', '-']).filter(|it| !it.is_empty());
    words.clone().zip(words.skip(1)).any(|pair| match pair {
        (a, b) if is_number(a) == is_number(b) => false,
        (a, b) => is_month(if is_number(a) { b } else { a }),
    })
}

fn has_twelve_hours(text: &str) -> bool {
    text.split(' ').skip(1).any(|word| {
        let letters = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == ':');
        letters.eq_ignore_ascii_case("am") || letters.eq_ignore_ascii_case("pm")
    })
}
