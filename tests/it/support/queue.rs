//! A queue for one test, behind an exchange of the same name that passes it every routing key.

use lapin::message::Delivery;
use lapin::options::{BasicGetOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, Connection, ConnectionProperties, ExchangeKind};
use tokio::sync::Mutex;

use super::wait::clean_up;
use super::{Message, PATIENCE, amqp_url, eventually, unique};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum QueueType {
    Classic,
    Quorum,
}

pub struct Queue {
    url: String,
    name: String,
    arguments: FieldTable,
    link: Mutex<Option<(Connection, Channel)>>,
}

impl Queue {
    pub async fn classic() -> Self {
        Self::plan(QueueType::Classic).declared().await
    }

    pub async fn quorum() -> Self {
        Self::plan(QueueType::Quorum).declared().await
    }

    /// A queue that has a name but does not exist until it is declared.
    pub fn plan(queue_type: QueueType) -> Self {
        Self::plan_on(&amqp_url(), queue_type)
    }

    /// The same where there is no shared broker.
    pub fn plan_on(url: &str, queue_type: QueueType) -> Self {
        let queue_type = format!("{queue_type:?}").to_lowercase();
        let queue = Self {
            url: url.to_owned(),
            name: unique("test"),
            arguments: FieldTable::default(),
            link: Mutex::default(),
        };
        queue.argument("x-queue-type", AMQPValue::LongString(queue_type.into()))
    }

    /// Plans it on another broker than the shared one.
    pub fn on(mut self, url: &str) -> Self {
        url.clone_into(&mut self.url);
        self
    }

    pub fn named(mut self, name: &str) -> Self {
        self.name = name.to_owned();
        self
    }

    pub fn argument(mut self, name: &str, value: AMQPValue) -> Self {
        self.arguments.insert(name.into(), value);
        self
    }

    pub async fn declared(self) -> Self {
        self.declare().await;
        self
    }

    pub async fn declare(&self) {
        let channel = self.channel().await;
        let durable = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        let name = || self.name().into();
        channel
            .exchange_declare(name(), ExchangeKind::Fanout, durable, FieldTable::default())
            .await
            .unwrap();
        channel
            .queue_declare(
                name(),
                QueueDeclareOptions::durable(),
                self.arguments.clone(),
            )
            .await
            .unwrap();
        channel
            .queue_bind(
                name(),
                name(),
                "".into(),
                Default::default(),
                FieldTable::default(),
            )
            .await
            .unwrap();
    }

    pub async fn delete(&self) {
        delete(&self.channel().await, &self.name).await.unwrap();
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The broker's URL.
    pub fn url(&self) -> &str {
        &self.url
    }

    pub async fn publish(&self, message: Message) {
        self.publish_all([message]).await;
    }

    /// Publishes in order, and returns once the broker has confirmed them all.
    pub async fn publish_all(&self, messages: impl IntoIterator<Item = Message>) {
        let channel = self.channel().await;
        let mut confirmations = Vec::new();
        for Message {
            key,
            body,
            properties,
        } in messages
        {
            let publishing = channel.basic_publish(
                self.name().into(),
                key.into(),
                Default::default(),
                &body,
                properties,
            );
            confirmations.push(publishing.await.unwrap());
        }
        for confirmation in confirmations {
            let answer = tokio::time::timeout(PATIENCE, confirmation).await;
            let answer = answer.expect("the broker confirms nothing").unwrap();
            assert!(answer.is_ack(), "the broker refused a message");
        }
    }

    /// Removes the first message.
    pub async fn take(&self) -> Option<Delivery> {
        let channel = self.channel().await;
        let taken = channel
            .basic_get(self.name().into(), BasicGetOptions { no_ack: true })
            .await;
        taken.unwrap().map(|message| message.delivery)
    }

    /// Messages that are ready. Those that a consumer holds unacknowledged do not count.
    pub async fn depth(&self) -> u32 {
        self.inspect().await.message_count()
    }

    /// A quorum queue goes on counting a cancelled consumer until its deliveries are settled.
    pub async fn consumers(&self) -> u32 {
        self.inspect().await.consumer_count()
    }

    pub async fn wait_for_depth(&self, depth: u32) {
        eventually(&format!("the queue holds {depth} messages"), async || {
            self.depth().await == depth
        })
        .await;
    }

    pub async fn wait_for_consumers(&self, count: u32) {
        eventually(&format!("the queue has {count} consumers"), async || {
            self.consumers().await == count
        })
        .await;
    }

    /// A channel in confirm mode, opened again if the broker has closed the last one.
    pub async fn channel(&self) -> Channel {
        let mut link = self.link.lock().await;
        link.take_if(|(_, channel)| !channel.status().connected());
        if link.is_none() {
            *link = Some(connect(&self.url).await.unwrap());
        }
        link.as_ref().unwrap().1.clone()
    }

    async fn inspect(&self) -> lapin::Queue {
        let channel = self.channel().await;
        let passive = QueueDeclareOptions::default().passive();
        channel
            .queue_declare(self.name().into(), passive, FieldTable::default())
            .await
            .unwrap()
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        clean_up(async || {
            let (connection, channel) = connect(&self.url).await?;
            delete(&channel, &self.name).await?;
            connection.close(200, "".into()).await
        });
    }
}

async fn connect(url: &str) -> lapin::Result<(Connection, Channel)> {
    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok((connection, channel))
}

async fn delete(channel: &Channel, name: &str) -> lapin::Result<()> {
    channel
        .queue_delete(name.into(), Default::default())
        .await?;
    channel
        .exchange_delete(name.into(), Default::default())
        .await
}
