//! An entity as it was read under its lock, and what has been made of it since.

use std::collections::VecDeque;
use std::mem;

use foldhash::{HashMap, HashSet};

use super::Recorded;
use crate::message::{Digest, Message, Op};
use crate::pipeline::commits::Cargo;
use crate::pipeline::reads::{Needs, Waiter};
use crate::pipeline::{Arrival, Few};
use crate::rules::{Context, Entity, Entry, EntryId, Next, Reconciled, Sent, Settlement, Write};
use crate::store::{Found, Query};

/// A task that never closes forgets the receipts that it knows at this many.
const MAX_RECEIPTS: usize = 8192;

/// What the relay has learned of an entity, other than by a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::pipeline) enum News {
    /// A lookup has found it.
    Exists,
    ListeningEnded {
        request: u64,
        answered: bool,
    },
}

pub(super) struct Loaded {
    entity: Entity,
    /// What the entity has been given, and no write has taken yet.
    admitted: Few<Arrival>,
    news: Vec<News>,
    /// The epoch of each identity that has a receipt.
    receipts: HashMap<Digest, Option<u32>>,
    message: Option<(EntryId, Message)>,
    children_held: Option<bool>,
    /// As of the last commit.
    was_present: bool,
}

/// What came of giving the entity its next change.
enum Admission {
    Admitted,
    NoneLeft,
    ReceiptUnknown,
}

impl Loaded {
    pub fn new(entity: Entity) -> Self {
        Self {
            was_present: entity.ledger().standing.is_present(),
            entity,
            admitted: Few::new(),
            news: Vec::new(),
            receipts: HashMap::default(),
            message: None,
            children_held: None,
        }
    }

    pub fn entity(&self) -> &Entity {
        &self.entity
    }

    pub fn admitted(&self) -> &[Arrival] {
        &self.admitted
    }

    pub fn was_present(&self) -> bool {
        self.was_present
    }

    pub fn stored_ids(&self) -> HashSet<EntryId> {
        self.entity.held().map(|entry| entry.id).collect()
    }

    /// Whether it is known to have nothing left, in memory or in the store.
    pub fn is_spent(&self) -> bool {
        self.entity.held().next().is_none() && !self.entity.keeps_any()
    }

    /// Says whether the message that was asked for, if any, was there.
    pub fn take_answers(&mut self, waiter: &Waiter, query: &Query, found: &mut Found) -> bool {
        for index in waiter.receipts.clone() {
            let (_, identity) = query.receipts[index];
            self.receipts
                .entry(identity)
                .or_insert(found.receipts[index]);
        }
        let spans = &query.spans[waiter.spans.clone()];
        if !spans.is_empty() {
            self.children_held = Some(
                spans
                    .iter()
                    .any(|(first, _)| found.occupied.contains(first)),
            );
        }
        let Some(id) = waiter.message else {
            return true;
        };
        self.message = found.messages.remove_entry(&id);
        self.message.is_some()
    }

    pub fn add_unknown_receipts(&self, pending: &VecDeque<Arrival>, needs: &mut Needs) {
        let stored = self.entity.deferred().chain(self.entity.stored_event());
        let entries = stored.chain(pending.iter().map(|arrival| &*arrival.entry));
        let identities = entries.filter_map(Entry::receipt);
        needs.receipts = identities
            .filter(|it| !self.receipts.contains_key(it))
            .collect();
    }

    pub fn apply(&mut self, mut news: Vec<News>, cx: &Context) {
        for news in &news {
            match *news {
                News::Exists => _ = self.entity.assume(None, cx.now),
                News::ListeningEnded { request, answered } => {
                    self.entity.listening_ended(request, answered)
                }
            }
        }
        self.news.append(&mut news);
    }

    /// Gives the entity as many of `pending` as it can use, and runs the rules by calling `next`.
    /// [`Next::Pending`] means that `needs` or a parent must be waited for.
    pub fn judge(
        &mut self,
        pending: &mut VecDeque<Arrival>,
        needs: &mut Needs,
        cx: &mut Context,
        mut next: impl FnMut(&mut Entity, &mut Option<bool>, &mut Needs, &mut Context) -> Next,
    ) -> Next {
        if let Some(identity) = self.entity.stored_event().and_then(Entry::receipt) {
            match self.receipts.get(&identity) {
                Some(Some(_)) => self.entity.drop_stored_event(cx.now),
                Some(None) => {}
                None => {
                    needs.receipts.push(identity);
                    return Next::Pending;
                }
            }
        }
        let mut last = Next::Nothing;
        loop {
            // Behind a change that is still the broker's, others wait their turn in memory. Among
            // held changes, all take their places at once.
            let all = self.entity.has_backlog() || last == Next::Resting;
            let mut wanted = all || self.entity.front().is_none();
            while wanted {
                match self.admit(pending, needs, cx) {
                    Admission::Admitted => wanted = all,
                    Admission::NoneLeft => break,
                    Admission::ReceiptUnknown => return Next::Pending,
                }
            }
            last = loop {
                match next(&mut self.entity, &mut self.children_held, needs, cx) {
                    Next::Message(id) => match self.message.take_if(|(has, _)| *has == id) {
                        Some((_, message)) => self.entity.supply(id, message),
                        None => {
                            needs.message = Some(id);
                            break Next::Pending;
                        }
                    },
                    next => break next,
                }
            };
            if pending.is_empty() || !matches!(last, Next::Nothing | Next::Resting) {
                return last;
            }
        }
    }

    /// Gives the entity the earlier of its first deferred entry and the next arrival.
    fn admit(
        &mut self,
        pending: &mut VecDeque<Arrival>,
        needs: &mut Needs,
        cx: &Context,
    ) -> Admission {
        let arrival = pending.front().map(|arrival| &*arrival.entry);
        let first = self.entity.deferred().take(1).chain(arrival);
        let Some(entry) = first.min_by_key(|entry| entry.id) else {
            return Admission::NoneLeft;
        };
        let receipt = match entry.receipt() {
            None => None,
            Some(identity) => match self.receipts.get(&identity) {
                Some(&stored) => self.entity.unsaved_receipt(identity).or(stored),
                None => {
                    needs.receipts.push(identity);
                    return Admission::ReceiptUnknown;
                }
            },
        };
        if entry.is_stored() {
            self.entity.admit_deferred(receipt, cx);
        } else if let Some(arrival) = pending.pop_front() {
            // A copy, so that a lost race can start over from the arrival.
            self.entity.admit(arrival.entry.clone(), receipt, cx);
            self.admitted.push(arrival);
        }
        Admission::Admitted
    }

    pub fn answered(&mut self, op: Op, settlement: &Settlement, cx: &mut Context) -> Option<Sent> {
        let sent = self.entity.sent(op, settlement);
        self.entity.answered(op, settlement, cx);
        self.children_held = None;
        sent
    }

    pub fn reconcile(&mut self, sent: &Sent, pending: &mut VecDeque<Arrival>, cx: &mut Context) {
        let index = pending.iter().position(|it| it.entry.id == sent.id);
        let arrival = index.map(|index| &mut *pending[index].entry);
        if self.entity.reconcile(sent, arrival, cx) == Reconciled::Settled {
            self.admitted
                .extend(index.and_then(|it| pending.remove(it)));
        }
    }

    /// Whether [`Loaded::save`] would write or settle anything.
    pub fn has_news(&self) -> bool {
        let unstored = self.unstored_front();
        self.entity.is_unsaved() || self.admitted.iter().any(|it| Some(it.entry.id) != unstored)
    }

    /// All that the entity has noted, with every arrival but a front that stays the broker's.
    pub fn save(&mut self) -> (Write, Cargo) {
        let write = self.entity.save();
        let receipts = write.receipts.iter();
        self.receipts
            .extend(receipts.map(|it| (it.identity, Some(it.epoch))));
        let (unstored, mut arrivals) = (self.unstored_front(), mem::take(&mut self.admitted));
        if let Some(index) = arrivals.iter().position(|it| Some(it.entry.id) == unstored) {
            self.admitted.push(arrivals.remove(index));
        }
        let cargo = Cargo {
            arrivals,
            news: mem::take(&mut self.news),
            ..Cargo::default()
        };
        (write, cargo)
    }

    fn unstored_front(&self) -> Option<EntryId> {
        let front = self.entity.front().filter(|front| !front.is_stored());
        front.map(|front| front.id)
    }

    /// The store now agrees with the entity.
    pub fn committed(&mut self, pending: usize) -> Recorded {
        if self.receipts.len() > MAX_RECEIPTS + 2 * pending {
            self.receipts.clear();
        }
        let ledger = self.entity.ledger();
        let present = ledger.standing.is_present();
        Recorded {
            standing: Some(ledger.standing),
            appeared: !mem::replace(&mut self.was_present, present) && present,
            has_children: !ledger.children.is_empty(),
        }
    }

    /// The front's arrival, which is about to be stored while its request runs.
    pub fn spill_front(&mut self) -> Few<Arrival> {
        self.entity.front_was_stored();
        mem::take(&mut self.admitted)
    }

    pub fn give_back(self, pending: &mut VecDeque<Arrival>, news: &mut Vec<News>) {
        for arrival in self.admitted.into_iter().rev() {
            pending.push_front(arrival);
        }
        news.extend(self.news);
    }
}
