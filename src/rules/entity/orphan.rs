//! A front that waits for a parent or a version, and the later changes that free it.

use super::{Context, Entity, Next, Row, Surroundings};
use crate::message::{Key, Op, Origin};
use crate::rules::{Entry, Hold, Reason, Saved, Standing, State, micros};

/// What keeps an entry's parents from being all there.
pub(super) enum Missing {
    Parent(Key),
    Unsure,
}

impl Entity {
    pub(super) fn await_version(
        &mut self,
        around: &mut dyn Surroundings,
        cx: &Context,
    ) -> Option<Next> {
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

    /// Parks the front, unless a change behind it deletes the entity or moves it to parents that
    /// are there.
    pub(super) fn await_parent(
        &mut self,
        parent: Key,
        around: &mut dyn Surroundings,
        cx: &mut Context,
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
            .filter(|(_, entry)| self.frees_front(entry))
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
                let moves = self.line.get(index)?.facts.op == Op::Update;
                // Only another master's delete can lie between, and a list's rows are whole.
                let listed = self.line.get(1)?.facts.op == Op::Delete;
                if moves && !listed && cx.delivers_every(self.key()) {
                    return self.carry_front(cx);
                }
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
            let entry = self.take(0, cx.now)?;
            let text = match awaits.filter(|_| reason == Reason::MissingParent) {
                Some(parent) => format!("waited too long for {parent}"),
                None => "waited too long for the version before it".to_owned(),
            };
            self.refuse(entry, Reason::OrphanTimeout, text, cx.now);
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

    /// Whether `later` would delete the entity, or take it away from one of the front's parents.
    pub(super) fn frees_front(&self, later: &Entry) -> bool {
        let Some(front) = self.line.front().filter(|front| front.id != later.id) else {
            return false;
        };
        let leaves = |parent| !later.facts.parents.contains(parent);
        let newer = match later.facts.op {
            Op::Update => true,
            // The delete between the two may have given way to it. In a log it is no copy.
            Op::Create => self.outranks_front(later) || later.is_in_turn(),
            // A child may have moved, and then only its old master has dropped it.
            Op::Delete => {
                !matches!(later.facts.origin, Origin::Listed { .. })
                    || later.facts.origin == front.facts.origin
            }
        };
        newer && !later.is_strict() && front.facts.parents.iter().any(leaves)
    }

    /// An update that leaves a parent's column out keeps the parent of the change before it.
    pub(super) fn keep_unnamed_parents(&self, entry: &mut Entry) {
        if entry.facts.unnamed_parents.is_empty() {
            return;
        }
        let before = self.line.place_for(entry).1.checked_sub(1);
        let before = before.and_then(|index| self.line.get(index));
        let facts = &mut entry.facts;
        for parent in before.iter().flat_map(|before| &before.facts.parents) {
            let unnamed = facts.unnamed_parents.iter().any(|it| it == parent.kind());
            if unnamed && !facts.parents.contains(parent) {
                facts.parents.push(parent.clone());
            }
        }
    }

    /// Lets the front give way to the change behind it, which gets the columns that it lacks. One
    /// step at a time, so that a long line is never in memory at once.
    fn carry_front(&mut self, cx: &mut Context) -> Option<Next> {
        let (front, next) = (self.line.front()?, self.line.get(1)?);
        let carried = match (&front.message, &next.message) {
            _ if next.facts.op != Op::Update => None,
            (None, _) => return Some(Next::Message(front.id)),
            (_, None) => return Some(Next::Message(next.id)),
            (Some(earlier), Some(later)) => match cx.reader.carry(self.key(), earlier, later) {
                Ok(carried) => carried,
                Err(cause) => return self.refuse_front(cause, cx.now),
            },
        };
        if let Some((message, next)) = carried.zip(self.line.get_mut(1)) {
            // A stored message never changes, so the row makes way for a new one.
            if next.is_stored() {
                self.write.rows.push(Row::Delete(Box::new(next.clone())));
                (next.id, next.saved) = (cx.ids.beside(next.id, cx.now), Saved::No);
            }
            (next.size, next.message) = (message.size(), Some(message));
        }
        self.supersede_before(1, cx.now);
        None
    }
}

/// Asks about all of an entry's parents at once, so that one read answers.
pub(super) fn missing(entry: &Entry, around: &mut dyn Surroundings) -> Option<Missing> {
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
