//! Request slots, the rate, and the service's health.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::batches::Batches;
use super::pace::Rate;
use super::{Answered, Few, Setup};
use crate::message::Key;
use crate::rules::{Answer, Breaker, Cost, EntryId, Settlement, Time, Tries, Unended, micros};

/// For each request slot, so many requests that have timed out are listened to.
const LISTENERS: usize = 4;

/// The fronts of the tasks that go in one request.
pub(super) type Job = Few<(Key, EntryId)>;

struct Running {
    keys: Few<Key>,
    began: Time,
}

pub(super) struct Scheduler {
    pub batches: Batches,
    concurrency: usize,
    timeout: Duration,
    longest_request: Duration,
    queued: VecDeque<Job>,
    running: HashMap<u64, Running>,
    listening: HashMap<u64, Few<Key>>,
    /// Starts at random, as the ledger holds the numbers of several relays' requests.
    last_request: u64,
    rate: Option<Rate>,
    breaker: Breaker,
    probing: bool,
    /// How often the service has been unreachable since it last answered.
    outages: u32,
    random: fastrand::Rng,
}

impl Scheduler {
    pub fn new(setup: &Setup, mut random: fastrand::Rng, now: Instant) -> Self {
        Self {
            batches: Batches::default(),
            concurrency: setup.settings.concurrency,
            timeout: setup.timeout,
            longest_request: setup.limits.longest_request.max(setup.timeout),
            queued: VecDeque::new(),
            running: HashMap::default(),
            listening: HashMap::default(),
            last_request: random.u64(..),
            rate: (setup.settings.rate).map(|per_second| Rate::new(per_second, now)),
            breaker: Breaker::default(),
            probing: false,
            outages: 0,
            random,
        }
    }

    pub fn breaker(&self) -> &Breaker {
        &self.breaker
    }

    pub fn queue(&mut self, job: Job) {
        self.queued.push_back(job);
    }

    pub fn running(&self) -> usize {
        self.running.len()
    }

    #[cfg(debug_assertions)]
    pub fn changes_running(&self) -> usize {
        self.running.values().map(|it| it.keys.len()).sum()
    }

    /// Whether more changes in hand would mean more requests.
    pub fn is_starved(&self) -> bool {
        self.queued.is_empty() && self.running.len() < self.concurrency
    }

    /// Whether the requests that are queued would soon run out.
    pub fn is_hurried(&self) -> bool {
        self.queued.len() < 2 * self.concurrency
    }

    /// When the rate lets the next request start.
    pub fn next_start(&self, now: Instant) -> Option<Instant> {
        let rate = self.rate.as_ref().filter(|_| !self.queued.is_empty());
        rate.map(Rate::next).filter(|&at| at > now)
    }

    /// The next job, if there is a slot for it.
    pub fn next_job(&mut self, now: Instant) -> Option<Job> {
        let in_time = self.rate.as_ref().is_none_or(|rate| rate.next() <= now);
        (self.queued).pop_front_if(|_| in_time && self.running.len() < self.concurrency)
    }

    pub fn take_queued(&mut self) -> impl Iterator<Item = Key> {
        self.queued.drain(..).flatten().map(|(key, _)| key)
    }

    /// Gives the request's number, and how long to listen for its answer.
    pub fn start(&mut self, keys: Few<Key>, began: Time, now: Instant) -> (u64, Option<Duration>) {
        self.breaker.request_started();
        self.rate.iter_mut().for_each(|rate| rate.spend(now));
        self.last_request = self.last_request.wrapping_add(1);
        // No later change of a plain event can be overtaken.
        let listens =
            self.listening.len() < LISTENERS * self.concurrency && !keys.iter().all(Key::is_event);
        self.running
            .insert(self.last_request, Running { keys, began });
        (self.last_request, listens.then_some(self.longest_request))
    }

    /// Gives the request's entities, and what came of it. `tries` gives an entity's earlier requests.
    pub fn end<'a>(
        &mut self,
        answered: Answered,
        tries: impl FnOnce(&Key) -> Option<&'a Tries>,
        now: Time,
    ) -> Option<(Few<Key>, Settlement)> {
        let Running { keys, began } = self.running.remove(&answered.request)?;
        let (request, answer) = (answered.request, answered.answer);
        let first = keys.iter().find(|key| !answered.existing.contains(key));
        let first = first.or(keys.first())?;
        let cost = tries(first).map_or(Cost::Nothing, |it| {
            self.breaker.observe(first, it, &answer, now)
        });
        if !matches!(answer, Answer::Unreachable(_)) {
            self.outages = 0;
        }
        let latest = began + micros(self.longest_request);
        let unended = matches!(answer, Answer::Unanswered(_)).then(|| Unended {
            request,
            runs_until: match answered.listening {
                true => latest,
                false => latest.min(now + micros(self.timeout)),
            },
            latest,
        });
        if answered.listening {
            self.listening.insert(request, keys.clone());
        }
        let settlement = Settlement::Answered {
            answer,
            cost,
            jitter: self.random.u8(..),
            well_at: self.breaker.last_accepted(),
            unended,
        };
        Some((keys, settlement))
    }

    pub fn stop_listening(&mut self, request: u64) -> Few<Key> {
        self.listening.remove(&request).unwrap_or_default()
    }

    /// If a connect probe is to start, how often the service has been unreachable in a row.
    pub fn start_probe(&mut self) -> Option<u32> {
        (self.breaker.is_unreachable() && !self.probing).then(|| {
            (self.probing, self.outages) = (true, self.outages + 1);
            self.outages - 1
        })
    }

    pub fn connected(&mut self) {
        self.probing = false;
        self.breaker.reached();
    }
}
