//! Consuming one queue. Each has a channel of its own, since the broker refuses a queue by closing
//! the channel, which would return the deliveries of every other queue on it.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::Channel;
use lapin::options::{BasicCancelOptions, BasicConsumeOptions, BasicQosOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout, timeout_at};

use super::Settings;
use super::feed::{QUIET, Step};
use super::inbox::{Inbox, Queue};
use super::link::{Link, refusal};
use super::session::{DEADLINE, LOOK_AGAIN, standing_by, unguarded};
use super::topology::{self, Claim, Passive};
use super::turn::{TurnState, TurnStep};
use super::unsettled::Flush;

/// While a quorum queue is busy writing, the broker's channel keeps further acks to itself, and
/// drops them if it is closed. Nothing tells when they have gone, so they are given this long.
const LINGER: Duration = Duration::from_millis(250);

pub(super) struct Consumer<'a> {
    link: &'a Link,
    settings: &'a Settings,
    inbox: &'a Inbox,
    index: usize,
    name: &'a str,
    bell: Arc<Notify>,
    /// Yields no deliveries, only its end.
    subscription: Option<lapin::Consumer>,
    /// Found out before a cancel first leaves the queue without a consumer.
    auto_delete: Option<bool>,
    passive: Passive,
    /// What came of last asking for the queue's mutex, for a turn.
    mutex: Option<Claim>,
}

enum Next {
    Feed(Step),
    Claim,
    Close,
}

impl<'a> Consumer<'a> {
    pub(super) fn new(
        link: &'a Link,
        settings: &'a Settings,
        inbox: &'a Inbox,
        index: usize,
    ) -> Self {
        Self {
            link,
            settings,
            inbox,
            index,
            name: &settings.queues[index],
            bell: inbox.lock().queues[index].bell.clone(),
            subscription: None,
            auto_delete: None,
            passive: Passive::Refused,
            mutex: None,
        }
    }

    /// Ends well when the intake is closed. An error ends the connection.
    pub(super) async fn run(mut self) -> Result<(), String> {
        while !self.inbox.lock().is_closing() {
            let Err(error) = self.consume().await else {
                self.forget_channel().await?;
                continue;
            };
            // Deliveries are taken back by the epoch, so those of this channel cannot go alone.
            let settled = self.queue(|queue| queue.feed.is_settled());
            if !settled || !self.link.is_open() || error.is_io_error() {
                return Err(self.link.cause(&error));
            }
            self.auto_delete = None;
            self.forget_channel().await?;
            let obstacle = self.obstacle(&error);
            self.inbox.lock().report(self.index, Some(obstacle));
            let again = Instant::now() + LOOK_AGAIN;
            while !self.inbox.lock().is_closing()
                && timeout_at(again.into(), self.bell.notified()).await.is_ok()
            {}
        }
        Ok(())
    }

    /// The channel is closed, so a turn that is ending is over.
    async fn forget_channel(&mut self) -> Result<(), String> {
        self.subscription = None;
        self.queue(Queue::forget_channel);
        if self.inbox.lock().is_closing() {
            self.turn(TurnState::leave);
        } else if self.turn(|turn| turn.step(Instant::now())) == Some(TurnStep::Leave) {
            if self.mutex.take_if(|it| matches!(it, Claim::Ours)).is_some() {
                let released = self.ask(topology::release(self.link, self.name)).await;
                released.map_err(|error| self.link.cause(&error))?;
            }
            self.turn(TurnState::leave);
        }
        Ok(())
    }

    async fn claim(&mut self) -> lapin::Result<()> {
        let claim = self.ask(topology::claim(self.link, self.name)).await?;
        if let (Claim::Forbidden(cause), None, true) = (&claim, &self.mutex, self.settings.alone) {
            tracing::warn!("{}", unguarded(self.name, cause));
        }
        self.turn(|turn| turn.claimed(&claim, Instant::now()));
        self.mutex = Some(claim);
        Ok(())
    }

    fn obstacle(&self, error: &lapin::Error) -> String {
        let (name, cause) = (self.name, self.link.cause(error));
        match refusal(error) {
            Some((AMQPSoftError::NOTFOUND, _)) => format!("waiting for queue {name:?}: {cause}"),
            Some((AMQPSoftError::PRECONDITIONFAILED, words)) if words.contains("'x-priority'") => {
                format!(
                    "queue {name:?} is a stream, which redelivers nothing after a crash; \
                     use a classic or quorum queue"
                )
            }
            _ => format!("cannot consume queue {name:?}: {cause}"),
        }
    }

    async fn consume(&mut self) -> lapin::Result<()> {
        let preparing = topology::prepare(self.link, self.settings, self.name);
        let channel;
        (channel, self.passive) = self.ask(preparing).await?;
        self.queue(|queue| queue.channel = Some(channel.clone()));
        loop {
            match self.next() {
                Next::Feed(Step::Wait(until)) => {
                    let blocked = self.turn(|turn| turn.is_blocked(Instant::now()));
                    let obstacle = (blocked == Some(true)).then(|| standing_by(self.name));
                    self.inbox.lock().report(self.index, obstacle);
                    self.wait(&channel, until).await?;
                }
                Next::Feed(Step::Release) => _ = self.queue(|queue| queue.flush(Flush::All)),
                Next::Feed(Step::Look) => self.look(&channel).await?,
                Next::Feed(Step::Replace) => self.replace(&channel, Step::Replace).await?,
                Next::Claim => self.claim().await?,
                Next::Close => return self.close(&channel).await,
            }
        }
    }

    fn next(&self) -> Next {
        let (mut state, now) = (self.inbox.lock(), Instant::now());
        let (closing, prefetch) = (state.is_closing(), state.prefetch().max(self.least()));
        let queue = &mut state.queues[self.index];
        if closing || queue.sealed {
            return Next::Close;
        }
        let turn = queue.turn.as_mut().map(|turn| turn.step(now));
        queue.want(prefetch);
        if !queue.feed.holds_back() {
            queue.flush(Flush::Due);
        }
        let drained = self.subscription.is_none() && queue.feed.is_settled();
        match turn {
            Some(TurnStep::Claim) => Next::Claim,
            Some(TurnStep::Leave) if drained => Next::Close,
            Some(TurnStep::Wait(Some(until))) => Next::Feed(Step::Wait(Some(until))),
            _ => Next::Feed(queue.feed.step(now)),
        }
    }

    async fn wait(&mut self, channel: &Channel, until: Option<Instant>) -> lapin::Result<()> {
        let until = until.unwrap_or_else(|| Instant::now() + LOOK_AGAIN);
        let ended = async {
            match &mut self.subscription {
                Some(subscription) => subscription.next().await.transpose(),
                None => pending().await,
            }
        };
        tokio::select! {
            _ = timeout_at(until.into(), self.bell.notified()) => {}
            ended = ended => {
                ended?;
                tracing::warn!(queue = ?self.name, "the broker cancelled the consumer");
                self.subscription = None;
                self.queue(|queue| queue.feed.cancelled_by_broker());
                return Ok(());
            }
        }
        // Without a subscription, nothing else tells of a closed channel.
        match self.subscription.is_some() || channel.status().connected() {
            true => Ok(()),
            false => Err(lapin::ErrorKind::InvalidChannel(channel.id()).into()),
        }
    }

    async fn look(&mut self, channel: &Channel) -> lapin::Result<()> {
        if self.learn_auto_delete().await? {
            return Ok(());
        }
        let asked = Instant::now();
        let ready = self.ask(self.ready(channel)).await?;
        match self.queue(|queue| queue.feed.is_idle(asked, ready)) {
            true => self.replace(channel, Step::Look).await,
            false => {
                let _ = timeout(QUIET, self.bell.notified()).await;
                Ok(())
            }
        }
    }

    /// How many messages wait, if the user may ask. Either way the channel has caught up by then.
    async fn ready(&self, channel: &Channel) -> lapin::Result<Option<u32>> {
        match self.passive {
            Passive::Allowed => topology::ready(channel, self.name).await.map(Some),
            // This bears only on consumers to come, and each of those sets its own.
            Passive::Refused => (channel.basic_qos(1, Default::default()).await).map(|()| None),
        }
    }

    /// Whether it had to be found out just now, so that what was decided before is stale.
    async fn learn_auto_delete(&mut self) -> lapin::Result<bool> {
        let needed = self.queue(|queue| self.must_learn(queue));
        if needed {
            let found = self.ask(topology::is_auto_delete(self.link, self.name));
            self.auto_delete = Some(found.await?);
        }
        Ok(needed)
    }

    /// Whether a replacement might leave the queue without a consumer, and delete it.
    fn must_learn(&self, queue: &Queue) -> bool {
        self.auto_delete.is_none() && (queue.feed.wanted() == 0 || !queue.feed.has_run_out())
    }

    /// Does nothing unless `decided` is still the step: another thread may have moved the window.
    async fn replace(&mut self, channel: &Channel, decided: Step) -> lapin::Result<()> {
        if self.learn_auto_delete().await? {
            return Ok(());
        }
        let mut undecided = false;
        let begun = self.queue(|queue| {
            let now = Instant::now();
            queue.want(queue.feed.wanted().max(self.least()));
            let stands = queue.feed.step(now) == decided && !self.must_learn(queue);
            // A cancel may put what is on its way last in a quorum queue. A close keeps its place.
            if stands && queue.turn.is_some() && !queue.feed.has_run_out() {
                queue.sealed = queue.feed.is_decided();
                undecided = !queue.sealed;
                return None;
            }
            stands.then(|| queue.feed.begin_replace(now))
        });
        let Some(next) = begun else {
            return match undecided {
                true => self.wait(channel, None).await,
                false => Ok(()),
            };
        };
        // The new consumer would overtake whatever a quorum queue takes back from the old one.
        // But an auto-delete queue goes with its last consumer, so this may not be safe.
        if self.auto_delete == Some(false) {
            self.unsubscribe(channel).await?;
        }
        let next = match next {
            Some((tag, prefetch)) => Some(self.ask(self.subscribe(channel, tag, prefetch)).await?),
            None => None,
        };
        self.unsubscribe(channel).await?;
        self.subscription = next;
        self.queue(|queue| queue.feed.end_replace());
        Ok(())
    }

    /// The smallest prefetch that is safe for the queue.
    fn least(&self) -> u16 {
        u16::from(self.auto_delete == Some(true))
    }

    async fn subscribe(
        &self,
        channel: &Channel,
        tag: String,
        prefetch: u16,
    ) -> lapin::Result<lapin::Consumer> {
        tracing::debug!(queue = ?self.name, prefetch, "subscribing");
        let per_consumer = BasicQosOptions::default();
        channel.basic_qos(prefetch, per_consumer).await?;
        // The default priority changes nothing, but a stream refuses it, and so is told apart.
        let mut arguments = FieldTable::default();
        arguments.insert("x-priority".into(), AMQPValue::LongInt(0));
        let options = BasicConsumeOptions::default();
        channel
            .basic_consume(self.name.into(), tag.into(), options, arguments)
            .await
    }

    async fn unsubscribe(&mut self, channel: &Channel) -> lapin::Result<()> {
        let Some(subscription) = self.subscription.take() else {
            return Ok(());
        };
        let options = BasicCancelOptions::default();
        let cancelling = channel.basic_cancel(subscription.tag(), options);
        self.ask(cancelling).await
    }

    async fn close(&mut self, channel: &Channel) -> lapin::Result<()> {
        // First, in case the deadline passes before the broker answers.
        self.queue(|queue| queue.flush(Flush::All));
        if !self.settings.takes_turns {
            self.unsubscribe(channel).await?;
        }
        // A close puts the rest back in place, and counts against their delivery limit. From 4.3
        // a nack does only the first. Before, it counts too, and may put them last.
        if self.link.version() >= Some((4, 3)) && self.subscription.is_none() {
            self.queue(|queue| {
                queue.feed.requeue_the_rest(Instant::now());
                queue.flush(Flush::All);
            });
        }
        let sent = self.queue(|queue| queue.feed.last_sent());
        if sent.is_some_and(|sent| sent.elapsed() < LINGER) {
            self.ask(self.ready(channel)).await?;
            sleep(LINGER).await;
        }
        self.ask(channel.close(200, "stopped".into())).await
    }

    /// Waits for an answer. One that is stuck behind unread deliveries is not late.
    async fn ask<T>(&self, request: impl Future<Output = lapin::Result<T>>) -> lapin::Result<T> {
        let mut request = pin!(request);
        let mut since = Instant::now();
        while since.elapsed() < DEADLINE {
            tokio::select! {
                answer = &mut request => return answer,
                () = sleep(LOOK_AGAIN) => {}
            }
            let state = self.inbox.lock();
            since = match state.is_full() {
                true => Instant::now(),
                false => since.max(state.queues[self.index].feed.active()),
            };
        }
        Err(std::io::Error::from(std::io::ErrorKind::TimedOut).into())
    }

    fn turn<T>(&self, act: impl FnOnce(&mut TurnState) -> T) -> Option<T> {
        self.queue(|queue| queue.turn.as_mut().map(act))
    }

    fn queue<T>(&self, act: impl FnOnce(&mut Queue) -> T) -> T {
        act(&mut self.inbox.lock().queues[self.index])
    }
}
