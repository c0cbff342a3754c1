//! What the rules ask of a version besides its order.

use std::cmp::Ordering;

use super::{Part, Version, is_tuple};
use crate::message::tuple;

impl Version {
    /// In microseconds since 1970, if it is a date-time or a tuple that starts with one. For a
    /// CloudEvent it is the `time`, which decides between sources whatever the sequence.
    pub fn time(&self) -> Option<i64> {
        if let Some(nanos) = self.event().and_then(|event| event.time) {
            return (nanos / 1000).try_into().ok();
        }
        let time = |text: &str| match Part::of(text.trim()) {
            Part::Instant(since_1970) => since_1970.as_micros().try_into().ok(),
            _ => None,
        };
        match is_tuple(self.as_str()) {
            true => time(self.as_str().split(',').next()?),
            false => time(self.as_str()),
        }
    }

    /// Whether both are positions in a binlog, and their files are neither the same nor neighbours.
    pub fn is_files_from(&self, other: &Self) -> bool {
        let files = self.binlog_file().zip(other.binlog_file());
        files.is_some_and(|(own, other)| own.0 != other.0 || own.1.abs_diff(other.1) > 1)
    }

    /// The name and the number, from `binlog.000042,10044` or `binlog.000042:10044`.
    fn binlog_file(&self) -> Option<(&str, u64)> {
        let (file, _) = self.as_str().split_once([',', ':'])?;
        let (name, number) = file.rsplit_once('.').filter(|(_, it)| it.len() >= 6)?;
        Some((name, number.parse().ok()?))
    }

    /// As [`Version::compare`], but a part that `other` has beyond this position says nothing:
    /// format 1 has a binlog's `row` there.
    pub fn compare_positions(&self, other: &Self) -> Option<Ordering> {
        let commas = |version: &Self| version.as_str().matches(',').count();
        if commas(other) <= commas(self) {
            return self.compare(other);
        }
        let shared = tuple::split(other.as_str())
            .into_iter()
            .take(commas(self) + 1);
        self.compare(&Self::parse(&tuple::join(shared)))
    }
}
