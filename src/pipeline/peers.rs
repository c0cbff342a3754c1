//! The other relays of the name, and whether a request of theirs may land without a lock.
//!
//! Each relay keeps a note in the store, which goes with each of its commits. The note has the
//! relay's time, the parents whose orphans it has yet to release, and a count. The count rises when
//! the relay has found, since its last note, that all its running requests have their locks. So
//! once a peer's count is two higher than at some read, the peer was sound after that read.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Setup;
use super::locks::Health;
use crate::message::Key;
use crate::rules::{Note, Suspicion, Time, Topic, micros};

/// In bytes. Past this, a note only says that there are more, and the sweep finds them.
const MAX_WAKES: usize = 24 << 10;
/// A relay is not taken for dead sooner, however short its lease.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(2);

/// The detail of a relay's note, in JSON. This is a stored format.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Presence {
    count: u64,
    /// It sends nothing more, and has recorded the outcome of all that it sent.
    left: bool,
    wakes: Vec<Key>,
    more_wakes: bool,
    /// How far its time has lately stepped forward, for a relay that starts too late to see that.
    stepped: Time,
}

struct Peer {
    /// The time in its note, and since when that is known.
    at: Time,
    known_since: Instant,
    /// Its latest counts, each with the start of the last read that found it.
    counts: VecDeque<(u64, Instant)>,
    sound_at: Option<Instant>,
    wakes_adopted: bool,
    dead: Option<Dead>,
}

#[derive(Clone, Copy)]
struct Dead {
    /// Its requests may land until then.
    until: Time,
    /// By then its deliveries have come again.
    forgotten_at: Time,
}

/// What a read of the notes calls for.
#[derive(Default)]
pub(super) struct Adopted {
    /// The latest that any relay has stored.
    pub time: Time,
    pub wakes: Vec<Key>,
    pub sweep: bool,
    /// The peers that are now taken for dead.
    pub dead: Vec<String>,
}

/// What the relay's own note says, once it is committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Own {
    Absent,
    Present { since: Instant },
}

pub(super) struct Peers {
    subject: String,
    lease: Duration,
    timeout: Duration,
    redelivery: Duration,
    peers: BTreeMap<String, Peer>,
    /// When the last read began.
    read: Option<Instant>,
    longest_request: Duration,
    /// The sum of the latest forward steps of time, and when all requests from before are over.
    stepped: (Time, Time),
    /// Nothing that was seen before then counts.
    suspected: Instant,
    /// When a read last left some peer taken for dead.
    last_dead: Time,
    /// Until then, a peer may not know that it has lost its locks.
    emptied_until: Option<Instant>,
    /// When the relay's own locks were last known to be held; `None` without Redis.
    intact: Option<Instant>,
    /// Entities whose request has lost its lock, and has yet to be recorded.
    exposed: BTreeSet<Key>,
    own: Own,
    count: u64,
    /// The latest that is known to be in the store.
    stored_count: u64,
    /// So many notes are written without a pause, as others wait to see the count rise.
    hurried: u8,
    /// While a note is being committed: whether it says that the relay has left.
    writing: Option<bool>,
    erasures: Vec<Note>,
}

impl Peers {
    pub fn new(token: u64, setup: &Setup, now: Instant) -> Self {
        Self {
            subject: format!("{token:016x}"),
            lease: setup.settings.lease,
            timeout: setup.timeout,
            redelivery: setup.limits.redelivery,
            peers: BTreeMap::new(),
            read: None,
            longest_request: setup.limits.longest_request.max(setup.timeout),
            stepped: (0, 0),
            suspected: now,
            last_dead: 0,
            emptied_until: None,
            intact: setup.has_redis.then_some(now),
            exposed: BTreeSet::new(),
            own: Own::Absent,
            count: 0,
            stored_count: 0,
            hurried: 0,
            writing: None,
            erasures: Vec::new(),
        }
    }

    /// Whether the relay's time has been set by theirs.
    pub fn are_known(&self) -> bool {
        self.read.is_some()
    }

    pub fn has_left(&self) -> bool {
        self.own == Own::Absent && self.writing.is_none()
    }

    /// Another relay may have had the name in between.
    pub fn start_over(&mut self, now: Instant) {
        (self.read, self.suspected) = (None, now);
    }

    /// A request may start only while the others would notice this relay's death. And after Redis
    /// was emptied, only once they would keep what they send under a lock that is gone.
    pub fn may_send(&self, now: Instant) -> bool {
        let noted = matches!(self.own, Own::Present { since } if now < since + self.patience() / 2);
        noted && self.writing != Some(true) && !self.are_awaited()
    }

    /// Whether a peer may still have a request running under a lock that is gone.
    pub fn are_awaited(&self) -> bool {
        self.emptied_until.is_some()
    }

    /// Says whether the wait for the peers has just ended.
    pub fn end_wait(&mut self, now: Instant) -> bool {
        let is_over = |until| now >= until || self.are_sound(now);
        self.emptied_until.is_some_and(is_over) && self.emptied_until.take().is_some()
    }

    pub fn suspicion(&self, time: Time, now: Instant) -> Suspicion {
        let mut suspicion = Suspicion {
            // Before that, a peer may have died whose note is gone.
            clear_from: Some(self.last_dead.max(time - micros(self.redelivery / 2))),
            sound_at: self.sound_at(time, now),
            stepped: self.stepped,
            ..Suspicion::default()
        };
        for dead in self.peers.values().filter_map(|peer| peer.dead) {
            suspicion.clear_from = None;
            suspicion.lands_until = suspicion.lands_until.max(Some(dead.until));
            // A request that began before then may be answered after.
            suspicion.keeps_new |= time <= dead.until + micros(self.timeout);
            suspicion.keep_until = suspicion.keep_until.max(dead.forgotten_at);
        }
        let intact = self.intact.is_none_or(|at| now < at + self.lease / 2);
        if !intact || !self.are_sound(now) {
            let found_dead = time + micros(self.patience());
            suspicion.lands_until = Some(found_dead + micros(self.timeout));
            suspicion.keeps_new = true;
            suspicion.keep_until = suspicion.keep_until.max(found_dead);
        }
        suspicion
    }

    /// The latest time after which every peer was sound, less a margin for times that differ.
    fn sound_at(&self, time: Time, now: Instant) -> Time {
        let sound = self.peers.values().map(|peer| peer.sound_at);
        let age = |at| now.saturating_duration_since(at) + self.lease / 4;
        sound
            .fold(self.read, Option::min)
            .map_or(0, |at| time - micros(age(at)))
    }

    /// No lock of a relay that was sound half a lease ago has expired.
    fn are_sound(&self, now: Instant) -> bool {
        let counts = |at: Option<Instant>| {
            at.is_some_and(|at| at >= self.suspected && now < at + self.lease / 2)
        };
        let mut peers = self.peers.values();
        counts(self.read) && peers.all(|peer| peer.dead.is_some() || counts(peer.sound_at))
    }

    fn patience(&self) -> Duration {
        self.lease.max(SHORTEST_PATIENCE)
    }

    /// How often the notes are read, and written while nothing else is.
    fn interval(&self) -> Duration {
        self.lease / 12
    }

    /// The relay's time has stepped forward, past what others have stored or past its own.
    pub fn note_step(&mut self, step: Time, time: Time) {
        for dead in self
            .peers
            .values_mut()
            .filter_map(|peer| peer.dead.as_mut())
        {
            (dead.until, dead.forgotten_at) = (dead.until + step, dead.forgotten_at + step);
        }
        self.delay_doubts(step, time);
    }

    fn delay_doubts(&mut self, step: Time, time: Time) {
        if time - step >= self.stepped.1 {
            self.stepped.0 = 0;
        }
        if step > 0 {
            self.stepped = (
                self.stepped.0.saturating_add(step),
                time + micros(self.longest_request),
            );
        }
    }

    pub fn note_locks(&mut self, health: Health, now: Instant) {
        match health {
            Health::Intact(at) => self.intact = Some(at),
            Health::Unsure | Health::Emptied => (self.suspected, self.hurried) = (now, 3),
        }
        if health == Health::Emptied {
            self.emptied_until = Some(now + self.lease / 2);
        }
    }

    pub fn expose(&mut self, key: &Key) {
        self.exposed.insert(key.clone());
    }

    pub fn recorded(&mut self, key: &Key) {
        self.exposed.remove(key);
    }

    /// Whether the next note is due and waits for an exchange with Redis.
    pub fn wants_exchange(&self, now: Instant) -> bool {
        let Some(intact) = self.intact else {
            return false;
        };
        match self.own {
            Own::Absent => false,
            Own::Present { since } => intact < since && self.is_time(since, now),
        }
    }

    fn is_time(&self, since: Instant, now: Instant) -> bool {
        self.hurried > 0 || now >= since + self.interval()
    }

    /// Whether a commit is due for the note alone. `present` says that the relay may have requests.
    pub fn wants_commit(&self, present: bool, now: Instant) -> bool {
        match self.own {
            Own::Absent => present && self.are_known(),
            Own::Present { .. } if !present => true,
            // Without Redis's answer too, in the end, or the relay would be taken for dead.
            Own::Present { since } if self.wants_exchange(now) => {
                now >= since + 2 * self.interval()
            }
            Own::Present { since } => self.is_time(since, now),
        }
    }

    /// `busy` says that a read is about to start in any case.
    pub fn wants_read(&self, busy: bool, now: Instant) -> bool {
        let interval = match self.are_sound(now) {
            false if busy => Duration::ZERO,
            false if self.are_awaited() => self.interval() / 16,
            _ => self.interval(),
        };
        self.read.is_none_or(|at| now >= at + interval)
    }

    /// The notes for the commit that is about to begin. With `idle_without_redis`, no request runs
    /// or can start, so the count rises although no lock is confirmed.
    pub fn notes<'a>(
        &mut self,
        present: bool,
        idle_without_redis: bool,
        wakes: impl Iterator<Item = &'a Key>,
        time: Time,
    ) -> Vec<Note> {
        let confirmed = match (self.own, self.intact) {
            (Own::Present { since }, Some(intact)) => intact >= since || idle_without_redis,
            _ => true,
        };
        // Rises that failed commits had saved up would vouch for a time that they know nothing of.
        if confirmed && self.exposed.is_empty() {
            self.count = self.stored_count + 1;
        }
        let mut presence = Presence {
            count: self.count,
            left: !present,
            stepped: self.stepped.0,
            ..Presence::default()
        };
        let mut room = MAX_WAKES;
        for key in wakes {
            // A control character takes six bytes in JSON.
            let size = key
                .as_str()
                .bytes()
                .map(|it| if it < b'#' || it == b'\\' { 6 } else { 1 });
            let Some(left) = room.checked_sub(size.sum::<usize>() + 3) else {
                presence.more_wakes = true;
                break;
            };
            room = left;
            if presence.wakes.last() != Some(key) {
                presence.wakes.push(key.clone());
            }
        }
        self.writing = Some(!present);
        let detail = serde_json::to_string(&presence).unwrap_or_default();
        let mut notes = std::mem::take(&mut self.erasures);
        notes.push(Note::new(Topic::Relay, &self.subject, time, &detail));
        notes
    }

    pub fn committed(&mut self, succeeded: bool, now: Instant) {
        if succeeded {
            self.stored_count = self.count;
        }
        match self.writing.take() {
            Some(false) if succeeded => self.own = Own::Present { since: now },
            Some(true) if succeeded => self.own = Own::Absent,
            // It may have been written all the same.
            Some(true) => {
                self.own = Own::Present {
                    since: now.checked_sub(self.patience()).unwrap_or(now),
                }
            }
            _ => {}
        }
        self.hurried = self.hurried.saturating_sub(1);
    }

    /// Takes in the notes that a read has found, which `began` then.
    pub fn observe(
        &mut self,
        notes: Vec<Note>,
        began: Instant,
        time: Time,
        now: Instant,
    ) -> Adopted {
        let (mut adopted, mut former) = (Adopted::default(), std::mem::take(&mut self.peers));
        let mut stepped = 0;
        for note in notes
            .into_iter()
            .filter(|note| note.subject != self.subject)
        {
            let detail = note.detail.as_deref().unwrap_or_default();
            let presence: Presence = serde_json::from_str(detail).unwrap_or_default();
            adopted.time = adopted.time.max(note.at);
            stepped = stepped.max(presence.stepped);
            let known = former.remove(&note.subject);
            if known.is_none() && !presence.left {
                self.hurried = 3;
            }
            let mut peer = known.unwrap_or_else(|| Peer::new(note.at, self.read, now));
            peer.observe(note.at, presence.count, began, now);
            let silence = began.saturating_duration_since(peer.known_since);
            if (presence.left || silence >= self.lease / 4) && !peer.wakes_adopted {
                peer.wakes_adopted = true;
                adopted.wakes.extend(presence.wakes);
                adopted.sweep |= presence.more_wakes;
            }
            if silence >= self.patience() && peer.dead.is_none() {
                adopted
                    .dead
                    .extend((!presence.left).then(|| note.subject.clone()));
                let until = time + micros(self.timeout);
                peer.dead = Some(Dead {
                    until,
                    forgotten_at: until + micros(self.timeout + self.redelivery),
                });
            }
            if presence.left || peer.dead.is_some_and(|dead| time >= dead.forgotten_at) {
                // In the commit whose own note takes over its time and its wake-ups.
                self.erasures.retain(|it| it.subject != note.subject);
                self.erasures
                    .push(Note::erasing(Topic::Relay, note.subject, note.at));
            } else {
                self.peers.insert(note.subject, peer);
            }
        }
        // Another relay has erased these, perhaps sooner than this one would.
        former.retain(|_, peer| peer.dead.is_some_and(|dead| time < dead.forgotten_at));
        self.peers.append(&mut former);
        if self.peers.values().any(|peer| peer.dead.is_some()) {
            self.last_dead = time;
        }
        // A newcomer cannot tell a pause of the others from a clock of its own that is ahead.
        if self.read.is_none() && adopted.time > 0 {
            self.delay_doubts((time - adopted.time).max(0).saturating_add(stepped), time);
        }
        self.read = Some(began);
        adopted
    }

    /// While the relay consumes nothing, a dead peer's deliveries may be waiting in the queue.
    pub fn note_pause(&mut self, time: Time) {
        for dead in self
            .peers
            .values_mut()
            .filter_map(|peer| peer.dead.as_mut())
        {
            dead.forgotten_at = dead.forgotten_at.max(time + micros(self.redelivery));
        }
    }
}

impl Peer {
    /// It sent nothing before its first note, and so nothing before the `last_read`, which lacked that.
    fn new(at: Time, last_read: Option<Instant>, now: Instant) -> Self {
        Self {
            at,
            known_since: now,
            counts: VecDeque::new(),
            sound_at: last_read,
            wakes_adopted: false,
            dead: None,
        }
    }

    fn observe(&mut self, at: Time, count: u64, began: Instant, now: Instant) {
        if self.at != at {
            (self.at, self.known_since) = (at, now);
            (self.wakes_adopted, self.dead) = (false, None);
        }
        self.counts.pop_back_if(|(last, _)| *last == count);
        self.counts.push_back((count, began));
        while let Some((_, read)) = self
            .counts
            .pop_front_if(|(old, _)| count.saturating_sub(*old) >= 2)
        {
            self.sound_at = Some(read);
        }
    }
}
