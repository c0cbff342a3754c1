//! `make chaos`: the real binary and real servers under seeded faults.
//!
//! A [round] publishes a [history] to relays on a [rig], strikes them with [faults], and has the
//! [checker] judge what the [shop] recorded. docs/faults.md gives the method.

#[path = "../it/support/mod.rs"]
mod support;

#[path = "../sim/service.rs"]
#[allow(dead_code, reason = "the simulation uses the rest")]
mod service;

mod checker;
mod faults;
mod history;
mod plan;
mod report;
mod rig;
mod round;
mod servers;
mod shop;

use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use clap::Parser;

use faults::Fault;
use plan::{Keys, Plan, Store};
use report::Report;
use servers::Servers;

/// Relays a generated history under faults, and checks every promise
#[derive(Parser)]
#[command(name = "chaos")]
struct Options {
    /// Decides the histories, the set-ups and the faults [default: random]
    #[arg(long, default_value_t = fastrand::u64(..1_000_000), hide_default_value = true)]
    seed: u64,

    #[arg(long, default_value_t = 21, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,

    /// Faults in each round
    #[arg(long, default_value_t = 10)]
    faults: usize,

    /// Messages in each round, before poison
    #[arg(long, default_value_t = 50_000)]
    messages: usize,

    /// Orphans to park before each round. With 100,000 the sweep is too slow to hide a lost wake-up
    #[arg(long, default_value_t = 0)]
    orphans: usize,

    /// The kinds of fault [default: all that a round's set-up allows]
    #[arg(long, value_delimiter = ',')]
    kinds: Vec<Fault>,

    /// The databases, which take turns
    #[arg(long, value_delimiter = ',', default_value = "sqlite,postgres,mysql")]
    stores: Vec<Store>,

    /// What the service does with idempotency keys; these take turns too
    #[arg(long, value_delimiter = ',', default_value = "honoured,ignored")]
    keys: Vec<Keys>,

    /// This many relays in every round, with Redis if more than one
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=3))]
    replicas: Option<u8>,

    /// Use three RabbitMQ nodes and a quorum queue, whose leader can be lost
    #[arg(long)]
    cluster: bool,

    /// Run only this round of the campaign
    #[arg(long)]
    round: Option<u64>,

    /// Rounds at once, each on servers of its own
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,

    /// Start no round after this many minutes
    #[arg(long, default_value_t = 20)]
    minutes: u64,

    /// Further flags for the relays, such as "--log-level debug"
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    flags: String,
}

fn main() -> ExitCode {
    let (options, started) = (Options::parse(), Instant::now());
    println!("seed {}", options.seed);
    let plans = Plan::campaign(&options).into_iter();
    let plans = plans.filter(|plan| options.round.is_none_or(|only| only == plan.number));
    let (plans, report) = (Mutex::new(plans), Mutex::new(Report::default()));
    let in_time = || started.elapsed() < Duration::from_secs(options.minutes * 60);
    let next = || plans.lock().unwrap().next().filter(|_| in_time());
    let job = async || {
        let mut servers = Servers::new(options.cluster);
        while let Some(plan) = next() {
            let result = round::run(&plan, &mut servers, &options.flags).await;
            report.lock().unwrap().add(&plan, result);
        }
    };
    // A thread for each job, so that checking one round does not stall another's service.
    let whole = std::thread::scope(|scope| {
        let run = || {
            let mut runtime = tokio::runtime::Builder::new_current_thread();
            runtime.enable_all().build().unwrap().block_on(job());
        };
        let jobs = Vec::from_iter((0..options.jobs).map(|_| scope.spawn(run)));
        let broken = jobs.into_iter().filter_map(|job| job.join().err());
        broken.count() == 0
    });
    let report = report.into_inner().unwrap();
    report.print(options.seed, started.elapsed());
    if !whole {
        println!("A round broke off, and was not judged.");
    }
    match whole && report.passed() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
