//! How much work to have in hand, and how fast to start it. Both follow the clock they are given.

use std::time::{Duration, Instant};

/// Enough for batches to be cheap at any speed that a broker reaches.
const LARGEST: u16 = 1024;
const GROWTH: u16 = 4;
/// A window that is worked off faster than this would be cheaper in larger batches.
const BRISK: Duration = Duration::from_millis(50);
/// A window that is full and leaves request slots empty for this long is too small.
const STARVED: Duration = Duration::from_millis(250);
/// A window that takes longer than this to work off keeps work from other replicas.
const SLUGGISH: Duration = Duration::from_secs(2);

/// How many messages to have in hand. It starts small, so that a slow service hoards nothing.
pub(super) struct Window {
    size: u16,
    smallest: u16,
    largest: u16,
    /// Messages finished since `since`.
    finished: usize,
    since: Instant,
}

impl Window {
    pub fn new(concurrency: usize, fixed: Option<u16>, now: Instant) -> Self {
        let smallest = fixed.unwrap_or(u16::try_from(2 * concurrency).unwrap_or(u16::MAX));
        let largest = fixed.unwrap_or(LARGEST.max(smallest));
        Self {
            size: smallest,
            smallest,
            largest,
            finished: 0,
            since: now,
        }
    }

    /// The size, after `finished` more messages. `starved` says that a request slot is idle.
    pub fn pace(&mut self, now: Instant, finished: usize, in_hand: usize, starved: bool) -> u16 {
        if in_hand + finished == 0 && self.finished == 0 && self.size == self.smallest {
            self.since = now;
        }
        self.finished += finished;
        let (size, elapsed) = (usize::from(self.size), now - self.since);
        let worked_off = self.finished >= size;
        let cramped = starved && in_hand >= size && (worked_off || elapsed >= STARVED);
        if cramped || worked_off && elapsed < BRISK {
            self.resize(self.size.saturating_mul(GROWTH), now);
        } else if worked_off {
            self.resize(self.size, now);
        }
        self.size
    }

    /// An idle window shrinks only if it is `shared`, as the next burst should then be.
    pub fn tick(&mut self, now: Instant, in_hand: usize, shared: bool) {
        if now - self.since >= SLUGGISH {
            let backed_up = 2 * in_hand >= usize::from(self.size);
            let pace = u16::try_from(self.finished / 4).unwrap_or(u16::MAX);
            self.resize(
                if shared || backed_up {
                    pace.min(self.size)
                } else {
                    self.size
                },
                now,
            );
        }
    }

    pub fn reset(&mut self, now: Instant) {
        self.resize(self.smallest, now);
    }

    fn resize(&mut self, size: u16, now: Instant) {
        let size = size.clamp(self.smallest, self.largest);
        // A change of size costs the broker a new consumer, so a small one is not made.
        if size > self.size || size <= self.size / 2 || size == self.smallest {
            self.size = size;
        }
        (self.finished, self.since) = (0, now);
    }
}

/// Timers ring up to this late, and that much may be made up for.
const SLACK: Duration = Duration::from_millis(5);

/// Spaces requests evenly.
pub(super) struct Rate {
    interval: Duration,
    next: Instant,
}

impl Rate {
    pub fn new(per_second: f64, now: Instant) -> Self {
        Self {
            interval: Duration::from_secs_f64(1.0 / per_second),
            next: now,
        }
    }

    pub fn next(&self) -> Instant {
        self.next
    }

    pub fn spend(&mut self, now: Instant) {
        self.next = self.next.max(now.checked_sub(SLACK).unwrap_or(now)) + self.interval;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    /// The size after ten seconds of a full queue and a service that takes `per_second`.
    fn settled_size(window: &mut Window, start: Instant, per_second: usize) -> u16 {
        let mut size = window.size;
        for ms in 0..10_000 {
            let now = start + MS * ms as u32;
            let finished = (ms + 1) * per_second / 1000 - ms * per_second / 1000;
            size = window.pace(now, finished, size.into(), false);
            window.tick(now, size.into(), true);
        }
        size
    }

    #[test]
    fn the_window_follows_the_service() {
        let start = Instant::now();
        let mut window = Window::new(16, None, start);
        assert_eq!(settled_size(&mut window, start, 10), 32);
        assert_eq!(
            settled_size(&mut window, start + MS * 10_000, 20_000),
            LARGEST
        );
        assert_eq!(settled_size(&mut window, start + MS * 20_000, 10), 32);
    }

    #[test]
    fn a_window_that_one_entity_fills_makes_room_for_others() {
        let start = Instant::now();
        let mut window = Window::new(16, None, start);
        assert_eq!(window.pace(start + MS, 0, 32, true), 32);
        assert_eq!(window.pace(start + STARVED, 0, 32, true), 128);
    }

    #[test]
    fn a_fixed_window_stays() {
        let start = Instant::now();
        assert_eq!(
            settled_size(&mut Window::new(16, Some(7), start), start, 20_000),
            7
        );
    }

    #[test]
    fn a_rate_saves_nothing_up_while_idle() {
        let start = Instant::now();
        let mut rate = Rate::new(100.0, start);
        let mut starts = 0;
        for now in (5000..6000).map(|ms| start + MS * ms) {
            while rate.next() <= now {
                rate.spend(now);
                starts += 1;
            }
        }
        assert!((100..=101).contains(&starts), "{starts}");
    }
}
