//! The command line: flags to checked settings, and a file for each command.

pub mod flags;
mod logs;
mod run;

use std::process::ExitCode;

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
}

/// Exits with 2 for mistakes in the flags, and 1 for any other failure.
pub fn main() -> ExitCode {
    let cli = Cli::from_arg_matches(&command().get_matches()).unwrap_or_else(|error| error.exit());
    let Err(error) = execute(cli.command) else {
        return ExitCode::SUCCESS;
    };
    match error.downcast::<Mistakes>() {
        Ok(mistakes) => {
            eprint!("{mistakes}");
            ExitCode::from(2)
        }
        Err(error) => {
            eprintln!("error: {error}");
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
        }
    });
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result
}

/// The grammar, with a variable for every flag.
fn command() -> clap::Command {
    fn with_variables(command: clap::Command) -> clap::Command {
        let command = command.mut_args(|arg| {
            let Some(flag) = arg.get_long() else {
                return arg;
            };
            let variable = format!("KINRELAY_{}", flag.to_uppercase().replace('-', "_"));
            let repeats = matches!(arg.get_action(), ArgAction::Append);
            // A template often leaves a variable empty, which is meant as unset.
            if std::env::var_os(&variable).is_some_and(|value| value.is_empty()) {
                return arg;
            }
            let arg = arg.env(variable).hide_env(true);
            if repeats {
                arg.value_delimiter('\n')
            } else {
                arg
            }
        });
        command.mut_subcommands(with_variables)
    }
    with_variables(Cli::command())
}
