//! Work that waits in the store: due retries, woken orphans, orphans that have waited too long, and
//! kept changes. It is taken page by page, and shares the request slots with fresh messages.

use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::time::{Duration, Instant};

use super::pace::Window;
use super::task::Closing;
use crate::message::Key;
use crate::rules::{Entry, EntryId, Gate, Hold, Reason, State, Time, micros};
use crate::store::{Cursor, Page, Rows, Stored};

/// How often the store is asked what has fallen due through other processes.
const POLL: Duration = Duration::from_millis(500);
/// This relay's own rows are looked for on time, to the nearest `GRAIN`, if due within `HORIZON`.
const HORIZON: Duration = Duration::from_secs(10);
const GRAIN: Time = 5_000;
const MAX_PAGE: usize = 512;
/// Of the messages that have been taken up and are not yet settled.
const MAX_BYTES: usize = 16 << 20;
/// Past this, wake-ups are left to the sweep.
const MAX_WAKES: usize = 65_536;

/// The stored entry for which a task was opened.
pub(super) struct DueRow {
    /// To be read with the entity, as it is likely to be sent.
    pub message: Option<EntryId>,
    size: usize,
    pub batch: Option<EntryId>,
    /// The parent that has arrived, where that is why.
    pub parent: Option<Key>,
}

impl DueRow {
    pub fn of(entry: &Entry, parent: Option<Key>) -> Self {
        Self {
            message: (entry.hold.state != State::Kept).then_some(entry.id),
            size: entry.size,
            batch: entry.batch,
            parent,
        }
    }
}

pub(super) struct Backlog {
    window: Window,
    /// The tasks that it has opened and that are still open, and their messages' bytes.
    tasks: usize,
    bytes: usize,
    finished: usize,
    stands_aside: bool,

    /// Parents whose orphans have yet to be looked for.
    wakes: BTreeSet<Key>,
    /// One that has more than a page of them.
    waking: Option<(Key, Cursor)>,
    /// Those whose page is being read, and those with orphans in hand, with their number.
    reading: Vec<Key>,
    releasing: BTreeMap<Key, usize>,
    /// Wake-ups that may have come to nothing, for the next poll.
    missed: BTreeSet<Key>,

    /// The passes that are under way, each through the rows of one state.
    passes: Vec<Rows>,
    orphan_timeout: Option<Duration>,
    poll_due: bool,
    next_poll: Option<Instant>,
    expected: BTreeSet<Time>,
    /// A page ended among this batch's items.
    paging: Option<EntryId>,
}

impl Backlog {
    pub fn new(window: Window, orphan_timeout: Option<Duration>) -> Self {
        Self {
            window,
            tasks: 0,
            bytes: 0,
            finished: 0,
            stands_aside: false,
            wakes: BTreeSet::new(),
            waking: None,
            reading: Vec::new(),
            releasing: BTreeMap::new(),
            missed: BTreeSet::new(),
            passes: Vec::new(),
            orphan_timeout,
            poll_due: true,
            next_poll: None,
            expected: BTreeSet::new(),
            paging: None,
        }
    }

    /// Has the orphans of `parent` looked for. Says whether there was room to note that.
    pub fn wake(&mut self, parent: Key) -> bool {
        let has_room = self.wakes.len() < MAX_WAKES;
        self.wakes.extend(has_room.then_some(parent));
        has_room
    }

    pub fn miss(&mut self, parent: Option<Key>) {
        self.missed.extend(parent);
    }

    /// The parents whose orphans it has yet to see through.
    pub fn wakes(&self) -> impl Iterator<Item = &Key> {
        let waking = self.waking.iter().map(|(parent, _)| parent);
        let begun = waking.chain(self.releasing.keys()).chain(&self.missed);
        begun.chain(&self.reading).chain(&self.wakes)
    }

    pub fn has_room(&self) -> bool {
        self.wakes.len() < 4 * MAX_PAGE
    }

    #[cfg(debug_assertions)]
    pub fn tasks(&self) -> usize {
        self.tasks
    }

    pub fn paging(&self) -> Option<EntryId> {
        self.paging
    }

    /// Each probe that fails here would put off a change that a fitter replica could deliver.
    pub fn stand_aside(&mut self, aside: bool) {
        self.stands_aside = aside;
    }

    /// Notes when a row that this relay has stored falls due.
    pub fn expect(&mut self, hold: &Hold, now: Time) {
        let soon = hold.at < now + micros(HORIZON);
        if hold.state == State::Retry && hold.reason != Reason::Ready && soon {
            self.expected.insert(match hold.at <= now {
                true => hold.at,
                false => (hold.at / GRAIN + 1) * GRAIN,
            });
        }
    }

    pub fn next_due(&self, now: Time) -> Option<Time> {
        self.expected.range(now + 1..).next().copied()
    }

    pub fn started(&mut self, row: &DueRow) {
        (self.tasks, self.bytes) = (self.tasks + 1, self.bytes + row.size);
        if let Some(parent) = &row.parent {
            *self.releasing.entry(parent.clone()).or_default() += 1;
        }
    }

    pub fn finished(&mut self, row: &DueRow, closing: Closing) {
        (self.tasks, self.bytes) = (self.tasks - 1, self.bytes - row.size);
        self.finished += 1;
        let Some(parent) = &row.parent else { return };
        match self.releasing.get_mut(parent) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.releasing.remove(parent),
        }
        self.miss((closing == Closing::GivenUp).then(|| parent.clone()));
    }

    pub fn tick(&mut self, now: Instant) {
        self.window.tick(now, self.tasks, true);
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

    /// The pages for which there is room. `starved` says that a request slot is idle.
    pub fn next_pages(&mut self, gate: Gate, starved: bool, time: Time, now: Instant) -> Vec<Page> {
        let finished = mem::take(&mut self.finished);
        let window = usize::from(self.window.pace(now, finished, 2 * self.tasks, starved));
        let limit = match gate {
            Gate::Shut => 0,
            _ if self.stands_aside => 0,
            // The rest of a batch, which goes in one request however large it is.
            _ if self.paging.is_some() => MAX_PAGE,
            Gate::Open if 2 * self.tasks <= window && self.bytes < MAX_BYTES / 2 => {
                window - self.tasks
            }
            Gate::Probe {
                width, held: true, ..
            } if self.tasks == 0 => width.into(),
            _ => 0,
        };
        if limit == 0 {
            return Vec::new();
        }
        self.begin_passes(time);
        let mut all = mem::take(&mut self.passes);
        all.extend(self.woken_rows());
        // Kept changes need no request, and so take no share from those that do.
        let shares = all.iter().filter(|it| it.state() != State::Kept).count();
        let limit = limit.div_ceil(shares.max(1)).min(MAX_PAGE);
        all.into_iter().map(|rows| Page { rows, limit }).collect()
    }

    fn begin_passes(&mut self, now: Time) {
        let is_running = |passes: &[Rows], state| passes.iter().any(|it| it.state() == state);
        if is_running(&self.passes, State::Retry) {
            return;
        }
        let polled = mem::take(&mut self.poll_due);
        let earliest = self.expected.first().filter(|&&at| at <= now);
        if polled || earliest.is_some() {
            let after = earliest.filter(|_| !polled);
            self.passes.push(Rows::Due {
                state: State::Retry,
                until: now,
                after: after.map(|at| Cursor::before(State::Retry, at - GRAIN)),
            });
            self.expected = self.expected.split_off(&(now + 1));
        }
        let timeouts = (self.orphan_timeout).map(|timeout| (State::Orphan, now - micros(timeout)));
        for (state, until) in timeouts.into_iter().chain([(State::Kept, now)]) {
            if polled && !is_running(&self.passes, state) {
                let after = None;
                self.passes.push(Rows::Due {
                    state,
                    until,
                    after,
                });
            }
        }
    }

    fn woken_rows(&mut self) -> Option<Rows> {
        let (parents, after) = match self.waking.take() {
            Some((parent, cursor)) => (vec![parent], Some(cursor)),
            None => (
                Vec::from_iter(std::iter::from_fn(|| self.wakes.pop_first()).take(MAX_PAGE)),
                None,
            ),
        };
        self.reading.clone_from(&parents);
        (!parents.is_empty()).then_some(Rows::Orphans { parents, after })
    }

    /// The rows to take up, each with the parent whose arrival calls for it.
    pub fn take_pages(
        &mut self,
        asked: Vec<Page>,
        found: Vec<Vec<Stored>>,
    ) -> Vec<(Stored, Option<Key>)> {
        let unfinished = self.paging.take_if(|_| !asked.is_empty());
        let (mut taken, mut bytes) = (Vec::new(), self.bytes);
        self.reading.clear();
        for (page, mut rows) in asked.into_iter().zip(found) {
            let fits = |&index: &usize| {
                let batch = rows[index].entry.batch;
                let goes_on = index == 0 || batch.is_some() && batch == rows[index - 1].entry.batch;
                let fits = goes_on || bytes < MAX_BYTES && unfinished.is_none();
                bytes += if fits { rows[index].entry.size } else { 0 };
                fits
            };
            let count = (0..rows.len()).take_while(fits).count();
            let (woken, cut) = (
                matches!(page.rows, Rows::Orphans { .. }),
                count < rows.len(),
            );
            rows.truncate(count);
            if let Some(last) = rows.last().filter(|_| cut || count == page.limit) {
                self.paging = self.paging.or(last.entry.batch.filter(|_| !cut));
                self.resume(page.rows, last);
            }
            taken.extend(rows.into_iter().map(|row| {
                let parent = row.entry.hold.awaits.clone().filter(|_| woken);
                (row, parent)
            }));
        }
        taken
    }

    /// Notes where to go on, after a page that ended with `last`.
    fn resume(&mut self, rows: Rows, last: &Stored) {
        match (rows, &last.entry.hold.awaits) {
            (Rows::Due { state, until, .. }, _) => {
                let after = Some(last.cursor());
                self.passes.push(Rows::Due {
                    state,
                    until,
                    after,
                });
            }
            (Rows::Orphans { parents, .. }, Some(reached)) => {
                self.wakes
                    .extend(parents.into_iter().filter(|it| it > reached));
                self.waking = Some((reached.clone(), last.cursor()));
            }
            (Rows::Orphans { .. }, None) => {}
        }
    }
}
