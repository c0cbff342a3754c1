//! Where the log goes, and in what form.

use std::io::{IsTerminal, stderr};

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use super::{Mistakes, values};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// error, warn, info, or debug for a line per message
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: String,

    /// text, or json for one object a line
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: String,
}

pub struct Logs {
    level: Level,
    json: bool,
}

impl LogFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Logs> {
        let level = self.log_level.trim().parse().map_err(|_| {
            format!(
                "{:?} is no level; write error, warn, info or debug",
                self.log_level
            )
        });
        let level = mistakes.check("--log-level", level);
        let json = values::choice(&self.log_format, &[("text", false), ("json", true)]);
        Some(Logs {
            json: mistakes.check("--log-format", json)?,
            level: level?,
        })
    }
}

impl Logs {
    pub fn start(self) {
        // Libraries log frames, statements and URLs, which hold bodies and passwords.
        let own = Targets::new()
            .with_default(LevelFilter::OFF)
            .with_target(env!("CARGO_CRATE_NAME"), self.level);
        let lines = fmt::layer()
            .with_writer(stderr)
            .with_target(false)
            .log_internal_errors(false);
        let colour = stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines = if self.json {
            lines.json().flatten_event(true).boxed()
        } else {
            lines.with_ansi(colour).boxed()
        };
        tracing_subscriber::registry().with(lines).with(own).init();
    }
}
