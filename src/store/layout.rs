//! What the bytes in each key column are. This is the stored format.
//!
//! Each key starts with its name's scope, and holds all that its index is searched by. So every
//! query is a lookup or a range on one column, which each database plans alike.

use std::ops::Range;

use smallvec::SmallVec;

use super::{Result, StoreError};
use crate::message::{Digest, Key};
use crate::rules::{EntryId, Hold, Reason, Standing, State, Time, Topic};

/// The value of a key column. Most need no allocation.
pub(super) type Column = SmallVec<[u8; 64]>;

/// The first bytes of a digest of `--name`.
#[derive(Debug, Clone, Copy)]
pub(super) struct Scope([u8; SCOPE]);

const SCOPE: usize = 8;
pub(super) const TURN: usize = 25;
const EVENT_START: usize = 9;
/// No UTF-8 holds it, so it ends a key and sorts after every key's next byte.
const END: u8 = 0xff;

/// The byte of `turn` that follows the scope. Conflicts are apart as they are never pruned.
#[derive(Debug, Clone, Copy)]
pub(super) enum Shelf {
    Orphan = 0,
    Retry = 1,
    Dead = 2,
    Conflict = 3,
    Skipped = 4,
    Delivered = 5,
    Kept = 6,
}

impl Shelf {
    fn of(hold: &Hold) -> Self {
        match hold.reason {
            Reason::Conflict => Shelf::Conflict,
            _ => Self::all_of(hold.state).1,
        }
    }

    /// `None` for a byte that this release does not write.
    fn from(byte: u8) -> Option<Self> {
        use Shelf::*;
        let mut all = [Orphan, Retry, Dead, Conflict, Skipped, Delivered, Kept].into_iter();
        all.find(|&shelf| shelf as u8 == byte)
    }

    pub fn state(self) -> State {
        match self {
            Shelf::Orphan => State::Orphan,
            Shelf::Retry => State::Retry,
            Shelf::Dead => State::Dead,
            Shelf::Conflict | Shelf::Skipped => State::Skipped,
            Shelf::Delivered => State::Delivered,
            Shelf::Kept => State::Kept,
        }
    }

    /// The first and the last.
    pub fn all_of(state: State) -> (Self, Self) {
        match state {
            State::Orphan => (Shelf::Orphan, Shelf::Orphan),
            State::Retry => (Shelf::Retry, Shelf::Retry),
            State::Dead => (Shelf::Dead, Shelf::Dead),
            State::Skipped => (Shelf::Conflict, Shelf::Skipped),
            State::Delivered => (Shelf::Delivered, Shelf::Delivered),
            State::Kept => (Shelf::Kept, Shelf::Kept),
        }
    }
}

impl Scope {
    pub fn of(name: &str) -> Self {
        let mut scope = [0; SCOPE];
        scope.copy_from_slice(&Digest::of(&[name.as_bytes()]).0[..SCOPE]);
        Self(scope)
    }

    /// `kinrelay_ledger.entity` and `kinrelay_messages.awaits`: the key.
    pub fn entity(self, key: &Key) -> Column {
        join([&self.0, key.as_str().as_bytes()])
    }

    /// `kinrelay_receipts.receipt`: the key, then the identity. Of an event's key, which holds the
    /// identity already, only the start is kept: enough for ids that begin with a time to lie together.
    pub fn receipt(self, key: &Key, identity: &Digest) -> Column {
        let text = key.as_str().as_bytes();
        let kept = if key.is_event() {
            text.len().min(EVENT_START)
        } else {
            text.len()
        };
        join([&self.0, &text[..kept], &[END], &identity.0])
    }

    pub fn receipts_of(self, key: &Key) -> Range<Column> {
        let start = join([&self.entity(key), &[END]]);
        start.clone()..join([&start, &[END; 17]])
    }

    /// `kinrelay_messages.place`: 0 if it is held and 1 if it is history, then the key.
    pub fn place(self, key: &Key, held: bool) -> Column {
        join([&self.0, &[u8::from(!held)], key.as_str().as_bytes()])
    }

    pub fn held_places(self) -> Range<Column> {
        join([&self.0, &[0]])..join([&self.0, &[1]])
    }

    /// `kinrelay_messages.turn`: an entry's [`turn`].
    pub fn turn(self, turn: &[u8; TURN]) -> Column {
        join([&self.0, turn])
    }

    /// Sorts before every turn on `shelf` at `at` or later.
    pub fn turn_at(self, shelf: Shelf, at: Time) -> Column {
        join([&self.0, &[shelf as u8], &at.max(0).to_be_bytes()])
    }

    pub fn turns(self, state: State) -> Range<Column> {
        let (first, last) = Shelf::all_of(state);
        self.turn_at(first, 0)..join([&self.0, &[last as u8, END]])
    }

    /// `kinrelay_notes.note`: the topic, then the subject.
    pub fn note(self, topic: Topic, subject: &str) -> Column {
        join([&self.0, &[topic as u8], subject.as_bytes()])
    }

    /// Every value of a column that starts with `start`.
    pub fn starting_with(start: Column) -> Range<Column> {
        start.clone()..join([&start, &[END]])
    }

    pub fn all_entities(self) -> Range<Column> {
        Self::starting_with(join([&self.0]))
    }
}

/// The shelf, the hold's time, then the id.
pub(super) fn turn(hold: &Hold, entry: EntryId) -> [u8; TURN] {
    let mut turn = [Shelf::of(hold) as u8; TURN];
    turn[1..9].copy_from_slice(&hold.at.max(0).to_be_bytes());
    turn[9..].copy_from_slice(&id(entry));
    turn
}

/// `kinrelay_messages.id`: the writer first, so that each writer's ids are one range.
pub(super) fn id(id: EntryId) -> Column {
    join([&id.writer.to_be_bytes(), &id.arrived.to_be_bytes()])
}

pub(super) fn id_from(column: &[u8]) -> Result<EntryId> {
    let number = u128::from_be_bytes(column.try_into().map_err(|_| corrupt("id"))?);
    Ok(EntryId {
        writer: (number >> 64) as u64,
        arrived: number as i64,
    })
}

pub(super) fn entity_from(column: &[u8]) -> Result<Key> {
    key_from(column.get(SCOPE..))
}

pub(super) fn place_from(column: &[u8]) -> Result<Key> {
    key_from(column.get(SCOPE + 1..))
}

pub(super) fn subject_from(note: &[u8]) -> String {
    String::from_utf8_lossy(note.get(SCOPE + 1..).unwrap_or_default()).into_owned()
}

pub(super) fn time_from(turn: &[u8]) -> Result<Time> {
    let time = turn
        .get(SCOPE + 1..)
        .and_then(<[u8]>::first_chunk)
        .ok_or_else(|| corrupt("turn"))?;
    Ok(Time::from_be_bytes(*time))
}

/// The reverse of [`turn`], from its column. Only a stand-in needs the shelf.
pub(super) fn turn_from(column: &[u8]) -> Result<(Option<Shelf>, Time, EntryId)> {
    let shelf = column.get(SCOPE).copied().and_then(Shelf::from);
    let id = id_from(column.get(SCOPE + 9..).unwrap_or_default())?;
    Ok((shelf, time_from(column)?, id))
}

pub(super) fn standing_from(column: i64) -> Result<Standing> {
    use Standing::{Assumed, Deleted, Live, Placeholder, Unknown};
    let mut all = [Unknown, Assumed, Placeholder, Live, Deleted].into_iter();
    all.find(|&standing| standing as i64 == column)
        .ok_or_else(|| corrupt("standing"))
}

fn join<const N: usize>(parts: [&[u8]; N]) -> Column {
    let mut column = Column::new();
    parts.iter().for_each(|part| column.extend_from_slice(part));
    column
}

fn key_from(bytes: Option<&[u8]>) -> Result<Key> {
    let text = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
    text.and_then(Key::parse).ok_or_else(|| corrupt("key"))
}

pub(super) fn corrupt(column: &str) -> StoreError {
    StoreError::Corrupt(format!("its {column} is malformed"))
}
