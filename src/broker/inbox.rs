//! What the intake's handle, its task and the socket's reader share.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use futures_util::FutureExt;
use lapin::Channel;
use lapin::options::{BasicAckOptions, BasicNackOptions};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::feed::Feed;
use super::frames::Content;
use super::link::Recipient;
use super::turn::{Turn, TurnState};
use super::unsettled::{Flush, Settlement, Verdict};
use super::{Delivery, Event, Settings, Tag, content};
use crate::message::{Envelope, Value};

/// The socket is not read while unsettled deliveries take this many bytes.
const MAX_BYTES: usize = 64 << 20;

pub(super) struct Inbox(Mutex<State>);

pub(super) struct State {
    pub(super) queues: Vec<Queue>,
    events: VecDeque<Event>,
    event_waker: Option<Waker>,
    reader_waker: Option<Waker>,
    epoch: u32,
    /// Deliveries of this epoch.
    delivered: u64,
    bytes: usize,
    window: u16,
    /// Whether anything of this epoch was settled.
    settled: bool,
    /// Set after a connection that settled nothing. Each such connection counts against the
    /// delivery limit of all that it was given, so the next is given as little as possible.
    probation: bool,
    closing: bool,
    /// Why the connection is to be cut. Its deliveries count as lost already.
    cut: Option<&'static str>,
    heartbeat_timeout: Duration,
    obstacle: Option<String>,
}

pub(super) struct Queue {
    name: Bytes,
    pub(super) feed: Feed,
    pub(super) channel: Option<Channel>,
    /// The channel is about to be closed, which returns what it still delivers.
    pub(super) sealed: bool,
    /// `None` unless replicas take turns.
    pub(super) turn: Option<TurnState>,
    /// Rung when [`Feed::step`] may have something new to say.
    pub(super) bell: Arc<Notify>,
    /// `None` until the queue has been tried on this connection.
    obstacle: Option<Option<String>>,
}

impl Inbox {
    pub(super) fn new(settings: &Settings) -> Self {
        let queue = |name: &String| Queue {
            name: name.clone().into(),
            feed: Feed::new(settings.alone || settings.takes_turns, Instant::now()),
            channel: None,
            sealed: false,
            turn: settings.takes_turns.then(|| TurnState::new(Instant::now())),
            bell: Arc::default(),
            obstacle: None,
        };
        let obstacle = Some("connecting to the broker".to_owned());
        Self(Mutex::new(State {
            queues: settings.queues.iter().map(queue).collect(),
            events: [Event::Obstacle(obstacle.clone())].into(),
            event_waker: None,
            reader_waker: None,
            epoch: 0,
            delivered: 0,
            bytes: 0,
            window: 0,
            settled: false,
            probation: false,
            closing: false,
            cut: None,
            heartbeat_timeout: settings.cluster.heartbeat_timeout(),
            obstacle,
        }))
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }
}

impl Recipient for Inbox {
    fn receive(&self, content: Content) -> io::Result<()> {
        let received = self.lock().receive(content);
        received.ok_or_else(|| io::Error::other("a delivery that nothing asked for"))
    }

    fn poll_room(&self, cx: &mut Context<'_>) -> Poll<()> {
        let mut state = self.lock();
        if !state.is_full() {
            return Poll::Ready(());
        }
        state.reader_waker = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl State {
    pub(super) fn poll_event(&mut self, cx: &mut Context<'_>) -> Poll<Event> {
        if let Some(event) = self.events.pop_front() {
            return Poll::Ready(event);
        }
        self.event_waker = Some(cx.waker().clone());
        Poll::Pending
    }

    fn push(&mut self, event: Event) {
        self.events.push_back(event);
        wake(&mut self.event_waker);
    }

    fn receive(&mut self, content: Content) -> Option<()> {
        let count = self.queues.len() as u64;
        let (index, queue) = (0..).zip(&mut self.queues).find(|(_, queue)| {
            let channel = queue.channel.as_ref();
            channel.is_some_and(|channel| channel.id() == content.channel)
        })?;
        let encoded = content.body.len() + content.properties.len();
        let (deliver, mut envelope) = content::delivery(content)?;
        let size = encoded + content::footprint(&envelope.headers);
        envelope.queue = queue.name.clone();
        self.delivered += 1;
        let number = self.delivered * count + index;
        let received = Instant::now();
        let feed = &mut queue.feed;
        feed.deliver(number, &deliver.consumer, deliver.tag, size, received);
        if feed.holds_back() {
            queue.bell.notify_one();
        }
        if !self.closing && !queue.sealed {
            self.bytes += size;
            let epoch = self.epoch;
            self.push(Event::Delivery(Delivery {
                tag: Tag { epoch, number },
                redelivered: deliver.redelivered,
                returns: returns(&envelope)
                    .filter(|_| deliver.redelivered)
                    .unwrap_or(0),
                received,
                envelope,
            }));
        }
        Some(())
    }

    pub(super) fn settle(&mut self, tags: &[Tag], verdict: Verdict) {
        let (count, now) = (self.queues.len() as u64, Instant::now());
        for tag in tags.iter().filter(|tag| tag.epoch == self.epoch) {
            let queue = &mut self.queues[(tag.number % count) as usize];
            if let Some(size) = queue.feed.decide(tag.number, verdict, now) {
                self.bytes -= size;
                self.settled = true;
            }
        }
        if self.probation && self.settled {
            self.probation = false;
            self.ring();
        }
        for queue in &mut self.queues {
            if queue.feed.holds_back() || queue.flush(Flush::Due) {
                queue.bell.notify_one();
            }
        }
        if !self.is_full() {
            wake(&mut self.reader_waker);
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.bytes >= MAX_BYTES && !self.closing
    }

    pub(super) fn set_window(&mut self, window: u16) {
        if self.window != window {
            self.window = window;
            self.ring();
        }
    }

    pub(super) fn prefetch(&self) -> u16 {
        match self.probation {
            true => self.window.min(1),
            false => self.window,
        }
    }

    fn ring(&mut self) {
        let prefetch = self.prefetch();
        for queue in &mut self.queues {
            queue.want(prefetch);
            queue.bell.notify_one();
        }
    }

    pub(super) fn set_turns(&mut self, turns: &[Option<Turn>]) {
        // First, as a renewal does not undo a lapse.
        self.cut_for(Instant::now());
        let states = self.queues.iter_mut().filter_map(|it| it.turn.as_mut());
        states.zip(turns).for_each(|(state, turn)| state.set(*turn));
        self.ring();
    }

    pub(super) fn cut(&mut self, why: &'static str) {
        if self.delivered > 0 {
            self.cut.get_or_insert(why);
        }
    }

    /// Why the connection must be cut, if it must.
    pub(super) fn cut_for(&mut self, now: Instant) -> Option<&'static str> {
        let mut turns = self.queues.iter().filter_map(|it| it.turn.as_ref());
        if turns.any(|turn| turn.has_lapsed(now)) {
            self.cut.get_or_insert("its turn was not renewed in time");
        }
        self.cut
    }

    pub(super) fn first_live_epoch(&mut self, now: Instant) -> u32 {
        let cut = self.cut_for(now).is_some();
        self.epoch.wrapping_add(cut.into())
    }

    pub(super) fn is_connected(&self) -> bool {
        self.queues.iter().any(|queue| queue.obstacle.is_some())
    }

    /// From now on deliveries are dropped as they come, to be returned.
    pub(super) fn close(&mut self) {
        self.closing = true;
        wake(&mut self.reader_waker);
        self.ring();
    }

    pub(super) fn is_closing(&self) -> bool {
        self.closing
    }

    /// The connection has ended.
    pub(super) fn lose(&mut self) {
        self.events
            .retain(|event| !matches!(event, Event::Delivery(_)));
        if self.delivered > 0 {
            self.probation = !self.settled;
            self.push(Event::Lost { epoch: self.epoch });
        }
        self.epoch = self.epoch.wrapping_add(1);
        (self.delivered, self.bytes, self.settled) = (0, 0, false);
        self.cut = None;
        for queue in &mut self.queues {
            if let Some(turn) = &mut queue.turn {
                turn.lose(Instant::now() + self.heartbeat_timeout);
            }
            queue.forget_channel();
            queue.obstacle = None;
        }
    }

    /// Something keeps the relay from all queues.
    pub(super) fn obstruct(&mut self, obstacle: String) {
        if self.obstacle.as_ref() != Some(&obstacle) {
            tracing::warn!("{obstacle}");
            self.announce(Some(obstacle));
        }
    }

    /// What keeps the relay from one queue, if anything.
    pub(super) fn report(&mut self, index: usize, obstacle: Option<String>) {
        let queue = &mut self.queues[index];
        let former = queue.obstacle.replace(obstacle.clone());
        match (&obstacle, former) {
            (_, Some(former)) if former == obstacle => return,
            (Some(obstacle), _) => tracing::warn!("{obstacle}"),
            (None, _) => tracing::info!(queue = ?queue.name(), "found the queue"),
        }
        let all = self.queues.iter().map(|queue| queue.obstacle.clone());
        if let Some(all) = all.collect::<Option<Vec<_>>>() {
            let all = all.into_iter().flatten();
            self.announce(all.reduce(|former, next| format!("{former}; {next}")));
        }
    }

    fn announce(&mut self, obstacle: Option<String>) {
        // Only the last is of use to a relay that has not been looking.
        self.events
            .retain(|event| !matches!(event, Event::Obstacle(_)));
        self.obstacle.clone_from(&obstacle);
        self.push(Event::Obstacle(obstacle));
    }
}

impl Queue {
    fn name(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.name)
    }

    /// Out of turn, the prefetch is 0.
    pub(super) fn want(&mut self, prefetch: u16) {
        let may = (self.turn.as_ref()).is_none_or(|turn| turn.may_consume(Instant::now()));
        self.feed.want(if may { prefetch } else { 0 });
    }

    /// Says whether some settlements still wait.
    pub(super) fn flush(&mut self, which: Flush) -> bool {
        let Some(channel) = &self.channel else {
            return false;
        };
        self.feed
            .flush(which, Instant::now(), |frame| send(channel, frame))
    }

    pub(super) fn forget_channel(&mut self) {
        (self.channel, self.sealed) = (None, false);
        self.feed.reset(Instant::now());
    }
}

/// lapin queues a frame when its future is first polled, and the rest is only a wait for the
/// write. A channel that has closed is noticed by its task.
fn send(channel: &Channel, frame: Settlement) {
    let Settlement { tag, multiple, .. } = frame;
    let requeue = true;
    let _ = match frame.verdict {
        Verdict::Ack => {
            let options = BasicAckOptions { multiple };
            channel.basic_ack(tag, options).now_or_never()
        }
        Verdict::Requeue => {
            let options = BasicNackOptions { multiple, requeue };
            channel.basic_nack(tag, options).now_or_never()
        }
    };
}

fn returns(envelope: &Envelope) -> Option<u32> {
    match envelope.header("x-delivery-count")? {
        Value::I64(count) => (*count).try_into().ok(),
        _ => None,
    }
}

fn wake(waker: &mut Option<Waker>) {
    if let Some(waker) = waker.take() {
        waker.wake();
    }
}
