//! Warnings about values that match no kind.

use foldhash::HashSet;
use parking_lot::Mutex;

use super::{Selector, Unmatched};

const MAX_VALUES: usize = 256;

/// The values that were warned of.
#[derive(Debug, Default)]
pub(super) struct Warnings(Mutex<HashSet<Option<String>>>);

impl Warnings {
    pub fn note(&self, value: Option<String>, kind_from: &Selector, policy: Unmatched) {
        let mut seen = self.0.lock();
        if seen.len() == MAX_VALUES || seen.contains(&value) {
            return;
        }
        let fate = match policy {
            Unmatched::Send => "sent as plain events",
            Unmatched::Skip => "skipped",
            Unmatched::Dead => "dead",
        };
        match &value {
            Some(value) => {
                tracing::warn!(?value, %kind_from, "no --kind matches; such messages are {fate}")
            }
            None => {
                tracing::warn!(%kind_from, "--kind-from finds nothing; such messages are {fate}")
            }
        }
        seen.insert(value);
        if seen.len() == MAX_VALUES {
            tracing::warn!("{MAX_VALUES} values matched no --kind; further ones are not reported");
        }
    }
}
