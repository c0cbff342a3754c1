//! A change arrives: is it a copy, where does it go in the line, and what does it supersede?

use std::cmp::Ordering;

use super::{Context, Entity, Outcome};
use crate::message::{Op, Order, Origin};
use crate::rules::ledger::is_in_future;
use crate::rules::line::is_copy;
use crate::rules::log::Place;
use crate::rules::verdict::may_have_restarted;
use crate::rules::{Entry, Reason, Replay, Standing, State, Time};

/// A retry may give way to a higher version once the service has failed it this often.
const REFUSALS: u32 = 5;

impl Entity {
    /// Admits the first of [`Entity::deferred`].
    pub fn admit_deferred(&mut self, receipt: Option<u32>, cx: &Context) {
        if let Some(entry) = self.deferred.pop_front() {
            self.admit(entry, receipt, cx);
        }
    }

    /// `receipt` is the epoch of the one that there is for [`Entry::receipt`].
    pub fn admit(&mut self, mut entry: Box<Entry>, receipt: Option<u32>, cx: &Context) {
        if self.damage.blocks {
            return self.defer_behind_damage(entry, cx.now);
        }
        self.drop_false_versions(&mut entry, cx.now);
        self.suspect_front(cx);
        if let Some(doubt) = self.suspect(&entry, cx) {
            self.doubt(doubt);
        }
        let place = self.place_in_log(&entry, receipt, cx);
        if place.is_some() {
            entry.log = None;
        }
        if self.repeats_absent(&entry, place) {
            // As an operator's replay, it gets past its receipt and has a new idempotency key.
            (entry.replay, entry.since) = (Replay::Allow, cx.now.max(entry.id.arrived + 1));
            entry.touch();
        }
        let in_turn = matches!(place, Some(Place::InTurn(_)));
        // An operator's replay and a master's list are never mere copies.
        let listed = matches!(entry.facts.origin, Origin::Listed { .. });
        if entry.replay == Replay::No && !listed {
            let is_known = || receipt.is_some() || self.line.has_copy_of(&entry);
            // A dead change of a log may have a twin that was accepted.
            let is_real = in_turn || entry.is_in_turn() && entry.is_replayed();
            if !is_real && is_known() {
                // A front that is only in memory may be this very delivery, which the broker has
                // taken back. It is then stored, or nothing would be left of either.
                self.shuffled |= entry.is_stored() || entry.redelivered;
                return self.drop_copy(entry);
            }
            if let Some(index) = self.dead.iter().position(|dead| is_copy(&entry, dead)) {
                if !self.is_overtaken(&self.dead[index], |_| true) {
                    return self.replace_dead(index, entry, receipt, cx);
                }
                if !in_turn && !entry.is_bare_update() {
                    return self.skip(entry, Reason::Conflict, cx.now);
                }
            }
        }
        // In the line it would go last, and undo or supersede what came after it.
        let goes_last = entry.is_replayed_unforced()
            && (entry.is_in_turn()
                || entry.facts.op == Op::Delete && entry.facts.version.is_none());
        let waits = |other: &Entry| {
            other.stretch.is_some()
                && other.hold.state != State::Dead
                && other.replay != Replay::Reread
        };
        let is_early = entry
            .firm_version()
            .is_some_and(|it| is_in_future(it, cx.now));
        match (&entry.facts.origin, place) {
            (Origin::Message | Origin::Batch, _)
                if goes_last && self.is_overtaken(&entry, waits) =>
            {
                self.skip(entry, Reason::Stale, cx.now);
            }
            _ if entry.replay != Replay::No => self.enter(entry, cx),
            (Origin::Ignored(_), _) => self.skip(entry, Reason::Ignored, cx.now),
            (Origin::Noise(_), _) => {
                self.write
                    .outcomes
                    .push((Outcome::Skipped, Reason::Ignored));
                self.retire(entry, None);
            }
            (Origin::Unreadable(_), _) => self.bury(entry, Reason::Unreadable, cx.now),
            _ if is_early => {
                let cause = "its version is more than a day ahead of the relay's clock".to_owned();
                self.refuse(entry, Reason::Unreadable, cause, cx.now);
            }
            (_, Some(Place::Copy | Place::Duplicate)) => self.drop_copy(entry),
            (_, Some(Place::Stale)) => self.skip_stale(entry, cx.now),
            (_, Some(Place::InTurn(log))) => {
                // If it is a replay, the changes that follow it are below the ledger's version.
                if entry.is_snapshot() && log.epoch != self.tail().log.unwrap_or(log).epoch {
                    entry.facts.order = Order::Queue;
                }
                entry.log = Some(log);
                self.enter(entry, cx);
            }
            _ => match self.applied_above(&entry).map(|higher| higher.facts.op) {
                Some(op) => self.supersede(entry, op, cx.now),
                None => self.enter(entry, cx),
            },
        }
    }

    /// A repeat of a dead change takes its place, and is tried again.
    fn replace_dead(
        &mut self,
        index: usize,
        entry: Box<Entry>,
        receipt: Option<u32>,
        cx: &Context,
    ) {
        if let Some(dead) = self.dead.remove(index) {
            self.retire(dead, None);
            self.shuffled = true;
        }
        self.admit(entry, receipt, cx);
    }

    /// Takes away the versions that would make real changes stale: a time in the future, which
    /// format 1 may hold, and a delete's dummy.
    fn drop_false_versions(&mut self, entry: &mut Entry, now: Time) {
        self.ledger.version.take_if(|it| is_in_future(it, now));
        if entry.facts.order == Order::Floor
            && let Some(mark) = self.tail().mark
            && entry
                .compare(Some(mark.version))
                .is_none_or(Ordering::is_lt)
        {
            entry.facts.version = None;
        }
    }

    pub(super) fn drop_copy(&mut self, entry: Box<Entry>) {
        self.write
            .outcomes
            .push((Outcome::Skipped, Reason::Duplicate));
        self.retire(entry, None);
    }

    /// Whether a change later than `entry` has been accepted, or is held and `counts`.
    pub(super) fn is_overtaken(&self, entry: &Entry, counts: impl Fn(&Entry) -> bool) -> bool {
        // A strict change holds back those that follow it, so they have not passed it.
        let mut others = self
            .held()
            .filter(|other| other.id != entry.id && !entry.is_strict() && counts(other));
        self.ledger.has_passed(entry)
            || others.any(|other| entry.precedes(other.firm_version(), other.id.arrived))
    }

    /// A higher version than `entry`'s that the service may have, though it never said so.
    fn applied_above(&self, entry: &Entry) -> Option<&Entry> {
        let mut tried = self
            .line
            .front()
            .into_iter()
            .chain(self.dead.iter().map(Box::as_ref));
        tried.find(|other| {
            other.tries.maybe_applied && entry.compare(other.firm_version()) == Some(Ordering::Less)
        })
    }

    fn enter(&mut self, mut entry: Box<Entry>, cx: &Context) {
        self.keep_unnamed_parents(&mut entry);
        // What is to be read again is not yet known to be anything.
        let supersedes = !entry.is_strict() && entry.replay != Replay::Reread;
        let op = entry.facts.op;
        let state = self.line.front().map(|front| front.hold.state);
        // No redelivery would tell of a placeholder's request if the relay died.
        self.shuffled |= entry.facts.origin == Origin::Placeholder;
        let index = self.line.insert(entry);
        // An entry that is alone can be sent as it is. With others, all their places are stored.
        let Some(state) = state else { return };
        self.shuffled = true;
        if let Some(behind) = self.line.get_mut(index.max(1)) {
            behind.hold = behind.behind(state);
            behind.touch();
        }
        if let Some(front) = self
            .line
            .get_mut(0)
            .filter(|front| front.hold.reason == Reason::Deferred)
        {
            front.touch();
        }
        if !supersedes {
            return;
        }
        if !cx.delivers_every(self.key()) {
            // Any delete in the line has superseded what it could, so it is at most one from the front.
            let is_delete = |at: &usize| {
                self.line
                    .get(*at)
                    .is_some_and(|entry| entry.facts.op == Op::Delete)
            };
            let delete = if op == Op::Delete {
                Some(index)
            } else {
                Some(index + 1).filter(is_delete)
            };
            if let Some(delete) = delete {
                self.supersede_before(delete, cx.now);
            }
            self.hurry_front(index, cx.now);
        }
        // Until its own parents are known, nothing in the store would call for a change that frees
        // an orphan.
        let frees = |entry| self.frees_front(entry);
        if state == State::Orphan && self.line.get(index).is_some_and(frees) {
            self.make_ready(cx.now);
        }
    }

    /// Whether the front has failed often enough to give way, and has a higher version behind it.
    pub(super) fn may_give_way(&self, cx: &Context) -> bool {
        let worn = |front: &Entry| front.tries.refusals >= REFUSALS && !front.tries.unanswered;
        self.line.front().is_some_and(worn)
            && !cx.delivers_every(self.key())
            && self.line.iter().rev().any(|it| self.outranks_front(it))
    }

    /// A retry that would give way to the newcomer is tried at once, unless the service asked for rest.
    fn hurry_front(&mut self, newcomer: usize, now: Time) {
        let outranked = self
            .line
            .get(newcomer)
            .is_some_and(|entry| self.outranks_front(entry));
        if let Some(front) = self.line.get_mut(0).filter(|_| outranked)
            && matches!(
                front.tries.failure,
                Some((Reason::Failed | Reason::Unanswered, _))
            )
            && front.tries.refusals + 1 >= REFUSALS
            && front.tries.not_before > now
        {
            front.tries.not_before = now;
            self.make_ready(now);
        }
    }

    /// Whether `later` is known to be a newer state than the front.
    pub(super) fn outranks_front(&self, later: &Entry) -> bool {
        self.line
            .front()
            .is_some_and(|front| match &front.facts.origin {
                Origin::Listed { .. } => {
                    later.id != front.id && later.facts.origin == front.facts.origin
                }
                _ => {
                    !front.is_strict()
                        && front.compare(later.facts.version.as_ref()) == Some(Ordering::Less)
                }
            })
    }

    /// Skips what comes before the entry at `index`, which stands in for it.
    pub(super) fn supersede_before(&mut self, index: usize, now: Time) {
        let Some(heir) = self.line.get(index) else {
            return;
        };
        let (op, origin) = (heir.facts.op, heir.facts.origin.clone());
        let tie = heir
            .facts
            .version
            .clone()
            .filter(|_| heir.has_counter() && op != Op::Delete);
        let dropped = op == Op::Delete && matches!(origin, Origin::Listed { .. });
        let undated = op == Op::Delete && heir.facts.version.is_none();
        let (mut kept, mut create_lost, mut maybe_applied) = (0, false, false);
        for _ in 0..index {
            // A child may have moved, and then only its old master has dropped it.
            let foreign = |entry: &Entry| dropped && entry.facts.origin != origin;
            // What is to be read again goes first whatever its version, and may be the later change.
            let stays = |it: &Entry| it.tries.unanswered || it.replay == Replay::Reread;
            if self
                .line
                .get(kept)
                .is_some_and(|entry| stays(entry) || foreign(entry))
            {
                kept += 1;
            } else if let Some(entry) = self.take(kept, now) {
                create_lost |=
                    entry.op() == Op::Create && entry.facts.origin != Origin::Placeholder;
                maybe_applied |= entry.tries.maybe_applied;
                if undated {
                    self.entomb(&entry);
                }
                match entry.compare(tie.as_ref()) {
                    Some(Ordering::Equal) => self.skip(entry, Reason::Conflict, now),
                    _ => self.supersede(entry, op, now),
                }
            }
        }
        self.inherit(kept, create_lost);
        if let Some(delete) = self
            .line
            .get_mut(kept)
            .filter(|_| op == Op::Delete && maybe_applied)
        {
            // The service may have the entity again, whatever the ledger says.
            delete.tries.maybe_applied = true;
            delete.touch();
        }
    }

    /// A delete with no version takes the version of what it supersedes, or a copy of that would
    /// count as newer than the tombstone.
    fn entomb(&mut self, superseded: &Entry) {
        if self.ledger.raise(superseded.firm_version()) {
            self.ledger.undated |= self.ledger.standing == Standing::Deleted;
            self.revised = true;
        }
    }

    /// Skips a failing front in favour of what is behind it.
    pub(super) fn give_way(&mut self, now: Time) {
        if let Some(entry) = self.take(0, now) {
            self.inherit(0, entry.op() == Op::Create);
            self.skip(entry, Reason::Stale, now);
        }
    }

    /// The entry at `index` is stored in the write that drops those it stands in for.
    fn inherit(&mut self, index: usize, create_lost: bool) {
        self.shuffled = true;
        if let Some(heir) = self
            .line
            .get_mut(index)
            .filter(|heir| create_lost && heir.facts.op == Op::Update)
        {
            heir.as_create = true;
            heir.touch();
        }
    }

    fn supersede(&mut self, entry: Box<Entry>, by: Op, now: Time) {
        let doubtful = by == Op::Delete && may_have_restarted(&entry, self.ledger.first);
        self.skip(
            entry,
            if doubtful {
                Reason::Conflict
            } else {
                Reason::Stale
            },
            now,
        );
    }
}
