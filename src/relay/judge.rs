//! Moving one lane as far as it can go without waiting.

use std::sync::Arc;

use super::Relay;
use super::lane::{Lane, Lease, Phase};
use super::parents::Around;
use crate::message::{Key, Reader};
use crate::rules::{Context, Entry, Ids, Next, Policy, Time};

/// What the rules are given, besides the time.
pub(super) struct Rules {
    pub policy: Policy,
    pub ids: Ids,
    pub reader: Arc<Reader>,
}

impl Rules {
    pub fn at(&mut self, now: Time) -> Context<'_> {
        Context {
            now,
            policy: &self.policy,
            ids: &mut self.ids,
            reader: &self.reader,
        }
    }
}

/// What came of giving the entity its next waiting change.
enum Admission {
    Admitted,
    NoneLeft,
    ReceiptUnknown,
}

impl Relay {
    pub(super) fn advance(&mut self, key: Key) {
        // Taken out, so that it can be changed while its parents' lanes are looked at.
        let Some(mut lane) = self.lanes.remove(&key) else {
            return;
        };
        if self.work(&key, &mut lane) {
            self.lanes.insert(key, lane);
        } else {
            self.close(key, &mut lane);
        }
    }

    /// Says whether the lane has more to do.
    fn work(&mut self, key: &Key, lane: &mut Lane) -> bool {
        // What was under way when its connection was lost must not start over behind later changes.
        if self.keeps_order() && lane.taken.is_none() {
            self.shares.drop_lost(lane);
        }
        if lane.writes == 0
            && let Some(why) = lane.shed.take()
        {
            self.shed(key, lane, why);
        }
        if lane.writes > 0 || lane.phase != Phase::Judging {
            return true;
        }
        if lane.leaving {
            return false;
        }
        if lane.reading {
            return true;
        }
        if lane.stale {
            lane.start_over();
        }
        if lane.is_spent() {
            return false;
        }
        // What the service has taken is recorded even if the lease is lost, as the revision guards it.
        if lane.taken.is_none() && !self.has_lease(key, lane) {
            return true;
        }
        if lane.entity.is_none() {
            self.reads.load(key, lane, &self.lanes);
            return true;
        }
        let next = self.judge(key, lane);
        let recalling = lane.taken.is_some();
        if self.save(key, lane) {
            return true;
        }
        if recalling {
            self.stirred.push_back(key.clone());
        }

        match next {
            Next::Send(op) => self.enqueue(key, lane, op),
            Next::Nothing | Next::Resting => return false,
            Next::Pending | Next::Message(_) => {}
        }
        true
    }

    fn judge(&mut self, key: &Key, lane: &mut Lane) -> Next {
        if let Some(entity) = lane.entity.as_mut().filter(|_| lane.found) {
            entity.assume(None, self.now);
        }
        if let (Some(entity), Some(taken)) = (&mut lane.entity, &lane.taken) {
            let arrival = lane.arrivals.front_mut().map(|arrival| &mut *arrival.entry);
            let arrival = arrival.filter(|entry| entry.id == taken.id);
            let unstored = arrival.is_some();
            let recalled = entity.recall(taken, arrival, &mut self.rules.at(self.now));
            lane.admitted = usize::from(recalled && unstored);
            // The rest waits until this is committed and the lease is known to be held.
            return Next::Pending;
        }
        if let Some(entity) = &mut lane.entity
            && let Some(identity) = entity.stored_event().and_then(Entry::receipt)
        {
            match lane.receipts.get(&identity) {
                Some(Some(_)) => entity.drop_stored_event(self.now),
                Some(None) => {}
                None => {
                    self.reads.receipts(key, lane);
                    return Next::Pending;
                }
            }
        }
        let mut next = Next::Nothing;
        loop {
            // Behind a change that is still the broker's, others wait their turn in memory. Among
            // held changes, all take their places at once.
            let held = lane
                .entity
                .as_ref()
                .is_some_and(|entity| entity.has_backlog());
            let mut any = false;
            while held || next == Next::Resting || lane.front().is_none() && !any {
                match self.admit(lane) {
                    Admission::Admitted => any = true,
                    Admission::NoneLeft => break,
                    Admission::ReceiptUnknown => {
                        self.reads.receipts(key, lane);
                        return Next::Pending;
                    }
                }
            }
            next = self.front_of(key, lane);
            let more = lane.admitted < lane.arrivals.len();
            if !(more && matches!(next, Next::Nothing | Next::Resting)) {
                return next;
            }
        }
    }

    /// Gives the entity the earlier of its first deferred entry and the next arrival.
    fn admit(&mut self, lane: &mut Lane) -> Admission {
        let Some(entity) = &mut lane.entity else {
            return Admission::NoneLeft;
        };
        let arrival = lane
            .arrivals
            .get(lane.admitted)
            .map(|arrival| &*arrival.entry);
        let Some(entry) = entity
            .deferred()
            .take(1)
            .chain(arrival)
            .min_by_key(|entry| entry.id)
        else {
            return Admission::NoneLeft;
        };
        let receipt = match entry.receipt() {
            None => None,
            Some(identity) => match lane.receipts.get(&identity) {
                Some(&stored) => entity.unsaved_receipt(identity).or(stored),
                None => return Admission::ReceiptUnknown,
            },
        };
        let cx = self.rules.at(self.now);
        match arrival.filter(|_| !entry.is_stored()) {
            Some(arrival) => {
                lane.admitted += 1;
                entity.admit(Box::new(arrival.clone()), receipt, &cx);
            }
            None => entity.admit_deferred(receipt, &cx),
        }
        Admission::Admitted
    }

    /// Runs the rules on the line, and asks for whatever they lack.
    fn front_of(&mut self, key: &Key, lane: &mut Lane) -> Next {
        let Some(mut entity) = lane.entity.take() else {
            return Next::Pending;
        };
        let mut placeholders = Vec::new();
        let next = loop {
            let mut around = Around {
                key,
                watched: lane.watching.take(),
                lane,
                lanes: &self.lanes,
                parents: &mut self.parents,
                reads: &mut self.reads,
                asks: &mut self.asks,
                instant: self.instant,
                placeholders: self
                    .settings
                    .placeholders
                    .contains(key.kind())
                    .then_some(&mut placeholders),
            };
            let mut cx = self.rules.at(self.now);
            match entity.next(&mut around, &mut cx) {
                Next::Message(id) => match lane.message.take_if(|(has, _)| *has == id) {
                    Some((_, message)) => entity.supply(id, message),
                    None => {
                        self.reads.message(key, lane, id);
                        break Next::Pending;
                    }
                },
                next => break next,
            }
        };
        lane.entity = Some(entity);
        if next != Next::Pending {
            lane.watching = None;
        }
        for (parent, message) in placeholders {
            let (parent, entry) = Entry::of(
                self.rules.reader.placeholder(&parent, &message),
                self.rules.ids.next(self.now),
            );
            self.lane(&parent).push(entry, None);
        }
        next
    }

    fn close(&mut self, key: Key, lane: &mut Lane) {
        self.stir_watchers(&key);
        if let Some(call) = lane.call.take() {
            self.backlog.finished(call, lane.leaving);
        }
        if let Some(leases) = &mut self.leases
            && matches!(lane.lease, Lease::Wanted { .. } | Lease::Held(_))
        {
            leases.release(key);
        }
    }
}
