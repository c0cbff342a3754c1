//! Deliveries to changes.

use super::{Change, Envelope, Key, Message};

#[derive(Debug)]
pub struct Reader;

impl Reader {
    /// Never fails: what cannot be read, or is to be skipped, is a change of that origin.
    pub fn read(&self, envelope: Envelope) -> Vec<Change> {
        todo!("{envelope:?}")
    }

    /// Reads an unreadable or ignored change's message again, under today's flags.
    pub fn reread(&self, message: &Message) -> Vec<Change> {
        todo!("{message:?}")
    }

    /// The id-only create that stands in for `parent`, which `child` names.
    pub fn placeholder(&self, parent: &Key, child: &Message) -> Change {
        todo!("{parent} {child:?}")
    }

    /// The delete of `child`, which the `master` that came in `message` no longer lists.
    pub fn removal(&self, child: &Key, master: &Key, message: &Message) -> Change {
        todo!("{child} {master} {message:?}")
    }

    /// The declared kinds.
    pub fn kinds(&self) -> Vec<&str> {
        todo!()
    }

    /// Whether changes of some kind name entities of `kind` as parents.
    pub fn is_parent(&self, kind: &str) -> bool {
        todo!("{kind}")
    }
}
