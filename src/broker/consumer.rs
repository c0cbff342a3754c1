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

use super::feed::{QUIET, Step};
use super::inbox::{Inbox, Queue};
use super::link::{Link, refusal};
use super::session::{DEADLINE, LOOK_AGAIN};
use super::unsettled::Flush;
use super::{Settings, topology};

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
        }
    }

    /// Ends well when the intake is closed. An error ends the connection.
    pub(super) async fn run(mut self) -> Result<(), String> {
        while !self.inbox.lock().is_closing() {
            let Err(error) = self.consume().await else {
                break;
            };
            // Deliveries are taken back by the epoch, so those of this channel cannot go alone.
            let settled = self.queue(|queue| queue.feed.is_settled());
            if !settled || !self.link.is_open() || error.is_io_error() {
                return Err(self.link.cause(&error));
            }
            (self.subscription, self.auto_delete) = (None, None);
            self.queue(Queue::forget_channel);
            let obstacle = self.obstacle(&error);
            self.inbox.lock().report(self.index, Some(obstacle));
            let again = Instant::now() + LOOK_AGAIN;
            while !self.inbox.lock().is_closing()
                && timeout_at(again.into(), self.bell.notified()).await.is_ok()
            {}
        }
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
        let channel = self.ask(preparing).await?;
        self.queue(|queue| queue.channel = Some(channel.clone()));
        while let Some(step) = self.next_step() {
            match step {
                Step::Wait(until) => {
                    self.inbox.lock().report(self.index, None);
                    self.wait(&channel, until).await?;
                }
                Step::Release => _ = self.queue(|queue| queue.flush(Flush::All)),
                Step::Look => self.look(&channel).await?,
                Step::Replace => self.replace(&channel, step).await?,
            }
        }
        self.close(&channel).await
    }

    /// `None` when the intake is closing.
    fn next_step(&self) -> Option<Step> {
        let mut state = self.inbox.lock();
        let prefetch = (!state.is_closing()).then(|| state.prefetch().max(self.least()))?;
        let queue = &mut state.queues[self.index];
        queue.feed.want(prefetch);
        if !queue.feed.holds_back() {
            queue.flush(Flush::Due);
        }
        Some(queue.feed.step(Instant::now()))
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
        let ready = self.ask(topology::ready(channel, self.name)).await?;
        match self.queue(|queue| queue.feed.is_idle(asked, ready)) {
            true => self.replace(channel, Step::Look).await,
            false => {
                let _ = timeout(QUIET, self.bell.notified()).await;
                Ok(())
            }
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
        let begun = self.queue(|queue| {
            let now = Instant::now();
            queue.feed.want(queue.feed.wanted().max(self.least()));
            let stands = queue.feed.step(now) == decided && !self.must_learn(queue);
            stands.then(|| queue.feed.begin_replace(now))
        });
        let Some(next) = begun else {
            return Ok(());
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
        self.unsubscribe(channel).await?;
        // A close puts the rest back in place, and counts against their delivery limit. From 4.3
        // a nack does only the first. Before, it counts too, and may put them last.
        if self.link.version() >= Some((4, 3)) {
            self.queue(|queue| {
                queue.feed.requeue_the_rest(Instant::now());
                queue.flush(Flush::All);
            });
        }
        let sent = self.queue(|queue| queue.feed.last_sent());
        if sent.is_some_and(|sent| sent.elapsed() < LINGER) {
            topology::ready(channel, self.name).await?;
            sleep(LINGER).await;
        }
        channel.close(200, "stopped".into()).await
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

    fn queue<T>(&self, act: impl FnOnce(&mut Queue) -> T) -> T {
        act(&mut self.inbox.lock().queues[self.index])
    }
}
