//! The deliveries of one channel that the broker has not heard back about, and the fewest frames
//! that settle some of them.

use std::collections::BTreeMap;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Ack,
    Requeue,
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

/// Keyed by the relay's own numbers, which rise with the broker's tags.
#[derive(Debug, Default)]
pub(super) struct Unsettled {
    open: BTreeMap<u64, Slot>,
    decided: Vec<(Slot, Verdict)>,
}

impl Unsettled {
    pub(super) fn add(&mut self, number: u64, slot: Slot) {
        self.open.insert(number, slot);
    }

    /// `None` if it is unknown or decided already: to settle it again would close the channel.
    pub(super) fn decide(&mut self, number: u64, verdict: Verdict) -> Option<Slot> {
        let slot = self.open.remove(&number)?;
        self.decided.push((slot, verdict));
        Some(slot)
    }

    pub(super) fn requeue_the_rest(&mut self) {
        let rest = std::mem::take(&mut self.open).into_values();
        let rest = rest.map(|slot| (slot, Verdict::Requeue));
        self.decided.extend(rest);
    }

    pub(super) fn is_empty(&self) -> bool {
        self.open.is_empty() && self.decided.is_empty()
    }

    pub(super) fn decided(&self) -> impl ExactSizeIterator<Item = &Slot> {
        self.decided.iter().map(|(slot, _)| slot)
    }

    /// Sends what is decided, in the order of tags: one frame for each run of like verdicts before
    /// the first open delivery, and one for each delivery after it.
    pub(super) fn flush(&mut self, mut send: impl FnMut(Settlement)) {
        let first_open = self.open.values().next().map_or(u64::MAX, |slot| slot.tag);
        self.decided.sort_unstable_by_key(|(slot, _)| slot.tag);
        let runs = self
            .decided
            .chunk_by(|(_, former), (slot, verdict)| former == verdict && slot.tag < first_open);
        for run in runs {
            let (slot, verdict) = run[run.len() - 1];
            send(Settlement {
                verdict,
                tag: slot.tag,
                multiple: run.len() > 1,
            });
        }
        self.decided.clear();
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
                unsettled.decide(number, Verdict::Ack);
            }
            let mut frames = Vec::new();
            unsettled.flush(|frame| frames.push((frame.tag, frame.multiple)));
            frames
        };
        assert_eq!(ack(&[6, 2, 1, 5, 3]), [(3, true), (5, false), (6, false)]);
        assert_eq!(ack(&[5, 9]), []);
        assert_eq!(ack(&[7, 4]), [(7, true)]);
    }

    #[test]
    fn a_broker_hears_each_verdict_once_whatever_the_order() {
        for seed in 0..300 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut unsettled = delivered(30);
            let (mut meant, mut heard) = (BTreeMap::new(), BTreeMap::new());
            while !unsettled.is_empty() {
                for _ in 0..random.u8(..12) {
                    let number = random.u64(1..=30);
                    let verdict = [Verdict::Ack, Verdict::Requeue][random.usize(..5) / 4];
                    unsettled.decide(number, verdict);
                    meant.entry(number).or_insert(verdict);
                }
                unsettled.flush(|frame| {
                    assert!(!heard.contains_key(&frame.tag), "seed {seed}");
                    for tag in if frame.multiple { 1 } else { frame.tag }..=frame.tag {
                        heard.entry(tag).or_insert(frame.verdict);
                    }
                });
                assert_eq!(heard, meant, "seed {seed}");
            }
        }
    }
}
