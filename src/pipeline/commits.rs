//! One commit for all that has finished. Each write travels with the deliveries that it settles.

use std::collections::VecDeque;
use std::time::Instant;

use super::acks::Acks;
use super::stage::Stage;
use super::task::News;
use super::{Arrival, Few};
use crate::message::Origin;
use crate::rules::{Row, Sent, Write};

/// Message bytes in one commit, beyond its first write's.
const MAX_BYTES: usize = 8 << 20;
/// No request starts while this many outcomes of requests wait for a commit to begin. It bounds what
/// a crash would repeat.
const MAX_UNRECORDED: usize = 256;

/// What a write settles if it holds, and what goes back to its task if it loses a race.
#[derive(Default)]
pub(super) struct Cargo {
    pub arrivals: Few<Arrival>,
    pub news: Vec<News>,
    pub sent: Option<Box<Sent>>,
    /// It stores the arrivals unjudged, and so cannot lose.
    pub is_spill: bool,
}

pub(super) struct Commits {
    stage: Stage<Vec<Cargo>>,
    queued: VecDeque<(Write, Cargo)>,
    /// Those of the queued that follow a request.
    unrecorded: usize,
}

impl Commits {
    pub fn new(now: Instant) -> Self {
        Self {
            stage: Stage::new(now),
            queued: VecDeque::new(),
            unrecorded: 0,
        }
    }

    pub fn push(&mut self, write: Write, cargo: Cargo) {
        self.unrecorded += usize::from(cargo.sent.is_some());
        self.queued.push_back((write, cargo));
    }

    pub fn has_room(&self, concurrency: usize) -> bool {
        self.unrecorded < MAX_UNRECORDED.max(concurrency)
    }

    pub fn uncommitted(&self) -> usize {
        self.queued.len() + self.stage.running().map_or(0, Vec::len)
    }

    #[cfg(debug_assertions)]
    pub fn ack_handles(&self) -> usize {
        let queued = self.queued.iter().map(|(_, cargo)| cargo);
        let all = queued.chain(self.stage.running().into_iter().flatten());
        let arrivals = all.flat_map(|cargo| &cargo.arrivals);
        arrivals.filter(|it| it.handle.is_some()).count()
    }

    pub fn is_failing(&self) -> bool {
        self.stage.is_failing()
    }

    pub fn next_start(&self, hurried: bool, now: Instant) -> Option<Instant> {
        self.stage.next_start(hurried, now)
    }

    /// No revision guards a spill. So one of deliveries that the broker has taken back would follow
    /// what their next consumer has sent. A placeholder came in no delivery, and will not come again.
    pub fn drop_lost_spills(&mut self, acks: &Acks) {
        let is_placeholder =
            |row: &Row| matches!(row, Row::Insert(_, it) if it.facts.origin == Origin::Placeholder);
        for (write, cargo) in &mut self.queued {
            if cargo.is_spill && cargo.arrivals.iter().any(|it| acks.is_lost(it.handle)) {
                write.rows.retain(is_placeholder);
            }
        }
    }

    /// The writes of the next commit, if it is time for one, and whether any is a spill. With
    /// `anyway`, there is one even if nothing is queued.
    pub fn start(
        &mut self,
        hurried: bool,
        anyway: bool,
        now: Instant,
    ) -> Option<(Vec<Write>, bool)> {
        if !self.stage.is_due(hurried, now) || self.queued.is_empty() && !anyway {
            return None;
        }
        let (count, mut bytes) = (self.queued.len(), 0);
        let (mut writes, mut cargoes) = (Vec::with_capacity(count + 1), Vec::with_capacity(count));
        while let Some((write, cargo)) = self.queued.pop_front_if(|_| bytes < MAX_BYTES) {
            let size = |row: &Row| match row {
                Row::Insert(_, entry) => entry.size,
                _ => 0,
            };
            bytes += write.rows.iter().map(size).sum::<usize>();
            self.unrecorded -= usize::from(cargo.sent.is_some());
            writes.push(write);
            cargoes.push(cargo);
        }
        let spills = cargoes.iter().any(|cargo| cargo.is_spill);
        self.stage.start(cargoes, now);
        Some((writes, spills))
    }

    pub fn succeeded(&mut self, now: Instant) -> Vec<Cargo> {
        self.stage.end(true, now)
    }

    /// The same writes go first in the next commit.
    pub fn failed(&mut self, writes: Vec<Write>, now: Instant) {
        for (write, cargo) in writes.into_iter().zip(self.stage.end(false, now)).rev() {
            self.unrecorded += usize::from(cargo.sent.is_some());
            self.queued.push_front((write, cargo));
        }
    }
}
