//! The request for the front has ended.

use super::{Context, Entity, Outcome};
use crate::message::Op;
use crate::rules::backoff::retry_delay;
use crate::rules::breaker::asked_wait;
use crate::rules::{Answer, Cost, Entry, Hold, Reason, Replay, Reply, Standing, State, micros};

/// How the front's request ended.
#[derive(Debug, Clone, PartialEq)]
pub enum Settlement {
    /// `jitter` is random, and the same for items that should be retried together.
    Answered {
        answer: Answer,
        cost: Cost,
        jitter: u8,
    },
    /// It was a create, and was not made since the service has the entity.
    Existing,
}

impl Settlement {
    /// Whether the service has the change, so that it must not be sent again.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Existing
                | Self::Answered {
                    answer: Answer::Accepted,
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
        } = settlement
        else {
            return;
        };
        let (reason, reply) = match answer {
            Answer::Accepted => return,
            Answer::Rejected(reply) => (Reason::Rejected, reply),
            Answer::Unwell { reply, .. } | Answer::Unreachable(reply) => (Reason::Unwell, reply),
            Answer::Failed(reply) => (Reason::Failed, reply),
            Answer::Unanswered(reply) => (Reason::Unanswered, reply),
        };
        let attempts = self.note_failure(reason, reply, *cost, cx);
        let outranked = self
            .line
            .iter()
            .rev()
            .any(|later| self.outranks_front(later));
        let Some(front) = self.line.get_mut(0) else {
            return;
        };
        let spent = *cost == Cost::Attempt;
        // Also in a pause, which a few bad messages would otherwise keep up against their own fixes.
        let refused = reason == Reason::Failed || reason == Reason::Unwell && spent;
        if refused && outranked && !front.tries.unanswered {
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
        tries.turn.get_or_insert(self.ledger.accepted);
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
        let reason = if *settlement == Settlement::Existing {
            Reason::Existing
        } else {
            Reason::Accepted
        };
        self.revised = true;
        entry.tries.turn.get_or_insert(self.ledger.accepted);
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
        self.write.receipts.extend(entry.receipt());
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
        let kept = cx
            .policy
            .journal
            .then(|| Hold::new(State::Delivered, reason, cx.now));
        self.retire(entry, kept);
    }
}
