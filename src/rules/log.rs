//! A stream that is in order.

use super::Time;

/// What is known of an entity's log, as of one change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Log {
    pub epoch: u32,
    pub times: Option<(Time, Time)>,
    pub remembered_until: Time,
    pub was_reset: bool,
}
