//! How much one delivery may grow into.

use std::cell::Cell;

use super::json::MAX_MEMBERS;

const MAX_BYTES: usize = 128 << 20;

/// Each item and row is held with a copy of its frame, so a small message could otherwise fill
/// the store.
#[derive(Default)]
pub(super) struct Budget {
    changes: Cell<usize>,
    bytes: Cell<usize>,
}

impl Budget {
    pub fn changes(&self, count: usize, frame_size: usize) -> Result<(), &'static str> {
        let changes = self.changes.get() + count;
        if changes > MAX_MEMBERS {
            return Err("the message has more than 100000 items and rows");
        }
        self.bytes(count.saturating_mul(frame_size))?;
        self.changes.set(changes);
        Ok(())
    }

    pub fn bytes(&self, count: usize) -> Result<(), &'static str> {
        let bytes = self.bytes.get().saturating_add(count);
        if bytes > MAX_BYTES {
            return Err("the items and rows, each with its envelope, come to more than 128 MiB");
        }
        self.bytes.set(bytes);
        Ok(())
    }
}
