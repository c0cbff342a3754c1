//! What the rules ask of a version besides its order.

use std::cmp::Ordering;

use super::{Part, Version, is_tuple};
use crate::message::tuple;

impl Version {
    /// In microseconds since 1970, if it is a date-time or a tuple that starts with one.
    pub fn time(&self) -> Option<i64> {
        let time = |text: &str| match Part::of(text.trim()) {
            Part::Instant(since_1970) => since_1970.as_micros().try_into().ok(),
            _ => None,
        };
        match is_tuple(self.as_str()) {
            true => time(self.as_str().split(',').next()?),
            false => time(self.as_str()),
        }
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
