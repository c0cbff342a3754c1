//! Each kind of fault: how it strikes, how long it lasts, and how it ends.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::time::{Duration, Instant};

use clap::ValueEnum;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection, SqliteConnection};

use crate::checker::{Effect, Incident};
use crate::history::{Fate, Kind};
use crate::plan::{Plan, TIMEOUT};
use crate::rig::{Rig, Seat};
use crate::shop::Mood;
use crate::support::{Engine, PATIENCE, Proxy, Server, ask_redis};

/// In the order in which those of one episode strike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Fault {
    PoisonRejected,
    PoisonUnreadable,
    PoisonFailing,
    LeaderLost,
    ServiceDown,
    ServiceUnavailable,
    ServiceSlow,
    ServiceHangs,
    ServiceResets,
    StoreRestart,
    StoreStall,
    StoreCut,
    DiskFull,
    RedisRestart,
    RedisEmptied,
    RedisStall,
    Kill,
    KillBeforeCommit,
    Terminate,
    Freeze,
    BrokerCut,
    BrokerRestart,
}

#[derive(PartialEq, Eq)]
enum Part {
    Messages,
    Service,
    Store,
    Redis,
    Relay,
    Broker,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}

/// A fault that has struck.
pub struct Blow {
    fault: Fault,
    /// The replicas that it hits, where it can hit only some.
    seats: Range<usize>,
    node: usize,
    began: Instant,
    pub until: Instant,
    incidents: Range<usize>,
    /// Holds SQLite's write lock.
    writer: Option<SqliteConnection>,
}

use Fault::*;

impl Fault {
    /// Whether they cannot be in one episode, as they work on the same thing.
    pub fn clashes(self, other: Self) -> bool {
        let stalls = |one, other: Self| one == KillBeforeCommit && other.part() == Part::Store;
        self.part() == other.part() || stalls(self, other) || stalls(other, self)
    }

    fn part(self) -> Part {
        match self {
            PoisonRejected | PoisonUnreadable | PoisonFailing => Part::Messages,
            ServiceDown | ServiceUnavailable | ServiceSlow | ServiceHangs | ServiceResets => {
                Part::Service
            }
            StoreRestart | StoreStall | StoreCut | DiskFull => Part::Store,
            RedisRestart | RedisEmptied | RedisStall => Part::Redis,
            Kill | KillBeforeCommit | Terminate | Freeze => Part::Relay,
            BrokerCut | BrokerRestart | LeaderLost => Part::Broker,
        }
    }

    pub fn suits(self, plan: &Plan) -> bool {
        match self {
            LeaderLost => plan.cluster,
            DiskFull => plan.engine == Engine::Sqlite,
            StoreRestart | StoreCut => plan.engine != Engine::Sqlite,
            _ => plan.redis || self.part() != Part::Redis,
        }
    }

    /// What it may excuse. Those of the broker excuse nothing.
    fn effects(self, plan: &Plan) -> Vec<Effect> {
        let mut effects = match self {
            Kill | KillBeforeCommit => vec![Effect::Crash],
            Freeze => vec![Effect::Unanswered, Effect::StoreAway, Effect::LostLock],
            ServiceDown => vec![Effect::Unanswered],
            RedisRestart | RedisEmptied | RedisStall => vec![Effect::LostLock],
            // Without Redis, a relay's only lock is its lease in a server's database.
            StoreRestart | StoreStall if !plan.redis && plan.engine != Engine::Sqlite => {
                vec![Effect::StoreAway, Effect::LostLock]
            }
            StoreRestart | StoreStall | StoreCut | DiskFull => vec![Effect::StoreAway],
            _ => Vec::new(),
        };
        effects.retain(|&effect| effect != Effect::LostLock || plan.replicas > 1);
        effects
    }

    fn length(self, rig: &mut Rig) -> Duration {
        let extra = Duration::from_millis(rig.random.u64(100..1000));
        match self {
            Freeze | RedisStall | StoreStall => rig.plan.lease() + extra,
            ServiceHangs => TIMEOUT + extra,
            DiskFull => extra * 2,
            RedisEmptied | BrokerCut | StoreCut => Duration::ZERO,
            _ if self.part() == Part::Messages => Duration::ZERO,
            _ => extra,
        }
    }

    pub async fn strike(self, rig: &mut Rig<'_>) -> Blow {
        let (count, sqlite) = (rig.seats.len(), rig.plan.engine == Engine::Sqlite);
        let (seat, some) = (rig.random.usize(..count), rig.random.u8(..4) > 0);
        let seats = match self {
            StoreStall if sqlite => 0..count,
            Kill | KillBeforeCommit | Terminate | Freeze | RedisStall | StoreStall | StoreCut
            | BrokerCut
                if some =>
            {
                seat..seat + 1
            }
            _ => 0..count,
        };
        let (mut node, crash) = (
            rig.random.usize(..rig.servers.brokers.len()),
            rig.random.bool(),
        );
        let relays = Vec::from_iter(rig.seats[seats.clone()].iter().filter_map(|it| it.relay));
        // What hits every seat also hits the relays that start meanwhile.
        let hit = match self.part() {
            Part::Relay => relays.clone(),
            _ if seats.len() == count => (0..rig.relays.len() + count).collect(),
            _ => [
                &relays[..],
                &Vec::from_iter(rig.relays.len()..rig.relays.len() + count),
            ]
            .concat(),
        };
        let (first, began, mut writer) = (rig.incidents.len(), Instant::now(), None);
        let incident = |effect| Incident::begin(Some(self), effect, hit.clone());
        rig.incidents
            .extend(self.effects(rig.plan).into_iter().map(incident));
        let incidents = first..rig.incidents.len();
        let proxies = rig.seats[seats.clone()]
            .iter_mut()
            .flat_map(|seat| self.proxies(seat));
        match self {
            PoisonRejected => poison(rig, Fate::Rejected).await,
            PoisonUnreadable => poison(rig, Fate::Unreadable).await,
            PoisonFailing => {
                rig.shop.state().broken = true;
                poison(rig, Fate::Failing).await;
            }
            ServiceDown => rig.shop.service.stop().await,
            ServiceUnavailable => rig.shop.state().mood = Mood::Unavailable,
            ServiceSlow => rig.shop.state().mood = Mood::Slow,
            ServiceHangs => rig.shop.state().mood = Mood::Hanging,
            ServiceResets => rig.shop.state().mood = Mood::Resetting,
            StoreStall if sqlite => writer = Some(lock_sqlite(rig.store.url()).await),
            StoreStall | RedisStall => proxies.for_each(|proxy| proxy.stall()),
            StoreCut | BrokerCut => {
                for proxy in proxies {
                    proxy.cut().await;
                }
            }
            DiskFull => limit_files(rig, Some(0)),
            RedisEmptied => ask_redis(self.server(rig, node).url(), &["FLUSHALL"]).await,
            LeaderLost => {
                node = rig.leader;
                self.server(rig, node).kill().await;
            }
            StoreRestart | RedisRestart | BrokerRestart => match crash {
                true => self.server(rig, node).kill().await,
                false => self.server(rig, node).stop().await,
            },
            Kill => kill(rig, seats.clone()).await,
            KillBeforeCommit => kill_before_commit(rig, seats.clone()).await,
            Terminate => relays.iter().for_each(|&it| rig.relays[it].terminate()),
            Freeze => relays.iter().for_each(|&it| rig.relays[it].freeze()),
        }
        Blow {
            fault: self,
            seats,
            node,
            began,
            until: Instant::now() + self.length(rig),
            incidents,
            writer,
        }
    }

    fn proxies(self, seat: &mut Seat) -> &mut [Proxy] {
        match self.part() {
            Part::Store => seat.store.as_mut_slice(),
            Part::Redis => seat.redis.as_mut_slice(),
            _ => &mut seat.brokers,
        }
    }

    fn server<'r>(self, rig: &'r mut Rig, node: usize) -> &'r mut Server {
        let server = match self.part() {
            Part::Store => rig.servers.databases.get_mut(&rig.plan.engine),
            Part::Redis => rig.servers.redis.as_mut(),
            _ => rig.servers.brokers.get_mut(node),
        };
        server.expect("the fault suits the plan")
    }
}

impl Blow {
    pub async fn heal(&mut self, rig: &mut Rig<'_>) {
        let (fault, seats) = (self.fault, self.seats.clone());
        match fault {
            ServiceDown => rig.shop.service.resume().await,
            ServiceUnavailable | ServiceSlow | ServiceHangs | ServiceResets => {
                rig.shop.state().mood = Mood::Well;
            }
            StoreStall | RedisStall => {
                if let Some(writer) = self.writer.take() {
                    writer.close().await.unwrap();
                }
                for proxy in rig.seats[seats].iter_mut().flat_map(|it| fault.proxies(it)) {
                    proxy.resume().await;
                }
            }
            DiskFull => limit_files(rig, getrlimit(Resource::Fsize).current),
            StoreRestart | RedisRestart | BrokerRestart => {
                fault.server(rig, self.node).resume().await;
            }
            Kill | KillBeforeCommit => rig.fill_seats(),
            Terminate => {
                for seat in seats {
                    rig.see_off(seat, self.began).await;
                }
                rig.fill_seats();
            }
            Freeze => {
                let relays = rig.seats[seats].iter().filter_map(|seat| seat.relay);
                relays.for_each(|relay| rig.relays[relay].thaw());
            }
            PoisonRejected | PoisonUnreadable | RedisEmptied | StoreCut | BrokerCut => {}
            // The relays must get on while these last.
            PoisonFailing | LeaderLost => {}
        }
        for incident in &mut rig.incidents[self.incidents.clone()] {
            incident.to = Some(Instant::now());
        }
    }

    /// Once the relays have resumed.
    pub async fn tidy(self, rig: &mut Rig<'_>) {
        match self.fault {
            PoisonFailing => rig.shop.state().broken = false,
            LeaderLost => self.fault.server(rig, self.node).resume().await,
            _ => {}
        }
    }

    /// The indexes of its incidents.
    pub fn incidents(&self) -> Range<usize> {
        self.incidents.clone()
    }
}

async fn kill(rig: &mut Rig<'_>, seats: Range<usize>) {
    for seat in &mut rig.seats[seats] {
        if let Some(relay) = seat.relay.take() {
            rig.relays[relay].kill().await;
        }
    }
}

/// Widens the moment between an outcome and its commit, which a plain kill seldom hits.
async fn kill_before_commit(rig: &mut Rig<'_>, seats: Range<usize>) {
    let writer = match rig.plan.engine {
        Engine::Sqlite => Some(lock_sqlite(rig.store.url()).await),
        _ => None,
    };
    for seat in &rig.seats[seats.clone()] {
        seat.store.iter().for_each(Proxy::stall);
    }
    tokio::time::sleep(Duration::from_millis(150)).await;
    kill(rig, seats.clone()).await;
    for proxy in rig.seats[seats].iter_mut().flat_map(|seat| &mut seat.store) {
        proxy.cut().await;
    }
    if let Some(writer) = writer {
        writer.close().await.unwrap();
    }
}

/// An unbroken run that is longer than all the relays' prefetch together.
async fn poison(rig: &mut Rig<'_>, fate: Fate) {
    let consumers = if rig.plan.redis { rig.plan.replicas } else { 1 };
    let run = 0..rig.plan.prefetch() * consumers + 20;
    let run = Vec::from_iter(run.map(|_| rig.history.single(Kind::Category, fate).1));
    rig.queue.publish_all(run).await;
}

async fn lock_sqlite(url: &str) -> SqliteConnection {
    // SQLite's own waiting backs off, and would get its turn only once the relays were idle.
    let options = SqliteConnectOptions::from_str(url)
        .unwrap()
        .busy_timeout(Duration::ZERO);
    let mut writer = SqliteConnection::connect_with(&options).await.unwrap();
    let started = Instant::now();
    while let Err(error) = sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut writer).await {
        assert!(started.elapsed() < PATIENCE, "no write lock: {error}");
    }
    writer
}

/// At 0, every write to a file fails. A relay that has just ended needs no limit.
fn limit_files(rig: &mut Rig, bytes: Option<u64>) {
    let limit = Rlimit {
        current: bytes,
        maximum: getrlimit(Resource::Fsize).maximum,
    };
    for relay in rig.seats.iter().filter_map(|seat| seat.relay) {
        if rig.relays[relay].is_running() {
            let pid = Pid::from_raw(rig.relays[relay].pid().cast_signed());
            prlimit(pid, Resource::Fsize, limit).unwrap();
        }
    }
}
