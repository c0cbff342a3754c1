//! Sending messages on to a queue.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;
use std::{fmt, io};

use futures_util::FutureExt;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::protocol::AMQPSoftError;
use lapin::{Channel, Confirmation};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout, timeout_at};

use super::frames::{self, Content};
use super::link::{Link, Recipient, Role, refusal};
use super::{Cluster, check_name, content, topology};
use crate::message::{Envelope, Properties};
use crate::rules::{Answer, Reply};

/// `CC` and `BCC` would route the copy to further queues. The broker writes the others, and they
/// count what happened in the former queue.
const DROPPED_HEADERS: [&str; 6] = [
    "CC",
    "BCC",
    "x-delivery-count",
    "x-acquired-count",
    "x-death",
    "x-stream-offset",
];
const DROPPED_PREFIXES: [&str; 2] = ["x-first-death-", "x-last-death-"];
const PERSISTENT: u8 = 2;
const NO_CONNECTION: &str = "no connection to the broker in time";

/// Has a connection of its own, since a broker that is short of resources blocks those that
/// publish. Connects on first use, and again after an error.
pub struct Publisher {
    cluster: Cluster,
    queue: String,
    deadline: Duration,
    /// Fair, so it keeps the order of calls.
    held: Mutex<Held>,
    returns: Arc<Returns>,
    loses_keys: AtomicBool,
}

#[derive(Default)]
struct Held {
    link: Option<Arc<Link>>,
    line: Option<Arc<Line>>,
}

/// A way to the queue.
struct Line {
    channel: Channel,
    link: Arc<Link>,
    /// `None` where the broker allows none.
    funnel: Option<String>,
    /// How many there had been when it was opened. One more, and the queue or its binding is gone.
    returns: u64,
}

/// How many messages have come back.
#[derive(Default)]
struct Returns(AtomicU64);

impl Publisher {
    /// `queue` has passed [`check_name`]. Each call answers within `deadline`.
    pub fn new(cluster: Cluster, queue: &str, deadline: Duration) -> Self {
        Self {
            cluster,
            queue: queue.to_owned(),
            deadline,
            held: Mutex::default(),
            returns: Arc::default(),
            loses_keys: AtomicBool::new(false),
        }
    }

    pub fn queue(&self) -> &str {
        &self.queue
    }

    /// Whether the broker has refused the exchange by which copies keep their routing keys.
    pub fn loses_keys(&self) -> bool {
        self.loses_keys.load(Ordering::Relaxed)
    }

    /// Accepted once the broker has confirmed it. Many calls may be in flight, and their messages
    /// reach the queue in the order in which the calls were first polled.
    pub async fn publish(&self, envelope: &Envelope) -> Answer {
        let (queue, deadline) = (self.queue(), Instant::now() + self.deadline);
        let missing = || Answer::Failed(Reply::cause(format!("queue {queue:?} does not exist")));
        let connecting = async {
            let mut turn = self.held.lock().await;
            self.connect(&mut turn).await.map(|line| (turn, line))
        };
        let (turn, line) = match timeout_at(deadline, connecting).await {
            Ok(Ok((turn, Some(line)))) => (turn, line),
            Ok(Ok((_, None))) => return missing(),
            Ok(Err(cause)) => return Answer::Unreachable(Reply::cause(cause)),
            Err(_) => return Answer::Unreachable(Reply::cause(NO_CONNECTION)),
        };
        let frame_max = line.link.connection.configuration().frame_max() as usize;
        let fits = |encoded: &Vec<u8>| encoded.len() + frames::HEADER_OVERHEAD <= frame_max;
        let Some(properties) = properties(envelope).filter(fits) else {
            return Answer::Rejected(Reply::cause("the properties are too large for the broker"));
        };

        let returns = self.returns.count();
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let mut confirming = pin!(async {
            let (body, properties) = (&envelope.body, frames::wrap(properties));
            let (exchange, key) = match &line.funnel {
                Some(funnel) => (funnel.as_str(), routing_key(envelope).unwrap_or(queue)),
                None => ("", queue),
            };
            let channel = &line.channel;
            let writing =
                channel.basic_publish(exchange.into(), key.into(), options, body, properties);
            writing.await?.await
        });
        // The first poll queues the frames, which is all that needs the turn.
        let early = confirming.as_mut().now_or_never();
        drop(turn);
        let confirmed = match early {
            Some(confirmed) => Ok(confirmed),
            None => timeout_at(deadline, confirming).await,
        };

        match confirmed {
            // A return comes before its confirm but does not say whose it is, so it fails all
            // that were in flight.
            Ok(Ok(Confirmation::Ack(_))) if self.returns.count() == returns => Answer::Accepted,
            Ok(Ok(Confirmation::Ack(_))) => missing(),
            Ok(Ok(_)) => Answer::Unwell {
                reply: Reply::cause(format!("queue {queue:?} is full or cannot take messages")),
                retry_after: None,
            },
            Ok(Err(error)) => line.answer(&error, envelope),
            Err(_) => Answer::Unanswered(Reply::cause("the broker did not confirm in time")),
        }
    }

    /// Whether there is a connection that takes messages, found out without sending one.
    pub async fn reachable(&self) -> Result<(), String> {
        let connecting = async { self.connect(&mut *self.held.lock().await).await };
        let connected = timeout(self.deadline, connecting).await;
        connected.map_err(|_| NO_CONNECTION)?.map(drop)
    }

    /// Ends the connection in good order, which spares the broker's log a warning.
    pub async fn close(&self) {
        let closing = async {
            if let Some(link) = self.held.lock().await.link.take() {
                let _ = link.connection.close(200, "stopped".into()).await;
            }
        };
        let _ = timeout(Duration::from_secs(1), closing).await;
    }

    /// `None` if the queue does not exist.
    async fn connect(&self, held: &mut Held) -> Result<Option<Arc<Line>>, String> {
        let link = match held.link.take().filter(|link| link.is_open()) {
            Some(link) => link,
            None => Link::open(&self.cluster, Role::Publisher, self.returns.clone())
                .await?
                .into(),
        };
        let link = held.link.insert(link);
        if link.connection.status().blocked() {
            return Err("the broker is short of memory or disk, and blocks publishers".to_owned());
        }
        held.line.take_if(|line| {
            let open = Arc::ptr_eq(&line.link, link) && line.channel.status().connected();
            !open || line.returns != self.returns.count()
        });
        if held.line.is_none() {
            let line = self.open(link).await.map_err(|error| link.cause(&error))?;
            held.line = line.map(Arc::new);
        }
        Ok(held.line.clone())
    }

    async fn open(&self, link: &Arc<Link>) -> lapin::Result<Option<Line>> {
        let returns = self.returns.count();
        let funnel = topology::funnel(link, &self.queue).await;
        if let Err(error) = &funnel {
            match refusal(error) {
                None => return Err(error.clone()),
                Some((AMQPSoftError::NOTFOUND, _)) => return Ok(None),
                Some(_) if self.loses_keys.swap(true, Ordering::Relaxed) => {}
                Some(_) => tracing::warn!(
                    "copies get the queue's name as their routing key: {}",
                    link.cause(error)
                ),
            }
        }
        let channel = link.connection.create_channel().await?;
        let options = ConfirmSelectOptions::default();
        channel.confirm_select(options).await?;
        Ok(Some(Line {
            channel,
            link: link.clone(),
            funnel: funnel.ok(),
            returns,
        }))
    }
}

impl Line {
    /// What the end of the channel means for one of the messages that were in flight on it.
    fn answer(&self, error: &lapin::Error, envelope: &Envelope) -> Answer {
        let reply = Reply::cause(self.link.cause(error));
        let too_large = format!("message size {} is larger", envelope.body.len());
        match refusal(error) {
            Some((_, words)) if words.contains(&too_large) => Answer::Rejected(reply),
            Some((AMQPSoftError::ACCESSREFUSED, _)) => Answer::Unwell {
                reply,
                retry_after: None,
            },
            _ => Answer::Unanswered(reply),
        }
    }
}

impl fmt::Debug for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Publisher").field(&self.cluster).finish()
    }
}

impl Returns {
    fn count(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

impl Recipient for Returns {
    fn receive(&self, _: Content) -> io::Result<()> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(())
    }
}

/// Unless lapin cannot write it.
fn routing_key(envelope: &Envelope) -> Option<&str> {
    let key = str::from_utf8(&envelope.routing_key).ok()?;
    (key.is_empty() || check_name(key).is_ok()).then_some(key)
}

/// The properties of the copy, encoded. The broker refuses another user's `user_id`, and would
/// count an `expiration` anew.
fn properties(envelope: &Envelope) -> Option<Vec<u8>> {
    let properties = Properties {
        delivery_mode: Some(PERSISTENT),
        user_id: None,
        expiration: None,
        ..envelope.properties.clone()
    };
    let dropped = |name: &[u8]| {
        DROPPED_HEADERS.iter().any(|other| name == other.as_bytes())
            || (DROPPED_PREFIXES.iter()).any(|prefix| name.starts_with(prefix.as_bytes()))
    };
    let kept = envelope.headers.iter().filter(|(name, _)| !dropped(name));
    content::encode(&properties, &kept.cloned().collect::<Vec<_>>())
}
