//! One queue's consumer, and when it may be replaced.
//!
//! A consumer's prefetch is fixed, so a new window takes a new consumer. A quorum queue takes back
//! whatever is on its way to a consumer when it is cancelled: that counts against the delivery
//! limit, and before RabbitMQ 4 puts the message last. Nothing is on its way to a consumer that
//! has used up its prefetch. So while the window is wrong, settlements are held back, which lets
//! a busy consumer run out. One that goes quiet instead cannot be cancelled without some risk, and
//! is kept unless the relay must pause, or must leave more to other relays.

use std::time::{Duration, Instant};

use super::unsettled::{Flush, Settlement, Slot, Unsettled, Verdict};

/// Without a delivery for this long, a consumer may have emptied its queue.
pub(super) const QUIET: Duration = Duration::from_millis(50);
/// Without one for this long it gets none, whatever the queue holds: another consumer is active.
const INACTIVE: Duration = Duration::from_secs(2);
/// The longest that settlements are held back.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Nothing to do before something changes, or the time given.
    Wait(Option<Instant>),
    /// Send what was held back, and try again with the next settlements.
    Release,
    /// Replace the consumer if the queue is empty.
    Look,
    Replace,
}

#[derive(Debug)]
struct Consumer {
    serial: u32,
    tag: String,
    prefetch: u16,
    /// Its deliveries that the broker still counts against the prefetch.
    used: usize,
}

#[derive(Debug)]
pub(super) struct Feed {
    /// No other relay shares the queue.
    alone: bool,
    consumer: Option<Consumer>,
    serial: u32,
    unsettled: Unsettled,
    wanted: u16,
    /// Between [`Feed::begin_replace`] and [`Feed::end_replace`].
    replacing: bool,
    /// When the consumer last got a delivery or was given room for one.
    active: Instant,
    holding_since: Option<Instant>,
    last_sent: Option<Instant>,
}

impl Feed {
    pub(super) fn new(alone: bool, now: Instant) -> Self {
        Self {
            alone,
            consumer: None,
            serial: 0,
            unsettled: Unsettled::default(),
            wanted: 0,
            replacing: false,
            active: now,
            holding_since: None,
            last_sent: None,
        }
    }

    /// For a new channel.
    pub(super) fn reset(&mut self, now: Instant) {
        *self = Self::new(self.alone, now);
    }

    pub(super) fn want(&mut self, prefetch: u16) {
        self.wanted = prefetch;
    }

    pub(super) fn wanted(&self) -> u16 {
        self.wanted
    }

    pub(super) fn active(&self) -> Instant {
        self.active
    }

    pub(super) fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    pub(super) fn is_decided(&self) -> bool {
        self.unsettled.is_decided()
    }

    /// Not those that are held back, which say nothing of the window that is wanted.
    pub(super) fn stragglers(&self) -> usize {
        match self.holds_back() {
            true => 0,
            false => self.unsettled.unsent(),
        }
    }

    pub(super) fn holds_back(&self) -> bool {
        let wrong = |consumer: &Consumer| consumer.prefetch != self.wanted;
        self.replacing || self.consumer.as_ref().is_some_and(wrong)
    }

    /// Whether nothing can be on its way.
    pub(super) fn has_run_out(&self) -> bool {
        let spent = |consumer: &Consumer| consumer.used >= consumer.prefetch.into();
        self.consumer.as_ref().is_none_or(spent)
    }

    pub(super) fn deliver(&mut self, number: u64, to: &[u8], tag: u64, size: usize, now: Instant) {
        let current = self.consumer.as_mut().filter(|c| c.tag.as_bytes() == to);
        let consumer = current.map_or(0, |consumer| {
            consumer.used += 1;
            consumer.serial
        });
        let slot = Slot {
            tag,
            consumer,
            size,
        };
        self.unsettled.add(number, slot);
        self.active = now;
    }

    /// The size of the delivery, unless it is unknown.
    pub(super) fn decide(&mut self, number: u64, verdict: Verdict, now: Instant) -> Option<usize> {
        self.unsettled
            .decide(number, verdict, now)
            .map(|slot| slot.size)
    }

    pub(super) fn requeue_the_rest(&mut self, now: Instant) {
        self.unsettled.requeue_the_rest(now);
    }

    /// Sends what is decided, held back or not. Says whether some is left for [`Feed::step`]'s time.
    pub(super) fn flush(
        &mut self,
        which: Flush,
        now: Instant,
        mut send: impl FnMut(Settlement),
    ) -> bool {
        self.holding_since = None;
        self.unsettled.flush(which, now, |frame, slots| {
            if let Some(consumer) = &mut self.consumer {
                let freed = slots
                    .filter(|slot| slot.consumer == consumer.serial)
                    .count();
                consumer.used -= freed;
                if freed > 0 {
                    self.active = now;
                }
            }
            self.last_sent = Some(now);
            send(frame);
        });
        self.unsettled.next_due().is_some()
    }

    pub(super) fn last_sent(&self) -> Option<Instant> {
        self.last_sent
    }

    pub(super) fn step(&mut self, now: Instant) -> Step {
        let consumer = match &self.consumer {
            None if self.wanted > 0 => return Step::Replace,
            Some(consumer) if consumer.prefetch != self.wanted => consumer,
            _ => return Step::Wait(self.unsettled.next_due()),
        };
        if self.has_run_out() {
            return Step::Replace;
        }
        let can_wait = self.wanted > consumer.prefetch || (self.alone && self.wanted > 0);
        if can_wait && self.unsettled.next_due().is_none() {
            return Step::Wait(None);
        }
        let deadline = *self.holding_since.get_or_insert(now) + PATIENCE;
        let next = deadline.min(self.active + QUIET);
        match can_wait {
            _ if now < next => Step::Wait(Some(next)),
            true => Step::Release,
            false if now >= deadline => Step::Replace,
            false => Step::Look,
        }
    }

    /// Whether the consumer is idle, the queue having said that `ready` messages wait in it.
    /// Whatever it had sent by then came before its answer. `None` if it cannot be asked.
    pub(super) fn is_idle(&self, asked: Instant, ready: Option<u32>) -> bool {
        self.active < asked && (ready == Some(0) || asked >= self.active + INACTIVE)
    }

    /// The tag and prefetch of the next consumer, if one is wanted.
    pub(super) fn begin_replace(&mut self, now: Instant) -> Option<(String, u16)> {
        self.replacing = true;
        self.serial += 1;
        self.active = now;
        self.consumer = (self.wanted > 0).then(|| Consumer {
            serial: self.serial,
            tag: format!("kinrelay-{}", self.serial),
            prefetch: self.wanted,
            used: 0,
        });
        let next = self.consumer.as_ref();
        next.map(|consumer| (consumer.tag.clone(), consumer.prefetch))
    }

    pub(super) fn end_replace(&mut self) {
        self.replacing = false;
        self.holding_since = None;
    }

    pub(super) fn cancelled_by_broker(&mut self) {
        self.consumer = None;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A consumer with a prefetch of 3 and two deliveries, the first of them acked.
    fn feed_that_wants(prefetch: u16, now: Instant) -> Feed {
        let mut feed = Feed::new(false, now);
        feed.want(3);
        assert_eq!(feed.step(now), Step::Replace);
        feed.begin_replace(now);
        feed.end_replace();
        feed.deliver(1, b"kinrelay-1", 1, 0, now);
        feed.deliver(2, b"kinrelay-1", 2, 0, now);
        assert!(!feed.holds_back());
        feed.want(prefetch);
        feed.decide(1, Verdict::Ack, now);
        assert!(feed.holds_back());
        assert_eq!(feed.step(now), Step::Wait(Some(now + QUIET)));
        feed
    }

    #[test]
    fn a_consumer_that_has_run_out_is_replaced_at_once() {
        for prefetch in [0, 1, 9] {
            let now = Instant::now();
            let mut feed = feed_that_wants(prefetch, now);
            feed.deliver(3, b"kinrelay-1", 3, 0, now);
            assert_eq!(feed.step(now), Step::Replace);
        }
    }

    #[test]
    fn what_is_held_back_is_no_straggler() {
        let mut feed = feed_that_wants(1, Instant::now());
        assert_eq!(feed.stragglers(), 0);
        feed.want(3);
        assert_eq!(feed.stragglers(), 1);
    }

    #[test]
    fn a_quiet_consumer_is_kept_if_the_window_grows() {
        let now = Instant::now();
        let mut feed = feed_that_wants(9, now);
        assert_eq!(feed.step(now + QUIET), Step::Release);
        feed.flush(Flush::All, now + QUIET, |_| ());
        assert_eq!(feed.step(now + PATIENCE), Step::Wait(None));
    }

    #[test]
    fn a_quiet_consumer_is_shrunk_only_for_other_relays() {
        let now = Instant::now();
        let mut feed = feed_that_wants(1, now);
        assert_eq!(feed.step(now + QUIET), Step::Look);
        feed.alone = true;
        assert_eq!(feed.step(now + QUIET), Step::Release);
    }

    #[test]
    fn a_quiet_consumer_is_cancelled_once_nothing_is_on_its_way() {
        let now = Instant::now();
        let mut feed = feed_that_wants(0, now);
        assert_eq!(feed.step(now + QUIET), Step::Look);
        assert!(feed.is_idle(now + QUIET, Some(0)));
        assert!(!feed.is_idle(now + QUIET, Some(1)));
        assert!(!feed.is_idle(now + QUIET, None));
        assert!(feed.is_idle(now + INACTIVE, Some(1)));
        assert!(feed.is_idle(now + INACTIVE, None));
        assert_eq!(feed.step(now + PATIENCE), Step::Replace);
        feed.deliver(3, b"kinrelay-1", 3, 0, now + QUIET * 2);
        assert!(!feed.is_idle(now + QUIET, Some(0)));
    }
}
