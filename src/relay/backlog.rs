//! Work that waits in the store: due retries, woken orphans and orphans that have waited too long.
//! It is taken page by page, and shares the request slots with fresh messages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::Notify;

use super::Relay;
use super::lane::Call;
use super::pace::Window;
use super::turns::Turns;
use super::upkeep::Finding;
use crate::message::Key;
use crate::rules::{EntryId, Gate, Hold, Reason, State, Time, micros};
use crate::store::{Cursor, Store, StoreError, Stored};

/// How often the store is asked what has fallen due through other processes.
const POLL: Duration = Duration::from_millis(500);
/// This relay's own rows are looked for on time, to the nearest `GRAIN`, if due within `HORIZON`.
const HORIZON: Duration = Duration::from_secs(10);
const GRAIN: Time = 5_000;
const MAX_PAGE: usize = 512;
/// Of the messages that have been called up and are not yet settled.
const MAX_BYTES: usize = 16 << 20;
/// Past this, wake-ups are left to the sweep.
const MAX_WAKES: usize = 65_536;

/// A pass through the entries of one state, up to a time.
#[derive(Clone)]
struct Pass {
    state: State,
    until: Time,
    after: Option<Cursor>,
}

enum Page {
    Due(Pass),
    Woken {
        parents: Vec<Key>,
        after: Option<Cursor>,
    },
}

#[derive(Default)]
pub(super) struct Pages {
    pages: Vec<Page>,
    limit: usize,
}

impl Pages {
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    pub async fn fetch(&self, store: &mut Store) -> Result<Vec<Vec<Stored>>, StoreError> {
        let mut rows = Vec::new();
        for page in &self.pages {
            rows.push(match page {
                Page::Due(pass) => {
                    store
                        .page_until(pass.state, pass.until, pass.after.as_ref(), self.limit)
                        .await?
                }
                Page::Woken { parents, after } => {
                    store
                        .orphans_of(parents, after.as_ref(), self.limit)
                        .await?
                }
            });
        }
        Ok(rows)
    }
}

pub(super) struct Backlog {
    window: Window,
    /// The lanes that it has opened and that are still open, and their messages' bytes.
    lanes: usize,
    bytes: usize,
    finished: usize,

    /// Parents whose orphans have yet to be looked for.
    wakes: BTreeSet<Key>,
    /// One that has more than a page of them.
    waking: Option<(Key, Cursor)>,
    /// Wake-ups that came to nothing, for the next poll.
    missed: BTreeSet<Key>,
    sweep: Arc<Notify>,

    retries: Option<Pass>,
    timeouts: Option<Pass>,
    orphan_timeout: Option<Duration>,
    poll_due: bool,
    next_poll: Option<Instant>,
    expected: BTreeSet<Time>,
    /// A page ended among this batch's items.
    batch: Option<EntryId>,
}

impl Backlog {
    pub fn new(window: Window, orphan_timeout: Option<Duration>, sweep: Arc<Notify>) -> Self {
        Self {
            window,
            lanes: 0,
            bytes: 0,
            finished: 0,
            wakes: BTreeSet::new(),
            waking: None,
            missed: BTreeSet::new(),
            sweep,
            retries: None,
            timeouts: None,
            orphan_timeout,
            poll_due: true,
            next_poll: None,
            expected: BTreeSet::new(),
            batch: None,
        }
    }

    pub fn wake(&mut self, parent: Key) {
        if self.wakes.len() < MAX_WAKES {
            self.wakes.insert(parent);
        } else {
            self.hurry_sweep();
        }
    }

    pub fn hurry_sweep(&self) {
        self.sweep.notify_one();
    }

    /// Notes when a row that this relay has stored falls due.
    pub fn expect(&mut self, hold: &Hold, now: Time) {
        if hold.state == State::Retry
            && hold.reason != Reason::Ready
            && hold.at < now + micros(HORIZON)
        {
            self.expected.insert(if hold.at <= now {
                hold.at
            } else {
                (hold.at / GRAIN + 1) * GRAIN
            });
        }
    }

    pub fn next_due(&self, now: Time) -> Option<Time> {
        self.expected.range(now + 1..).next().copied()
    }

    pub fn is_paging(&self, batch: EntryId) -> bool {
        self.batch == Some(batch)
    }

    pub fn finished(&mut self, call: Call, given_up: bool) {
        self.lanes -= 1;
        self.bytes -= call.size;
        self.finished += 1;
        self.missed.extend(call.parent.filter(|_| given_up));
    }

    pub fn tick(&mut self, now: Instant) {
        self.window.tick(now, self.lanes, true);
        if self.next_poll.is_none_or(|at| now >= at) {
            self.next_poll = Some(now + POLL);
            self.poll_due = true;
            self.wakes.append(&mut self.missed);
        }
        // While nothing is taken up these only gather, and a poll finds them all.
        while self.expected.len() > 4 * MAX_PAGE {
            self.expected.pop_first();
        }
    }

    fn begin_passes(&mut self, now: Time) {
        if self.retries.is_some() {
            return;
        }
        let polled = std::mem::take(&mut self.poll_due);
        if polled && let Some(timeout) = self.orphan_timeout.filter(|_| self.timeouts.is_none()) {
            self.timeouts = Some(Pass {
                state: State::Orphan,
                until: now - micros(timeout),
                after: None,
            });
        }
        let earliest = self.expected.first().filter(|&&at| at <= now);
        if polled || earliest.is_some() {
            let after = earliest
                .filter(|_| !polled)
                .map(|at| Cursor::before(State::Retry, at - GRAIN));
            self.expected = self.expected.split_off(&(now + 1));
            self.retries = Some(Pass {
                state: State::Retry,
                until: now,
                after,
            });
        }
    }

    fn woken_page(&mut self) -> Option<Page> {
        if let Some((parent, cursor)) = self.waking.take() {
            return Some(Page::Woken {
                parents: vec![parent],
                after: Some(cursor),
            });
        }
        let parents: Vec<Key> = std::iter::from_fn(|| self.wakes.pop_first())
            .take(MAX_PAGE)
            .collect();
        (!parents.is_empty()).then_some(Page::Woken {
            parents,
            after: None,
        })
    }

    /// Notes where to go on, after a page that ended with `last`.
    fn resume(&mut self, page: Page, last: &Stored) {
        self.batch = self.batch.or(last.entry.batch);
        match (page, &last.entry.hold.awaits) {
            (Page::Due(pass), _) => {
                let slot = if pass.state == State::Retry {
                    &mut self.retries
                } else {
                    &mut self.timeouts
                };
                *slot = Some(Pass {
                    after: Some(last.cursor()),
                    ..pass
                });
            }
            (Page::Woken { parents, .. }, Some(reached)) => {
                self.wakes
                    .extend(parents.into_iter().filter(|parent| parent > reached));
                self.waking = Some((reached.clone(), last.cursor()));
            }
            (Page::Woken { .. }, None) => {}
        }
    }
}

impl Relay {
    /// The pages for which there is room.
    pub(super) fn next_pages(&mut self) -> Pages {
        let (gate, starved) = (
            self.gate(),
            self.requests.is_starved(self.settings.concurrency),
        );
        let backlog = &mut self.backlog;
        let finished = std::mem::take(&mut backlog.finished);
        let window = usize::from(backlog.window.pace(
            self.instant,
            finished,
            2 * backlog.lanes,
            starved,
        ));
        let limit = match gate {
            Gate::Shut => 0,
            _ if self.turns.as_ref().is_some_and(Turns::stands_aside) => 0,
            // The rest of a batch, which goes in one request however large it is.
            _ if backlog.batch.is_some() => MAX_PAGE,
            Gate::Open if 2 * backlog.lanes <= window && backlog.bytes < MAX_BYTES / 2 => {
                window - backlog.lanes
            }
            Gate::Probe {
                width, held: true, ..
            } if backlog.lanes == 0 => width.into(),
            _ => 0,
        };
        if limit == 0 {
            return Pages::default();
        }
        backlog.begin_passes(self.now);
        let passes = [backlog.retries.take(), backlog.timeouts.take()]
            .into_iter()
            .flatten();
        let pages: Vec<Page> = passes.map(Page::Due).chain(backlog.woken_page()).collect();
        Pages {
            limit: limit.div_ceil(pages.len().max(1)).min(MAX_PAGE),
            pages,
        }
    }

    pub(super) fn take_pages(&mut self, asked: Pages, found: Vec<Vec<Stored>>) {
        let unfinished = self.backlog.batch.take_if(|_| !asked.is_empty());
        for (page, rows) in asked.pages.into_iter().zip(found) {
            let woken = matches!(page, Page::Woken { .. });
            let mut taken = 0;
            for stored in &rows {
                let same_batch = stored.entry.batch.is_some()
                    && stored.entry.batch == rows[taken.max(1) - 1].entry.batch;
                if taken > 0
                    && !same_batch
                    && (self.backlog.bytes >= MAX_BYTES || unfinished.is_some())
                {
                    break;
                }
                self.call(stored, woken);
                taken += 1;
            }
            if taken < rows.len() || taken == asked.limit {
                let before = self.backlog.batch;
                self.backlog.resume(page, &rows[taken - 1]);
                if taken < rows.len() {
                    self.backlog.batch = before;
                }
            }
        }
    }

    /// Has the entity's lane look at a stored entry.
    fn call(&mut self, stored: &Stored, woken: bool) {
        let Stored { key, entry } = stored;
        if self.draining.is_some() {
            return;
        }
        if let Some(batch) = entry.batch {
            self.gatherings.expect(batch, key, self.instant);
        }
        let new = !self.lanes.contains_key(key);
        let lane = self.lane(key);
        let parent = entry.hold.awaits.clone().filter(|_| woken);
        if new {
            lane.call = Some(Call {
                id: entry.id,
                size: entry.size,
                batch: entry.batch,
                parent,
            });
            self.backlog.lanes += 1;
            self.backlog.bytes += entry.size;
        } else if let Some(entity) = lane.entity.as_ref().filter(|_| !lane.stale) {
            lane.stale = !entity.held().any(|held| held.id == entry.id);
        } else {
            // A lane without its entity may yet be shed, and the wake-up with it.
            self.backlog.missed.extend(parent);
        }
    }

    pub(super) fn poll_findings(&mut self, cx: &mut Context<'_>) {
        while self.asks.has_room() && self.backlog.wakes.len() < 4 * MAX_PAGE {
            match self.findings.poll_recv(cx) {
                Poll::Ready(Some(Finding::Present(parent))) => self.reads.look_again(&parent),
                Poll::Ready(Some(Finding::Unknown(parent))) => {
                    _ = self.asks.ask(&parent, self.instant)
                }
                _ => return,
            }
        }
    }
}
