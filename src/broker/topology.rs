//! Finding out about queues, and the little that the relay declares. A refusal closes its channel,
//! so whatever may be refused gets a new one.

use lapin::options::{ExchangeDeclareOptions, QueueBindOptions, QueueDeclareOptions};
use lapin::protocol::AMQPSoftError;
use lapin::types::{AMQPValue, FieldTable};
use lapin::{Channel, ExchangeKind};

use super::link::{Link, refusal};
use super::{Settings, check_name};
use crate::message::Digest;

/// Whether the broker answers this user's passive declarations of a queue. RabbitMQ 4.2.6 and 4.3.0
/// want `configure` for them, so nothing may depend on one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Passive {
    Allowed,
    Refused,
}

/// An open channel, unless `queue` is known to be missing.
async fn find(link: &Link, queue: &str) -> lapin::Result<(Channel, Passive)> {
    let channel = link.connection.create_channel().await?;
    match ready(&channel, queue).await {
        Ok(_) => Ok((channel, Passive::Allowed)),
        Err(error) if matches!(refusal(&error), Some((AMQPSoftError::ACCESSREFUSED, _))) => {
            Ok((link.connection.create_channel().await?, Passive::Refused))
        }
        Err(error) => Err(error),
    }
}

/// A channel for `queue`, which is declared and bound as `settings` ask.
pub(super) async fn prepare(
    link: &Link,
    settings: &Settings,
    queue: &str,
) -> lapin::Result<(Channel, Passive)> {
    let missing =
        |error: &lapin::Error| matches!(refusal(error), Some((AMQPSoftError::NOTFOUND, _)));
    // Looked for first: a declaration is refused by a queue that has any other arguments.
    let (channel, passive) = match find(link, queue).await {
        Err(error) if settings.declare && missing(&error) => {
            let channel = link.connection.create_channel().await?;
            let options = QueueDeclareOptions::durable();
            let declaring = channel.queue_declare(queue.into(), options, FieldTable::default());
            declaring.await?;
            tracing::info!(?queue, "declared the queue");
            (channel, Passive::Allowed)
        }
        found => found?,
    };
    for binding in settings.bindings.iter().filter(|b| b.queue == queue) {
        let (exchange, key) = (binding.exchange.as_str(), binding.key.as_str());
        let (options, arguments) = (QueueBindOptions::default(), FieldTable::default());
        channel
            .queue_bind(
                queue.into(),
                exchange.into(),
                key.into(),
                options,
                arguments,
            )
            .await?;
    }
    Ok((channel, passive))
}

/// How many messages wait in `queue`, not counting those that consumers have.
pub(super) async fn ready(channel: &Channel, queue: &str) -> lapin::Result<u32> {
    let options = QueueDeclareOptions {
        passive: true,
        ..QueueDeclareOptions::default()
    };
    let looking = channel.queue_declare(queue.into(), options, FieldTable::default());
    Ok(looking.await?.message_count())
}

/// AMQP tells of a queue's properties only by naming the first that a declaration gets wrong.
/// Without the permission to declare the queue, the answer is no.
pub(super) async fn is_auto_delete(link: &Link, queue: &str) -> lapin::Result<bool> {
    for durable in [true, false] {
        let channel = link.connection.create_channel().await?;
        let options = QueueDeclareOptions {
            durable,
            ..QueueDeclareOptions::default()
        };
        // No queue can have this, so one that has just been deleted is not created again.
        let mut arguments = FieldTable::default();
        arguments.insert("x-expires".into(), AMQPValue::LongInt(0));
        let declaring = channel.queue_declare(queue.into(), options, arguments);
        let Err(error) = declaring.await else {
            break;
        };
        let Some((_, words)) = refusal(&error) else {
            return Err(error);
        };
        if !words.contains("inequivalent arg 'durable'") {
            return Ok(words.contains("inequivalent arg 'auto_delete'"));
        }
    }
    Ok(false)
}

pub(super) enum Claim {
    Ours,
    Taken,
    Forbidden(String),
}

/// Takes the mutex of `queue`: an exclusive queue, which lasts as long as the connection.
/// An exclusive consumer would not do, since quorum queues ignore that.
pub(super) async fn claim(link: &Link, queue: &str) -> lapin::Result<Claim> {
    let name = own_name("owner", queue);
    let options = QueueDeclareOptions {
        exclusive: true,
        ..QueueDeclareOptions::default()
    };
    let mut arguments = FieldTable::default();
    let classic = AMQPValue::LongString("classic".into());
    arguments.insert("x-queue-type".into(), classic);
    let channel = link.connection.create_channel().await?;
    let Err(error) = channel.queue_declare(name.into(), options, arguments).await else {
        return Ok(Claim::Ours);
    };
    match refusal(&error) {
        Some((AMQPSoftError::RESOURCELOCKED, _)) => Ok(Claim::Taken),
        Some(_) => Ok(Claim::Forbidden(link.cause(&error))),
        None => Err(error),
    }
}

/// Frees a mutex that is [`Claim::Ours`].
pub(super) async fn release(link: &Link, queue: &str) -> lapin::Result<()> {
    let channel = link.connection.create_channel().await?;
    let deleting = channel.queue_delete(own_name("owner", queue).into(), Default::default());
    deleting.await.map(drop)
}

/// An exchange that passes every routing key to `queue` alone, and goes when the queue goes. The
/// default exchange takes only the queue's name as a key, and consumers tell messages apart by it.
pub(super) async fn funnel(link: &Link, queue: &str) -> lapin::Result<String> {
    let (channel, _) = find(link, queue).await?;
    let exchange = own_name("to", queue);
    let (name, none) = (|| exchange.as_str().into(), FieldTable::default);
    let options = ExchangeDeclareOptions {
        auto_delete: true,
        ..ExchangeDeclareOptions::default()
    };
    let declaring = channel.exchange_declare(name(), ExchangeKind::Fanout, options, none());
    declaring.await?;
    let binding = channel.queue_bind(queue.into(), name(), "".into(), Default::default(), none());
    binding.await?;
    // There is no such binding. This asks for the right to write, as publishing will.
    let asking = channel.exchange_unbind(name(), name(), "".into(), Default::default(), none());
    asking.await?;
    Ok(exchange)
}

/// Of something that the relay declares for `queue`.
fn own_name(role: &str, queue: &str) -> String {
    let name = format!("kinrelay.{role}.{queue}");
    match check_name(&name) {
        Ok(_) => name,
        Err(_) => format!("kinrelay.{role}.{}", Digest::of(&[queue.as_bytes()])),
    }
}
