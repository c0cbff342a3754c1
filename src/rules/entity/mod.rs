//! One entity's ledger row and waiting changes, and every way in which they move.
//!
//! A change is [admitted](Entity::admit) to the line, is judged when [next](Entity::next) finds it at
//! the front, and leaves when it is skipped or [answered](Entity::answered). All of that is noted,
//! and [`Entity::save`] hands it over as one write, which holds only if the revision is unchanged.
//!
//! After every write, the front of the line is due at some time or awaits something that the store
//! indexes. That is why nothing is stranded.

mod admit;
mod damage;
mod family;
mod mend;
mod next;
mod orphan;
mod race;
mod repair;
mod settle;
mod turn;

use std::collections::VecDeque;
use std::mem;
use std::time::Duration;

use smallvec::SmallVec;

pub use mend::Overtaken;
pub use next::{Next, Surroundings};
pub use race::{Reconciled, Sent};
pub use settle::Settlement;

use self::damage::Damage;
use super::entry::Saved;
use super::line::Line;
use super::{
    Entry, EntryId, Hold, Ids, Ledger, NEVER, Note, Reason, Replay, Reply, State, Suspicion, Time,
    Topic, micros,
};
use crate::message::{Deliver, Digest, Key, Message, Op, Origin, Reader, Source, Version};

pub const DEFAULT_MAX_ATTEMPTS: u32 = 140;

/// So many stale changes in a row suggest that the ledger's version is wrong.
const STALE_RUN: u32 = 5;

/// The task that made an entry ready goes on to send it. It falls due in case that relay dies.
const HANDOVER: Duration = Duration::from_secs(1);

#[derive(Debug, Clone)]
pub struct Policy {
    pub retry_delay: Duration,
    pub max_attempts: u32,
    pub orphan_timeout: Option<Duration>,
    /// Whether delivered messages are kept.
    pub journal: bool,
    /// How long receipts and skipped messages are kept.
    pub remember: Duration,
}

/// What the rules are given in place of a clock and a configuration.
pub struct Context<'a> {
    pub now: Time,
    pub policy: &'a Policy,
    pub ids: &'a mut Ids,
    /// Makes the changes that no delivery holds.
    pub reader: &'a Reader,
    pub suspicion: Suspicion,
}

impl Context<'_> {
    fn delivers_every(&self, key: &Key) -> bool {
        let mut kinds = self.reader.schema().kinds.iter();
        kinds.any(|kind| kind.deliver == Deliver::Every && kind.name == key.kind())
    }
}

/// What happened to a change, for logs and metrics.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    Accepted,
    Skipped,
    Parked,
    /// An orphan has been accepted, which is also counted as that.
    Released,
    Retried,
    Dead,
    /// An accepted change has been sent again, after an older request that may have undone it.
    Repaired,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Outcome::Accepted => "accepted",
            Outcome::Skipped => "skipped",
            Outcome::Parked => "parked",
            Outcome::Released => "released",
            Outcome::Retried => "retried",
            Outcome::Dead => "dead",
            Outcome::Repaired => "repaired",
        }
    }
}

/// A stored row to make, change or drop.
#[derive(Debug, Clone)]
pub enum Row {
    /// The entry has its message. It may be of another entity than the write.
    Insert(Key, Box<Entry>),
    Update(Box<Entry>),
    Delete(Box<Entry>),
}

/// The record that an identity was settled, in one epoch of its entity's [log](super::Log).
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Receipt {
    pub identity: Digest,
    pub epoch: u32,
}

/// The ledger has followed a log back to a lower position.
#[derive(Debug, Clone, PartialEq)]
pub struct Reset {
    pub from: Version,
    pub to: Version,
    pub source: Source,
}

impl Reset {
    /// Whether the log has been set back again since `earlier`.
    pub fn is_after(&self, earlier: &Self) -> bool {
        let lower = self.to.compare(&earlier.to).is_some_and(|it| it.is_lt());
        self.source.time > earlier.source.time
            && (lower || self.source.server != earlier.source.server)
    }
}

/// All or nothing.
#[derive(Debug, Clone)]
pub struct Write {
    pub key: Key,
    /// The write holds only if the stored revision is the one before this row's.
    pub ledger: Option<Ledger>,
    pub rows: Vec<Row>,
    pub receipts: SmallVec<[Receipt; 1]>,
    pub notes: Vec<Note>,
    /// Drop the entity's receipts.
    pub forget: bool,
    /// Not stored, but true only once the rest is.
    pub outcomes: SmallVec<[(Outcome, Reason); 8]>,
    pub reset: Option<Box<Reset>>,
}

impl Write {
    pub fn new(key: Key) -> Self {
        Self {
            key,
            ledger: None,
            rows: Vec::new(),
            receipts: SmallVec::new(),
            notes: Vec::new(),
            forget: false,
            outcomes: SmallVec::new(),
            reset: None,
        }
    }

    /// Writes and erases notes, and touches no entity.
    pub fn noting(notes: Vec<Note>) -> Self {
        Self {
            notes,
            ..Self::new(Key::anonymous())
        }
    }

    /// Stores entries unjudged, to be admitted once they are due. That needs no lock and no revision.
    pub fn deferring(key: &Key, entries: impl IntoIterator<Item = Entry>, due: Time) -> Self {
        let mut write = Self::new(key.clone());
        for mut entry in entries {
            entry.hold.at = due;
            write.rows.push(Row::Insert(key.clone(), Box::new(entry)));
        }
        write
    }

    /// Whether the store has nothing to do for it.
    pub fn is_empty(&self) -> bool {
        self.ledger.is_none()
            && self.rows.is_empty()
            && self.receipts.is_empty()
            && self.notes.is_empty()
    }

    /// The entries as they will be stored.
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.rows.iter().filter_map(|row| match row {
            Row::Insert(_, entry) | Row::Update(entry) => Some(&**entry),
            Row::Delete(_) => None,
        })
    }
}

#[derive(Debug)]
pub struct Entity {
    ledger: Ledger,
    /// Stored but not yet admitted, by arrival.
    deferred: VecDeque<Box<Entry>>,
    line: Line,
    dead: VecDeque<Box<Entry>>,
    /// In the order in which they were accepted.
    #[expect(clippy::vec_box, reason = "they move to and from the line")]
    kept: Vec<Box<Entry>>,
    front_suspected: bool,
    write: Write,
    /// The next write needs a new revision.
    revised: bool,
    /// Entries behind the front may be unsaved.
    shuffled: bool,
    damage: Damage,
}

impl Entity {
    /// From the entity's ledger row and its held entries, in any order and perhaps repeated.
    pub fn new(key: Key, ledger: Ledger, mut held: Vec<Entry>) -> Self {
        let mut entity = Self {
            ledger,
            deferred: VecDeque::new(),
            line: Line::default(),
            dead: VecDeque::new(),
            kept: Vec::new(),
            front_suspected: false,
            write: Write::new(key),
            revised: false,
            shuffled: false,
            damage: Damage::default(),
        };
        held.sort_unstable_by_key(|entry| entry.id);
        held.dedup_by_key(|entry| entry.id);
        for entry in held.into_iter().map(Box::new) {
            match (entry.hold.state, entry.stretch) {
                (State::Dead, _) => entity.dead.push_back(entry),
                (State::Kept, _) => entity.kept.push(entry),
                (_, None) => entity.deferred.push_back(entry),
                (_, Some(_)) => _ = entity.line.insert(entry),
            }
        }
        entity.kept.sort_by_key(|entry| entry.stretch);
        entity.assess_damage();
        entity
    }

    pub fn key(&self) -> &Key {
        &self.write.key
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn front(&self) -> Option<&Entry> {
        self.line.front()
    }

    /// The stored entries that have yet to be admitted, by arrival. None while damage blocks them.
    pub fn deferred(&self) -> impl Iterator<Item = &Entry> {
        let admissible = if self.damage.blocks { 0 } else { usize::MAX };
        self.deferred.iter().take(admissible).map(Box::as_ref)
    }

    /// Whether it has held changes, dead ones aside, among which a new one must take its place.
    pub fn has_backlog(&self) -> bool {
        !self.deferred.is_empty()
            || self.line.len() > 1
            || self.front().is_some_and(Entry::is_stored)
    }

    /// The line from its front, then the deferred, then the dead.
    pub fn held(&self) -> impl Iterator<Item = &Entry> {
        self.line
            .iter()
            .chain(self.deferred.iter().map(Box::as_ref))
            .chain(self.dead.iter().map(Box::as_ref))
    }

    /// Whether it was read with the entry `id`, held or kept, or has been given it since.
    pub fn has(&self, id: EntryId) -> bool {
        self.held().any(|it| it.id == id) || self.kept.iter().any(|it| it.id == id)
    }

    /// Whether [`Entity::save`] has anything to hand over.
    pub fn is_unsaved(&self) -> bool {
        let unsaved =
            |it: &Entry| it.saved == Saved::Changed || it.saved == Saved::No && self.shuffled;
        let checked = if self.shuffled { usize::MAX } else { 1 };
        self.revised
            || !self.write.is_empty()
            || !self.write.outcomes.is_empty()
            || self.line.iter().take(checked).any(unsaved)
    }

    /// The epoch of the receipt that the next write will leave for `identity`.
    pub fn unsaved_receipt(&self, identity: Digest) -> Option<u32> {
        let mut receipts = self.write.receipts.iter();
        receipts
            .rfind(|it| it.identity == identity)
            .map(|it| it.epoch)
    }

    /// Gives an entry the message that [`Next::Message`] has asked for.
    pub fn supply(&mut self, id: EntryId, message: Message) {
        if message.is_damaged() {
            self.lose_message(id);
        } else if let Some(entry) = self.line.iter_mut().find(|entry| entry.id == id) {
            entry.message = Some(message);
        }
    }

    /// Notes that the front has been [deferred](Write::deferring) while its request runs.
    pub fn front_was_stored(&mut self) {
        if let Some(front) = self.line.get_mut(0).filter(|front| !front.is_stored()) {
            front.saved = Saved::Changed;
        }
    }

    /// All that has happened since the last call. Afterwards every admitted entry is stored or
    /// settled, except that a front that is about to be sent may remain with the broker.
    pub fn save(&mut self) -> Write {
        let all = mem::take(&mut self.shuffled);
        let key = self.write.key.clone();
        for (index, entry) in
            self.line
                .iter_mut()
                .enumerate()
                .take(if all { usize::MAX } else { 1 })
        {
            if entry.saved == Saved::Changed || entry.saved == Saved::No && all {
                self.write.rows.push(row(&key, Box::new(entry.clone())));
                self.revised = true;
                entry.saved = Saved::Yes;
                if index > 0 {
                    entry.message = None;
                }
            }
        }
        if mem::take(&mut self.revised) && !key.is_event() {
            self.ledger.revision += 1;
            self.write.ledger = Some(self.ledger.clone());
        }
        mem::replace(&mut self.write, Write::new(key))
    }

    /// Takes an entry out of the line, and sees to it that a new front gets its turn.
    fn take(&mut self, index: usize, now: Time) -> Option<Box<Entry>> {
        let entry = self.line.remove(index)?;
        if index == 0 {
            self.make_ready(now);
        }
        Some(entry)
    }

    /// Takes a held entry out of wherever it is.
    fn withdraw(&mut self, id: EntryId, now: Time) -> Option<Box<Entry>> {
        let index = self.line.iter().position(|entry| entry.id == id);
        match index {
            Some(index) => self.take(index, now),
            None => take_by_id(&mut self.deferred, id).or_else(|| take_by_id(&mut self.dead, id)),
        }
    }

    fn make_ready(&mut self, now: Time) {
        if let Some(front) = self.line.get_mut(0) {
            front.set(Hold::new(
                State::Retry,
                Reason::Ready,
                now + micros(HANDOVER),
            ));
        }
    }

    /// Ends an entry that will not be sent. Unless it is an exact repeat, it is kept.
    fn skip(&mut self, entry: Box<Entry>, reason: Reason, now: Time) {
        let repeat = self.is_repeat(&entry, reason);
        self.leave_receipt(&entry);
        self.write.outcomes.push((Outcome::Skipped, reason));
        self.note_create(&entry);
        self.retire(
            entry,
            (!repeat).then(|| Hold::new(State::Skipped, reason, now)),
        );
    }

    fn is_repeat(&self, entry: &Entry, reason: Reason) -> bool {
        let content = Some(entry.facts.content);
        match (reason, &entry.facts.origin) {
            _ if entry.replay == Replay::Journal => true,
            (Reason::Conflict, _) => false,
            _ if entry.replay == Replay::Repair => true,
            (Reason::Duplicate, Origin::Listed { .. }) | (_, Origin::Placeholder) => true,
            (Reason::Duplicate, _) if entry.facts.op == Op::Delete => true,
            (Reason::Duplicate, _) => [self.ledger.first, self.ledger.last].contains(&content),
            // A stored one may be that first create itself, replayed or tried again.
            (Reason::Stale, _) => content == self.ledger.first && !entry.is_stored(),
            _ => false,
        }
    }

    /// Skips an entry that is below the ledger's version.
    fn skip_stale(&mut self, entry: Box<Entry>, now: Time) {
        if !self.is_repeat(&entry, Reason::Stale) && !self.is_known_to_be_old(&entry, now) {
            self.ledger.stale = self.ledger.stale.saturating_add(1);
            self.revised = true;
            if self.ledger.stale.is_multiple_of(STALE_RUN) {
                let version = self.ledger.version.as_ref().map_or("", Version::as_str);
                let note = Note::new(Topic::StaleRun, self.key().as_str(), now, version);
                self.write.notes.push(note);
            }
        }
        self.skip(entry, Reason::Stale, now);
    }

    fn end_stale_run(&mut self) {
        if mem::take(&mut self.ledger.stale) >= STALE_RUN {
            let note = Note::erasing(Topic::StaleRun, self.key().as_str(), NEVER);
            self.write.notes.push(note);
        }
    }

    fn leave_receipt(&mut self, entry: &Entry) {
        let epoch = entry.log.or(self.ledger.log).map_or(0, |log| log.epoch);
        let receipt = entry.receipt().map(|identity| Receipt { identity, epoch });
        self.write.receipts.extend(receipt);
    }

    /// Makes a dead letter with a cause of the relay's own.
    fn refuse(&mut self, mut entry: Box<Entry>, reason: Reason, cause: String, now: Time) {
        entry.tries.failure = Some((reason, Reply::cause(cause)));
        self.bury(entry, reason, now);
    }

    fn bury(&mut self, mut entry: Box<Entry>, reason: Reason, now: Time) {
        self.write.outcomes.push((Outcome::Dead, reason));
        self.note_create(&entry);
        self.ledger.follow_log(&entry);
        self.revised = true;
        self.retire(entry.clone(), Some(Hold::new(State::Dead, reason, now)));
        entry.hold = Hold::new(State::Dead, reason, now);
        (entry.saved, entry.message) = (Saved::Yes, None);
        self.dead.push_back(entry);
    }

    /// Stores an entry that is out of the line under `hold`, or drops it.
    fn retire(&mut self, mut entry: Box<Entry>, hold: Option<Hold>) {
        self.revised |= entry.is_stored();
        match hold {
            Some(hold) => {
                entry.hold = hold;
                self.write.rows.push(row(&self.write.key, entry));
            }
            None if entry.is_stored() => self.write.rows.push(Row::Delete(entry)),
            None => {}
        }
    }

    fn note_create(&mut self, entry: &Entry) {
        let real = matches!(entry.facts.origin, Origin::Message | Origin::Batch);
        let creates = entry.facts.op == Op::Create && !entry.facts.restores;
        if real && creates && self.ledger.first.is_none() {
            self.ledger.first = Some(entry.facts.content);
            self.revised = true;
        }
    }
}

fn row(key: &Key, entry: Box<Entry>) -> Row {
    if entry.is_stored() {
        Row::Update(entry)
    } else {
        Row::Insert(key.clone(), entry)
    }
}

fn take_by_id(entries: &mut VecDeque<Box<Entry>>, id: EntryId) -> Option<Box<Entry>> {
    entries.remove(entries.iter().position(|entry| entry.id == id)?)
}
