//! The service took a change, and the write that said so has lost a race.
//!
//! Against an operator's command, the change is only recorded again. But if another relay had a
//! change accepted meanwhile, a lock was lost, and nobody knows which request the service applied
//! last. One of the two relays always loses the race, so it is for that one to act.

use super::{Context, Entity, Outcome, Row, Settlement};
use crate::message::{Message, Op, Origin};
use crate::rules::entry::Saved;
use crate::rules::verdict::{Verdict, judge};
use crate::rules::{Entry, EntryId, Log, Reason, Replay, Reply, Standing, Time};

const OVERLAPPED: &str =
    "a lock was lost, and the service may have applied this after a later change";

/// A request that ended with the service having the change.
#[derive(Debug, Clone)]
pub struct Taken {
    pub id: EntryId,
    /// The entry, if it was stored: the winner may have dropped it.
    stored: Option<Box<Entry>>,
    message: Message,
    op: Op,
    settlement: Settlement,
    /// The ledger's count of accepted changes before it, and its standing.
    turn: u64,
    standing: Standing,
    log: Option<Log>,
}

impl Entity {
    /// To be noted before the front is [answered](Entity::answered).
    pub fn taken(&self, op: Op, settlement: &Settlement) -> Option<Taken> {
        let front = self.front().filter(|_| settlement.is_final())?;
        Some(Taken {
            id: front.id,
            stored: front.is_stored().then(|| Box::new(front.clone())),
            message: front.message.clone()?,
            op,
            settlement: settlement.clone(),
            turn: self.ledger.accepted,
            standing: self.ledger.standing,
            log: front.log,
        })
    }

    /// On the entity as it has been read again, before anything that has joined its line goes on.
    /// `arrival` is the entry, unless it was stored. Says whether that is settled now; if not, it is
    /// judged like any other.
    pub fn recall(
        &mut self,
        taken: &Taken,
        mut arrival: Option<&mut Entry>,
        cx: &mut Context,
    ) -> bool {
        if let Some(arrival) = &mut arrival {
            // The winner is this very write, committed by a try that seemed to fail.
            if self.ledger.arrived == arrival.id.arrived {
                self.write
                    .outcomes
                    .push((Outcome::Accepted, Reason::Accepted));
                return true;
            }
            arrival.log = taken.log;
        }
        let own = arrival
            .as_deref()
            .or_else(|| self.held().find(|entry| entry.id == taken.id));
        let Some(entry) = own.or(taken.stored.as_deref()) else {
            return false;
        };
        let skipped = matches!(judge(entry, &self.ledger, false), Verdict::Skip(_));
        let overlapped =
            self.has_moved_since(taken, entry) && taken.settlement != Settlement::Existing;
        let older =
            overlapped && !self.ends_with(entry) && (skipped || self.ledger.has_passed(entry));
        if !older && (skipped || own.is_none()) {
            return false;
        }
        if !older && overlapped {
            // The newer of the two is sent again, so that the service ends with it.
            self.keep_turn(taken, arrival);
            return false;
        }
        let arrival = arrival.map(|entry| Box::new(entry.clone()));
        let own = arrival.or_else(|| self.withdraw(taken.id, cx.now));
        let Some(mut entry) = own.or_else(|| taken.stored.clone().map(beside_the_winners)) else {
            return false;
        };
        entry.message = Some(taken.message.clone());
        if older {
            // The later change's message is gone, so all that can be done is to tell.
            entry.tries.failure = Some((Reason::Conflict, Reply::cause(OVERLAPPED.to_owned())));
            self.skip(entry, Reason::Conflict, cx.now);
        } else {
            self.accept(entry, taken.op, &taken.settlement, cx);
            // It may have parked for want of this version, and this lane may go no further.
            self.wake_front(cx.now);
        }
        true
    }

    /// A plain event has no revision, and so loses no race. Its stored try may lie beside the
    /// receipt of a copy, which is therefore looked for again.
    pub fn stored_event(&self) -> Option<&Entry> {
        let unforced = |front: &&Entry| front.is_stored() && front.replay == Replay::No;
        self.front()
            .filter(unforced)
            .filter(|_| self.key().is_event())
    }

    /// The [stored event](Entity::stored_event) has a receipt.
    pub fn drop_stored_event(&mut self, now: Time) {
        if let Some(entry) = self.take(0, now) {
            self.drop_copy(entry);
        }
    }

    /// Whether the service has accepted anything else. The count leaves placeholders out.
    fn has_moved_since(&self, taken: &Taken, entry: &Entry) -> bool {
        let stood_in = self.ledger.standing == Standing::Placeholder
            && taken.standing != Standing::Placeholder;
        self.ledger.accepted != taken.turn || stood_in && entry.facts.origin != Origin::Placeholder
    }

    /// Whether the ledger's state is the one that `entry` leaves. The winner may be a copy of it, or
    /// this very write, committed by a try that seemed to fail.
    fn ends_with(&self, entry: &Entry) -> bool {
        let ledger = &self.ledger;
        ledger.arrived == entry.id.arrived
            || match entry.facts.op {
                Op::Delete => ledger.standing == Standing::Deleted,
                _ => ledger.standing == Standing::Live && ledger.last == Some(entry.facts.content),
            }
    }

    /// The idempotency key of a repeat must not follow the ledger's count.
    fn keep_turn(&mut self, taken: &Taken, arrival: Option<&mut Entry>) {
        let mut held = self
            .line
            .iter_mut()
            .chain(self.deferred.iter_mut().map(Box::as_mut));
        if let Some(entry) = arrival.or_else(|| held.find(|entry| entry.id == taken.id)) {
            entry.tries.turn.get_or_insert(taken.turn);
            if entry.is_stored() {
                self.write.rows.push(Row::Update(Box::new(entry.clone())));
                self.revised = true;
            }
        }
    }
}

/// A row of its own, as the winner may have kept the entry's as history.
fn beside_the_winners(mut entry: Box<Entry>) -> Box<Entry> {
    (entry.id.writer, entry.saved) = (!entry.id.writer, Saved::No);
    entry
}
