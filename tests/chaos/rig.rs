//! One round's queue, store, service and relays.

use std::time::{Duration, Instant};

use fastrand::Rng;
use lapin::Connection;
use lapin::types::AMQPValue;
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::checker::{Effect, Incident, Shelves};
use crate::history::{self, Fate, History, Kind};
use crate::plan::Plan;
use crate::servers::Servers;
use crate::shop::Shop;
use crate::support::{
    Database, Engine, Message, PATIENCE, Proxy, Queue, Relay, kinrelay, run, unique,
};

pub struct Rig<'a> {
    pub plan: &'a Plan,
    pub servers: &'a mut Servers,
    pub random: Rng,
    pub history: History,
    pub queue: Queue,
    pub store: Database,
    pub shop: Shop,
    pub seats: Vec<Seat>,
    /// Every relay that has run. Its index is the path of its requests.
    pub relays: Vec<Relay>,
    pub incidents: Vec<Incident>,
    /// The node that led the queue before this episode.
    pub leader: usize,
    /// What the relays did wrong that the service's record cannot show.
    pub complaints: Vec<String>,
    name: String,
    flags: &'a str,
}

/// A replica's place, with a network of its own.
pub struct Seat {
    /// An index into [`Rig::relays`].
    pub relay: Option<usize>,
    pub brokers: Vec<Proxy>,
    pub redis: Option<Proxy>,
    pub store: Option<Proxy>,
}

impl<'a> Rig<'a> {
    pub async fn new(
        plan: &'a Plan,
        servers: &'a mut Servers,
        history: History,
        flags: &'a str,
    ) -> Self {
        servers.prepare(plan).await;
        let mut queue = Queue::plan_on(servers.brokers[0].url(), plan.queue);
        if plan.queue == crate::support::QueueType::Quorum {
            // The default from RabbitMQ 4.0 on.
            queue = queue.argument("x-delivery-limit", AMQPValue::LongInt(20));
        }
        let store = match servers.databases.get(&plan.engine) {
            Some(server) => Database::create_on(plan.engine, server.url()).await,
            None => Database::create(Engine::Sqlite).await,
        };
        let mut seats = Vec::new();
        for _ in 0..plan.replicas {
            let mut seat = Seat {
                relay: None,
                brokers: Vec::new(),
                redis: None,
                store: None,
            };
            for broker in &servers.brokers {
                seat.brokers.push(Proxy::to(broker.url()).await);
            }
            if let Some(redis) = servers.redis.as_ref().filter(|_| plan.redis) {
                seat.redis = Some(Proxy::to(redis.url()).await);
            }
            if plan.engine != Engine::Sqlite {
                seat.store = Some(Proxy::to(store.url()).await);
            }
            seats.push(seat);
        }
        let queue = queue.declared().await;
        if plan.queue == crate::support::QueueType::Quorum {
            servers.save_queue_names().await;
        }
        let mut random = plan.random.clone();
        Self {
            plan,
            servers,
            history,
            queue,
            store,
            shop: Shop::open(plan.keys, random.fork()).await,
            seats,
            relays: Vec::new(),
            incidents: Vec::new(),
            leader: 0,
            complaints: Vec::new(),
            name: unique("chaos"),
            flags,
            random,
        }
    }

    /// Starts a relay in each empty seat.
    pub fn fill_seats(&mut self) {
        for seat in self.seats.iter_mut().filter(|seat| seat.relay.is_none()) {
            // With the signal ignored, a write past the limit on a file's size fails as on a full disk.
            let mut command = Command::new("sh");
            command.args(["-c", r#"trap "" XFSZ; exec "$@""#, "sh"]);
            let binary = kinrelay();
            for (name, _) in binary.as_std().get_envs() {
                command.env_remove(name);
            }
            command
                .arg(binary.as_std().get_program())
                .kill_on_drop(true);
            command.args(["run", "--queue", self.queue.name(), "--name", &self.name]);
            let path = format!("/{}", self.relays.len());
            command.args(["--to", &self.shop.service.url(&path)]);
            for broker in &seat.brokers {
                command.args(["--amqp", &broker.url()]);
            }
            if let Some(redis) = &seat.redis {
                command.args(["--redis", &redis.url()]);
            }
            let store = seat.store.as_ref().map(Proxy::url);
            command.args(["--store", store.as_deref().unwrap_or(self.store.url())]);
            let flags = [history::FLAGS, &self.plan.flags(), self.flags].join(" ");
            seat.relay = Some(self.relays.len());
            let relay = Relay::spawn(command.args(flags.split_whitespace()));
            self.relays.push(relay);
        }
    }

    /// Waits for a relay that was sent SIGTERM. Only a store that is away excuses a failure.
    pub async fn see_off(&mut self, seat: usize, asked: Instant) {
        let Some(relay) = self.seats[seat].relay.take() else {
            return;
        };
        let status = self.relays[relay].ended().await;
        if status.success() {
            return;
        }
        let away = |incident: &Incident| {
            incident.effect == Effect::StoreAway && incident.to.is_none_or(|to| to >= asked)
        };
        if status.code() == Some(1) && self.incidents.iter().any(away) {
            let crash = Incident::begin(None, Effect::Crash, vec![relay]);
            self.incidents.push(crash.ended());
        } else {
            let complaint = format!("relay {relay} ended with {status} after SIGTERM");
            self.complaints.push(complaint);
        }
    }

    pub async fn stop_all(&mut self) {
        let asked = Instant::now();
        for relay in self.seats.iter().filter_map(|seat| seat.relay) {
            self.relays[relay].terminate();
        }
        for seat in 0..self.seats.len() {
            self.see_off(seat, asked).await;
        }
    }

    /// No relay may end by itself.
    pub fn replace_the_dead(&mut self) {
        for seat in &mut self.seats {
            if let Some(relay) = seat.relay.take_if(|it| !self.relays[*it].is_running()) {
                self.complaints.push(format!("relay {relay} ended unasked"));
                let crash = Incident::begin(None, Effect::Crash, vec![relay]);
                self.incidents.push(crash.ended());
            }
        }
        self.fill_seats();
    }

    /// Publishes a plain event through whichever broker takes it, and waits for the service to have
    /// it. Says whether that happened in time.
    pub async fn probe(&mut self) -> bool {
        let (mark, message) = self.history.single(Kind::Event, Fate::Good);
        let journey = async {
            for broker in self.servers.brokers.iter().cycle() {
                let publishing = publish(broker.url(), self.queue.name(), &message);
                if let Ok(Ok(true)) = timeout(Duration::from_secs(3), publishing).await {
                    break;
                }
                sleep(Duration::from_millis(50)).await;
            }
            while !self.shop.state().events.contains(&mark) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        timeout(PATIENCE, journey).await.is_ok()
    }

    pub async fn list(&self, state: &str) -> Vec<String> {
        let mut command = kinrelay();
        command.args(["list", state, "--bodies", "--name", &self.name]);
        let output = run(command.args(["--store", self.store.url()]), "").await;
        output.success().lines().map(str::to_owned).collect()
    }

    pub async fn shelves(&self) -> Shelves {
        Shelves {
            orphans: self.list("orphans").await,
            retries: self.list("retries").await,
            dead: self.list("dead").await,
            skipped: self.list("skipped").await,
        }
    }
}

/// Says whether a queue took it.
async fn publish(url: &str, exchange: &str, message: &Message) -> lapin::Result<bool> {
    let connection = Connection::connect(url, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let options = lapin::options::BasicPublishOptions {
        mandatory: true,
        ..Default::default()
    };
    let (key, properties) = (message.key.as_str().into(), message.properties.clone());
    let sent = channel.basic_publish(exchange.into(), key, options, &message.body, properties);
    let confirmation = sent.await?.await?;
    connection.close(200, "".into()).await?;
    Ok(matches!(confirmation, lapin::Confirmation::Ack(None)))
}
