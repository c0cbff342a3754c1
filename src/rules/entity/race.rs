//! A request has ended, and the write that said so has lost a race.
//!
//! Against an operator's command, the change is only recorded again. But if another relay had a
//! change accepted meanwhile, a lock was lost, and nobody knows which request the service applied
//! last. One of the two relays always loses the race, so it is for that one to start a repair.

use super::repair::DELTA;
use super::{Context, Entity, Outcome, Row, Settlement};
use crate::message::{Message, Op, Origin};
use crate::rules::entry::Saved;
use crate::rules::verdict::{Verdict, judge};
use crate::rules::{Doubt, Entry, EntryId, Log, Reason, Replay, Standing, Time, Tries};

const OVERLAPPED: &str =
    "a lock was lost, and the service may have applied this after a later change";

/// A request for the front, and how it ended.
#[derive(Debug, Clone)]
pub struct Sent {
    pub id: EntryId,
    /// The entry, if it was stored: the winner may have dropped it.
    stored: Option<Box<Entry>>,
    message: Message,
    op: Op,
    settlement: Settlement,
    /// The ledger's before it.
    sequence: u64,
    log: Option<Log>,
}

/// What has become of a change whose record had lost a race.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reconciled {
    Settled,
    /// If it is still there, it is judged like any other.
    Open,
}

impl Entity {
    /// To be noted before the front is [answered](Entity::answered).
    pub fn sent(&self, op: Op, settlement: &Settlement) -> Option<Sent> {
        let front = self.front()?;
        Some(Sent {
            id: front.id,
            stored: front.is_stored().then(|| Box::new(front.clone())),
            message: front.message.clone()?,
            op,
            settlement: settlement.clone(),
            sequence: self.ledger.sequence(),
            log: front.log,
        })
    }

    /// On the entity as it has been read again, before anything that has joined its line goes on.
    /// `arrival` is the entry, unless it was stored.
    pub fn reconcile(
        &mut self,
        sent: &Sent,
        mut arrival: Option<&mut Entry>,
        cx: &mut Context,
    ) -> Reconciled {
        if let Some(arrival) = &mut arrival {
            arrival.log = sent.log;
        }
        let own = (arrival.as_deref()).or_else(|| self.held().find(|entry| entry.id == sent.id));
        let is_there = own.is_some();
        let Some(mut entry) = own.or(sent.stored.as_deref()).cloned() else {
            return Reconciled::Open;
        };
        let doubt = Doubt::of(&entry, Self::kept_stretch(&entry, sent.sequence), cx.now);
        let overlapped =
            self.ledger.sequence() != sent.sequence && sent.settlement != Settlement::Existing;
        if let Some(unended) = sent.settlement.unended() {
            self.doubt_unended(doubt, unended);
            self.change_tries(sent.id, arrival.as_deref_mut(), |it| {
                it.maybe_applied = true
            });
            let older = overlapped && !self.ends_with(&entry) && self.ledger.has_passed(&entry);
            if older && !self.can_repair() {
                entry.message = Some(sent.message.clone());
                self.report_copy(&entry, OVERLAPPED, cx);
            }
        } else if sent.settlement.is_final() && overlapped {
            // So a request that the winner has running loses its own race, and counts as overlapped.
            self.ledger.resent += 1;
            self.doubt(doubt);
        }
        let reconciled = match sent.settlement.is_final() && entry.replay != Replay::Repair {
            true => self.record_again(sent, &entry, (is_there, overlapped), arrival, cx),
            false => Reconciled::Open,
        };
        if !self.ledger.doubts.is_empty() {
            self.schedule_kept(cx);
        }
        reconciled
    }

    fn record_again(
        &mut self,
        sent: &Sent,
        entry: &Entry,
        (is_there, overlapped): (bool, bool),
        arrival: Option<&mut Entry>,
        cx: &mut Context,
    ) -> Reconciled {
        // The winner is this very write, committed by a try that seemed to fail.
        if arrival.is_some() && self.ledger.arrived == entry.id.arrived {
            self.write
                .outcomes
                .push((Outcome::Accepted, Reason::Accepted));
            return Reconciled::Settled;
        }
        let skipped = matches!(judge(entry, &self.ledger, false), Verdict::Skip(_));
        let older =
            overlapped && !self.ends_with(entry) && (skipped || self.ledger.has_passed(entry));
        if !older && (skipped || overlapped && !entry.is_strict()) {
            if is_there && !skipped {
                // The newer of the two is sent again, so that the service ends with it. No older
                // version may go before it meanwhile.
                self.change_tries(sent.id, arrival, |it| {
                    (it.overlapped, it.maybe_applied) = (true, true)
                });
            }
            return Reconciled::Open;
        }
        let arrival = arrival.map(|entry| Box::new(entry.clone()));
        let own = arrival.or_else(|| self.withdraw(sent.id, cx.now));
        let mut entry = own.unwrap_or_else(|| beside_the_winners(entry));
        entry.message = Some(sent.message.clone());
        if !older {
            if overlapped {
                self.report_copy(&entry, DELTA, cx);
            }
            self.accept(entry, sent.op, &sent.settlement, cx);
            // It may have parked for want of this version, and this task may go no further.
            self.wake_front(cx.now);
        } else if self.can_repair() {
            self.drop_copy(entry);
        } else {
            // The later change's message is gone, so all that can be done is to tell.
            self.report_conflict(entry, OVERLAPPED, cx.now);
        }
        Reconciled::Settled
    }

    /// The winner has kept nothing if only this entity's lock was lost, as it saw no sign of that.
    fn can_repair(&self) -> bool {
        self.keeps_any() || self.line.iter().any(|it| it.replay == Replay::Repair)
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

    /// Whether the ledger's state is the one that `entry` leaves. The winner may be a copy of it, or
    /// this very write, committed by a try that seemed to fail.
    fn ends_with(&self, entry: &Entry) -> bool {
        let ledger = &self.ledger;
        ledger.arrived == entry.id.arrived
            || match (&entry.facts.origin, entry.facts.op) {
                (Origin::Placeholder, _) => ledger.standing == Standing::Placeholder,
                (_, Op::Delete) => ledger.standing == Standing::Deleted,
                _ => ledger.standing == Standing::Live && ledger.last == Some(entry.facts.content),
            }
    }

    fn change_tries(&mut self, id: EntryId, arrival: Option<&mut Entry>, change: fn(&mut Tries)) {
        let mut held = (self.line.iter_mut()).chain(self.deferred.iter_mut().map(Box::as_mut));
        if let Some(entry) = arrival.or_else(|| held.find(|entry| entry.id == id)) {
            change(&mut entry.tries);
            if entry.is_stored() {
                self.write.rows.push(Row::Update(Box::new(entry.clone())));
                self.revised = true;
            }
        }
    }
}

/// A row of its own, as the winner may have kept the entry's as history.
fn beside_the_winners(entry: &Entry) -> Box<Entry> {
    let mut entry = Box::new(entry.clone());
    (entry.id.writer, entry.saved) = (!entry.id.writer, Saved::No);
    entry
}
