//! The front of the line: skip it, send it, or hold it and all behind it.

use super::orphan::{Missing, missing};
use super::{Context, Entity, Outcome, Row};
use crate::message::{Key, Op, Origin};
use crate::rules::verdict::{Verdict, judge};
use crate::rules::{Entry, EntryId, Hold, Reason, Replay, State, Time};

/// What the rules ask about other entities. `None` is "not known yet, ask again".
pub trait Surroundings {
    /// Whether the service has `parent`, which `child` names.
    fn is_present(&mut self, parent: &Key, child: &Entry) -> Option<bool>;
    /// What to wait for if a placeholder is being sent for the missing `parent`.
    fn stand_in(&mut self, parent: &Key, child: &Entry) -> Option<Next>;
    /// Whether any entry is still held whose id is within one of `spans`.
    fn any_held(&mut self, spans: &[(EntryId, EntryId)]) -> Option<bool>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Next {
    /// The line is empty.
    Nothing,
    /// Send the front with this op, once what has happened so far is committed.
    Send(Op),
    /// This entry's message must be [supplied](Entity::supply) first.
    Message(EntryId),
    /// The [`Surroundings`] have yet to answer.
    Pending,
    /// The line is held until a parent, a version or a time.
    Resting,
}

impl Entity {
    /// Works through the line until something is needed from outside. May be called at any time
    /// at which no request for the entity is running.
    pub fn next(&mut self, around: &mut dyn Surroundings, cx: &mut Context) -> Next {
        if let Some(next) = self.heed_damage(cx.now) {
            return next;
        }
        self.suspect_front(cx);
        loop {
            if let Some(next) = self.step(around, cx)
                && !self.end_doubts(cx)
            {
                return next;
            }
        }
    }

    /// `None` when the front has left, and there is a new one to judge.
    fn step(&mut self, around: &mut dyn Surroundings, cx: &mut Context) -> Option<Next> {
        let Some(front) = self.line.front() else {
            return Some(Next::Nothing);
        };
        if front.replay == Replay::Reread {
            return self.reread(cx);
        }
        let op = match judge(front, &self.ledger, !self.dead.is_empty()) {
            Verdict::Send(op) => op,
            Verdict::Skip(reason) => {
                let entry = self.take(0, cx.now)?;
                match reason {
                    Reason::Stale => self.skip_stale(entry, cx.now),
                    _ => self.skip(entry, reason, cx.now),
                }
                return None;
            }
            Verdict::Incomparable => {
                let stored = self
                    .ledger
                    .version
                    .as_ref()
                    .map_or("", |version| version.as_str());
                let cause = format!("its version cannot be compared with the ledger's, {stored:?}");
                return self.refuse_front(cause, cx.now);
            }
            Verdict::Gap => return self.await_version(around, cx),
        };
        if front.tries.not_before > cx.now {
            // Only a failure or a master's children put a try off.
            let reason = front
                .tries
                .failure
                .as_ref()
                .map_or(Reason::Children, |(reason, _)| *reason);
            return Some(self.rest(
                Hold::new(State::Retry, reason, front.tries.not_before),
                Vec::new(),
            ));
        }
        match missing(front, around) {
            Some(Missing::Unsure) => Some(Next::Pending),
            Some(Missing::Parent(parent)) => self.await_parent(parent, around, cx),
            None if front.message.is_none() => Some(Next::Message(front.id)),
            None => self.clear_family(op, around, cx),
        }
    }

    fn reread(&mut self, cx: &mut Context) -> Option<Next> {
        let front = self.line.front()?;
        let Some(message) = &front.message else {
            return Some(Next::Message(front.id));
        };
        let changes = cx.reader.reread(message);
        let entry = self.take(0, cx.now)?;
        // They take its place in the order of arrival, so that they undo nothing that came after it.
        let (first, batch) = (cx.ids.beside(entry.id, cx.now), cx.ids.next(cx.now));
        for (position, change) in (0..).zip(changes) {
            let writer = first.writer.wrapping_add(position);
            let (key, mut heir) = Entry::of(change, EntryId { writer, ..first });
            (heir.since, heir.hold.at) = (cx.now, cx.now);
            heir.batch = (heir.facts.origin == Origin::Batch).then(|| entry.batch.unwrap_or(batch));
            self.write.rows.push(Row::Insert(key, Box::new(heir)));
        }
        self.retire(entry, None);
        None
    }

    /// Makes the front a dead letter with a cause of the relay's own.
    pub(super) fn refuse_front(&mut self, cause: String, now: Time) -> Option<Next> {
        let entry = self.take(0, now)?;
        self.refuse(entry, Reason::Unreadable, cause, now);
        None
    }

    /// Holds the front under `hold`, and the rest behind it. `movers` are the indexes, in order, of
    /// those that a parent of their own would let past.
    pub(super) fn rest(&mut self, hold: Hold, movers: Vec<(usize, Key)>) -> Next {
        let mut movers = movers.into_iter().peekable();
        let orphaned = hold.state == State::Orphan;
        for (index, entry) in self.line.iter_mut().enumerate() {
            let awaits = movers
                .next_if(|(at, _)| *at == index)
                .map(|(_, parent)| parent);
            let behind = Hold {
                awaits,
                ..entry.behind(hold.state)
            };
            let hold = if index == 0 { hold.clone() } else { behind };
            if orphaned && !entry.parked {
                entry.parked = true;
                self.write.outcomes.push((Outcome::Parked, hold.reason));
            }
            entry.set(hold);
        }
        self.shuffled = true;
        Next::Resting
    }
}
