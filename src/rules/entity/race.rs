//! The service took a change, and the write that said so has lost a race.
//!
//! Against an operator's command, the change is only recorded again. But if another relay had a
//! change accepted meanwhile, a lock was lost, and nobody knows which request the service applied
//! last. One of the two relays always loses the race, so it is for that one to act.

use super::{Context, Entity, Settlement};
use crate::message::{Message, Op};
use crate::rules::entry::Saved;
use crate::rules::verdict::{Verdict, judge};
use crate::rules::{Entry, EntryId, Reason, Reply};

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
    /// The ledger's count of accepted changes before it.
    turn: u64,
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
        })
    }

    /// On the entity as it has been read again, before anything that has joined its line goes on.
    /// `arrival` is the entry, unless it was stored. Says whether that is settled now; if not, it is
    /// judged like any other.
    pub fn recall(&mut self, taken: &Taken, arrival: Option<&Entry>, cx: &mut Context) -> bool {
        let own = arrival.or_else(|| self.held().find(|entry| entry.id == taken.id));
        let Some(entry) = own.or(taken.stored.as_deref()) else {
            return false;
        };
        let verdict = judge(entry, &self.ledger, false);
        let skipped = matches!(verdict, Verdict::Skip(_));
        let overlapped =
            self.ledger.accepted != taken.turn && taken.settlement != Settlement::Existing;
        // The winner may be this very write, committed by a try that seemed to fail.
        let known =
            verdict == Verdict::Skip(Reason::Duplicate) || self.ledger.arrived == taken.id.arrived;
        let older = overlapped && !known && (skipped || self.ledger.has_passed(entry));
        // The newer of two that overlapped is sent again, so that the service ends with it.
        if !older && (overlapped || skipped || own.is_none()) {
            return false;
        }
        let arrival = arrival.cloned().map(Box::new);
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
        }
        true
    }
}

/// A row of its own, as the winner may have kept the entry's as history.
fn beside_the_winners(mut entry: Box<Entry>) -> Box<Entry> {
    (entry.id.writer, entry.saved) = (!entry.id.writer, Saved::No);
    entry
}
