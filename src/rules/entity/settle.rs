//! The request for the front has ended.

use std::cmp::Ordering;

use super::{Context, Entity, Outcome, Reset};
use crate::message::{Op, Order};
use crate::rules::backoff::retry_delay;
use crate::rules::breaker::asked_wait;
use crate::rules::{
    Answer, Cost, Doubt, Entry, Hold, Note, Reason, Replay, Reply, Standing, State, Time, Topic,
    Unended, micros,
};

/// A spell of 404s is taken to begin at least this long before the last sign of health, as one
/// route or one backend may fail before the rest.
const MARGIN: Time = 10_000_000;
/// How far back it is taken to reach when this relay has seen no such sign.
const UNSEEN: Time = 3_600_000_000;

/// How the front's request ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Settlement {
    /// `jitter` is random, and the same for items that should be retried together.
    Answered {
        answer: Answer,
        cost: Cost,
        jitter: u8,
        /// When the service last accepted anything, or 0.
        well_at: Time,
        unended: Option<Unended>,
    },
    /// It was a create, and was not made since the service has the entity.
    Existing,
}

impl Settlement {
    pub(super) fn unended(&self) -> Option<Unended> {
        match self {
            Self::Answered { unended, .. } => *unended,
            Self::Existing => None,
        }
    }

    /// Whether the service has the change, so that it must not be sent again.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Existing
                | Self::Answered {
                    answer: Answer::Accepted | Answer::Absent(_),
                    ..
                }
        )
    }
}

impl Entity {
    /// `op` is what [`Next::Send`](super::Next::Send) gave.
    pub fn answered(&mut self, op: Op, settlement: &Settlement, cx: &mut Context) {
        if settlement.is_final() {
            if let Some(entry) = self.take(0, cx.now) {
                self.accept(entry, op, settlement, cx);
            }
            return;
        }
        let Settlement::Answered {
            answer,
            cost,
            jitter,
            well_at,
            unended,
        } = settlement
        else {
            return;
        };
        let (reason, reply) = match answer {
            Answer::Accepted | Answer::Absent(_) => return,
            Answer::Rejected(reply) => (Reason::Rejected, reply),
            Answer::Unwell { reply, .. } | Answer::Unreachable(reply) => (Reason::Unwell, reply),
            Answer::Failed(reply) => (Reason::Failed, reply),
            Answer::Unanswered(reply) => (Reason::Unanswered, reply),
        };
        if let Some((front, unended)) = self.front().zip(*unended) {
            let stretch = Self::kept_stretch(front, self.ledger.sequence());
            self.doubt_unended(Doubt::of(front, stretch, cx.now), unended);
        }
        let attempts = self.note_failure(reason, reply, *cost, cx);
        if reply.is_not_found() {
            let since = Some(*well_at).filter(|&at| at > 0);
            self.doubt_deletes(since.unwrap_or(cx.now - UNSEEN), cx.now);
        }
        let spent = *cost == Cost::Attempt;
        // Also in a pause, which a few bad messages would otherwise keep up against their own fixes.
        let refused = reason == Reason::Failed || reason == Reason::Unwell && spent;
        if let Some(front) = self.line.get_mut(0).filter(|_| refused || spent) {
            front.tries.refusals = front.tries.refusals.saturating_add(1);
        }
        let gives_way = refused && !self.first_try_runs(cx.now) && self.may_give_way(cx);
        let Some(front) = self.line.get_mut(0) else {
            return;
        };
        if gives_way {
            self.give_way(cx.now);
        } else if reason == Reason::Rejected || spent && attempts >= cx.policy.max_attempts {
            let reason = if reason == Reason::Rejected {
                reason
            } else {
                Reason::Exhausted
            };
            if let Some(entry) = self.take(0, cx.now) {
                self.bury(entry, reason, cx.now);
            }
        } else {
            let failures = if spent { attempts } else { front.tries.excused };
            let delay = retry_delay(cx.policy.retry_delay, failures, !spent, *jitter);
            let due = cx.now.saturating_add(micros(delay.max(asked_wait(answer))));
            front.tries.not_before = due;
            self.write.outcomes.push((Outcome::Retried, reason));
            self.rest(Hold::new(State::Retry, reason, due), Vec::new());
        }
    }

    /// Has the deletes that met a 404 `since` then [sent again](Entity::resend), once the service
    /// accepts something.
    fn doubt_deletes(&mut self, since: Time, now: Time) {
        let since = (since / MARGIN - 1) * MARGIN;
        self.write
            .notes
            .push(Note::new(Topic::NotFound, since, now, ""));
    }

    /// Notes it if the ledger is about to follow a log back to `entry`.
    fn note_reset(&mut self, entry: &Entry) {
        let (facts, ledger) = (&entry.facts, &self.ledger);
        if facts.order == Order::Position
            && entry.log.is_some_and(|log| log.was_reset)
            && !entry.is_replayed()
            && entry.compare(ledger.version.as_ref()) == Some(Ordering::Less)
            && let Some(source) = ledger.source.and(facts.source)
            && let Some((from, to)) = ledger.version.clone().zip(facts.version.clone())
        {
            self.write.reset = Some(Box::new(Reset { from, to, source }));
        }
    }

    /// Gives the attempts that the front has now spent.
    fn note_failure(&mut self, reason: Reason, reply: &Reply, cost: Cost, cx: &Context) -> u32 {
        let Some(front) = self.line.get_mut(0) else {
            return 0;
        };
        front.touch();
        let tries = &mut front.tries;
        tries.attempts += u32::from(cost == Cost::Attempt);
        tries.excused = tries
            .excused
            .saturating_add(u32::from(cost != Cost::Attempt));
        tries.strikes += u32::from(cost == Cost::Strike);
        tries.last_at = cx.now;
        tries.failure = Some((reason, reply.clone()));
        // A service that is unwell says nothing of what became of an earlier try.
        tries.unanswered =
            reason == Reason::Unanswered || tries.unanswered && reason == Reason::Unwell;
        tries.maybe_applied |= tries.unanswered;
        tries.attempts
    }

    pub(super) fn accept(
        &mut self,
        mut entry: Box<Entry>,
        op: Op,
        settlement: &Settlement,
        cx: &mut Context,
    ) {
        if entry.replay == Replay::Repair {
            return self.accept_repair(entry, op, cx);
        }
        let met_404 = (entry.tries.failure.as_ref()).is_some_and(|(_, it)| it.is_not_found());
        let reason = match settlement {
            Settlement::Existing => Reason::Existing,
            Settlement::Answered {
                answer: Answer::Absent(reply),
                ..
            } => {
                entry.tries.failure = Some((Reason::Absent, reply.clone()));
                Reason::Absent
            }
            Settlement::Answered { .. } => Reason::Accepted,
        };
        if met_404 && reason == Reason::Accepted && !entry.is_replayed() {
            self.doubt_deletes(entry.since, cx.now);
        }
        self.revised = true;
        self.end_stale_run();
        self.note_reset(&entry);
        if reason != Reason::Existing {
            self.keep(&entry, op, cx);
        }
        self.ledger.accept(&entry, cx.now);
        if entry.replay == Replay::Journal {
            // Children are sent after the entity's last create, as a service may drop them with it.
            let deletes =
                |later: &Entry| later.replay == Replay::Journal && later.facts.op == Op::Delete;
            if self.ledger.standing.is_present() && self.held().any(deletes) {
                self.ledger.standing = Standing::Unknown;
            }
            self.write.outcomes.push((Outcome::Accepted, reason));
            return self.retire(entry, None);
        }
        self.note_create(&entry);
        self.leave_receipt(&entry);
        self.adopt_children(&entry, cx);
        if reason == Reason::Existing {
            self.write.outcomes.push((Outcome::Skipped, reason));
            return self.retire(entry, Some(Hold::new(State::Skipped, reason, cx.now)));
        }
        self.write.outcomes.push((Outcome::Accepted, reason));
        if entry.parked {
            self.write.outcomes.push((Outcome::Released, reason));
        }
        // The journal tells what the service was sent.
        (entry.facts.op, entry.as_create) = (op, false);
        let kept = match (cx.policy.journal, reason) {
            (true, _) => Some(State::Delivered),
            (false, Reason::Absent) => Some(State::Skipped),
            (false, _) => None,
        };
        self.retire(entry, kept.map(|state| Hold::new(state, reason, cx.now)));
    }
}
