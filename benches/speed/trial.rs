//! One contender on one stream.

use std::fmt;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::time::{interval, sleep};

use crate::Options;
use crate::commands::Errand;
use crate::process::{Process, Usage};
use crate::report::Sample;
use crate::service::Service;
use crate::stores::{Contents, Store, Stores};
use crate::streams::{Stream, Work};
use crate::support::{Engine, Message, PATIENCE, Queue, QueueType, redis_url};

pub const CONCURRENCY: usize = 64;
/// How long a relay has to finish starting, before it is expected to be prompt or quiet.
const SETTLING: Duration = Duration::from_millis(500);
const FIRST_SWEEP: Duration = Duration::from_secs(60);
const IDLING: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Task {
    /// The stream is in the queue before the contender starts.
    Backlog,
    /// The stream arrives at 1,000 messages a second.
    Paced,
    Idle,
    Errand(Errand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contender {
    Relays(usize),
    Forwarder,
    Acker,
    Recipe,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Trial {
    pub task: Task,
    pub contender: Contender,
    pub work: Work,
    pub size: u64,
    pub queue: QueueType,
    /// A server database comes with Redis.
    pub engine: Engine,
    pub contents: Contents,
    pub service_ms: u64,
}

impl Trial {
    pub fn by(&self, contender: Contender) -> Self {
        let engine = match contender {
            Contender::Relays(_) => self.engine,
            Contender::Recipe => Engine::Postgres,
            // They have no store, so one trial serves the rows of every database.
            Contender::Forwarder | Contender::Acker => Engine::Sqlite,
        };
        Self {
            contender,
            engine,
            ..self.clone()
        }
    }

    pub fn on(&self, contents: Contents) -> Self {
        Self {
            contents,
            ..self.clone()
        }
    }

    /// Whether one run is long enough to need no repeats.
    pub fn is_long(&self) -> bool {
        match self.task {
            Task::Backlog => self.size >= 500_000,
            Task::Idle | Task::Errand(Errand::Import | Errand::ListAll) => true,
            Task::Paced | Task::Errand(_) => false,
        }
    }

    /// What it is called as the measure of another.
    pub fn title(&self) -> &'static str {
        match self.contender {
            Contender::Relays(_) => "one relay on an empty store",
            Contender::Forwarder => "bare forwarder",
            Contender::Acker => "consume and ack",
            Contender::Recipe => "textbook recipe",
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = vec![match self.contender {
            Contender::Relays(1) => format!("relay on {:?}", self.engine),
            Contender::Relays(count) => format!("{count} relays on {:?}", self.engine),
            _ => self.title().to_owned(),
        }];
        words.push(match self.task {
            Task::Backlog => format!("{:?} {}", self.work, self.size),
            Task::Paced => "paced".to_owned(),
            Task::Idle => "idle".to_owned(),
            Task::Errand(errand) => format!("{errand:?}"),
        });
        if self.queue == QueueType::Quorum {
            words.push("quorum queue".to_owned());
        }
        if let Contents::Full(size) = self.contents {
            words.push(format!("ledger of {size}"));
        }
        if self.service_ms > 0 {
            words.push(format!("{} ms", self.service_ms));
        }
        f.write_str(&words.join(", ").to_lowercase())
    }
}

pub struct Bench<'a> {
    options: &'a Options,
    stores: Stores,
    /// Counts the runs, so that each has ids that a reused store has not seen.
    serial: u64,
}

/// What one run takes place in.
pub struct Stage<'a> {
    pub options: &'a Options,
    pub trial: &'a Trial,
    pub serial: u64,
    pub store: Rc<Store>,
    queue: Queue,
    service: Service,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            stores: Stores::default(),
            serial: 0,
        }
    }

    pub async fn run(&mut self, trial: &Trial) -> Result<Sample> {
        self.serial += 1;
        let delay = Duration::from_millis(trial.service_ms);
        let stage = Stage {
            options: self.options,
            trial,
            serial: self.serial,
            store: self.stores.with(trial.engine, trial.contents).await?,
            queue: Queue::plan(trial.queue).declared().await,
            service: Service::start(trial.work, delay).await?,
        };
        let stream = || Stream::of(trial.work, trial.size, self.serial);
        match trial.task {
            Task::Backlog => stage.backlog(stream()).await,
            Task::Paced => stage.paced(stream()).await,
            Task::Idle => stage.idle().await,
            Task::Errand(errand) => errand.time(&stage).await,
        }
    }
}

impl Stage<'_> {
    async fn backlog(&self, mut stream: Stream) -> Result<Sample> {
        let count = stream.count();
        self.load(std::mem::take(&mut stream.messages)).await;
        let processes = self.start(&stream.flags, count)?;
        self.finish(processes, &stream, count).await
    }

    async fn load(&self, messages: Vec<Message>) {
        let mut messages = messages.into_iter();
        while messages.len() > 0 {
            self.queue.publish_all(messages.by_ref().take(20_000)).await;
        }
    }

    async fn paced(&self, stream: Stream) -> Result<Sample> {
        let processes = self.start_consuming(&stream.flags).await?;
        let channel = self.queue.channel().await;
        let (mut ticks, mut published) = (interval(Duration::from_millis(1)), Vec::new());
        for message in &stream.messages {
            ticks.tick().await;
            published.push(Instant::now());
            let (exchange, key) = (self.queue.name().into(), message.key.as_str().into());
            let properties = message.properties.clone();
            channel
                .basic_publish(exchange, key, Default::default(), &message.body, properties)
                .await?;
        }
        let mut sample = self.finish(processes, &stream, stream.count()).await?;
        let arrivals = &self.service.record().arrivals;
        let delays = arrivals
            .iter()
            .filter_map(|&(mark, at)| Some(at - published[mark?]));
        sample.delays = delays.collect();
        sample.delays.sort();
        Ok(sample)
    }

    async fn idle(&self) -> Result<Sample> {
        let processes = self.start_consuming(&Stream::default().flags).await?;
        // The first sweep of the orphanage is hurried, and is work.
        if self.trial.contents != Contents::Empty {
            sleep(FIRST_SWEEP).await;
        }
        let before = usage(&processes)?;
        sleep(IDLING).await;
        let mut usage = usage(&processes)?;
        usage.cpu -= before.cpu;
        self.stop(processes).await?;
        Ok(Sample {
            time: IDLING,
            usage,
            ..Sample::default()
        })
    }

    /// Waits for the last request, and only then checks them all.
    async fn finish(&self, processes: Vec<Process>, stream: &Stream, count: u64) -> Result<Sample> {
        let (expected, mut arrived, mut since) = (stream.arrivals(), 0, Instant::now());
        while arrived < expected {
            sleep(Duration::from_millis(20)).await;
            usage(&processes)?;
            let now = self.service.record().arrivals.len();
            if now > arrived {
                (arrived, since) = (now, Instant::now());
            } else if since.elapsed() > PATIENCE {
                let log = processes[0].log_end();
                bail!("{arrived} of {expected} changes arrived:\n{log}");
            }
        }
        let usage = usage(&processes)?;
        self.stop(processes).await?;
        let record = self.service.record();
        stream.check(
            &record.arrivals,
            self.trial.contender != Contender::Forwarder,
        )?;
        Ok(Sample {
            count,
            time: record.arrivals[expected - 1].1 - record.arrivals[0].1,
            usage,
            service_time: record.held,
            delays: Vec::new(),
        })
    }

    pub async fn start_consuming(&self, flags: &str) -> Result<Vec<Process>> {
        let processes = self.start(flags, 0)?;
        let started = Instant::now();
        while self.queue.consumers().await == 0 {
            usage(&processes)?;
            ensure!(started.elapsed() < PATIENCE, "it does not consume");
            sleep(Duration::from_millis(20)).await;
        }
        sleep(SETTLING).await;
        Ok(processes)
    }

    fn start(&self, flags: &str, count: u64) -> Result<Vec<Process>> {
        let source = format!("--amqp {} --queue {}", self.queue.url(), self.queue.name());
        let role = match self.trial.contender {
            Contender::Relays(count) => {
                let mut line = format!(
                    "run {source} {} {flags} --concurrency {CONCURRENCY} {}",
                    self.service.flags, self.options.flags
                );
                if self.trial.engine != Engine::Sqlite {
                    line += &format!(" --redis {}", redis_url());
                }
                return (0..count).map(|_| self.kinrelay(&line)).collect();
            }
            Contender::Forwarder => "forward".to_owned(),
            Contender::Acker => format!("ack {count}"),
            Contender::Recipe => format!("recipe {} {}", self.store.database.url(), redis_url()),
        };
        let line = format!("peer {source} --to {} {role}", self.service.address);
        Ok(vec![Process::start("", &std::env::current_exe()?, &line)?])
    }

    pub fn kinrelay(&self, line: &str) -> Result<Process> {
        let line = format!("{line} {}", self.store.flags());
        Process::start(&self.options.wrap, &self.options.binary, &line)
    }

    /// Peers are killed. Relays must end well, and have acked everything.
    pub async fn stop(&self, processes: Vec<Process>) -> Result<()> {
        if let Contender::Relays(_) = self.trial.contender {
            for process in processes {
                process.stop().await?;
            }
            self.queue.wait_for_consumers(0).await;
            let left = self.queue.depth().await;
            ensure!(left == 0, "{left} messages were not acked");
        }
        Ok(())
    }
}

pub fn usage(processes: &[Process]) -> Result<Usage> {
    let add = |sum: Usage, process: &Process| Ok(sum.with(process.usage()?));
    processes.iter().try_fold(Usage::default(), add)
}
