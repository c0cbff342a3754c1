//! How fit a replica is to hold a turn.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

/// A fault that passes sooner moves no turn.
const GRACE: Duration = Duration::from_secs(1);

/// From worst to best. This is a stored format.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fitness {
    /// It cannot reach something that it needs, and will find out by itself when it can.
    Unable,
    /// Its service fails requests. Only a message can show that it has recovered.
    Paused,
    Well,
}

/// What the pipeline sees at one moment.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Unable,
    /// Paused, with a probe running or the next not yet due.
    Probing,
    /// Paused, and short of a message to probe with.
    Unprobed,
    Well,
}

pub struct Assessor {
    fitness: Fitness,
    /// When the replica was last seen to be at least that fit.
    confirmed: Instant,
    probed: Instant,
    /// A pause that has had no probe for this long no longer counts against the replica, which
    /// would otherwise never get the message that could end it.
    rest: Duration,
}

impl Assessor {
    pub fn new(rest: Duration, now: Instant) -> Self {
        Self {
            fitness: Fitness::Unable,
            confirmed: now,
            probed: now,
            rest,
        }
    }

    pub fn fitness(&self) -> Fitness {
        self.fitness
    }

    pub fn has_rested(&self, now: Instant) -> bool {
        now >= self.probed + self.rest
    }

    pub fn observe(&mut self, condition: Condition, now: Instant) {
        if condition != Condition::Unprobed {
            self.probed = now;
        }
        let seen = match condition {
            Condition::Unable => Fitness::Unable,
            Condition::Unprobed if self.has_rested(now) => Fitness::Well,
            Condition::Probing | Condition::Unprobed => Fitness::Paused,
            Condition::Well => Fitness::Well,
        };
        if seen >= self.fitness || now >= self.confirmed + GRACE {
            (self.fitness, self.confirmed) = (seen, now);
        }
    }
}
