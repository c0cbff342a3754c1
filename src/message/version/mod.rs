//! The order of versions.

mod code;
mod date;
mod event;
mod log;
mod number;

use std::cmp::Ordering;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use self::code::code;
use self::date::{instant, is_written_date};
pub(super) use self::event::native_time;
use self::number::Number;
use crate::message::tuple;

/// A number, a date-time, a code, other text, or a tuple of them. Stored as its text, which is also all
/// that `==` looks at: `7` and `07` are equal only to [`Version::compare`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version(SmolStr);

impl Version {
    /// In bytes.
    pub const MAX_LEN: usize = 256;

    /// From the text that [`Version::as_str`] gives, or that an operator types.
    pub fn parse(text: &str) -> Self {
        Self(text.trim().into())
    }

    /// As [`Version::parse`], for text from outside. The error completes "the version".
    pub fn checked(text: &str) -> Result<Self, &'static str> {
        let ambiguous =
            |text: &str| is_written_date(text) && matches!(Part::of(text), Part::Text(_));
        let any_ambiguous = |text| match is_tuple(text) {
            true => tuple::split(text).iter().any(|part| ambiguous(part.trim())),
            false => ambiguous(text),
        };
        match text.trim() {
            "" => Err("is empty"),
            text if text.len() > Self::MAX_LEN => Err("is longer than 256 bytes"),
            text if any_ambiguous(text) => Err("is a date in neither ISO 8601 nor RFC 2822 form"),
            text => Ok(Self::parse(text)),
        }
    }

    /// As [`Version::checked`], but `None` for what programs print where they have no value.
    pub fn read(text: &str) -> Result<Option<Self>, &'static str> {
        let absent = text.trim().is_empty() || text.split(',').any(|it| is_null_word(it.trim()));
        (!absent).then(|| Self::checked(text)).transpose()
    }

    pub fn as_str(&self) -> &str {
        self.event().map_or(&self.0, |event| event.shown)
    }

    /// `None` where the two are of different sorts, such as a number and a date. Tuples compare
    /// part by part, and then the shorter is first.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self.event(), other.event()) {
            (Some(event), _) => return event.compare(other),
            (_, Some(event)) => return event.compare(self).map(Ordering::reverse),
            _ => {}
        }
        if !is_tuple(&self.0) && !is_tuple(&other.0) {
            return Part::of(&self.0).compare(&Part::of(&other.0));
        }
        let [a, b] = [&self.0, &other.0].map(|text| match is_tuple(text) {
            true => tuple::split(text),
            false => vec![text.to_string()],
        });
        let pairs = a.iter().zip(&b);
        let mut orders = pairs.map(|(a, b)| Part::of(a.trim()).compare(&Part::of(b.trim())));
        let difference = orders.find(|order| *order != Some(Ordering::Equal));
        difference.unwrap_or(Some(a.len().cmp(&b.len())))
    }

    /// Its value, if it is a whole number.
    pub fn whole(&self) -> Option<i128> {
        let plain = self.as_str().parse().ok();
        plain.or_else(|| Number::parse(self.as_str())?.whole())
    }
}

enum Part<'a> {
    /// What a ledger may hold for a change that had no version. It is below all else.
    Absent,
    Number(Number<'a>),
    /// Since the epoch.
    Instant(SignedDuration),
    Code(u128),
    Text(&'a str),
}

impl<'a> Part<'a> {
    fn of(text: &'a str) -> Self {
        if text.is_empty() || is_null_word(text) {
            return Part::Absent;
        }
        let number = Number::parse(text).map(Part::Number);
        let known = number.or_else(|| instant(text).map(Part::Instant));
        let known = known.or_else(|| code(text).map(Part::Code));
        known.unwrap_or(Part::Text(text))
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Part::Absent, Part::Absent) => Some(Ordering::Equal),
            (Part::Absent, _) => Some(Ordering::Less),
            (_, Part::Absent) => Some(Ordering::Greater),
            (Part::Number(a), Part::Number(b)) => Some(a.compare(b)),
            (Part::Instant(a), Part::Instant(b)) => Some(a.cmp(b)),
            (Part::Code(a), Part::Code(b)) => Some(a.cmp(b)),
            (Part::Text(a), Part::Text(b)) => Some(natural(a.as_bytes(), b.as_bytes())),
            // The rows of a bootstrap have only a time, and what the log says comes after them.
            (Part::Text(a), Part::Number(_)) if is_log_position(a) => Some(Ordering::Greater),
            (Part::Number(_), Part::Text(b)) if is_log_position(b) => Some(Ordering::Less),
            _ => None,
        }
    }
}

/// The comma of `Fri, 02 Jan 2026 03:04:05 GMT` parts nothing.
fn is_tuple(text: &str) -> bool {
    text.contains(',') && !(text.get(3..5) == Some(", ") && instant(text).is_some())
}

fn is_null_word(text: &str) -> bool {
    let words = ["null", "NaN", "undefined"];
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// As `binlog.000042:10044`.
fn is_log_position(text: &str) -> bool {
    let numbers = text.rsplit_once('.').and_then(|(_, it)| it.split_once(':'));
    numbers.is_some_and(|(file, offset)| file.len() >= 6 && is_digits(file) && is_digits(offset))
}

/// Byte by byte, but with runs of digits compared by their value.
fn natural(mut a: &[u8], mut b: &[u8]) -> Ordering {
    fn run<'a>(text: &mut &'a [u8]) -> (usize, &'a [u8]) {
        let end = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let zeros = text.iter().take_while(|&&byte| byte == b'0').count();
        let digits = &text[zeros..end];
        *text = &text[end..];
        (digits.len(), digits)
    }
    loop {
        let order = match (a, b) {
            ([b'0'..=b'9', ..], [b'0'..=b'9', ..]) => run(&mut a).cmp(&run(&mut b)),
            ([x, rest_a @ ..], [y, rest_b @ ..]) => {
                (a, b) = (rest_a, rest_b);
                x.cmp(y)
            }
            _ => return a.len().cmp(&b.len()),
        };
        if order.is_ne() {
            return order;
        }
    }
}

#[cfg(test)]
mod tests;
