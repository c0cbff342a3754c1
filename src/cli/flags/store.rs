//! Which store, and which name in it.

use std::path::Path;

use super::{Mistakes, values};
use crate::store::{Location, Settings};

const DEFAULT_STORE: &str = "sqlite://kinrelay.db";
pub const DEFAULT_NAME: &str = "default";
const LONGEST_NAME: usize = 128;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    /// sqlite://FILE, postgres://… or mysql://…, or @FILE holding one
    /// [default outside a container: sqlite://kinrelay.db]
    #[arg(long, value_name = "URL")]
    pub store: Option<String>,

    /// The service's name, which scopes every row and lock. A server database needs one
    #[arg(long)]
    pub name: Option<String>,
}

impl StoreFlags {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Settings> {
        let location = self.location(mistakes);
        let server = location
            .as_ref()
            .is_some_and(|location| location.file().is_none());
        let name = match self.name.as_deref().map(str::trim) {
            None if server => Err("a server database needs one, so that services sharing it stay apart; add --name SERVICE".to_owned()),
            None => Ok(DEFAULT_NAME),
            Some(name) if name.is_empty() || name.len() > LONGEST_NAME => Err(format!("give a name of 1 to {LONGEST_NAME} bytes")),
            Some(name) => Ok(name),
        };
        let name = mistakes.check("--name", name)?.to_owned();
        Some(Settings {
            location: location?,
            name,
        })
    }

    /// For a command that concerns every name.
    pub fn location(&self, mistakes: &mut Mistakes) -> Option<Location> {
        let url = match &self.store {
            Some(url) => values::secret(url),
            None if in_container() => Err(
                "there is no default in a container, as held messages would die with it; \
                name a server database, or a file on a volume such as sqlite:///data/kinrelay.db"
                    .to_owned(),
            ),
            None => Ok(DEFAULT_STORE.to_owned()),
        };
        mistakes.check("--store", url.and_then(|url| url.parse()))
    }
}

/// By the marks that Kubernetes, Docker, Podman, systemd and ECS leave.
fn in_container() -> bool {
    let variables = [
        "KUBERNETES_SERVICE_HOST",
        "container",
        "ECS_CONTAINER_METADATA_URI_V4",
    ];
    variables
        .iter()
        .any(|name| std::env::var_os(name).is_some())
        || ["/.dockerenv", "/run/.containerenv"]
            .iter()
            .any(|mark| Path::new(mark).exists())
}
