//! `make bench`: times the release binary beside consumers that promise less.
//!
//! A [row](rows) is a figure made of [trials](trial). A trial loads a [stream](streams) into a
//! queue, has one contender pass it to the [service], and checks what arrived.

#[path = "../../tests/it/support/mod.rs"]
mod support;

mod commands;
mod peers;
mod process;
mod report;
mod rows;
mod service;
mod stores;
mod streams;
mod trial;

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Parser;

use report::{Results, Table};
use rows::Row;
use trial::Bench;

/// Times kinrelay and prints Markdown tables. The servers come from tests/servers/with-servers.
#[derive(Parser)]
#[command(name = "speed", args_conflicts_with_subcommands = true)]
struct Options {
    /// Run the row that each of these names or, if it names none, the rows that contain it
    filters: Vec<String>,

    /// Print the names of the rows, and run nothing
    #[arg(long)]
    list: bool,

    /// Add the rows that repeat others on PostgreSQL and MySQL
    #[arg(long)]
    all: bool,

    /// The length of the catalogue. Every other size follows in proportion
    #[arg(long, default_value_t = rows::MESSAGES, value_parser = clap::value_parser!(u64).range(500..))]
    messages: u64,

    /// Runs of each trial, of which the median is shown
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    repeats: u8,

    /// Run only each row's own trial, and not what it is compared with
    #[arg(long)]
    alone: bool,

    /// Start kinrelay under this command, such as "perf record -g -o /tmp/perf.data"
    #[arg(long, value_name = "COMMAND", default_value = "")]
    wrap: String,

    /// Further flags for `kinrelay run`
    #[arg(long, default_value = "", allow_hyphen_values = true)]
    flags: String,

    /// Time another build
    #[arg(long, value_name = "FILE", default_value = env!("CARGO_BIN_EXE_kinrelay"))]
    binary: PathBuf,

    /// Cargo passes it.
    #[arg(long, hide = true)]
    bench: bool,

    #[command(subcommand)]
    peer: Option<peers::Peer>,
}

impl Options {
    fn select(&self, mut rows: Vec<Row>) -> anyhow::Result<Vec<Row>> {
        let mut wanted = HashSet::new();
        let everything = self.filters.is_empty().then(String::new);
        for filter in self.filters.iter().chain(&everything) {
            let exact = rows.iter().any(|row| row.name == *filter);
            let extras = self.all || filter.contains('@');
            let matches = |row: &&Row| match exact {
                true if self.all => {
                    row.name == *filter || row.name.starts_with(&format!("{filter}@"))
                }
                true => row.name == *filter,
                false => row.name.contains(filter) && (extras || !row.extra),
            };
            let names = Vec::from_iter(rows.iter().filter(matches).map(|row| row.name.clone()));
            ensure!(
                !names.is_empty(),
                "no row matches {filter:?}; --list --all names them"
            );
            wanted.extend(names);
        }
        rows.retain(|row| wanted.contains(&row.name));
        Ok(rows)
    }
}

fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    if let Some(peer) = options.peer {
        peer.run()?;
        return Ok(ExitCode::SUCCESS);
    }
    let rows = options.select(rows::all(options.messages))?;
    if options.list {
        rows.iter().for_each(|row| println!("{}", row.name));
        return Ok(ExitCode::SUCCESS);
    }
    // The service has the worker to itself, while this thread publishes and watches.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .enable_all()
        .build()?;
    Ok(runtime.block_on(measure(&options, &rows)))
}

async fn measure(options: &Options, rows: &[Row]) -> ExitCode {
    let mut bench = Bench::new(options);
    let mut results = Results::default();
    let mut failures = HashMap::new();
    for table in [Table::Floors, Table::Wide, Table::Commands] {
        let rows = Vec::from_iter(rows.iter().filter(|row| row.figure.table() == table));
        let mut trials = Vec::new();
        for row in &rows {
            let against = row.figure.against().filter(|_| !options.alone);
            for trial in against.into_iter().chain([&row.trial]) {
                if !trials.contains(&trial) && !results.has(trial) {
                    trials.push(trial);
                }
            }
        }
        // Taking turns spreads a drift in the machine's speed over all contenders.
        for round in 1..=options.repeats {
            for &trial in &trials {
                if failures.contains_key(trial) || trial.is_long() && round > 1 {
                    continue;
                }
                eprint!("{round}/{} {trial}: ", options.repeats);
                match bench.run(trial).await {
                    Ok(sample) => {
                        eprintln!("{sample}");
                        results.add(trial, sample);
                    }
                    Err(error) => {
                        eprintln!("FAILED: {error:#}");
                        results.strike(trial);
                        failures.insert(trial, error);
                    }
                }
            }
        }
        results.print(table, &rows);
    }
    for (trial, error) in &failures {
        eprintln!("failed: {trial}: {error}");
    }
    match failures.is_empty() {
        true => ExitCode::SUCCESS,
        false => ExitCode::FAILURE,
    }
}
