//! Where replicas take turns: when this one may consume a queue, and when it has let go of it.
//!
//! A turn says that no other replica may go on consuming. It does not say that the broker has noticed,
//! and until it does, the deliveries of a connection that was cut or froze are not back in the queue.
//! The queue's mutex shows that such a connection has gone. A user who may not declare it waits
//! for the broker's heartbeat timeout instead.

use std::time::{Duration, Instant};

use super::session::LOOK_AGAIN;
use super::topology::Claim;

/// The broker frees a dead connection's mutex and returns its deliveries at about the same time.
pub const REQUEUE_TIME: Duration = Duration::from_millis(250);

/// The right to consume a queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Turn {
    /// The connection is cut if it is not renewed by then. `None` lasts as long as the process.
    pub until: Option<Instant>,
    /// By then the broker has dropped the connection of every former holder.
    pub clear_at: Instant,
    /// Take nothing more, and let go once all is settled.
    pub leaving: bool,
}

impl Turn {
    pub fn lasts(&self, now: Instant) -> bool {
        self.until.is_none_or(|until| now < until)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Phase {
    Out,
    /// The mutex is to be asked for at this time.
    Claiming(Instant),
    /// Until earlier deliveries are back in the queue.
    Waiting(Instant),
    Consuming,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TurnStep {
    Wait(Option<Instant>),
    Claim,
    Leave,
}

#[derive(Debug)]
pub(super) struct TurnState {
    turn: Option<Turn>,
    phase: Phase,
    /// By then the broker has dropped this relay's own former connections.
    clear_at: Instant,
}

impl TurnState {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            turn: None,
            phase: Phase::Out,
            clear_at: now,
        }
    }

    pub(super) fn set(&mut self, turn: Option<Turn>) {
        self.turn = turn;
    }

    fn wanted(&self, now: Instant) -> Option<Turn> {
        self.turn.filter(|turn| turn.lasts(now) && !turn.leaving)
    }

    pub(super) fn may_consume(&self, now: Instant) -> bool {
        self.phase == Phase::Consuming && self.wanted(now).is_some()
    }

    /// Whether it may have deliveries, and no longer the right to them.
    pub(super) fn has_lapsed(&self, now: Instant) -> bool {
        self.phase == Phase::Consuming && !self.turn.is_some_and(|turn| turn.lasts(now))
    }

    /// Whether the mutex is another's, though every former holder has gone.
    pub(super) fn is_blocked(&self, now: Instant) -> bool {
        matches!(self.phase, Phase::Claiming(_)) && now > self.all_clear_at() + LOOK_AGAIN
    }

    fn all_clear_at(&self) -> Instant {
        let others = self.turn.map(|turn| turn.clear_at);
        others.map_or(self.clear_at, |at| at.max(self.clear_at))
    }

    /// Once it has let go: by when all that it was given is settled or back in the queue.
    pub(super) fn left(&self) -> Option<Instant> {
        (self.phase == Phase::Out).then_some(self.clear_at)
    }

    pub(super) fn step(&mut self, now: Instant) -> TurnStep {
        match (self.phase, self.wanted(now)) {
            (Phase::Out, None) | (Phase::Consuming, Some(_)) => TurnStep::Wait(None),
            (_, None) => TurnStep::Leave,
            (Phase::Claiming(at) | Phase::Waiting(at), _) if now < at => TurnStep::Wait(Some(at)),
            (Phase::Out | Phase::Claiming(_), _) => {
                self.phase = Phase::Claiming(now);
                TurnStep::Claim
            }
            (Phase::Waiting(_), _) => {
                (self.phase, self.clear_at) = (Phase::Consuming, now);
                TurnStep::Wait(None)
            }
        }
    }

    pub(super) fn claimed(&mut self, claim: &Claim, now: Instant) {
        self.phase = match claim {
            Claim::Ours => Phase::Waiting(self.all_clear_at().min(now + REQUEUE_TIME)),
            Claim::Forbidden(_) => Phase::Waiting(self.all_clear_at()),
            Claim::Taken => Phase::Claiming(now + LOOK_AGAIN),
        };
    }

    /// The broker has confirmed that the channel is closed.
    pub(super) fn leave(&mut self) {
        self.phase = Phase::Out;
    }

    /// The connection has ended, which the broker will have noticed by `noticed`.
    pub(super) fn lose(&mut self, noticed: Instant) {
        if std::mem::replace(&mut self.phase, Phase::Out) == Phase::Consuming {
            self.clear_at = noticed;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn claimed(claim: &Claim, clear_at: Instant, now: Instant) -> TurnState {
        let mut state = TurnState::new(now);
        state.set(Some(Turn {
            until: Some(now + 60 * SECOND),
            clear_at,
            leaving: false,
        }));
        assert_eq!(state.step(now), TurnStep::Claim);
        state.claimed(claim, now);
        state
    }

    fn forbidden() -> Claim {
        Claim::Forbidden(String::new())
    }

    #[test]
    fn after_a_clean_end_there_is_no_wait() {
        for claim in [Claim::Ours, forbidden()] {
            let now = Instant::now();
            let mut state = claimed(&claim, now, now);
            state.step(now);
            assert!(state.may_consume(now));
        }
    }

    #[test]
    fn only_the_mutex_shortens_the_wait_for_a_dead_holder() {
        let now = Instant::now();
        for (claim, wait) in [(Claim::Ours, REQUEUE_TIME), (forbidden(), 16 * SECOND)] {
            let mut state = claimed(&claim, now + 16 * SECOND, now);
            assert_eq!(state.step(now), TurnStep::Wait(Some(now + wait)));
            assert!(!state.may_consume(now));
            state.step(now + wait);
            assert!(state.may_consume(now + wait));
        }
    }

    #[test]
    fn its_own_lost_connection_is_waited_for_and_told_to_the_next_holder() {
        let now = Instant::now();
        let (mut state, noticed) = (claimed(&forbidden(), now, now), now + 16 * SECOND);
        state.step(now);
        assert_eq!(state.left(), None);
        state.lose(noticed);
        assert_eq!(state.left(), Some(noticed));
        assert_eq!(state.step(now), TurnStep::Claim);
        state.claimed(&forbidden(), now);
        assert_eq!(state.step(now), TurnStep::Wait(Some(noticed)));
    }

    #[test]
    fn a_turn_that_is_not_renewed_lapses() {
        let now = Instant::now();
        let mut state = claimed(&Claim::Ours, now, now);
        state.step(now);
        assert!(!state.has_lapsed(now + 59 * SECOND));
        assert!(state.has_lapsed(now + 60 * SECOND));
        assert!(!state.may_consume(now + 60 * SECOND));
    }
}
