//! Versions of CloudEvents, which compare by more than they show.
//!
//! One is stored as `\nSOURCE\nTIME\nSHOWN`: a digest of the source if it shows a sequence, and
//! nanoseconds since 1970 if it has a time. Every other version is trimmed, so none starts so.

use std::cmp::Ordering;

use jiff::Timestamp;

use super::{Part, Version, instant, is_digits, natural};
use crate::message::Digest;

/// As seconds it is in the year 5138, and as milliseconds in 1973.
const MAX_SECONDS: i128 = 100_000_000_000;

pub(super) struct Event<'a> {
    /// Empty where it shows a time.
    source: &'a str,
    pub time: Option<i128>,
    pub shown: &'a str,
}

/// AMQP's timestamps are in seconds, though some clients write milliseconds.
pub fn native_time(count: i128) -> Option<Timestamp> {
    let unit = match count {
        ..MAX_SECONDS => 1_000_000_000,
        _ => 1_000_000,
    };
    let nanos = count.checked_mul(unit)?;
    let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
    (range.contains(&nanos)).then(|| Timestamp::from_nanosecond(nanos).ok())?
}

impl Version {
    /// It compares with the numbers that ledgers hold for native timestamps, too.
    pub(in crate::message) fn of_event_time(time: Self) -> Self {
        match instant(time.as_str()) {
            Some(at) => Self::packed("", Some(at.as_nanos()), time.as_str()),
            None => time,
        }
    }

    pub(in crate::message) fn of_event_sequence(
        sequence: &Self,
        source: &str,
        time: Option<&Self>,
    ) -> Self {
        let source = Digest::of(&[source.as_bytes()]).to_string();
        let time = time.and_then(|time| instant(time.as_str()));
        Self::packed(
            &source[..16],
            time.map(|it| it.as_nanos()),
            sequence.as_str(),
        )
    }

    fn packed(source: &str, time: Option<i128>, shown: &str) -> Self {
        let time = time.map(|it| it.to_string()).unwrap_or_default();
        Self(format!("\n{source}\n{time}\n{shown}").into())
    }

    pub(super) fn event(&self) -> Option<Event<'_>> {
        let (source, rest) = self.0.strip_prefix('\n')?.split_once('\n')?;
        let (time, shown) = rest.split_once('\n')?;
        Some(Event {
            source,
            time: time.parse().ok(),
            shown,
        })
    }
}

impl Event<'_> {
    /// Where nothing decides, the two are equal.
    pub fn compare(&self, other: &Version) -> Option<Ordering> {
        let has_sequence = !self.source.is_empty();
        let by_time = |time: Option<i128>| match self.time.zip(time) {
            Some((own, other)) => own.cmp(&other),
            None => Ordering::Equal,
        };
        if let Some(other) = other.event() {
            return Some(match has_sequence && self.source == other.source {
                true => compare_sequences(self.shown, other.shown),
                false => by_time(other.time),
            });
        }
        // A bare version, imported or from an older ledger, is taken to be of the same source.
        match Part::of(other.as_str()) {
            Part::Absent => Some(Ordering::Greater),
            Part::Instant(at) if !has_sequence || instant(self.shown).is_none() => {
                Some(by_time(Some(at.as_nanos())))
            }
            _ if has_sequence => Some(compare_sequences(self.shown, other.as_str())),
            _ => Some(by_time(Some(native_time(other.whole()?)?.as_nanosecond()))),
        }
    }
}

fn compare_sequences(a: &str, b: &str) -> Ordering {
    match is_digits(a) && is_digits(b) {
        true => natural(a.as_bytes(), b.as_bytes()),
        false => a.cmp(b),
    }
}
