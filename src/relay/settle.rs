//! One commit for all that has finished, and what follows from it: acks, wake-ups, second looks.

use std::collections::VecDeque;
use std::task::Context;

use super::Relay;
use super::arrive::Share;
use super::lane::{Lane, Lease};
use super::leases::Leases;
use super::stage::Stage;
use crate::message::{Key, Origin};
use crate::observe::Part;
use crate::rules::{Row, Standing, Time, Write, micros};
use crate::store::{Store, StoreError};

/// Message bytes in one commit, beyond its first write's.
const MAX_BYTES: usize = 8 << 20;
/// No request starts while this many accepted changes wait for a commit to begin. It bounds what a
/// crash would repeat.
const MAX_UNRECORDED: usize = 256;
/// A lane that never closes forgets the receipts that it knows at this many.
const MAX_RECEIPTS: usize = 8192;

/// What is settled when a write is committed.
pub(super) enum Settles {
    /// The arrivals that its lane has admitted.
    Admitted,
    /// Arrivals that have left their lane.
    Deferred(Vec<Share>),
}

pub(super) struct Batch {
    writes: Vec<Write>,
    settles: Vec<Settles>,
    /// The end of the turn under which it stores deliveries unjudged.
    deadline: Option<Time>,
}

pub(super) struct Commits {
    pub stage: Stage<Store, Batch, Vec<bool>, StoreError>,
    queued: VecDeque<(Write, Settles)>,
    uncommitted: usize,
    /// Those of the queued that the service has accepted.
    unrecorded: usize,
}

impl Commits {
    pub fn new(store: Store) -> Self {
        Self {
            stage: Stage::new(store),
            queued: VecDeque::new(),
            uncommitted: 0,
            unrecorded: 0,
        }
    }

    pub fn has_room(&self, concurrency: usize) -> bool {
        self.unrecorded < MAX_UNRECORDED.max(concurrency)
    }

    pub fn uncommitted(&self) -> usize {
        self.uncommitted
    }
}

/// It came in no delivery, so it will not come again.
fn is_placeholder(row: &Row) -> bool {
    matches!(row, Row::Insert(_, entry) if entry.facts.origin == Origin::Placeholder)
}

impl Relay {
    /// Hands over what the lane's entity has noted. Says whether the lane must wait for a commit.
    pub(super) fn save(&mut self, key: &Key, lane: &mut Lane) -> bool {
        let Some(entity) = &mut lane.entity else {
            return false;
        };
        let write = entity.save();
        if write.is_empty() {
            self.conclude(key, lane, &write);
            return false;
        }
        lane.receipts.extend(
            write
                .receipts
                .iter()
                .map(|it| (it.identity, Some(it.epoch))),
        );
        self.commit(lane, write, Settles::Admitted);
        true
    }

    pub(super) fn commit(&mut self, lane: &mut Lane, write: Write, settles: Settles) {
        if lane.lease == Lease::Unneeded && self.leases.is_some() {
            // Once an anonymous event is stored, other replicas can find it.
            (lane.lease, lane.leaving) = (Lease::None, true);
            lane.doubt();
        }
        lane.writes += 1;
        self.commits.uncommitted += 1;
        self.commits.unrecorded += usize::from(lane.taken.is_some());
        self.commits.queued.push_back((write, settles));
    }

    pub(super) fn start_commit(&mut self) {
        let hurried = self.is_hurried() || !self.commits.has_room(self.settings.concurrency);
        if !self.commits.stage.is_due(hurried, self.instant) || self.commits.queued.is_empty() {
            return;
        }
        let (count, mut bytes) = (self.commits.queued.len(), 0);
        let mut batch = Batch {
            writes: Vec::with_capacity(count),
            settles: Vec::with_capacity(count),
            deadline: None,
        };
        while let Some((mut write, settles)) =
            self.commits.queued.pop_front_if(|_| bytes < MAX_BYTES)
        {
            // No revision guards a deferral, so a late one would follow what the next holder has sent.
            if let (Settles::Deferred(shares), Some(turns)) = (&settles, &mut self.turns) {
                if shares.iter().any(|share| self.shares.is_lost(share)) {
                    write.rows.retain(is_placeholder);
                } else if !shares.is_empty() {
                    batch.deadline = turns.start_deferring();
                }
            }
            let size = |row: &Row| {
                if let Row::Insert(_, entry) = row {
                    entry.size
                } else {
                    0
                }
            };
            bytes += write.rows.iter().map(size).sum::<usize>();
            batch.writes.push(write);
            batch.settles.push(settles);
        }
        if self.commits.queued.is_empty() {
            self.commits.unrecorded = 0;
        }
        let expire = self
            .now
            .saturating_add(micros(self.settings.policy.remember));
        self.commits.stage.start(batch, async move |store, batch| {
            store.commit_before(batch.deadline);
            store.commit(&batch.writes, expire).await
        });
    }

    /// Says whether a commit has ended.
    pub(super) fn poll_commit(&mut self, cx: &mut Context<'_>) -> bool {
        let Some((batch, result)) = self.commits.stage.poll(cx) else {
            return false;
        };
        self.report(Part::Writes, self.commits.stage.is_failing(), &result);
        if let (Some(turns), Some(_), Ok(_)) = (&mut self.turns, batch.deadline, &result) {
            turns.end_deferring();
        }
        let units = batch.writes.into_iter().zip(batch.settles);
        match result {
            Ok(held) => units
                .zip(held)
                .for_each(|((write, settles), held)| self.committed(&write, settles, held)),
            Err(_) => units
                .rev()
                .for_each(|unit| self.commits.queued.push_front(unit)),
        }
        true
    }

    fn committed(&mut self, write: &Write, settles: Settles, held: bool) {
        self.commits.uncommitted -= 1;
        let Some((key, mut lane)) = self.lanes.remove_entry(&write.key) else {
            return;
        };
        lane.writes -= 1;
        // Also after a lost race, which may be this very write, committed by a try that seemed to fail.
        for entry in write.entries() {
            self.backlog.expect(&entry.hold, self.now);
            if let Some(parent) = &entry.hold.awaits {
                self.reads.look_again(parent);
            }
        }
        match settles {
            Settles::Deferred(shares) => shares
                .into_iter()
                .for_each(|share| self.shares.settle(share)),
            Settles::Admitted if held => self.conclude(&key, &mut lane, write),
            Settles::Admitted => {
                self.observer.race_lost(&key);
                self.leases.iter_mut().for_each(Leases::doubt);
                self.reads.look_again(&key);
                lane.start_over();
                lane.leaving = false;
                // A read that is under way may have begun before the winner's commit.
                lane.doubt();
            }
        }
        self.stirred.push_back(key.clone());
        self.lanes.insert(key.clone(), lane);
        // Only now, as the lane may be among its own watchers.
        self.stir_watchers(&key);
    }

    /// The store now agrees with the lane's entity.
    fn conclude(&mut self, key: &Key, lane: &mut Lane, write: &Write) {
        let Some(entity) = &lane.entity else { return };
        self.observer.committed(write);
        let unstored = entity
            .front()
            .filter(|front| !front.is_stored())
            .map(|front| front.id);
        if let Some(traces) = &self.observer.traces {
            let not_unsent = [unstored, lane.taken.as_ref().map(|taken| taken.id)];
            let admitted = lane.arrivals.range(..lane.admitted).map(|it| &*it.entry);
            traces.committed(
                write,
                admitted.filter(|it| !not_unsent.contains(&Some(it.id))),
            );
        }
        let mut front = None;
        for arrival in lane.arrivals.drain(..lane.admitted) {
            if Some(arrival.entry.id) == unstored {
                front = Some(arrival);
            } else if let Some(share) = arrival.share {
                self.observer
                    .settled(self.instant.saturating_duration_since(share.received));
                self.shares.settle(share);
            }
        }
        lane.admitted = usize::from(front.is_some());
        front
            .into_iter()
            .for_each(|front| lane.arrivals.push_front(front));
        lane.taken = None;
        if lane.receipts.len() > MAX_RECEIPTS + 2 * lane.arrivals.len() && !lane.reading {
            lane.receipts.clear();
        }

        let standing = entity.ledger().standing;
        lane.found &= standing == Standing::Unknown;
        let arrived = !std::mem::replace(&mut lane.was_present, standing.is_present())
            && standing.is_present();
        if self.rules.reader.is_parent(key.kind()) || !entity.ledger().children.is_empty() {
            if !lane.stale || write.ledger.is_some() {
                self.parents.sight(
                    key,
                    standing,
                    self.rules.ids.next(self.now).arrived,
                    self.instant,
                );
            }
            if arrived {
                self.backlog.wake(key.clone());
            }
        }
    }
}
