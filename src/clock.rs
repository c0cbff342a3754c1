//! The time of day, as the store keeps it.

use std::time::{SystemTime, UNIX_EPOCH};

use crate::rules::{Time, micros};

pub fn now() -> Time {
    micros(
        SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default(),
    )
}
