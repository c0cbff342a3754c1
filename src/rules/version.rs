//! The order of versions.

use std::cmp::Ordering;

use jiff::SignedDuration;
use jiff::civil::{DateTime, Time};
use jiff::fmt::{rfc2822, temporal::Pieces};
use serde::{Deserialize, Serialize};

use crate::message::tuple;

/// A number, a date-time, other text, or a tuple of them. Stored as its text, which is also all
/// that `==` looks at: `7` and `07` are equal only to [`Version::compare`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version(Box<str>);

impl Version {
    /// In bytes.
    pub const MAX_LEN: usize = 256;

    /// From the text that [`Version::as_str`] gives, or that an operator types.
    pub fn parse(text: &str) -> Self {
        Self(text.trim().into())
    }

    /// As [`Version::parse`], for text from outside. The error completes "the version".
    pub fn checked(text: &str) -> Result<Self, &'static str> {
        let ambiguous = |text: &str| is_written_date(text) && instant(text).is_none();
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

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` where the two are of different sorts, such as a number and a date.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        match (is_tuple(&self.0), is_tuple(&other.0)) {
            (false, false) => return Part::of(&self.0).compare(&Part::of(&other.0)),
            (true, true) => {}
            _ => return None,
        }
        let (a, b) = (tuple::split(&self.0), tuple::split(&other.0));
        let mut pairs = (a.len() == b.len()).then(|| a.iter().zip(&b))?;
        pairs.try_fold(Ordering::Equal, |order, (a, b)| {
            Some(order.then(Part::of(a.trim()).compare(&Part::of(b.trim()))?))
        })
    }

    /// Its value, if it is a whole number.
    pub fn whole(&self) -> Option<i128> {
        let plain = self.0.parse().ok();
        plain.or_else(|| Number::parse(&self.0)?.whole())
    }
}

enum Part<'a> {
    Number(Number<'a>),
    /// Since the epoch.
    Instant(SignedDuration),
    Text(&'a str),
}

impl<'a> Part<'a> {
    fn of(text: &'a str) -> Self {
        let number = Number::parse(text).map(Part::Number);
        let known = number.or_else(|| instant(text).map(Part::Instant));
        known.unwrap_or(Part::Text(text))
    }

    fn compare(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Part::Number(a), Part::Number(b)) => Some(a.compare(b)),
            (Part::Instant(a), Part::Instant(b)) => Some(a.cmp(b)),
            (Part::Text(a), Part::Text(b)) => Some(natural(a.as_bytes(), b.as_bytes())),
            // The rows of a bootstrap have only a time, and what the log says comes after them.
            (Part::Text(a), Part::Number(_)) if is_log_position(a) => Some(Ordering::Greater),
            (Part::Number(_), Part::Text(b)) if is_log_position(b) => Some(Ordering::Less),
            _ => None,
        }
    }
}

/// A decimal of any size, as 0.`digits` × 10^`point`.
struct Number<'a> {
    /// -1, 0 or 1.
    sign: i8,
    /// In two pieces, as written around the point, without zeros at either end.
    digits: [&'a str; 2],
    point: i64,
}

impl<'a> Number<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let whole = whole.trim_start_matches('0');
        let point = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
        let (digits, point) = match (whole, fraction.trim_end_matches('0')) {
            (whole, "") => ([whole.trim_end_matches('0'), ""], point),
            ("", fraction) => {
                let digits = fraction.trim_start_matches('0');
                ([digits, ""], point - (fraction.len() - digits.len()) as i64)
            }
            (whole, fraction) => ([whole, fraction], point),
        };
        let sign = match digits[0] {
            "" => 0,
            _ if text.starts_with('-') => -1,
            _ => 1,
        };
        Some(Self {
            sign,
            digits,
            point,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits[0].bytes().chain(self.digits[1].bytes())
    }

    fn compare(&self, other: &Self) -> Ordering {
        let size =
            || (self.point.cmp(&other.point)).then_with(|| self.digits().cmp(other.digits()));
        self.sign.cmp(&other.sign).then_with(|| match self.sign {
            0 => Ordering::Equal,
            1 => size(),
            _ => size().reverse(),
        })
    }

    fn whole(&self) -> Option<i128> {
        if self.sign == 0 {
            return Some(0);
        }
        let zeros = u32::try_from(self.point - self.digits().count() as i64).ok()?;
        let value: i128 = self.digits.concat().parse().ok()?;
        value.checked_mul(10i128.checked_pow(zeros)? * i128::from(self.sign))
    }
}

/// The comma of `Fri, 02 Jan 2026 03:04:05 GMT` parts nothing.
fn is_tuple(text: &str) -> bool {
    text.contains(',') && !(text.get(3..5) == Some(", ") && instant(text).is_some())
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// As `binlog.000042:10044`.
fn is_log_position(text: &str) -> bool {
    let numbers = text.rsplit_once('.').and_then(|(_, it)| it.split_once(':'));
    numbers.is_some_and(|(file, offset)| file.len() >= 6 && is_digits(file) && is_digits(offset))
}

/// ISO 8601, also as SQL, Ruby and Go print it, or RFC 2822. UTC if it has no zone.
fn instant(text: &str) -> Option<SignedDuration> {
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

/// As `01/02/2026`, `Jan 2, 2026` or `2026-01-02 1:05 PM`, which as text would sort wrongly.
fn is_written_date(text: &str) -> bool {
    const NAMES: &str =
        "Mon Tue Wed Thu Fri Sat Sun Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
    let Some((first, _)) = text.split_once([' ', '/', '.', '-']) else {
        return false;
    };
    let date = text.split([' ', 'T']).next().unwrap_or(text);
    let fields: Vec<_> = date.split(['/', '.', '-']).take(4).collect();
    let year_last = matches!(fields[..], [a, b, year]
        if a.len() <= 2 && b.len() <= 2 && year.len() == 4 && year.starts_with("20")
            && fields.iter().all(|field| is_digits(field))
            && (!date.contains('.') || date != text || a.len() + b.len() == 4));
    let named = text.contains(' ') && NAMES.split(' ').any(|name| first.starts_with(name));
    year_last || named || text.ends_with(" AM") || text.ends_with(" PM")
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
mod tests {
    use super::*;

    fn compare(a: &str, b: &str) -> Option<Ordering> {
        Version::parse(a).compare(&Version::parse(b))
    }

    /// Each sort in rising order; versions that are equal are joined by ` = `.
    const SORTS: &[&[&str]] = &[
        &[
            "-1e3",
            "-10",
            "-9.5",
            "0 = -0 = 0.00 = 0e9",
            "0.05 = 5e-2",
            "0.5",
            "1.10 = 1.1",
            "1.9",
            "9",
            "10 = 010 = 1E1 = +10.0",
            "9007199254740992",
            "9007199254740993",
            "340282366920938463463374607431768211456",
            "1e400",
        ],
        &[
            "1969-12-31",
            "2026-01-02 = 2026-01-02T08:00+08:00",
            "2026-01-02T03:03:31Z = 2026-01-02 03:03:31 = 2026-01-02T11:03:31+0800 = 2026/01/02 03:03:31 = 2026-01-02 03:03:31 UTC \
           = 2026-01-02 11:03:31 +0800 CST = Fri, 02 Jan 2026 03:03:31 GMT",
            "2026-01-02T03:03:31.000000001Z",
            "2026-01-02T03:03:31.1Z",
            "2026-01-01T23:00:00-05:00",
            "9999-12-31 23:59:59",
        ],
        &[
            "1.2.9",
            "1.2.10",
            "binlog.000042:999",
            "binlog.000042:10044",
            "binlog.000043:4",
            "v",
            "v9 = v09",
            "v9a",
            "v10",
        ],
        &[
            "b.41,99871203,0",
            "b.42,412,0 = b.42, 412, 0",
            "b.42,412,1",
            "b.42,1000,0",
        ],
        &[
            "2026-01-02T03:03:31,9",
            "2026-01-02T03:03:31,10",
            "2026-01-02T03:03:32,1",
        ],
    ];

    #[test]
    fn versions_compare_within_their_sort() {
        let ranked = |(sort, steps): (usize, &&'static [&'static str])| {
            let ranks = steps.iter().enumerate();
            ranks.flat_map(move |(rank, equal)| {
                equal.split(" = ").map(move |text| (sort, rank, text))
            })
        };
        let all: Vec<_> = SORTS.iter().enumerate().flat_map(ranked).collect();
        for (sort, rank, a) in &all {
            assert!(Version::checked(a).is_ok(), "{a}");
            for (other_sort, other_rank, b) in &all {
                if sort == other_sort {
                    assert_eq!(compare(a, b), Some(rank.cmp(other_rank)), "{a} against {b}");
                } else if !is_log_position(a) && !is_log_position(b) {
                    assert_eq!(compare(a, b), None, "{a} against {b}");
                }
            }
        }
    }

    #[test]
    fn a_log_position_follows_the_time_of_a_bootstrap() {
        assert_eq!(
            compare("1767323003", "binlog.000042:4"),
            Some(Ordering::Less)
        );
        assert_eq!(
            compare("binlog.000042:4", "1767323003"),
            Some(Ordering::Greater)
        );
    }

    #[test]
    fn dates_that_would_sort_wrongly_are_refused() {
        for text in [
            "01/02/2026",
            "2.1.2026 03:04",
            "02-01-2026",
            "02.01.2026",
            "Jan 2, 2026 3:04:05 AM",
            "Fri Jan 02 03:04:05 CST 2026",
            "2026-01-02 1:05 PM",
            "1/2/2026,7",
        ] {
            assert!(Version::checked(text).is_err(), "{text}");
        }
        assert!(Version::checked("1.2.2048").is_ok());
    }

    #[test]
    fn whole_numbers_are_known_however_they_are_written() {
        let whole = |text| Version::parse(text).whole();
        assert_eq!(
            ["019", "19.0", "1.9e1", "-19"].map(whole),
            [19, 19, 19, -19].map(Some)
        );
        assert_eq!(["1.5", "1e400", "v1", "1,2"].map(whole), [None; 4]);
    }

    #[test]
    fn the_order_is_consistent() {
        let pieces = [
            "0",
            "1",
            "9",
            "10",
            ".",
            "-",
            "e",
            "a",
            ",",
            "\\",
            "2026-01-02",
            "T03:04",
        ];
        let mut rng = fastrand::Rng::with_seed(3);
        let mut text =
            || String::from_iter((0..rng.usize(1..5)).map(|_| rng.choice(pieces).unwrap()));
        for _ in 0..20_000 {
            let [a, b, c] = [text(), text(), text()];
            assert_eq!(compare(&a, &a), Some(Ordering::Equal), "{a}");
            assert_eq!(
                compare(&a, &b),
                compare(&b, &a).map(Ordering::reverse),
                "{a} {b}"
            );
            if let (Some(first), Some(second)) = (compare(&a, &b), compare(&b, &c))
                && (first == second || first.is_eq())
            {
                assert_eq!(compare(&a, &c), Some(second), "{a} {b} {c}");
            }
        }
    }

    #[test]
    fn decimals_compare_as_their_values() {
        let mut rng = fastrand::Rng::with_seed(4);
        let mut number = || {
            let (digits, fraction, exponent) = (rng.i64(-120..120), rng.u32(..3), rng.i32(-2..3));
            let (sign, size) = (if digits < 0 { "-" } else { "" }, digits.abs());
            let (unit, width) = (10i64.pow(fraction), fraction as usize);
            let text = format!("{sign}{}.{:0width$}e{exponent}", size / unit, size % unit);
            (text, digits * 10i64.pow((4 + exponent) as u32 - fraction))
        };
        for _ in 0..10_000 {
            let ((a, x), (b, y)) = (number(), number());
            assert_eq!(compare(&a, &b), Some(x.cmp(&y)), "{a} {b}");
            assert_eq!(
                Version::parse(&a).whole(),
                (x % 10_000 == 0).then_some(i128::from(x) / 10_000),
                "{a}"
            );
        }
    }
}
