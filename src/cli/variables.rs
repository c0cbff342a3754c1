//! The `KINRELAY_*` variable of every flag.

use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, Command};

/// The end of the relay's `--help`.
pub const HELP: &str = "Every flag has a variable: --retry-delay is KINRELAY_RETRY_DELAY. \
    A flag that repeats takes one value a line.";

/// The end of an operator's command's `--help`.
pub fn help(command: &str) -> String {
    format!(
        "--store and --name are read from KINRELAY_STORE and KINRELAY_NAME, as for the relay. \
         The variables of this command's own flags begin with KINRELAY_{}_.",
        command.to_uppercase()
    )
}

/// Gives a variable to every flag of `command` and of those below it.
pub fn attach(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let command = command.mut_args(
        |arg| match arg.get_long().map(|flag| variable(&name, flag)) {
            Some(variable) => read_from(variable, arg),
            None => arg,
        },
    );
    command.mut_subcommands(attach)
}

fn read_from(variable: String, arg: Arg) -> Arg {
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
pub fn unknown(grammar: &Command) -> Vec<String> {
    let known = grammar.get_subcommands().flat_map(|command| {
        let flags = command.get_arguments().filter_map(Arg::get_long);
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
