//! What operators and lookups do to an entity. Each leaves the sending to a relay.

use super::{Entity, Policy, Row};
use crate::message::{Digest, Key, Message, Op, Origin, Version};
use crate::rules::backoff::retry_delay;
use crate::rules::ledger::is_in_future;
use crate::rules::{
    Doubt, Entry, EntryId, Hold, LONGEST_REQUEST, Ledger, Log, Reason, Replay, Standing, State,
    Time, Tries, micros,
};

/// Sending the change would overwrite a newer state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Overtaken;

impl Entity {
    /// Records that the service has the entity, unless the ledger knows better. Says whether it did.
    pub fn assume(&mut self, version: Option<Version>, now: Time) -> bool {
        let version = version.filter(|it| !is_in_future(it, now));
        let raised = match (&version, &self.ledger.version) {
            // One of another sort corrects an import that took the wrong column.
            (Some(new), Some(old)) => new.compare(old).is_none_or(|order| order.is_gt()),
            (new, _) => new.is_some(),
        };
        let news = match self.ledger.standing {
            Standing::Unknown => true,
            Standing::Assumed => raised,
            Standing::Placeholder | Standing::Live | Standing::Deleted => false,
        };
        if news {
            self.ledger.standing = Standing::Assumed;
            self.ledger.updated = self.ledger.updated.max(now);
            if raised {
                self.ledger.version = version;
            }
            self.revised = true;
            if self
                .front()
                .is_some_and(|front| front.hold.reason == Reason::Gap)
            {
                self.wake_front(now);
            }
        }
        news
    }

    /// Clears the ledger row and the receipts, so that the next change counts as the first. Says
    /// whether there was a row.
    pub fn forget(&mut self, now: Time) -> bool {
        if self.ledger.revision == 0 {
            return false;
        }
        self.end_stale_run();
        let old = std::mem::take(&mut self.ledger);
        // The service still has the children. Each counts as changed in the next list that names it.
        let children = old
            .children
            .into_iter()
            .map(|(child, _)| (child, Digest([0; 16])));
        self.ledger = Ledger {
            // The revision guards against lost races and the counts keep idempotency keys apart.
            revision: old.revision,
            accepted: old.accepted,
            resent: old.resent,
            doubts: old.doubts,
            repaired: old.repaired,
            updated: old.updated,
            master: old.master,
            children: children.collect(),
            removals: old.removals,
            log: old.log.map(|log| Log {
                remembered_until: 0,
                ..log
            }),
            ..Ledger::default()
        };
        self.revised = true;
        self.write.forget = true;
        self.reassess_damage(now);
        self.wake_front(now);
        true
    }

    /// Clears the ledger's version, so that any is higher, and keeps the rest. Says whether it had one.
    pub fn forget_version(&mut self, now: Time) -> bool {
        let had_one = self.ledger.version.take().is_some();
        if had_one {
            (self.ledger.source, self.revised) = (None, true);
            self.end_stale_run();
            if self.front().is_some_and(|it| it.hold.reason == Reason::Gap) {
                self.wake_front(now);
            }
        }
        had_one
    }

    /// Queues a delete again that met a 404, if it is still the last change. That costs it an
    /// attempt, so that a service that keeps giving cause for doubt is asked less and less often.
    pub fn resend(&mut self, entry: &Entry, policy: &Policy, now: Time) {
        let attempts = entry.tries.attempts + 1;
        let is_last = self.ledger.arrived == entry.id.arrived
            && self.ledger.standing == Standing::Deleted
            && self.held().all(|it| it.hold.state == State::Dead);
        if entry.hold.reason == Reason::Absent && is_last && attempts < policy.max_attempts {
            let mut again = queued(entry, Replay::Allow, now);
            let delay = retry_delay(policy.retry_delay, attempts, false, 0);
            (again.hold.at, again.tries.attempts) = (now.saturating_add(micros(delay)), attempts);
            self.revised = true;
            self.write.rows.push(Row::Update(again));
        }
    }

    /// Lets an orphan past the gap that holds its line up, or else past `parent` or all its
    /// parents. Says whether it is still an orphan's id.
    pub fn release(&mut self, id: EntryId, parent: Option<&Key>, now: Time) -> bool {
        let at_gap = self.front().is_some_and(|front| match front.hold.reason {
            Reason::Gap => true,
            // This command has just released it.
            Reason::Ready => front.is_let_past_gap(),
            _ => false,
        });
        let gap = at_gap.then(|| self.key().clone());
        let orphan = self
            .line
            .iter_mut()
            .find(|entry| entry.id == id && entry.parked);
        let Some(entry) = orphan else { return false };
        let parents = entry
            .facts
            .parents
            .iter()
            .filter(|own| !at_gap && parent.is_none_or(|named| named == *own));
        for key in parents.cloned().chain(gap) {
            if !entry.waived.contains(&key) {
                entry.waived.push(key);
            }
        }
        entry.touch();
        self.shuffled = true;
        self.wake_front(now);
        true
    }

    /// Drops a stored entry in any state. Says whether it was still there, as far as the rules know.
    pub fn discard(&mut self, entry: &Entry, now: Time) -> bool {
        if !entry.hold.state.is_held() {
            self.write.rows.push(Row::Delete(Box::new(entry.clone())));
            return true;
        }
        // One that has died or been replayed since it was chosen is no longer what was meant.
        let is_dead = |entry: &Entry| entry.hold.state == State::Dead;
        let unchanged = self
            .held()
            .any(|held| held.id == entry.id && is_dead(held) == is_dead(entry));
        // A relay may be sending it, and may die before it has recorded that.
        let may_run =
            |it: &&Entry| it.id == entry.id && it.hold.state == State::Retry && !it.is_damaged();
        let running = self
            .front()
            .into_iter()
            .chain(self.deferred().take(1))
            .find(may_run);
        if let Some(running) = running.filter(|_| unchanged) {
            let stretch = Self::kept_stretch(running, self.ledger.sequence());
            self.doubt(Doubt::of(running, stretch, now + micros(LONGEST_REQUEST)));
        }
        let found = unchanged.then(|| self.withdraw(entry.id, now)).flatten();
        let Some(entry) = found else { return false };
        self.retire(entry, None);
        self.reassess_damage(now);
        true
    }

    /// Whether replaying a dead, skipped or delivered `entry` last would leave an older state.
    pub fn would_overwrite(&self, entry: &Entry) -> bool {
        let undeletes =
            self.ledger.standing == Standing::Deleted && entry.hold.reason == Reason::Deleted;
        let superseded = entry.hold.reason == Reason::Stale;
        let may_reach_service =
            |later: &Entry| later.hold.state != State::Dead || later.tries.maybe_applied;
        match (&entry.facts.origin, entry.hold.state) {
            // Only once it is read again can that be known, and then it is skipped as stale.
            (Origin::Ignored(_) | Origin::Unreadable(_), _) => false,
            (_, State::Delivered) => {
                // The copy would go behind a waiting change that no version puts after it.
                let mut waiting = self.line.iter().chain(self.deferred());
                let goes_first = |other: &Entry| {
                    other.replay != Replay::Journal
                        && (entry.compare(other.facts.version.as_ref())).is_none_or(|order| {
                            order.is_eq() || other.is_in_turn() && order.is_gt()
                        })
                };
                ![0, entry.id.arrived].contains(&self.ledger.arrived) || waiting.any(goes_first)
            }
            _ => undeletes || superseded || self.is_overtaken(entry, may_reach_service),
        }
    }

    /// Has an orphan read again under today's flags. Says whether there was a message to read.
    fn reread_orphan(&mut self, entry: &Entry, now: Time) -> bool {
        let from_producer = matches!(entry.facts.origin, Origin::Message | Origin::Batch)
            && entry.replay == Replay::No;
        let Some(entry) = from_producer
            .then(|| self.withdraw(entry.id, now))
            .flatten()
        else {
            return false;
        };
        self.revised = true;
        self.write
            .rows
            .push(Row::Update(queued(&entry, Replay::Reread, now)));
        true
    }

    /// Makes a retry due at its last try, which is past on every clock. Says whether it had a wait.
    fn hurry(&mut self, id: EntryId) -> bool {
        let Some(front) = self
            .line
            .get_mut(0)
            .filter(|front| front.id == id && front.tries.not_before > front.tries.last_at)
        else {
            return false;
        };
        front.tries.not_before = front.tries.last_at;
        front.set(Hold::new(State::Retry, Reason::Ready, front.tries.last_at));
        true
    }

    /// Queues `entry` again, unless it is delivered. Says whether there was anything to do.
    pub fn replay(&mut self, entry: &Entry, force: bool, now: Time) -> Result<bool, Overtaken> {
        match entry.hold.state {
            _ if entry.is_damaged() => return Ok(self.retry_message(entry.id, now)),
            State::Orphan => return Ok(self.reread_orphan(entry, now)),
            State::Retry => return Ok(self.hurry(entry.id)),
            _ => {}
        }
        let overtaken = self.would_overwrite(entry);
        if overtaken && !force {
            return Err(Overtaken);
        }
        let dead = entry.hold.state == State::Dead;
        if dead && super::take_by_id(&mut self.dead, entry.id).is_none() {
            return Ok(false);
        }
        let replay = match entry.facts.origin {
            Origin::Ignored(_) | Origin::Unreadable(_) => Replay::Reread,
            _ if force => Replay::Overrule,
            _ if dead && entry.replay != Replay::Repair => entry.replay,
            _ => Replay::Allow,
        };
        self.revised = true;
        self.write
            .rows
            .push(Row::Update(queued(entry, replay, now)));
        Ok(true)
    }

    /// Queues a copy of a delivered `entry` as `id`. Until it is accepted the entity counts as
    /// missing, so that its children wait for it.
    pub fn redeliver(&mut self, entry: &Entry, message: Message, id: EntryId) {
        let mut copy = Entry::new(id, entry.facts.clone(), message);
        (copy.replay, copy.batch) = (Replay::Journal, entry.batch);
        if copy.facts.op != Op::Delete {
            if let Origin::Listed { master } = &copy.facts.origin {
                copy.facts.parents.push(master.clone());
            }
            if self.ledger.standing.is_present() {
                self.ledger.standing = Standing::Unknown;
            }
        }
        self.revised = true;
        self.write
            .rows
            .push(Row::Insert(self.key().clone(), Box::new(copy)));
    }

    pub(super) fn wake_front(&mut self, now: Time) {
        if let Some(front) = self
            .line
            .get_mut(0)
            .filter(|front| front.hold.state == State::Orphan)
        {
            front.set(Hold::new(
                State::Retry,
                Reason::Ready,
                now.min(front.hold.at),
            ));
        }
    }
}

fn queued(entry: &Entry, replay: Replay, now: Time) -> Box<Entry> {
    Box::new(Entry {
        hold: Hold::new(State::Retry, Reason::Deferred, now.min(entry.hold.at)),
        since: now,
        stretch: None,
        tries: Tries::default(),
        redelivered: false,
        replay,
        ..entry.clone()
    })
}
