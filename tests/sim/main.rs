//! Real pipelines, rules and SQL among a simulated broker, Redis, service and clocks.
//! docs/simulation.md says how to run it.

mod broker;
mod calls;
mod checker;
mod faults;
mod history;
mod operator;
mod plan;
mod redis;
mod replica;
mod service;
mod sweep;
mod target;
mod trace;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use clap::Parser;

use checker::Failure;
use plan::{Fault, Plan};
use world::World;

/// One seed in so many runs twice, and must give the same trace.
const REPEAT_EVERY: u64 = 16;

#[derive(Parser)]
struct Options {
    /// The first seed
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run [default: 1000, or all that fit in --seconds]
    #[arg(long)]
    seeds: Option<u64>,
    /// Start no seed after this long
    #[arg(long)]
    seconds: Option<u64>,
    /// Threads [default: one a core]
    #[arg(long)]
    jobs: Option<usize>,
    /// Leave these faults out
    #[arg(long, value_delimiter = ',')]
    without: Vec<Fault>,
    /// Stop after so many failures
    #[arg(long, default_value_t = 1)]
    failures: u64,
    /// Print a failure's cause without its history
    #[arg(long)]
    brief: bool,
    /// Print every step of every seed
    #[arg(long)]
    trace: bool,
}

fn main() -> ExitCode {
    let (options, began) = (Options::parse(), Instant::now());
    let seeds = (options.seeds).unwrap_or(options.seconds.map_or(1000, |_| u64::MAX));
    let (next, passed, failed) = (AtomicU64::new(0), AtomicU64::new(0), AtomicU64::new(0));
    let work = || {
        // The store sets deadlines, which need a runtime. None is ever waited for.
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        let _entered = runtime.enter();
        while failed.load(Relaxed) < options.failures
            && (options.seconds).is_none_or(|most| began.elapsed().as_secs() < most)
            && let number = next.fetch_add(1, Relaxed)
            && number < seeds
        {
            match check(options.seed + number, &options) {
                Ok(()) => passed.fetch_add(1, Relaxed),
                Err(report) => {
                    println!("{report}");
                    failed.fetch_add(1, Relaxed)
                }
            };
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        for _ in 0..options.jobs.unwrap_or(cores) {
            scope.spawn(work);
        }
    });
    let (passed, failed) = (passed.into_inner(), failed.into_inner());
    let took = began.elapsed();
    println!("{passed} seeds passed and {failed} failed in {took:.1?}");
    ExitCode::from(u8::from(failed > 0))
}

fn check(seed: u64, options: &Options) -> Result<(), String> {
    let (world, mut result) = run(seed, options);
    if options.trace {
        println!("{}\n{}", world.plan, world.trace.all());
    }
    if result.is_ok() && seed.is_multiple_of(REPEAT_EVERY) {
        let difference = world.trace.difference(&run(seed, options).0.trace);
        result = difference.map_or(Ok(()), |it| Err(Failure::general(it)));
    }
    result.map_err(|Failure { entity, cause }| {
        let mut report = format!("seed {seed} FAILED: {cause}\n  {}", world.plan);
        if !options.brief {
            report = format!("{report}\n{}", world.trace.about(entity.as_ref()));
        }
        report
    })
}

fn run(seed: u64, options: &Options) -> (World, Result<(), Failure>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut world = World::new(Plan::new(random.fork(), &options.without), random);
    let result = catch_unwind(AssertUnwindSafe(|| world.run())).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied());
        let cause = format!("panic: {}", text.unwrap_or_default());
        Err(Failure::general(cause))
    });
    (world, result)
}
