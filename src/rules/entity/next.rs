//! The front of the line: skip it, send it, or hold it and all behind it.

use super::{Context, Entity, Outcome, Row};
use crate::message::{Key, Op, Origin};
use crate::rules::verdict::{Verdict, judge};
use crate::rules::{Entry, EntryId, Hold, Reason, Replay, Reply, Standing, State, Time, micros};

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
    /// The front's message must be [supplied](Entity::supply) first.
    Message(EntryId),
    /// The [`Surroundings`] have yet to answer.
    Pending,
    /// The line is held until a parent, a version or a time.
    Resting,
}

/// What keeps an entry's parents from being all there.
enum Missing {
    Parent(Key),
    Unsure,
}

impl Entity {
    /// Works through the line until something is needed from outside. May be called at any time
    /// at which no request for the entity is running.
    pub fn next(&mut self, around: &mut dyn Surroundings, cx: &mut Context) -> Next {
        loop {
            if let Some(next) = self.step(around, cx) {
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
                self.skip(entry, reason, cx.now);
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
        let changes = cx.author.reread(message);
        let entry = self.take(0, cx.now)?;
        // They take its place in the order of arrival, so that they undo nothing that came after it.
        let fresh = cx.ids.next(cx.now);
        let first = fresh.writer.wrapping_add((fresh.arrived as u64) << 24);
        for (position, change) in (0..).zip(changes) {
            let (key, mut heir) = Entry::of(
                change,
                EntryId {
                    writer: first.wrapping_add(position),
                    ..entry.id
                },
            );
            (heir.since, heir.hold.at) = (cx.now, cx.now);
            heir.batch = (heir.facts.origin == Origin::Batch).then(|| entry.batch.unwrap_or(fresh));
            self.write.rows.push(Row::Insert(key, Box::new(heir)));
        }
        self.retire(entry, None);
        None
    }

    /// Makes the front a dead letter with a cause of the relay's own.
    pub(super) fn refuse_front(&mut self, cause: String, now: Time) -> Option<Next> {
        let mut entry = self.take(0, now)?;
        entry.tries.failure = Some((Reason::Unreadable, Reply::cause(cause)));
        self.bury(entry, Reason::Unreadable, now);
        None
    }

    fn await_version(&mut self, around: &mut dyn Surroundings, cx: &Context) -> Option<Next> {
        let key = self.key().clone();
        let awaits = (self.ledger.standing == Standing::Unknown).then_some(key);
        // Asked only to have it looked up: if the service has it, the ledger will say so next time.
        if let Some(key) = &awaits
            && around.is_present(key, self.line.front()?).is_none()
        {
            return Some(Next::Pending);
        }
        self.park(Reason::Gap, awaits, Vec::new(), cx)
    }

    /// Parks the front, unless an update behind it has moved the entity to parents that are there.
    fn await_parent(
        &mut self,
        parent: Key,
        around: &mut dyn Surroundings,
        cx: &Context,
    ) -> Option<Next> {
        let front = self.line.front()?;
        if let Some(next) = around.stand_in(&parent, front) {
            return Some(next);
        }
        let (mut movers, mut unsure, mut heir) = (Vec::new(), false, None);
        for (index, entry) in self
            .line
            .iter()
            .enumerate()
            .filter(|(_, entry)| self.moves_front(entry))
        {
            match missing(entry, around) {
                Some(Missing::Parent(parent)) => movers.push((index, parent)),
                Some(Missing::Unsure) => unsure = true,
                None => {
                    heir = Some(index);
                    break;
                }
            }
        }
        match heir {
            _ if unsure => Some(Next::Pending),
            Some(index) => {
                self.supersede_before(index, cx.now);
                None
            }
            None => self.park(Reason::MissingParent, Some(parent), movers, cx),
        }
    }

    fn park(
        &mut self,
        reason: Reason,
        awaits: Option<Key>,
        movers: Vec<(usize, Key)>,
        cx: &Context,
    ) -> Option<Next> {
        let since = self.line.front()?.since;
        if cx
            .policy
            .orphan_timeout
            .is_some_and(|timeout| cx.now - since >= micros(timeout))
        {
            let mut entry = self.take(0, cx.now)?;
            let text = match awaits.filter(|_| reason == Reason::MissingParent) {
                Some(parent) => format!("waited too long for {parent}"),
                None => "waited too long for the version before it".to_owned(),
            };
            entry.tries.failure = Some((Reason::OrphanTimeout, Reply::cause(text)));
            self.bury(entry, Reason::OrphanTimeout, cx.now);
            return None;
        }
        Some(self.rest(
            Hold {
                state: State::Orphan,
                reason,
                at: since,
                awaits,
            },
            movers,
        ))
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

/// Asks about all of an entry's parents at once, so that one read answers.
fn missing(entry: &Entry, around: &mut dyn Surroundings) -> Option<Missing> {
    // A try without an answer may have been applied, and must be repeated whatever has changed.
    if entry.tries.unanswered {
        return None;
    }
    let mut missing = None;
    for parent in entry
        .facts
        .parents
        .iter()
        .filter(|parent| !entry.waived.contains(parent))
    {
        match (around.is_present(parent, entry), &missing) {
            (Some(true), _) | (_, Some(Missing::Parent(_))) => {}
            (Some(false), _) => missing = Some(Missing::Parent(parent.clone())),
            (None, _) => missing = Some(Missing::Unsure),
        }
    }
    missing
}
