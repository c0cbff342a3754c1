//! What the store keeps in mind beside entities and their changes.

use super::Time;

/// The discriminant is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    /// An entity whose last several changes were all stale. The detail is its version.
    StaleRun = 0,
    /// A time since which a 404 may have been the service's fault.
    NotFound = 1,
    /// A kind. The detail is where its versions come from.
    VersionSource = 2,
    /// A kind whose ledger rows have versions from elsewhere. The detail is where those came from.
    FormerVersionSource = 3,
    /// A relay that is running, or has died. The detail is what its peers need to know of it.
    Relay = 4,
    /// An entity with a row that cannot be decoded. The detail says which.
    Damage = 8,
}

/// There is one for each topic and subject.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Note {
    pub topic: Topic,
    pub subject: String,
    pub at: Time,
    /// `None` erases the note, unless that is from after `at`.
    pub detail: Option<String>,
}

impl Note {
    pub fn new(topic: Topic, subject: impl ToString, at: Time, detail: &str) -> Self {
        Self {
            detail: Some(detail.to_owned()),
            ..Self::erasing(topic, subject, at)
        }
    }

    pub fn erasing(topic: Topic, subject: impl ToString, at: Time) -> Self {
        Self {
            topic,
            subject: subject.to_string(),
            at,
            detail: None,
        }
    }
}
