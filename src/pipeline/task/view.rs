//! What the other parts may know of a task.

use std::time::Instant;

use super::loaded::Loaded;
use super::{State, Task};
use crate::pipeline::Arrival;
use crate::pipeline::backlog::DueRow;
use crate::rules::{Entity, EntryId};

impl Task {
    fn as_loaded(&self) -> Option<&Loaded> {
        match &self.state {
            State::Ready(loaded)
            | State::Waiting(loaded, _)
            | State::Queued(loaded, ..)
            | State::Sending(loaded, _)
            | State::Committing(loaded, _) => Some(loaded),
            _ => None,
        }
    }

    pub fn entity(&self) -> Option<&Entity> {
        self.as_loaded().map(Loaded::entity)
    }

    /// By arrival, without those that are in a commit.
    pub fn arrivals(&self) -> impl Iterator<Item = &Arrival> {
        let admitted = self.as_loaded().into_iter().flat_map(Loaded::admitted);
        admitted.chain(&self.pending)
    }

    #[cfg(debug_assertions)]
    pub fn ack_handles(&self) -> usize {
        self.arrivals().filter(|it| it.handle.is_some()).count()
    }

    pub fn due_row(&self) -> Option<&DueRow> {
        self.due_row.as_ref()
    }

    pub fn oldest_delivery(&self) -> Option<Instant> {
        self.arrivals().find_map(Arrival::received)
    }

    pub fn is_anonymous(&self) -> bool {
        self.anonymous
    }

    pub fn is_sending(&self) -> bool {
        matches!(self.state, State::Sending(..))
    }

    /// Whether it has a request whose outcome is not in the store.
    pub fn is_unrecorded(&self) -> bool {
        matches!(
            self.state,
            State::Sending(..) | State::Committing(_, true) | State::Reconciling(..)
        )
    }

    /// Whether its work would not come back by itself if the lock were given up at the first try.
    pub fn is_patient(&self) -> bool {
        !self.pending.is_empty() || self.due_row.as_ref().is_none_or(|row| row.parent.is_some())
    }

    /// The batch whose other items it waits for.
    pub fn gathered(&self) -> Option<EntryId> {
        match self.state {
            State::Queued(_, _, batch) => batch,
            _ => None,
        }
    }

    pub fn has_item_of(&self, batch: EntryId) -> bool {
        self.due_row
            .as_ref()
            .is_some_and(|row| row.batch == Some(batch))
            || self.arrivals().any(|it| it.entry.batch == Some(batch))
            || self
                .entity()
                .and_then(Entity::front)
                .is_some_and(|it| it.batch == Some(batch))
    }

    /// Whether it has a delete in hand that arrived before `child`.
    pub fn will_delete_before(&self, child: EntryId) -> bool {
        self.last_delete.is_some_and(|delete| delete < child)
    }

    /// Whether the store is known to say that the service has the entity.
    pub fn is_present(&self) -> bool {
        self.as_loaded().is_some_and(Loaded::was_present)
    }
}
