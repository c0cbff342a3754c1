//! The consumers that the relay is measured against. Each runs as a process of its own, on one
//! thread beside lapin's, with the relay's libraries and its number of requests in flight.

mod recipe;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::StreamExt;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, Full};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use lapin::message::Delivery;
use lapin::{Channel, Connection};
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::trial::CONCURRENCY;

const PREFETCH: u16 = 1000;

#[derive(clap::Subcommand)]
pub enum Peer {
    #[command(hide = true)]
    Peer {
        #[arg(long)]
        amqp: String,
        #[arg(long)]
        queue: String,
        #[arg(long)]
        to: SocketAddr,
        #[command(subcommand)]
        role: Role,
    },
}

#[derive(clap::Subcommand)]
pub enum Role {
    /// POSTs each message, and then acks it.
    Forward,
    /// Only acks, but POSTs the first and the last message, by which it is timed.
    Ack {
        last: u64,
    },
    Recipe {
        postgres: String,
        redis: String,
    },
}

impl Peer {
    /// Runs until it is killed.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> Result<()> {
        let Self::Peer {
            amqp,
            queue,
            to,
            role,
        } = self;
        let client = Arc::new(Client::connect(to).await?);
        let connection = Connection::connect(&amqp, Default::default()).await?;
        let channel = connection.create_channel().await?;
        match role {
            Role::Forward => {
                let post = |delivery: Delivery| {
                    let client = client.clone();
                    async move {
                        client
                            .post(delivery.routing_key.as_str(), delivery.data)
                            .await
                    }
                };
                consume(channel, &queue, post).await
            }
            Role::Ack { last } => {
                let post_ends = |delivery: Delivery| {
                    let client = [1, last]
                        .contains(&delivery.delivery_tag)
                        .then(|| client.clone());
                    async move {
                        match client {
                            Some(client) => client.post("", delivery.data).await,
                            None => Ok(()),
                        }
                    }
                };
                consume(channel, &queue, post_ends).await
            }
            Role::Recipe { postgres, redis } => {
                let recipe = Arc::new(recipe::Recipe::connect(&postgres, &redis, client).await?);
                consume(channel, &queue, |delivery| recipe.clone().handle(delivery)).await
            }
        }
    }
}

/// Acks each delivery once it is handled. Waiting for the ack to be written holds up nothing else.
async fn consume<F>(channel: Channel, queue: &str, handle: impl Fn(Delivery) -> F) -> Result<()>
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    channel.basic_qos(PREFETCH, Default::default()).await?;
    let mut consumer = channel
        .basic_consume(
            queue.into(),
            "".into(),
            Default::default(),
            Default::default(),
        )
        .await?;
    let (channel, mut tasks) = (Arc::new(channel), JoinSet::<Result<()>>::new());
    loop {
        tokio::select! {
            Some(delivery) = consumer.next() => {
                let (delivery, channel) = (delivery?, channel.clone());
                let (tag, handling) = (delivery.delivery_tag, handle(delivery));
                tasks.spawn(async move {
                    handling.await?;
                    // The delivery's own `ack` goes a longer way, through two more tasks.
                    Ok(channel.basic_ack(tag, Default::default()).await?)
                });
            }
            Some(ended) = tasks.join_next() => ended??,
            else => return Ok(()),
        }
    }
}

/// Connections that are kept open and lent in turn, without a check on the way out or back.
struct Pool<C> {
    idle: Mutex<Vec<C>>,
    turns: Semaphore,
}

impl<C> Pool<C> {
    async fn of(connect: impl AsyncFn() -> Result<C>) -> Result<Self> {
        let mut idle = Vec::new();
        for _ in 0..CONCURRENCY {
            idle.push(connect().await?);
        }
        Ok(Self {
            idle: Mutex::new(idle),
            turns: Semaphore::new(CONCURRENCY),
        })
    }

    async fn take(&self) -> Result<C> {
        self.turns.acquire().await?.forget();
        Ok(self.idle.lock().unwrap().pop().expect("a turn has one"))
    }

    fn give_back(&self, connection: C) {
        self.idle.lock().unwrap().push(connection);
        self.turns.add_permits(1);
    }
}

struct Client {
    host: HeaderValue,
    connections: Pool<SendRequest<Full<Bytes>>>,
}

impl Client {
    async fn connect(to: SocketAddr) -> Result<Self> {
        let connect = async || {
            let stream = TcpStream::connect(to).await?;
            stream.set_nodelay(true)?;
            let (sender, connection) = handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            Ok(sender)
        };
        Ok(Self {
            host: to.to_string().try_into()?,
            connections: Pool::of(connect).await?,
        })
    }

    async fn post(&self, key: &str, body: Vec<u8>) -> Result<()> {
        let mut sender = self.connections.take().await?;
        let request = Request::post("/")
            .header(HOST, &self.host)
            .header(CONTENT_TYPE, HeaderValue::from_static("application/json"))
            .header("amqp-routing-key", key)
            .body(Full::from(body))?;
        sender.ready().await?;
        let answer = sender.send_request(request).await?;
        ensure!(answer.status().is_success(), "the service refused");
        answer.collect().await?;
        self.connections.give_back(sender);
        Ok(())
    }
}
