//! Warnings about values that match no kind, ops that may be misread, and the relay's own rows.

use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{Op, Selector, Unmatched};

const MAX_VALUES: usize = 256;
pub(super) const MAX_WARNED_CHARS: usize = 100;

const OWN_TABLES: &str = "the source captures the relay's own tables (kinrelay_*); their rows \
    are dropped; leave them out of the capture, or keep the store in another database";

/// The values that were warned of.
#[derive(Debug, Default)]
pub(super) struct Warnings {
    unmatched: Mutex<HashSet<Option<String>>>,
    /// Each with its warning.
    ops: Mutex<HashMap<String, String>>,
    own_tables: AtomicBool,
}

impl Warnings {
    /// `value` resembles `op`, and `condition` would hold for it.
    pub fn note_op(&self, kind: &str, value: &str, op: Op, condition: &dyn Fn() -> String) {
        let end = value.char_indices().nth(MAX_WARNED_CHARS);
        let value = &value[..end.map_or(value.len(), |(at, _)| at)];
        let mut seen = self.ops.lock();
        if seen.len() == MAX_VALUES || seen.contains_key(value) {
            return;
        }
        let condition: String = condition().chars().take(3 * MAX_WARNED_CHARS).collect();
        let (op, mend) = (op.as_str(), format!("{kind}={condition}"));
        let warning = format!(
            "{value:?} looks like a {op} but is read as an update; if it is one, add --{op}-when {mend:?}"
        );
        tracing::warn!("{warning}");
        seen.insert(value.to_owned(), warning);
    }

    pub fn note_own_table(&self) {
        if !self.own_tables.swap(true, Ordering::Relaxed) {
            tracing::warn!("{OWN_TABLES}");
        }
    }

    pub fn so_far(&self, kind_from: &Selector) -> Vec<String> {
        let unmatched = |value: &Option<String>| match value {
            Some(value) => {
                format!("--kind-from {kind_from} gives {value:?}, which no --kind matches")
            }
            None => format!("--kind-from {kind_from} finds nothing"),
        };
        let mut all = Vec::from_iter(self.unmatched.lock().iter().map(unmatched));
        all.extend(self.ops.lock().values().cloned());
        all.extend((self.own_tables.load(Ordering::Relaxed)).then(|| OWN_TABLES.to_owned()));
        all.sort_unstable();
        all
    }

    pub fn note_unmatched(&self, value: Option<String>, kind_from: &Selector, policy: Unmatched) {
        let mut seen = self.unmatched.lock();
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
