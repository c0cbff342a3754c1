//! The deliveries of one channel that the broker has not heard back about, and the fewest frames
//! that settle some of them.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

/// RabbitMQ finds a single frame's delivery by walking through all that came before it. So in a
/// crowd, a settlement waits a moment for those before it to share its frame.
const MANY: usize = 256;
/// A few slow messages are cheap to walk past, and must not hold up the rest.
const AHEAD: usize = 16;
const STRAGGLE: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Ack,
    Requeue,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Flush {
    All,
    /// Not those that may yet share a frame.
    Due,
}

/// One `basic.ack` or `basic.nack`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Settlement {
    pub(super) verdict: Verdict,
    pub(super) tag: u64,
    /// Covers every unsettled lower tag too.
    pub(super) multiple: bool,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Slot {
    /// The broker's name for the delivery.
    pub(super) tag: u64,
    /// Which of the channel's consumers got it.
    pub(super) consumer: u32,
    pub(super) size: usize,
}

#[derive(Debug, Clone, Copy)]
struct Decided {
    slot: Slot,
    verdict: Verdict,
    /// When it goes in a frame of its own.
    due: Instant,
}

/// Keyed by the relay's own numbers, which rise with the broker's tags.
#[derive(Debug, Default)]
pub(super) struct Unsettled {
    open: BTreeMap<u64, Slot>,
    decided: Vec<Decided>,
}

impl Unsettled {
    pub(super) fn add(&mut self, number: u64, slot: Slot) {
        self.open.insert(number, slot);
    }

    /// `None` if it is unknown or decided already: to settle it again would close the channel.
    pub(super) fn decide(&mut self, number: u64, verdict: Verdict, now: Instant) -> Option<Slot> {
        let slot = self.open.remove(&number)?;
        let due = now + STRAGGLE;
        self.decided.push(Decided { slot, verdict, due });
        Some(slot)
    }

    pub(super) fn requeue_the_rest(&mut self, now: Instant) {
        while let Some((&number, _)) = self.open.first_key_value() {
            self.decide(number, Verdict::Requeue, now);
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.decided.is_empty()
    }

    pub(super) fn is_decided(&self) -> bool {
        self.open.is_empty()
    }

    /// How many are decided, and have yet to be sent.
    pub(super) fn unsent(&self) -> usize {
        self.decided.len()
    }

    /// When the first settlement that waits will wait no longer.
    pub(super) fn next_due(&self) -> Option<Instant> {
        self.decided.iter().map(|it| it.due).min()
    }

    /// Sends what is decided, in the order of tags: one frame for each run of like verdicts before
    /// the first open delivery, and one for each delivery after it. `send` is also given the
    /// deliveries that the frame settles.
    pub(super) fn flush(
        &mut self,
        which: Flush,
        now: Instant,
        mut send: impl FnMut(Settlement, &mut dyn Iterator<Item = Slot>),
    ) {
        let first_open = self.open.values().next().map_or(u64::MAX, |slot| slot.tag);
        let crowded = self.open.len() >= AHEAD && self.open.len() + self.decided.len() >= MANY;
        let all = which == Flush::All || !crowded;
        let goes = |it: &Decided| all || it.slot.tag < first_open || now >= it.due;
        let mut going = Vec::from_iter(self.decided.extract_if(.., |it| goes(it)));
        going.sort_unstable_by_key(|it| it.slot.tag);
        let shares_frame = |former: &Decided, it: &Decided| {
            former.verdict == it.verdict && it.slot.tag < first_open
        };
        for run in going.chunk_by(shares_frame) {
            let Decided { slot, verdict, .. } = run[run.len() - 1];
            let frame = Settlement {
                verdict,
                tag: slot.tag,
                multiple: run.len() > 1,
            };
            send(frame, &mut run.iter().map(|it| it.slot));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn delivered(count: u64) -> Unsettled {
        let mut unsettled = Unsettled::default();
        for tag in 1..=count {
            let (consumer, size) = (1, 0);
            let slot = Slot {
                tag,
                consumer,
                size,
            };
            unsettled.add(tag, slot);
        }
        unsettled
    }

    #[test]
    fn a_finished_prefix_is_one_frame_and_the_rest_go_singly() {
        let mut unsettled = delivered(7);
        let mut ack = |numbers: &[u64]| {
            for &number in numbers {
                unsettled.decide(number, Verdict::Ack, Instant::now());
            }
            let mut frames = Vec::new();
            unsettled.flush(Flush::Due, Instant::now(), |frame, _| {
                frames.push((frame.tag, frame.multiple))
            });
            frames
        };
        assert_eq!(ack(&[6, 2, 1, 5, 3]), [(3, true), (5, false), (6, false)]);
        assert_eq!(ack(&[5, 9]), []);
        assert_eq!(ack(&[7, 4]), [(7, true)]);
    }

    #[test]
    fn among_many_a_settlement_waits_a_moment_for_those_before_it() {
        let (mut unsettled, start) = (delivered(1000), Instant::now());
        let mut ack = |numbers: &[u64], now| {
            for &number in numbers {
                unsettled.decide(number, Verdict::Ack, now);
            }
            let mut frames = Vec::new();
            unsettled.flush(Flush::Due, now, |frame, _| {
                frames.push((frame.tag, frame.multiple))
            });
            (frames, unsettled.next_due())
        };
        let due = start + STRAGGLE;
        assert_eq!(ack(&[2, 3, 5], start), (vec![], Some(due)));
        assert_eq!(ack(&[1], start), (vec![(3, true)], Some(due)));
        assert_eq!(ack(&[], due), (vec![(5, false)], None));
    }

    #[test]
    fn a_broker_hears_each_verdict_once_whatever_the_order() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let count = [30, 400][seed as usize % 30 / 29];
            let (mut unsettled, mut now) = (delivered(count), Instant::now());
            let (mut meant, mut heard) = (BTreeMap::new(), BTreeMap::new());
            while !unsettled.is_empty() {
                now += STRAGGLE / 3;
                for _ in 0..random.u8(..12) {
                    let number = random.u64(1..=count);
                    let verdict = [Verdict::Ack, Verdict::Requeue][random.usize(..5) / 4];
                    unsettled.decide(number, verdict, now);
                    meant.entry(number).or_insert(verdict);
                }
                unsettled.flush(Flush::Due, now, |frame, _| {
                    assert!(!heard.contains_key(&frame.tag), "seed {seed}");
                    for tag in if frame.multiple { 1 } else { frame.tag }..=frame.tag {
                        heard.entry(tag).or_insert(frame.verdict);
                    }
                });
                assert!(
                    heard
                        .iter()
                        .all(|(tag, verdict)| meant.get(tag) == Some(verdict)),
                    "seed {seed}"
                );
                // Only in a crowd may any wait.
                assert!(count >= MANY as u64 || heard == meant, "seed {seed}");
            }
            assert_eq!(heard, meant, "seed {seed}");
        }
    }
}
