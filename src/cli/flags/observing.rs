//! The ports that show what the relay does, and where its spans go.

use super::{Mistakes, otel};
use crate::observe::{Address, Collector};

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Observing")]
pub struct ObservingFlags {
    /// Serve /healthz, /readyz, /metrics and /drained. :9090 is all interfaces [default: off]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,

    /// Serve a read-only page that shows ids and the service's answers. It has no login, so
    /// keep it on loopback: 127.0.0.1:9091 [default: off]
    #[arg(long, value_name = "ADDR")]
    pub console: Option<String>,
}

pub struct Observing {
    pub listen: Option<Address>,
    pub console: Option<Address>,
    pub collector: Option<Collector>,
}

impl ObservingFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Observing> {
        let listen = mistakes.optional("--listen", &self.listen, str::parse);
        let console = mistakes.optional("--console", &self.console, str::parse);
        let collector = otel::check(|name| std::env::var(name).ok(), mistakes);
        Some(Observing {
            listen: listen?,
            console: console?,
            collector: collector?,
        })
    }
}
