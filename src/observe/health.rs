//! What keeps the relay from working, and what of that is worth a line in the log.

use std::time::{Duration, Instant};

/// A cause often holds a port or a time, so after this many wordings the log gets one a minute.
const WORDINGS: u32 = 3;
const REWORD_EVERY: Duration = Duration::from_secs(60);

/// Something that the relay cannot work without.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The store, as its writer sees it.
    Writes,
    Reads,
    /// The store, as the roster of `--consumers one` sees it.
    Turns,
    /// The right to run under `--name`.
    Name,
    Locks,
    Broker,
    Service,
}

impl Part {
    pub(super) const ALL: [Part; 7] = [
        Part::Writes,
        Part::Reads,
        Part::Turns,
        Part::Name,
        Part::Locks,
        Part::Broker,
        Part::Service,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Part::Writes | Part::Reads | Part::Turns => "store",
            Part::Name => "name",
            Part::Locks => "redis",
            Part::Broker => "broker",
            Part::Service => "service",
        }
    }
}

/// How far a relay is on its way out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Life {
    Running,
    /// It takes nothing more, and lets running requests end.
    Draining,
    /// It will send nothing more.
    Drained,
}

#[derive(Debug, Clone)]
enum Condition {
    Starting,
    Working,
    Obstructed(Obstacle),
}

#[derive(Debug, Clone)]
struct Obstacle {
    cause: String,
    /// The last wording to be logged, when that was, and how many have been.
    logged: String,
    logged_at: Instant,
    wordings: u32,
}

#[derive(Debug, Clone)]
pub(super) struct Health([Condition; Part::ALL.len()]);

impl Default for Health {
    fn default() -> Self {
        Self(Part::ALL.map(|part| match part {
            // These report only once they have failed.
            Part::Reads | Part::Turns | Part::Locks => Condition::Working,
            _ => Condition::Starting,
        }))
    }
}

impl Health {
    /// Says whether to log it.
    pub fn obstruct(&mut self, part: Part, cause: &str, now: Instant) -> bool {
        let condition = &mut self.0[part as usize];
        let Condition::Obstructed(obstacle) = condition else {
            *condition = Condition::Obstructed(Obstacle {
                cause: cause.to_owned(),
                logged: cause.to_owned(),
                logged_at: now,
                wordings: 1,
            });
            return true;
        };
        cause.clone_into(&mut obstacle.cause);
        let due = obstacle.wordings < WORDINGS || now >= obstacle.logged_at + REWORD_EVERY;
        let news = due && obstacle.logged != cause;
        if news {
            cause.clone_into(&mut obstacle.logged);
            obstacle.logged_at = now;
            obstacle.wordings = obstacle.wordings.saturating_add(1);
        }
        news
    }

    /// Says whether there was an obstacle.
    pub fn clear(&mut self, part: Part) -> bool {
        let before = std::mem::replace(&mut self.0[part as usize], Condition::Working);
        matches!(before, Condition::Obstructed(_))
    }

    pub fn works(&self, part: Part) -> bool {
        matches!(self.0[part as usize], Condition::Working)
    }

    pub fn is_obstructed(&self, part: Part) -> bool {
        matches!(self.0[part as usize], Condition::Obstructed(_))
    }

    /// A line for each thing that is missing. A cause is the relay's own words and then, after a
    /// colon, a server's, which may quote a user's name or a message and are left to the log.
    pub fn missing(&self) -> Vec<String> {
        let lines = Part::ALL.iter().zip(&self.0).filter_map(|(part, state)| {
            let words = match (state, part) {
                (Condition::Working, _) => return None,
                (Condition::Starting, _) => "starting",
                (Condition::Obstructed(_), Part::Writes | Part::Reads | Part::Turns) => "away",
                (Condition::Obstructed(Obstacle { cause, .. }), _) => {
                    cause.split_once(": ").map_or(&**cause, |(own, _)| own)
                }
            };
            Some(format!("{}: {words}", part.as_str()))
        });
        let mut lines = Vec::from_iter(lines);
        lines.dedup();
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn working() -> Health {
        let mut health = Health::default();
        for part in Part::ALL {
            assert!(!health.clear(part), "a start is no obstacle");
        }
        health
    }

    #[test]
    fn a_cause_that_is_reworded_at_every_try_is_logged_once_a_minute() {
        let (mut health, start) = (working(), Instant::now());
        let logged = (0..200).filter(|&second| {
            let now = start + Duration::from_secs(second);
            health.obstruct(Part::Locks, &format!("away: port {second}"), now)
        });
        assert_eq!(Vec::from_iter(logged), [0, 1, 2, 62, 122, 182]);
    }

    #[test]
    fn a_cause_is_logged_once_for_each_outage() {
        let (mut health, start) = (working(), Instant::now());
        assert!(health.obstruct(Part::Locks, "away", start));
        assert!(!health.obstruct(Part::Locks, "away", start + 10 * REWORD_EVERY));
        assert!(health.clear(Part::Locks));
        assert!(health.obstruct(Part::Locks, "away", start));
    }

    #[test]
    fn what_a_server_said_is_left_out() {
        let (mut health, now) = (working(), Instant::now());
        assert!(health.missing().is_empty());
        health.obstruct(Part::Writes, "mysql://db/shop: denied to alice", now);
        health.obstruct(Part::Reads, "away: bad row sku:17", now);
        health.obstruct(Part::Service, "paused: no answer for /skus/17", now);
        assert_eq!(health.missing(), ["store: away", "service: paused"]);
    }
}
