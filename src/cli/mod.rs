//! The command line: flags to checked settings, and a file for each command.

mod completions;
mod discard;
mod drain;
mod explain;
pub mod flags;
mod forget;
mod import;
mod list;
mod migrate;
mod operate;
mod release;
mod replay;
mod requeue;
mod run;
mod signals;
mod status;
mod to_queue;
mod variables;
mod why;

use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use flags::Mistakes;

const EXAMPLE: &str = "\
Example:
  kinrelay run --queue catalog --to http://127.0.0.1:8080/events \\
    --kind category --kind product --kind sku --version-from /version \\
    --parent product=category:/category_id --parent sku=product:/product_id";

/// A RabbitMQ sidecar that forwards only what is new and ready
#[derive(Parser)]
#[command(version, before_help = EXAMPLE, after_help = variables::HELP)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Relay messages from RabbitMQ to the service
    #[command(before_help = EXAMPLE, after_help = variables::HELP)]
    Run(Box<run::Run>),
    Status(status::Status),
    List(Box<list::List>),
    Why(why::Why),
    Replay(Box<replay::Replay>),
    Release(Box<release::Release>),
    Discard(Box<discard::Discard>),
    Forget(forget::Forget),
    Import(Box<import::Import>),
    Requeue(Box<requeue::Requeue>),
    Migrate(migrate::Migrate),
    Completions(completions::Completions),
    /// Tell the relay in this container to finish what it has begun and take nothing more
    #[command(before_help = drain::EXAMPLE)]
    Drain,
    /// Show what the flags of `run` make of a sample message, without connecting to anything
    #[command(before_help = explain::EXAMPLE)]
    Explain(Box<explain::Explain>),
}

/// Exits with 2 for mistakes in the flags, and 1 for any other failure.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let Err(error) = execute(cli.command) else {
        return ExitCode::SUCCESS;
    };
    if error.is::<operate::terminal::Closed>() {
        return ExitCode::SUCCESS;
    }
    match error.downcast::<Mistakes>() {
        Ok(mistakes) => {
            mistakes
                .to_string()
                .lines()
                .for_each(operate::terminal::note);
            ExitCode::from(2)
        }
        Err(error) => {
            operate::terminal::note(format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> anyhow::Result<()> {
    // One thread is the fastest for work this fine, and a sidecar should take no more.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(async {
        match command {
            Command::Run(run) => run.execute().await,
            Command::Status(status) => status.execute().await,
            Command::List(list) => list.execute().await,
            Command::Why(why) => why.execute().await,
            Command::Replay(replay) => replay.execute().await,
            Command::Release(release) => release.execute().await,
            Command::Discard(discard) => discard.execute().await,
            Command::Forget(forget) => forget.execute().await,
            Command::Import(import) => import.execute().await,
            Command::Requeue(requeue) => requeue.execute().await,
            Command::Migrate(migrate) => migrate.execute().await,
            Command::Completions(completions) => completions.execute(),
            Command::Drain => drain::execute(),
            Command::Explain(explain) => explain.execute(),
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

fn command() -> clap::Command {
    variables::attach(Cli::command())
}
