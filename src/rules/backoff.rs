//! How long to wait before trying again.

use std::time::Duration;

/// With the default flags, the default number of attempts then takes about a day.
const LONGEST: Duration = Duration::from_secs(600);

/// An outage is the breaker's to wait out, so a message that met one is soon due again.
const LONGEST_EXCUSED: Duration = Duration::from_secs(10);

/// `first`, doubled for each failure after the first, up to `longest`.
pub fn doubling(first: Duration, failures: u32, longest: Duration) -> Duration {
    let factor = 2u32.saturating_pow(failures.saturating_sub(1));
    first.saturating_mul(factor).min(longest.max(first))
}

/// The wait after a message's `failures`th failure, with up to a quarter more from `jitter`.
pub(super) fn retry_delay(first: Duration, failures: u32, excused: bool, jitter: u8) -> Duration {
    let delay = doubling(
        first,
        failures,
        if excused { LONGEST_EXCUSED } else { LONGEST },
    );
    delay.saturating_add((delay / 1024).saturating_mul(jitter.into()))
}

/// Whether something that began at age zero, and is tried again at 2 s, 4 s, 8 s and at last every
/// few minutes, fell due between two of its ages. It lets a sweep back off with no state of its own.
pub fn fell_due(from: Duration, to: Duration) -> bool {
    let step = |age: Duration| match age.as_secs() {
        seconds @ ..256 => u64::from(seconds.max(1).ilog2()),
        seconds => 7 + seconds / 256,
    };
    step(from) != step(to)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn the_default_attempts_last_about_a_day() {
        let attempts = crate::rules::DEFAULT_MAX_ATTEMPTS;
        let total: Duration = (1..attempts)
            .map(|n| retry_delay(SECOND, n, false, 128))
            .sum();
        assert!((22..=26).contains(&(total.as_secs() / 3600)), "{total:?}");
    }

    #[test]
    fn delays_double_within_their_bounds() {
        assert_eq!(retry_delay(SECOND, 1, false, 0), SECOND);
        assert_eq!(retry_delay(SECOND, 4, false, 0), 8 * SECOND);
        assert_eq!(retry_delay(SECOND, u32::MAX, true, 0), LONGEST_EXCUSED);
        assert!(retry_delay(SECOND, 1, false, 255) < SECOND * 5 / 4);
        assert_eq!(retry_delay(Duration::MAX, 9, false, 255), Duration::MAX);
    }

    #[test]
    fn a_stateless_backoff_thins_out() {
        let due: Vec<u32> = (1..800)
            .filter(|&s| fell_due(SECOND * (s - 1), SECOND * s))
            .collect();
        assert_eq!(due, [2, 4, 8, 16, 32, 64, 128, 256, 512, 768]);
    }
}
