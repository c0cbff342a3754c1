//! Whose fault a failure is, and the pause while it is the service's.

use std::time::Duration;

use super::backoff::doubling;
use super::{Answer, Time, Tries, micros};
use crate::message::Key;

/// This many different messages failing, with none accepted between, is an outage.
const RUN: usize = 5;
/// A message is at fault once the service was unwell for it this often while accepting others.
const STRIKES: u32 = 3;
const FIRST_PROBE: Duration = Duration::from_millis(100);
const SLOWEST_PROBE: Duration = Duration::from_secs(4);
/// Failures that may be the messages' own are probed faster, and in wider rounds.
const SLOWEST_FAILING_PROBE: Duration = Duration::from_millis(600);
/// For each pair of rounds. They get through a run of twice the largest prefetch. What still
/// fails after that is more likely an outage, and gets the last width for good.
const WIDTHS: [u16; 10] = [1, 1, 1, 4, 16, 64, 256, 1024, 1024, 64];
/// A service that ended a pause this recently is up, so the next pause widens at once.
const RELAPSE: Duration = Duration::from_secs(5);
/// Where [`WIDTHS`] peaks.
const PEAK: usize = 7;
/// How long a round keeps to its own source of messages before it takes from either.
const PATIENCE: Duration = Duration::from_millis(250);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// What a failure costs the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cost {
    Nothing,
    Strike,
    Attempt,
}

/// What the relay may take up now.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Open,
    /// A round of up to `width` requests, from the queue, from the store or from both.
    Probe {
        width: u16,
        fresh: bool,
        held: bool,
    },
    Shut,
}

#[derive(Debug)]
enum Mood {
    Well,
    /// Watched by connecting, which costs no message anything.
    Unreachable,
    Paused {
        round: u32,
        opens: Time,
        permits: u16,
        width: u16,
    },
}

#[derive(Debug)]
pub struct Breaker {
    mood: Mood,
    run: Vec<Key>,
    last_accepted: Time,
    /// The end of the latest `Retry-After` of the run.
    asked_until: Time,
    /// When an acceptance last ended a pause, and whether this one began soon after.
    resumed: Option<Time>,
    relapsed: bool,
}

impl Default for Breaker {
    /// The relay may start before its service.
    fn default() -> Self {
        Self {
            mood: Mood::Unreachable,
            run: Vec::new(),
            last_accepted: 0,
            asked_until: 0,
            resumed: None,
            relapsed: false,
        }
    }
}

/// The wait that the service asked for, within reason.
pub(super) fn asked_wait(answer: &Answer) -> Duration {
    match answer {
        Answer::Unwell {
            retry_after: Some(wait),
            ..
        } => LONGEST_RETRY_AFTER.min(*wait),
        _ => Duration::ZERO,
    }
}

impl Breaker {
    pub fn is_well(&self) -> bool {
        matches!(self.mood, Mood::Well)
    }

    /// 0 before the first.
    pub fn last_accepted(&self) -> Time {
        self.last_accepted
    }

    pub fn is_unreachable(&self) -> bool {
        matches!(self.mood, Mood::Unreachable)
    }

    pub fn reached(&mut self) {
        if self.is_unreachable() {
            self.recover();
        }
    }

    pub fn gate(&self, now: Time) -> Gate {
        match self.mood {
            Mood::Well => Gate::Open,
            Mood::Paused {
                round,
                opens,
                permits,
                width,
            } if permits > 0 && now >= opens => {
                let either = now >= opens + micros(PATIENCE);
                let fresh = round.is_multiple_of(2);
                Gate::Probe {
                    width,
                    fresh: either || fresh,
                    held: either || !fresh,
                }
            }
            _ => Gate::Shut,
        }
    }

    /// When the gate will next change by itself.
    pub fn next_change(&self, now: Time) -> Option<Time> {
        let Mood::Paused { opens, .. } = self.mood else {
            return None;
        };
        [opens, opens + micros(PATIENCE)]
            .into_iter()
            .find(|&at| at > now)
    }

    pub fn request_started(&mut self) {
        if let Mood::Paused { permits, .. } = &mut self.mood {
            *permits = permits.saturating_sub(1);
        }
    }

    /// Takes in the answer to a request for `key`, whose earlier requests are `tries`.
    pub fn observe(&mut self, key: &Key, tries: &Tries, answer: &Answer, now: Time) -> Cost {
        let alone = tries.failure.is_some() && self.last_accepted > tries.last_at;
        let cost = match answer {
            Answer::Accepted => {
                self.last_accepted = now;
                // Before the first probe, it may be a straggler from before an outage.
                if matches!(self.mood, Mood::Paused { round, permits, .. } if round > 0 || permits == 0)
                {
                    self.resumed = Some(now);
                }
                self.recover();
                return Cost::Nothing;
            }
            Answer::Unreachable(_) => {
                self.mood = Mood::Unreachable;
                return Cost::Nothing;
            }
            Answer::Rejected(_) => Cost::Attempt,
            Answer::Absent(_) => Cost::Nothing,
            _ if !self.is_well() => Cost::Nothing,
            Answer::Unwell { .. } if !alone => Cost::Nothing,
            Answer::Unwell { .. } if tries.strikes + 1 < STRIKES => Cost::Strike,
            _ => Cost::Attempt,
        };
        let judged = matches!(answer, Answer::Rejected(_) | Answer::Absent(_));
        let own_fault = judged || alone && cost == Cost::Attempt;
        if !own_fault {
            self.asked_until = self.asked_until.max(now + micros(asked_wait(answer)));
        }
        match self.mood {
            Mood::Well if !own_fault && !self.run.contains(key) => self.lengthen_run(key, now),
            // One answer shows that the service is unwell, however wide the round.
            Mood::Paused {
                round,
                permits,
                width,
                ..
            } if permits == 0 || width > 1 && matches!(answer, Answer::Unwell { .. }) => {
                self.next_round(round, width, answer, now)
            }
            Mood::Paused { ref mut opens, .. } => *opens = self.asked_until.max(*opens),
            _ => {}
        }
        cost
    }

    fn recover(&mut self) {
        self.mood = Mood::Well;
        self.run.clear();
        self.asked_until = 0;
    }

    fn lengthen_run(&mut self, key: &Key, now: Time) {
        self.run.push(key.clone());
        if self.run.len() >= RUN {
            self.relapsed = self.resumed.is_some_and(|at| now < at + micros(RELAPSE));
            let opens = self.asked_until.max(now + micros(FIRST_PROBE));
            self.mood = Mood::Paused {
                round: 0,
                opens,
                permits: 1,
                width: 1,
            };
        }
    }

    fn next_round(&mut self, round: u32, width: u16, answer: &Answer, now: Time) {
        let round = round.wrapping_add(1);
        let (wait, width) = match answer {
            // The service has judged a message, so the next may well pass.
            Answer::Rejected(_) | Answer::Absent(_) => (Duration::ZERO, width),
            Answer::Failed(_) => {
                let least = if self.relapsed { PEAK } else { 0 };
                // Rounds in which the service was unwell are no reason to leap.
                let width =
                    WIDTHS[(round as usize / 2).clamp(least, WIDTHS.len() - 1)].min(4 * width);
                (doubling(FIRST_PROBE, round, SLOWEST_FAILING_PROBE), width)
            }
            _ => (doubling(FIRST_PROBE, round, SLOWEST_PROBE), 1),
        };
        let opens = self.asked_until.max(now + micros(wait));
        self.mood = Mood::Paused {
            round,
            opens,
            permits: width,
            width,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rules::{Reason, Reply};

    const SECOND: Time = 1_000_000;

    fn key(n: usize) -> Key {
        Key::new("sku", &n.to_string())
    }

    fn failed() -> Answer {
        Answer::Failed(Reply::default())
    }

    fn unwell(retry_after: Option<Duration>) -> Answer {
        Answer::Unwell {
            reply: Reply::default(),
            retry_after,
        }
    }

    fn well() -> Breaker {
        let mut breaker = Breaker::default();
        assert_eq!(breaker.gate(0), Gate::Shut);
        breaker.reached();
        breaker
    }

    fn paused(answer: &Answer) -> Breaker {
        let mut breaker = well();
        for n in 0..RUN {
            assert_eq!(breaker.gate(0), Gate::Open);
            breaker.observe(&key(n), &Tries::default(), answer, 0);
        }
        breaker
    }

    /// The fresh and the held probes made in `seconds`, if all meet `answer`.
    fn probes(answer: &Answer, seconds: Time) -> (usize, usize) {
        let mut breaker = paused(answer);
        let mut counts = (0, 0);
        for now in (0..seconds * SECOND).step_by(10_000) {
            while let Gate::Probe { fresh, .. } = breaker.gate(now) {
                *(if fresh { &mut counts.0 } else { &mut counts.1 }) += 1;
                breaker.request_started();
                assert_eq!(
                    breaker.observe(&key(0), &Tries::default(), answer, now),
                    Cost::Nothing
                );
            }
        }
        counts
    }

    #[test]
    fn one_message_alone_never_pauses() {
        let mut breaker = well();
        for _ in 0..100 {
            assert_eq!(
                breaker.observe(&key(1), &Tries::default(), &failed(), 0),
                Cost::Attempt
            );
        }
        assert!(breaker.is_well());
    }

    #[test]
    fn an_outage_gets_few_probes_from_both_sources() {
        let (fresh, held) = probes(&unwell(None), 60);
        assert!(
            fresh + held < 25 && fresh.abs_diff(held) <= 1,
            "{fresh} {held}"
        );
    }

    #[test]
    fn a_long_run_of_failing_messages_is_worked_through() {
        assert!(probes(&failed(), 5).0 < 25);
        assert!(probes(&failed(), 12).0 > 2048);
        assert!(probes(&failed(), 72).0 - probes(&failed(), 12).0 < 60 * 60);
    }

    #[test]
    fn good_messages_among_the_failing_do_not_start_the_widening_over() {
        let (mut breaker, mut probes) = (paused(&failed()), 0);
        for now in (0..15 * SECOND).step_by(10_000) {
            while breaker.gate(now) != Gate::Shut {
                probes += 1;
                let answer = if probes % 300 == 0 {
                    Answer::Accepted
                } else {
                    failed()
                };
                breaker.request_started();
                breaker.observe(&key(probes), &Tries::default(), &answer, now);
            }
        }
        assert!(probes > 1200, "{probes}");
    }

    #[test]
    fn a_stray_500_in_an_outage_lets_few_probes_out() {
        for stray in 0..30 {
            let (mut breaker, mut probes) = (paused(&unwell(None)), 0);
            for now in (0..120 * SECOND).step_by(50_000) {
                while breaker.gate(now) != Gate::Shut {
                    let answer = if probes == stray {
                        failed()
                    } else {
                        unwell(None)
                    };
                    breaker.request_started();
                    breaker.observe(&key(0), &Tries::default(), &answer, now);
                    probes += 1;
                }
            }
            assert!(
                probes < 40,
                "{probes} probes, with a 500 for number {stray}"
            );
        }
    }

    #[test]
    fn a_pause_honours_retry_after_and_ends_with_an_acceptance() {
        let mut breaker = paused(&unwell(Some(Duration::from_secs(30))));
        assert_eq!(breaker.gate(29 * SECOND), Gate::Shut);
        assert_eq!(
            breaker.gate(30 * SECOND),
            Gate::Probe {
                width: 1,
                fresh: true,
                held: false
            }
        );
        breaker.observe(&key(9), &Tries::default(), &Answer::Accepted, 30 * SECOND);
        assert_eq!(breaker.gate(30 * SECOND), Gate::Open);
    }

    #[test]
    fn a_pause_is_an_hour_at_most_whatever_the_service_asks() {
        let breaker = paused(&unwell(Some(Duration::MAX)));
        assert_eq!(breaker.next_change(0), Some(3600 * SECOND));
    }

    #[test]
    fn a_message_that_is_unwell_while_others_succeed_comes_to_spend_attempts() {
        let mut breaker = well();
        let mut tries = Tries::default();
        let costs = [1, 3, 5, 7].map(|now| {
            let cost = breaker.observe(&key(0), &tries, &unwell(None), now);
            breaker.observe(&key(1), &Tries::default(), &Answer::Accepted, now + 1);
            tries.strikes += u32::from(cost == Cost::Strike);
            (tries.last_at, tries.failure) = (now, Some((Reason::Unwell, Reply::default())));
            cost
        });
        assert_eq!(
            costs,
            [Cost::Nothing, Cost::Strike, Cost::Strike, Cost::Attempt]
        );
    }
}
