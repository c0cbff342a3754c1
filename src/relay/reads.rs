//! One read for all that the lanes lack, and a page of the backlog with it.

use std::mem;
use std::ops::Range;
use std::task::Context;

use foldhash::{HashMap, HashSet};

use super::Relay;
use super::backlog::Pages;
use super::lane::Lane;
use super::stage::Stage;
use crate::message::Key;
use crate::observe::Part;
use crate::rules::{EntryId, Time};
use crate::store::{Found, Query, Store, StoreError, Stored};

/// A lane that waits for the read, and what it takes from it.
struct Waiter {
    key: Key,
    opened: Time,
    wants: Wants,
    /// Its part of the query's receipts.
    receipts: Range<usize>,
}

enum Wants {
    Entity(Option<EntryId>),
    Message(EntryId),
    Spans(Vec<EntryId>),
    /// Parents are sighted for all lanes.
    Nothing,
}

#[derive(Default)]
pub(super) struct Batch {
    query: Query,
    waiters: Vec<Waiter>,
    /// `query.parents`, as a set.
    parents: HashSet<Key>,
    /// Parents that a child has just parked on.
    second_looks: Vec<Key>,
    pages: Pages,
    /// The point in the relay's ids at which it began.
    at: Time,
}

pub(super) struct Reads {
    pub stage: Stage<Store, Batch, (Found, Vec<Vec<Stored>>), StoreError>,
    next: Batch,
    failed: Option<Batch>,
}

impl Reads {
    pub fn new(store: Store) -> Self {
        Self {
            stage: Stage::new(store),
            next: Batch::default(),
            failed: None,
        }
    }

    /// The entity, and all else that its changes are already known to need.
    pub fn load(&mut self, key: &Key, lane: &mut Lane, lanes: &HashMap<Key, Box<Lane>>) {
        let called = lane
            .call
            .as_ref()
            .map(|call| call.id)
            .filter(|_| lane.message.is_none());
        // A blank lane waits for the read all the same, so as to overtake no earlier message.
        if !lane.blank {
            self.next.query.entities.push(key.clone());
        }
        self.next.query.messages.extend(called);
        for parent in lane.waiting().flat_map(|entry| &entry.facts.parents) {
            if !lanes.contains_key(parent) {
                self.add_parent(parent);
            }
        }
        self.wait(key, lane, Wants::Entity(called));
    }

    pub fn receipts(&mut self, key: &Key, lane: &mut Lane) {
        self.wait(key, lane, Wants::Nothing);
    }

    pub fn parent(&mut self, key: &Key, lane: &mut Lane, parent: &Key) {
        self.add_parent(parent);
        if !lane.reading {
            self.wait(key, lane, Wants::Nothing);
        }
    }

    pub fn message(&mut self, key: &Key, lane: &mut Lane, id: EntryId) {
        self.next.query.messages.push(id);
        self.wait(key, lane, Wants::Message(id));
    }

    pub fn spans(&mut self, key: &Key, lane: &mut Lane, spans: &[(EntryId, EntryId)]) {
        self.next.query.spans.extend(spans);
        self.wait(
            key,
            lane,
            Wants::Spans(spans.iter().map(|(first, _)| *first).collect()),
        );
    }

    /// A parent looks for children after its commit, and a child for its parent after its own. So
    /// whichever commits last sees the other.
    pub fn look_again(&mut self, parent: &Key) {
        self.add_parent(parent);
        self.next.second_looks.push(parent.clone());
    }

    fn add_parent(&mut self, parent: &Key) {
        if self.next.parents.insert(parent.clone()) {
            self.next.query.parents.push(parent.clone());
        }
    }

    /// Whatever else it waits for, a lane is told of the receipts that it has yet to know.
    fn wait(&mut self, key: &Key, lane: &mut Lane, wants: Wants) {
        let (receipts, start) = (
            &mut self.next.query.receipts,
            self.next.waiters.last().map_or(0, |last| last.receipts.end),
        );
        let stored = lane
            .entity
            .iter()
            .flat_map(|entity| entity.deferred().chain(entity.stored_event()));
        let identities = stored
            .chain(lane.waiting())
            .filter_map(|entry| entry.receipt());
        let unknown = identities.filter(|identity| !lane.receipts.contains_key(identity));
        receipts.extend(unknown.map(|identity| (key.clone(), identity)));
        lane.reading = true;
        self.next.waiters.push(Waiter {
            key: key.clone(),
            opened: lane.opened,
            wants,
            receipts: start..receipts.len(),
        });
    }
}

impl Relay {
    pub(super) fn start_read(&mut self) {
        if !self.reads.stage.is_due(self.is_hurried(), self.instant) {
            return;
        }
        if self.reads.failed.is_none() {
            self.parents.forget_old(self.instant);
        }
        let batch = self.reads.failed.take().unwrap_or_else(|| Batch {
            pages: self.next_pages(),
            at: self.rules.ids.next(self.now).arrived,
            ..mem::take(&mut self.reads.next)
        });
        if !batch.waiters.is_empty() || !batch.query.is_empty() || !batch.pages.is_empty() {
            self.reads.stage.start(batch, async |store, batch| {
                Ok((
                    store.read(&batch.query).await?,
                    batch.pages.fetch(store).await?,
                ))
            });
        }
    }

    /// Says whether a read has ended.
    pub(super) fn poll_read(&mut self, cx: &mut Context<'_>) -> bool {
        let Some((batch, result)) = self.reads.stage.poll(cx) else {
            return false;
        };
        self.report(Part::Reads, self.reads.stage.is_failing(), &result);
        let Ok((mut found, pages)) = result else {
            self.reads.failed = Some(batch);
            return true;
        };
        for parent in &batch.query.parents {
            self.parents
                .sight(parent, found.standing(parent), batch.at, self.instant);
        }
        for parent in batch.second_looks {
            if found.standing(&parent).is_present() {
                self.backlog.wake(parent);
            }
        }
        for waiter in batch.waiters {
            self.hand_out(waiter, &batch.query, &mut found);
        }
        self.take_pages(batch.pages, pages);
        true
    }

    fn hand_out(&mut self, waiter: Waiter, query: &Query, found: &mut Found) {
        let Waiter {
            key,
            opened,
            wants,
            receipts,
        } = waiter;
        let Some(lane) = self
            .lanes
            .get_mut(&key)
            .filter(|lane| lane.opened == opened)
        else {
            return;
        };
        lane.reading = false;
        for index in receipts {
            lane.receipts
                .entry(query.receipts[index].1)
                .or_insert(found.receipts[index]);
        }
        match wants {
            Wants::Entity(called) => {
                let entity = Box::new(found.take_entity(&key));
                lane.was_present = entity.ledger().standing.is_present();
                lane.message = called
                    .and_then(|id| found.messages.remove_entry(&id))
                    .or(lane.message.take());
                if entity.held().next().is_some() {
                    // A commit that seemed to fail may have stored some of the arrivals.
                    let stored: HashSet<EntryId> = entity.held().map(|entry| entry.id).collect();
                    for arrival in mem::take(&mut lane.arrivals) {
                        match stored.contains(&arrival.entry.id) {
                            true => arrival
                                .share
                                .into_iter()
                                .for_each(|share| self.shares.settle(share)),
                            false => lane.arrivals.push_back(arrival),
                        }
                    }
                }
                lane.entity = Some(entity);
            }
            Wants::Message(id) => {
                lane.message = found.messages.remove_entry(&id);
                lane.stale |= lane.message.is_none();
            }
            Wants::Spans(firsts) => {
                lane.children_held = Some(firsts.iter().any(|first| found.occupied.contains(first)))
            }
            Wants::Nothing => {}
        }
        self.stirred.push_back(key);
    }
}
