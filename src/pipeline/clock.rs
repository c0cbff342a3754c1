//! The time by which the relays of a name order arrivals and schedule retries.
//!
//! It never goes back, and is never behind what another relay has stored. Where that puts it ahead of
//! the host's clock, it runs slow by a hundredth until that has caught up.

use std::time::{Duration, Instant};

use super::Now;
use crate::rules::{Time, micros};

/// Less than this is drift.
const STEP: Time = 20_000;

pub(super) struct Clock {
    time: Time,
    instant: Instant,
    /// The last time that it was given, and when.
    anchor: (Time, Instant),
    tick: Duration,
    next_tick: Instant,
    /// The forward steps that have yet to be taken, added up.
    steps: Time,
}

impl Clock {
    pub fn new(now: Now, tick: Duration) -> Self {
        Self {
            time: now.wall,
            instant: now.instant,
            anchor: (now.wall, now.instant),
            tick,
            next_tick: now.instant,
            steps: 0,
        }
    }

    pub fn time(&self) -> Time {
        self.time
    }

    pub fn instant(&self) -> Instant {
        self.instant
    }

    pub fn set(&mut self, now: Now) {
        let elapsed = micros(now.instant - self.anchor.1);
        (self.time, self.instant) = (self.anchor.0 + elapsed - elapsed / 100, now.instant);
        self.reach(now.wall);
    }

    /// Moves it on to `time`, unless it is past that.
    pub fn reach(&mut self, time: Time) {
        if time > self.time {
            self.steps += Some(time - self.time).filter(|&it| it > STEP).unwrap_or(0);
            (self.time, self.anchor) = (time, (time, self.instant));
        }
    }

    /// How far it has stepped forward since the last call.
    pub fn take_steps(&mut self) -> Time {
        std::mem::take(&mut self.steps)
    }

    /// When it will have reached `time`, at the latest.
    pub fn instant_of(&self, time: Time) -> Instant {
        let wait = (time - self.time).clamp(0, micros(2 * self.tick));
        self.instant + Duration::from_micros((wait + wait / 99 + 1).unsigned_abs())
    }

    pub fn next_tick(&self) -> Instant {
        self.next_tick
    }

    pub fn take_tick(&mut self) -> bool {
        let due = self.instant >= self.next_tick;
        if due {
            self.next_tick = self.instant + self.tick;
        }
        due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Time = 1_000_000;

    #[test]
    fn after_a_step_back_it_runs_on_and_in_the_end_agrees_again() {
        let start = Instant::now();
        let at = |wall: Time, seconds| Now {
            wall: wall * SECOND,
            instant: start + Duration::from_secs(seconds),
        };
        let mut clock = Clock::new(at(100, 0), Duration::from_secs(1));
        clock.set(at(91, 1));
        assert_eq!(clock.time(), 101 * SECOND - SECOND / 100);
        clock.set(at(1100, 1010));
        assert_eq!(clock.time(), 1100 * SECOND);
    }
}
