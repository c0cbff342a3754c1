//! This relay's outcomes over the last minutes.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;

use crate::observe::Observer;
use crate::rules::Outcome;

pub const STEP: Duration = Duration::from_secs(2);
pub const STEPS: usize = 60;

/// From the foot of a bar upwards.
pub const CHARTED: [Outcome; 5] = [
    Outcome::Accepted,
    Outcome::Skipped,
    Outcome::Parked,
    Outcome::Retried,
    Outcome::Dead,
];

/// A count for each of [`CHARTED`].
pub type Counts = [u64; CHARTED.len()];

/// The totals at the end of each step, the oldest first.
pub struct Flow(Mutex<VecDeque<Counts>>);

impl Flow {
    pub fn new(observer: &Observer) -> Self {
        Self(Mutex::new([totals(observer)].into()))
    }

    /// Never returns.
    pub async fn record(&self, observer: &Observer) {
        loop {
            tokio::time::sleep(STEP).await;
            let mut samples = self.0.lock();
            if samples.len() > STEPS {
                samples.pop_front();
            }
            samples.push_back(totals(observer));
        }
    }

    /// What each step added.
    pub fn steps(&self) -> Vec<Counts> {
        let samples = self.0.lock();
        let pairs = samples.iter().zip(samples.iter().skip(1));
        let steps = pairs.map(|(before, after)| std::array::from_fn(|at| after[at] - before[at]));
        steps.collect()
    }
}

fn totals(observer: &Observer) -> Counts {
    CHARTED.map(|outcome| observer.metrics.total(outcome))
}
