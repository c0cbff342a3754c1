//! Child lists: what a master's change does to the rows that it lists.

use std::mem;
use std::time::Duration;

use foldhash::HashMap;

use super::{Context, Entity, Next, Row, Surroundings};
use crate::message::{Change, ChildList, Key, Message, Op};
use crate::rules::{Entry, EntryId, Hold, Reason, Replay, State, micros};

/// In bytes. A master's list of children is one value, which must fit any database's packet.
const MAX_ROSTER: usize = 4 << 20;
/// What a child takes up in the list besides its key.
const PER_CHILD: usize = 18;
/// How many runs of child deletes a master remembers.
const REMOVALS: usize = 16;
const FIRST_LOOK: Duration = Duration::from_millis(10);
const SLOWEST_LOOK: Duration = Duration::from_secs(30);

impl Entity {
    /// The last look at a front that is about to be sent with `op`. `None` if it has left instead.
    pub(super) fn clear_family(
        &mut self,
        op: Op,
        around: &mut dyn Surroundings,
        cx: &mut Context,
    ) -> Option<Next> {
        let front = self.line.front()?;
        let message = front.message.as_ref()?;
        if matches!(front.replay, Replay::Journal | Replay::Repair) {
            return Some(Next::Send(op));
        }
        if op != Op::Delete {
            if self.roster_size(message.child_lists()) > MAX_ROSTER {
                let cause = format!(
                    "the ids in its child lists pass the limit of {} MiB",
                    MAX_ROSTER >> 20
                );
                return self.refuse_front(cause, cx.now);
            }
            return Some(Next::Send(op));
        }
        let waiting = if !self.ledger.children.is_empty() {
            let (message, children) = (message.clone(), mem::take(&mut self.ledger.children));
            self.remove_children(children.iter().map(|(child, _)| child), &message, cx);
            Some(true)
        } else if self.ledger.removals.is_empty() {
            Some(false)
        } else {
            around.any_held(&self.ledger.removals)
        };
        Some(match waiting {
            None => Next::Pending,
            Some(false) => Next::Send(op),
            Some(true) => {
                // Looking again costs one small read, and unlike a wake-up it cannot be missed.
                let front = self.line.get_mut(0)?;
                let wait =
                    ((cx.now - front.since) / 4).clamp(micros(FIRST_LOOK), micros(SLOWEST_LOOK));
                front.tries.not_before = cx.now + wait;
                self.rest(
                    Hold::new(State::Retry, Reason::Children, cx.now + wait),
                    Vec::new(),
                )
            }
        })
    }

    /// Stores a change for each child that is new, changed or gone in the accepted `master`.
    pub(super) fn adopt_children(&mut self, master: &Entry, cx: &mut Context) {
        let Some(message) = &master.message else {
            return;
        };
        if master.facts.op == Op::Delete {
            self.ledger.removals.clear();
        }
        for list in message.child_lists() {
            let known = mem::take(&mut self.ledger.children).into_iter();
            let (before, others): (Vec<_>, _) =
                known.partition(|(child, _)| child.kind() == list.kind);
            let mut gone: HashMap<_, _> = before
                .iter()
                .map(|(child, content)| (child, *content))
                .collect();
            let changed = list
                .rows
                .iter()
                .filter(|row| gone.remove(&row.key) != Some(row.facts.content));
            let changed = changed.cloned().collect();
            self.ledger.children = others;
            self.ledger.children.extend(
                list.rows
                    .iter()
                    .map(|row| (row.key.clone(), row.facts.content)),
            );
            let in_order = before.iter().map(|(child, _)| child);
            self.remove_children(
                in_order.filter(|child| gone.contains_key(child)),
                message,
                cx,
            );
            self.spawn(changed, cx);
        }
    }

    fn remove_children<'a>(
        &mut self,
        children: impl Iterator<Item = &'a Key>,
        message: &Message,
        cx: &mut Context,
    ) {
        let deletes = children
            .map(|child| cx.reader.removal(child, self.key(), message))
            .collect();
        let span = self.spawn(deletes, cx);
        self.ledger.removals.extend(span);
        self.ledger
            .removals
            .drain(..self.ledger.removals.len().saturating_sub(REMOVALS));
        self.revised = true;
    }

    /// Stores changes for their own entities' tasks to take up, and gives their first and last ids.
    fn spawn(&mut self, changes: Vec<Change>, cx: &mut Context) -> Option<(EntryId, EntryId)> {
        let mut span = None;
        for change in changes {
            // Above those of the last time, even if a replica with a faster clock made them.
            let id = cx.ids.next(cx.now.max(self.ledger.updated + 1));
            span = Some((span.map_or(id, |(first, _)| first), id));
            let (key, mut entry) = Entry::of(change, id);
            entry.hold.at = cx.now;
            self.write.rows.push(Row::Insert(key, Box::new(entry)));
            self.ledger.updated = id.arrived;
        }
        span
    }

    fn roster_size(&self, lists: &[ChildList]) -> usize {
        if lists.is_empty() {
            return 0;
        }
        let known = self.ledger.children.iter().map(|(child, _)| child);
        let kept = known.filter(|child| lists.iter().all(|list| list.kind != child.kind()));
        let listed = lists.iter().flat_map(|list| &list.rows).map(|row| &row.key);
        kept.chain(listed)
            .map(|child| child.as_str().len() + PER_CHILD)
            .sum()
    }
}
