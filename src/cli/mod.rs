//! The command line: flags to checked settings, and a file for each command.

mod completions;
mod discard;
mod drain;
mod explain;
pub mod flags;
mod forget;
mod import;
mod list;
mod logs;
mod migrate;
mod operate;
mod release;
mod replay;
mod requeue;
mod run;
mod signals;
mod status;
mod why;

use std::process::ExitCode;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser, Subcommand};

use flags::Mistakes;

const EXAMPLE: &str = "\
Example:
  kinrelay run --queue catalog --to http://127.0.0.1:8080/events \\
    --kind category --kind product --kind sku --version-from /version \\
    --parent product=category:/category_id --parent sku=product:/product_id";

const VARIABLES: &str = "Every flag has a variable: --retry-delay is KINRELAY_RETRY_DELAY. \
    A flag that repeats takes one value a line.";

/// A RabbitMQ sidecar that forwards only what is new and ready
#[derive(Parser)]
#[command(version, before_help = EXAMPLE, after_help = VARIABLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Relay messages from RabbitMQ to the service
    #[command(before_help = EXAMPLE, after_help = VARIABLES)]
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

/// The grammar, with a variable for every flag.
fn command() -> clap::Command {
    fn with_variables(command: clap::Command) -> clap::Command {
        let name = command.get_name().to_owned();
        let command = command.mut_args(|arg| {
            let Some(flag) = arg.get_long() else {
                return arg;
            };
            let variable = variable(&name, flag);
            let repeats = matches!(arg.get_action(), ArgAction::Append);
            let arg = match arg.get_action() {
                ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
                _ => arg,
            };
            match std::env::var(&variable) {
                // A template often leaves a variable empty, which is meant as unset.
                Ok(value) if value.trim().is_empty() => arg,
                Ok(value) if repeats => {
                    let lines = value.lines().map(str::trim).filter(|line| !line.is_empty());
                    arg.default_values(lines.map(str::to_owned))
                        .hide_default_value(true)
                }
                _ => arg.env(variable).hide_env(true),
            }
        });
        command.mut_subcommands(with_variables)
    }
    with_variables(Cli::command())
}

/// Commands are typed in the relay's container, among its variables. They share with it where the
/// store and the broker are, while a filter or a switch answers only to a variable that names the
/// command.
fn variable(command: &str, flag: &str) -> String {
    let shared = matches!(command, "run" | "explain")
        || matches!(flag, "store" | "name")
        || flag.starts_with("amqp");
    let name = match shared {
        true => format!("KINRELAY_{flag}"),
        false => format!("KINRELAY_{command}_{flag}"),
    };
    name.to_uppercase().replace('-', "_")
}

/// The `KINRELAY_*` variables that no flag of any command reads.
fn unknown_variables() -> Vec<String> {
    let grammar = Cli::command();
    let known = grammar.get_subcommands().flat_map(|command| {
        let flags = command.get_arguments().filter_map(clap::Arg::get_long);
        flags.map(|flag| variable(command.get_name(), flag))
    });
    let known: Vec<String> = known.collect();
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let ours = names.filter(|name| name.starts_with("KINRELAY_"));
    ours.filter(|name| !known.contains(name) && !is_service_link(name))
        .collect()
}

/// Kubernetes sets these for each Service whose name starts with `kinrelay`.
fn is_service_link(name: &str) -> bool {
    let numbered = |(_, rest): (_, &str)| rest.starts_with(|c: char| c.is_ascii_digit());
    name.ends_with("_SERVICE_HOST")
        || name.ends_with("_PORT")
        || name.contains("_SERVICE_PORT_")
        || name.rsplit_once("_PORT_").is_some_and(numbered)
}
