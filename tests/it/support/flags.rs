//! Settings from one group of flags, without the binary.

use clap::{Args, Command};
use kinrelay::broker::Settings;
use kinrelay::cli::flags::Mistakes;
use kinrelay::cli::flags::broker::BrokerFlags;
use kinrelay::cli::flags::locks::LockFlags;
use kinrelay::lock::Locks;

pub fn check_flags<'a, F: Args, S>(
    words: impl IntoIterator<Item = &'a str>,
    check: impl FnOnce(F, &mut Mistakes) -> Option<S>,
) -> anyhow::Result<S> {
    let command = F::augment_args(Command::new("test").no_binary_name(true));
    let flags = F::from_arg_matches(&command.try_get_matches_from(words)?)?;
    let mut mistakes = Mistakes::default();
    let settings = check(flags, &mut mistakes);
    Ok(mistakes.or(settings)?)
}

/// For a line without mistakes, which is split at white space.
pub fn parse_flags<F: Args, S>(line: &str, check: impl FnOnce(F, &mut Mistakes) -> Option<S>) -> S {
    check_flags(line.split_whitespace(), check).unwrap()
}

pub fn broker_settings(flags: &str) -> Settings {
    parse_flags(flags, BrokerFlags::check)
}

pub fn locks(name: &str, flags: &str) -> Locks {
    Locks::new(parse_flags(flags, LockFlags::check).redis.unwrap(), name)
}
