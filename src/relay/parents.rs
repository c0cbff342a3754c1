//! Whether a child's parents are there: from this relay's lanes, the store or the service.

use std::iter::successors;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::Relay;
use super::asks::{Asked, Asks};
use super::lane::Lane;
use super::reads::Reads;
use super::stage::CADENCE;
use crate::message::{Key, Message};
use crate::rules::{Entry, EntryId, Next, Standing, Surroundings, Time};

/// A sighting serves the changes that had arrived when it was made, if they are judged about this
/// soon. It outlasts the wait for the next read, which may be for a child's other parent. Under
/// load, longer would only make the map too large for the processor's cache.
const SIGHTING_LIFE: Duration = CADENCE.saturating_add(Duration::from_millis(10));

struct Sighting {
    standing: Standing,
    /// It was true at this point in the relay's ids, or later.
    at: Time,
    noted: Instant,
}

#[derive(Default)]
pub(super) struct Parents {
    sightings: HashMap<Key, Sighting>,
    purged: Option<Instant>,
    /// The lanes that wait in memory for each entity's lane or lookup.
    watchers: HashMap<Key, Vec<Key>>,
}

impl Parents {
    pub fn sight(&mut self, key: &Key, standing: Standing, at: Time, noted: Instant) {
        if self.sightings.get(key).is_none_or(|known| known.at < at) {
            self.sightings.insert(
                key.clone(),
                Sighting {
                    standing,
                    at,
                    noted,
                },
            );
        }
    }

    /// Only between reads, as a sighting is what keeps the answer of an earlier read out. One
    /// that children wait on is kept, or a slow store and a slow lookup could outlast each other.
    pub fn forget_old(&mut self, now: Instant) {
        if self.purged.is_none_or(|at| now >= at + SIGHTING_LIFE) {
            self.purged = Some(now);
            self.sightings.retain(|key, sighting| {
                now < sighting.noted + SIGHTING_LIFE || self.watchers.contains_key(key)
            });
        }
    }
}

impl Relay {
    /// Says whether any lane was waiting for `key`.
    pub(super) fn stir_watchers(&mut self, key: &Key) -> bool {
        let Some(watchers) = self.parents.watchers.remove(key) else {
            return false;
        };
        for watcher in watchers {
            if let Some(lane) = self.lanes.get_mut(&watcher) {
                lane.watching.take_if(|watched| watched == key);
            }
            self.stirred.push_back(watcher);
        }
        true
    }
}

/// The lane of `key`, the lane that it waits for, and so on.
pub(super) fn chain<'a>(
    lanes: &'a HashMap<Key, Box<Lane>>,
    key: &Key,
) -> impl Iterator<Item = &'a Lane> {
    let lane = |key: &Key| lanes.get(key).map(Box::as_ref);
    // A lane that waits for its own lookup watches itself.
    successors(lane(key), move |last| {
        lane(last.watching.as_ref()?).filter(|next| next.opened != last.opened)
    })
    .take(lanes.len())
}

/// One lane's view of the others while it is judged.
pub(super) struct Around<'a> {
    pub key: &'a Key,
    /// Without its entity, and not among `lanes`.
    pub lane: &'a mut Lane,
    /// What it was already waiting for.
    pub watched: Option<Key>,
    pub lanes: &'a HashMap<Key, Box<Lane>>,
    pub parents: &'a mut Parents,
    pub reads: &'a mut Reads,
    pub asks: &'a mut Asks,
    pub instant: Instant,
    /// Takes the parents to make placeholders for, where the lane's kind has them.
    pub placeholders: Option<&'a mut Vec<(Key, Message)>>,
}

impl Around<'_> {
    /// Waits in memory for `parent`, unless that is waiting for this lane. One at a time will do.
    fn watch(&mut self, parent: &Key) -> bool {
        if self.lane.watching.is_some() {
            return true;
        }
        if self.watched.as_ref() != Some(parent) {
            let is_watched = self.parents.watchers.contains_key(self.key);
            if is_watched
                && chain(self.lanes, parent).any(|lane| lane.watching.as_ref() == Some(self.key))
            {
                return false;
            }
            self.parents
                .watchers
                .entry(parent.clone())
                .or_default()
                .push(self.key.clone());
        }
        self.lane.watching = Some(parent.clone());
        true
    }

    fn standing(&self, parent: &Key, child: &Entry) -> Option<Standing> {
        // A stored child's id may come from a replica with a faster clock.
        let arrived = child.id.arrived.min(self.lane.touched);
        let sighting = self
            .parents
            .sightings
            .get(parent)
            .filter(|sighting| sighting.at >= arrived);
        sighting.map(|sighting| sighting.standing)
    }
}

impl Surroundings for Around<'_> {
    fn is_present(&mut self, parent: &Key, child: &Entry) -> Option<bool> {
        let standing = self.standing(parent, child);
        let present = standing.is_some_and(Standing::is_present);
        let in_hand = self.lanes.get(parent).is_some_and(|lane| {
            lane.will_delete_before(child.id)
                || !present && (standing.is_some() || !lane.is_present())
        });
        if in_hand && self.watch(parent) {
            return None;
        }
        match standing {
            None => {
                self.reads.parent(self.key, self.lane, parent);
                None
            }
            Some(Standing::Unknown) if self.asks.ask(parent, self.instant) == Asked::Waiting => {
                (!self.watch(parent)).then_some(false)
            }
            Some(_) => Some(present),
        }
    }

    fn stand_in(&mut self, parent: &Key, child: &Entry) -> Option<Next> {
        self.placeholders.as_ref()?;
        // A placeholder must neither undo a delete nor overwrite what a failed lookup would have found.
        let wanted = self.standing(parent, child) == Some(Standing::Unknown)
            && self.asks.ask(parent, self.instant) == Asked::No
            && !self.lane.stand_ins.contains(parent);
        if !wanted {
            return None;
        }
        let Some(message) = &child.message else {
            return Some(Next::Message(child.id));
        };
        self.lane.stand_ins.push(parent.clone());
        self.placeholders
            .as_mut()?
            .push((parent.clone(), message.clone()));
        self.watch(parent).then_some(Next::Pending)
    }

    fn any_held(&mut self, spans: &[(EntryId, EntryId)]) -> Option<bool> {
        // Once they are gone they stay gone, so that answer is good for the next look too.
        let held = self
            .lane
            .children_held
            .take_if(|held| *held)
            .or(self.lane.children_held);
        if held.is_none() {
            self.reads.spans(self.key, self.lane, spans);
        }
        held
    }
}
