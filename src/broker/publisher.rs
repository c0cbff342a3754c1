//! Sending messages on to a queue.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use bytes::Bytes;
use futures_util::FutureExt;
use lapin::options::{BasicPublishOptions, ConfirmSelectOptions};
use lapin::{Channel, Confirmation};
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, timeout, timeout_at};

use super::frames::{self, Content};
use super::link::{Link, Recipient, Role, refusal};
use super::{Cluster, check_name, content};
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

/// Has a connection of its own, since a broker that is short of resources blocks those that
/// publish. Connects on first use, and again after an error.
pub struct Publisher {
    cluster: Cluster,
    deadline: Duration,
    /// Fair, so it keeps the order of calls.
    line: tokio::sync::Mutex<Option<Arc<Line>>>,
    returns: Arc<Returns>,
}

struct Line {
    channel: Channel,
    link: Link,
}

/// How many messages have come back, for each queue.
#[derive(Default)]
struct Returns(Mutex<HashMap<Bytes, u64>>);

impl Publisher {
    /// Each call answers within `deadline`.
    pub fn new(cluster: Cluster, deadline: Duration) -> Self {
        Self {
            cluster,
            deadline,
            line: Default::default(),
            returns: Arc::default(),
        }
    }

    /// Accepted once the broker has confirmed it. Many calls may be in flight, and their messages
    /// reach the queue in the order in which the calls were first polled.
    pub async fn publish(&self, queue: &str, envelope: &Envelope) -> Answer {
        let deadline = Instant::now() + self.deadline;
        if let Err(problem) = check_name(queue) {
            return Answer::Unreachable(reply(problem));
        }
        let connecting = async {
            let mut turn = self.line.lock().await;
            self.connect(&mut turn).await.map(|line| (turn, line))
        };
        let (turn, line) = match timeout_at(deadline, connecting).await {
            Ok(Ok(connected)) => connected,
            Ok(Err(cause)) => return Answer::Unreachable(reply(cause)),
            Err(_) => return Answer::Unreachable(reply(NO_CONNECTION)),
        };
        let frame_max = line.link.connection.configuration().frame_max() as usize;
        let fits = |encoded: &Vec<u8>| encoded.len() + frames::HEADER_OVERHEAD <= frame_max;
        let Some(properties) = properties(envelope).filter(fits) else {
            return Answer::Rejected(reply("the properties are too large for the broker"));
        };

        let returns = self.returns.of(queue);
        let options = BasicPublishOptions {
            mandatory: true,
            immediate: false,
        };
        let mut confirming = pin!(async {
            let (body, properties) = (&envelope.body, frames::wrap(properties));
            let channel = &line.channel;
            let writing = channel.basic_publish("".into(), queue.into(), options, body, properties);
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
            // that were in flight to its queue.
            Ok(Ok(Confirmation::Ack(_))) if self.returns.of(queue) == returns => Answer::Accepted,
            Ok(Ok(Confirmation::Ack(_))) => {
                Answer::Failed(reply(format!("queue {queue:?} does not exist")))
            }
            Ok(Ok(_)) => Answer::Unwell {
                reply: reply(format!("queue {queue:?} is full or cannot take messages")),
                retry_after: None,
            },
            Ok(Err(error)) => line.answer(&error, envelope),
            Err(_) => Answer::Unanswered(reply("the broker did not confirm in time")),
        }
    }

    /// Whether there is a connection that takes messages, found out without sending one.
    pub async fn reachable(&self) -> Result<(), String> {
        let connecting = async { self.connect(&mut *self.line.lock().await).await };
        let connected = timeout(self.deadline, connecting).await;
        connected.map_err(|_| NO_CONNECTION)?.map(drop)
    }

    /// Ends the connection in good order, which spares the broker's log a warning.
    pub async fn close(&self) {
        let closing = async {
            if let Some(line) = self.line.lock().await.take() {
                let _ = line.link.connection.close(200, "stopped".into()).await;
            }
        };
        let _ = timeout(Duration::from_secs(1), closing).await;
    }

    async fn connect(&self, held: &mut Option<Arc<Line>>) -> Result<Arc<Line>, String> {
        let line = match held.take().filter(|line| line.channel.status().connected()) {
            Some(line) => line,
            None => Arc::new(self.open().await?),
        };
        *held = Some(line.clone());
        match line.link.connection.status().blocked() {
            true => Err("the broker is short of memory or disk, and blocks publishers".to_owned()),
            false => Ok(line),
        }
    }

    async fn open(&self) -> Result<Line, String> {
        let link = Link::open(&self.cluster, Role::Publisher, self.returns.clone()).await?;
        let opening = async {
            let channel = link.connection.create_channel().await?;
            let options = ConfirmSelectOptions::default();
            channel.confirm_select(options).await.map(|()| channel)
        };
        let channel = opening.await.map_err(|error| link.cause(&error))?;
        Ok(Line { channel, link })
    }
}

const NO_CONNECTION: &str = "no connection to the broker in time";

impl Line {
    /// What the end of the channel means for one of the messages that were in flight on it.
    fn answer(&self, error: &lapin::Error, envelope: &Envelope) -> Answer {
        let reply = reply(self.link.cause(error));
        let too_large = format!("message size {} is larger", envelope.body.len());
        match refusal(error) {
            Some((_, words)) if words.contains(&too_large) => Answer::Rejected(reply),
            Some((lapin::protocol::AMQPSoftError::ACCESSREFUSED, _)) => Answer::Unwell {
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
    fn lock(&self) -> MutexGuard<'_, HashMap<Bytes, u64>> {
        self.0.lock()
    }

    fn of(&self, queue: &str) -> u64 {
        self.lock().get(queue.as_bytes()).copied().unwrap_or(0)
    }
}

impl Recipient for Returns {
    fn receive(&self, content: Content) -> io::Result<()> {
        let queue = content::returned_key(content).ok_or(io::ErrorKind::InvalidData)?;
        // Copied, or the key would keep the whole message in memory.
        let queue = Bytes::copy_from_slice(&queue);
        *self.lock().entry(queue).or_default() += 1;
        Ok(())
    }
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

fn reply(text: impl Into<String>) -> Reply {
    Reply {
        status: None,
        text: text.into(),
    }
}
