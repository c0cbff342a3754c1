//! What stands between one entity and the service.

use serde::Serialize;

use super::{Name, Row};
use crate::message::Key;
use crate::rules::{Entity, Entry, Reason, Standing, State};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// The service has it.
    Present,
    Deleted,
    /// The service is not known to have it, and no change of it is held.
    Missing,
    /// It waits for a parent.
    Orphan,
    /// It waits for an earlier version.
    Gap,
    /// It waits for a relay to take it up.
    Queued,
    Retrying,
    Dead,
    /// It waits for a parent that, in the end, waits for it.
    Cycle,
    /// A stored row of it cannot be decoded.
    Damaged,
}

#[derive(Debug, Clone, Serialize)]
pub struct Link {
    #[serde(flatten)]
    pub name: Name,
    pub cause: Cause,
    /// Follows the name, as in "is dead after a 422".
    pub summary: String,
    /// The change that is stuck.
    pub row: Option<Row>,
}

impl Link {
    /// The state of an entity's own changes.
    pub(super) fn of(entity: &Entity) -> Self {
        let (cause, entry) = diagnose(entity);
        Self::new(entity, cause, entry)
    }

    /// Why its children wait. Once the service has it, its later changes do not concern them.
    pub(super) fn of_parent(entity: &Entity) -> Self {
        match entity.ledger().standing.is_present() {
            true => Self::new(entity, Cause::Present, None),
            false => Self::of(entity),
        }
    }

    /// The parent that it waits for.
    pub(super) fn parent(&self) -> Option<Key> {
        let parent = self.row.as_ref()?.waits_for.as_ref()?;
        Some(Key::new(&parent.kind, &parent.id))
    }

    fn new(entity: &Entity, cause: Cause, entry: Option<&Entry>) -> Self {
        let row = entry.map(|entry| Row::of(entity.key(), entry, Some(entity.ledger())));
        let summary = match entry.zip(row.as_ref()) {
            _ if cause == Cause::Damaged => "has a stored row that cannot be decoded".to_owned(),
            Some((entry, row)) => held(entry, row),
            None if entity.ledger().absent => {
                "has been deleted, though the service answered that it was absent".to_owned()
            }
            None => standing(entity.ledger().standing).to_owned(),
        };
        Self {
            name: entity.key().into(),
            cause,
            summary,
            row,
        }
    }
}

fn diagnose(entity: &Entity) -> (Cause, Option<&Entry>) {
    if entity.is_damaged() {
        return (Cause::Damaged, None);
    }
    let standing = entity.ledger().standing;
    // One that a later change has passed no longer keeps anything from the service.
    let mut dead = entity
        .held()
        .filter(|entry| entry.hold.state == State::Dead);
    let dead = dead.find(|entry| standing == Standing::Unknown || !entity.would_overwrite(entry));
    let front = entity.front().or(entity.deferred().next());
    let cause = match (front.map(|front| front.hold.reason), standing) {
        (None | Some(Reason::Gap), _) if dead.is_some() => return (Cause::Dead, dead),
        (Some(Reason::MissingParent), _) => Cause::Orphan,
        (Some(Reason::Gap), _) => Cause::Gap,
        (Some(Reason::Failed | Reason::Unanswered | Reason::Unwell), _) => Cause::Retrying,
        (Some(_), _) => Cause::Queued,
        (None, Standing::Unknown) => Cause::Missing,
        (None, Standing::Deleted) => Cause::Deleted,
        (None, _) => Cause::Present,
    };
    (cause, front)
}

fn standing(standing: Standing) -> &'static str {
    match standing {
        Standing::Unknown => "has not been seen",
        Standing::Assumed => "is at the service, by an import or a lookup",
        Standing::Placeholder => "is at the service as a placeholder",
        Standing::Live => "has been accepted by the service",
        Standing::Deleted => "has been deleted",
    }
}

fn held(entry: &Entry, row: &Row) -> String {
    let failure = match (row.status, entry.hold.reason) {
        (None, _) => "a failure".to_owned(),
        (Some(status @ 200..300), Reason::Rejected) => format!("a {status} that meets --dead-when"),
        (Some(status @ 200..300), Reason::Unwell) => format!("a {status} that meets --pause-when"),
        (Some(status @ 200..300), _) => format!("a {status} that meets no --ok-when"),
        (Some(status), _) => format!("a {status}"),
    };
    match entry.hold.reason {
        Reason::MissingParent | Reason::Gap => row.explanation(),
        Reason::Failed | Reason::Unwell => format!("is being retried after {failure}"),
        Reason::Unanswered => "is being retried after a request with no answer".to_owned(),
        Reason::Children => "waits for the deletes of its children".to_owned(),
        Reason::Rejected => format!("is dead after {failure}"),
        Reason::Exhausted => format!("is dead after {failure} on attempt {}", row.attempts),
        Reason::Unreadable => "is dead, as its message cannot be read".to_owned(),
        Reason::OrphanTimeout => "is dead after --orphan-timeout".to_owned(),
        _ => "is ready, and waits for a relay to send it".to_owned(),
    }
}
