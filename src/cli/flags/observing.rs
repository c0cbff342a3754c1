//! The ports that show what the relay does.

use super::Mistakes;
use crate::observe::Address;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Observing")]
pub struct ObservingFlags {
    /// Serve /healthz, /readyz, /metrics and /drained. :9090 is all interfaces [default: off]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
}

pub struct Observing {
    pub listen: Option<Address>,
}

impl ObservingFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Observing> {
        let mut address = |flag, text: Option<String>| {
            mistakes.check(flag, text.as_deref().map(str::parse).transpose())
        };
        let listen = address("--listen", self.listen);
        Some(Observing { listen: listen? })
    }
}
