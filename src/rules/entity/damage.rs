//! An entity with a stored row that cannot be decoded. The rules cannot know what that row said,
//! so they judge nothing of the entity until an operator has dropped it.

use super::{Entity, Next, Row};
use crate::message::{Digest, Facts, Message, Op, Origin};
use crate::rules::{Entry, EntryId, Hold, NEVER, Note, Reason, Saved, State, Time, Topic};

/// How often a relay looks at the entity again, as its row may have been restored, and warns.
const RECHECK: Time = 600_000_000;

#[derive(Debug, Default)]
pub(super) struct Damage {
    /// Some row is damaged.
    any: bool,
    /// And it is not only a dead letter, which holds up nothing.
    pub blocks: bool,
    /// The time of its [`Topic::Damage`] note.
    noted: Option<Time>,
}

impl Entry {
    /// Stands for a stored entry that cannot be decoded, and is never written.
    pub fn damaged(id: EntryId, hold: Hold) -> Self {
        let origin = Origin::Unreadable("its stored entry cannot be decoded".to_owned());
        let facts = Facts::plain(Op::Update, Digest([0; 16]), origin);
        Self {
            hold,
            message: None,
            saved: Saved::Damaged,
            ..Self::new(id, facts, Message::damaged())
        }
    }

    /// Whether it, or its message, has been found to be damaged.
    pub fn is_damaged(&self) -> bool {
        self.saved == Saved::Damaged || self.hold.reason == Reason::Damaged
    }
}

impl Entity {
    /// Whether its ledger row or a held entry is damaged.
    pub fn is_damaged(&self) -> bool {
        self.damage.any
    }

    /// Says when the store's note of the damage was written.
    pub fn damage_was_noted(&mut self, at: Time) {
        self.damage.noted = Some(at);
    }

    pub(super) fn assess_damage(&mut self) {
        let ledger = self.ledger.damaged.is_some();
        let damaged = || self.held().filter(|entry| entry.is_damaged());
        (self.damage.any, self.damage.blocks) = (
            ledger || damaged().next().is_some(),
            ledger || damaged().any(|entry| entry.hold.state != State::Dead),
        );
    }

    /// The message of the entry `id`, which is in the line, cannot be decoded.
    pub(super) fn lose_message(&mut self, id: EntryId) {
        if let Some(entry) = self.line.iter_mut().find(|entry| entry.id == id) {
            entry.set(Hold::new(State::Retry, Reason::Damaged, NEVER));
            self.shuffled = true;
        }
        self.assess_damage();
    }

    /// Has a relay read the message of the entry `id` again. Says whether it was still held.
    pub(super) fn retry_message(&mut self, id: EntryId, now: Time) -> bool {
        let Some(entry) = self.line.iter_mut().find(|entry| entry.id == id) else {
            return false;
        };
        entry.set(Hold::new(State::Retry, Reason::Ready, now));
        self.shuffled = true;
        self.reassess_damage(now);
        true
    }

    /// Stores an arrival unjudged. The revision makes sure that a repair sees it.
    pub(super) fn defer_behind_damage(&mut self, mut entry: Box<Entry>, now: Time) {
        entry.hold.at = now + RECHECK;
        let row = Row::Insert(self.key().clone(), entry.clone());
        self.write.rows.push(row);
        self.revised = true;
        (entry.saved, entry.message) = (Saved::Yes, None);
        self.deferred.push_back(entry);
    }

    /// Notes any damage, and holds the entity if that blocks it.
    pub(super) fn heed_damage(&mut self, now: Time) -> Option<Next> {
        if self.damage.any && self.damage.noted.is_none_or(|at| now - at >= RECHECK) {
            self.damage.noted = Some(now);
            let what = match self.ledger.damaged {
                Some(_) => "its ledger row",
                None => "a stored change",
            };
            let note = Note::new(Topic::Damage, self.key().as_str(), now, what);
            self.write.notes.push(note);
        }
        if !self.damage.blocks {
            return None;
        }
        let is_put_off = |hold: &Hold| {
            matches!(hold.reason, Reason::Behind | Reason::Deferred)
                && (now + 1..NEVER).contains(&hold.at)
        };
        self.reschedule(now + RECHECK, |hold| !is_put_off(hold));
        Some(Next::Resting)
    }

    /// After an operator's change: what waited falls due once nothing blocks it.
    pub(super) fn reassess_damage(&mut self, now: Time) {
        if !self.damage.any {
            return;
        }
        let blocked = self.damage.blocks;
        self.assess_damage();
        if blocked && !self.damage.blocks {
            self.reschedule(now, |_| true);
        }
        if !self.damage.any {
            let note = Note::erasing(Topic::Damage, self.key().as_str(), NEVER);
            self.write.notes.push(note);
        }
    }

    /// Makes those of the intact waiting entries that it `picks` due `at`.
    fn reschedule(&mut self, at: Time, picks: impl Fn(&Hold) -> bool) {
        let picks = |entry: &Entry| !entry.is_damaged() && picks(&entry.hold);
        for entry in self.line.iter_mut().filter(|entry| picks(entry)) {
            entry.set(Hold::new(State::Retry, Reason::Behind, at));
            self.shuffled = true;
        }
        for entry in self.deferred.iter_mut().filter(|entry| picks(entry)) {
            entry.hold.at = at;
            self.write.rows.push(Row::Update(entry.clone()));
            self.revised = true;
        }
    }
}
