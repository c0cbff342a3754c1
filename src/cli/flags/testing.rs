//! One group of flags on its own, for tests.

use clap::{Args, Command};

use super::Mistakes;

/// `line` is split at white space.
pub fn parsed<F: Args>(line: &str) -> F {
    let command = F::augment_args(Command::new("kinrelay").no_binary_name(true));
    let matches = command.try_get_matches_from(line.split_whitespace());
    F::from_arg_matches(&matches.unwrap()).unwrap()
}

/// The settings, or all mistakes as they are printed.
pub fn checked<F, S>(flags: F, check: fn(F, &mut Mistakes) -> Option<S>) -> Result<S, String> {
    let mut mistakes = Mistakes::default();
    let settings = check(flags, &mut mistakes);
    mistakes.or(settings).map_err(|all| all.to_string())
}
