//! The order of versions.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

/// Stored as its text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Version(Box<str>);

impl Version {
    /// From the text that [`Version::as_str`] gives, or that an operator types.
    pub fn parse(text: &str) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `None` where the two are of different sorts, such as a number and a date.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        Some(self.whole()?.cmp(&other.whole()?))
    }

    /// Its value, if it is a whole number.
    pub fn whole(&self) -> Option<i128> {
        self.0.parse().ok()
    }
}
