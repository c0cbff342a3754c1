//! The relay's side of consuming.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::{Stream, stream};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::inbox::Inbox;
use super::unsettled::Verdict;
use super::{Event, Load, Settings, Tag, Turn, session};

const CLOSE_DEADLINE: Duration = Duration::from_secs(3);

/// The handle of the task that owns the connection, and makes a new one when it ends.
pub struct Intake {
    inbox: Arc<Inbox>,
    closing: CancellationToken,
    task: AbortOnDropHandle<()>,
}

impl Intake {
    /// Connects at once, but consumes nothing before [`Intake::set_window`].
    pub fn start(settings: Settings) -> Self {
        let inbox = Arc::new(Inbox::new(&settings));
        let closing = CancellationToken::new();
        let task = tokio::spawn(session::run(settings, inbox.clone(), closing.clone()));
        Self {
            inbox,
            closing,
            task: AbortOnDropHandle::new(task),
        }
    }

    /// It never ends. Only one may be polled at a time.
    pub fn events(&self) -> impl Stream<Item = Event> + Unpin + Send + use<> {
        let inbox = self.inbox.clone();
        stream::poll_fn(move |cx| inbox.lock().poll_event(cx).map(Some))
    }

    /// The prefetch of each queue. 0 cancels the consumers; what they delivered can still be settled.
    ///
    /// What the former window had room for may still arrive, and a new consumer's prefetch does
    /// not count it. An auto-delete queue keeps a prefetch of 1, as a cancel would delete it.
    /// Where the relay is alone, any change but a pause waits until the former window is used up.
    pub fn set_window(&mut self, prefetch: u16) {
        self.inbox.lock().set_window(prefetch);
    }

    /// For each queue, where replicas take turns.
    pub fn set_turns(&mut self, turns: &[Option<Turn>]) {
        self.inbox.lock().set_turns(turns);
    }

    /// Once the relay has let go of a queue: by when all its deliveries are settled or back in it.
    pub fn left(&self, queue: usize) -> Option<Instant> {
        self.inbox.lock().queues[queue].turn.as_ref()?.left()
    }

    /// Where replicas take turns, ends the connection, which returns what is unsettled.
    pub fn cut(&mut self, why: &'static str) {
        self.inbox.lock().cut(why);
    }

    /// Deliveries of earlier epochs are lost. This knows it before [`Event::Lost`] comes, as a process
    /// that was frozen past its turn must before it does anything else.
    pub fn first_live_epoch(&self, now: Instant) -> u32 {
        self.inbox.lock().first_live_epoch(now)
    }

    pub fn is_connected(&self) -> bool {
        self.inbox.lock().is_connected()
    }

    /// Acks all of `tags`, in as few frames as is safe. Tags of a lost connection are passed over.
    pub fn ack(&mut self, tags: &[Tag]) {
        self.inbox.lock().settle(tags, Verdict::Ack);
    }

    /// Returns `tags` to their queue, after a pause that was asked for before.
    pub fn nack(&mut self, tags: &[Tag]) {
        self.inbox.lock().settle(tags, Verdict::Requeue);
    }

    pub fn load(&self) -> Load {
        let state = self.inbox.lock();
        let feeds = || state.queues.iter().map(|queue| &queue.feed);
        Load {
            full: state.is_full(),
            stragglers: feeds().map(|feed| feed.stragglers()).sum(),
            undecided: !feeds().all(|feed| feed.is_decided()),
            disconnected: !state.is_connected(),
        }
    }

    /// Sends what was settled, returns the rest, and closes within a deadline. Gives each queue's
    /// [`Intake::left`], where replicas take turns.
    pub async fn close(self) -> Vec<Instant> {
        self.inbox.lock().close();
        self.closing.cancel();
        let _ = tokio::time::timeout(CLOSE_DEADLINE, self.task).await;
        let mut state = self.inbox.lock();
        state.lose();
        let turns = state.queues.iter().filter_map(|it| it.turn.as_ref());
        turns.filter_map(|turn| turn.left()).collect()
    }
}
