//! `kinrelay migrate`

use super::flags::Mistakes;
use super::flags::store::StoreFlags;
use super::operate::terminal;
use super::variables;
use crate::store::{Settings, Store};

const EXAMPLE: &str = "\
Example:
  kinrelay migrate --store postgres://owner@db/shop
  kinrelay migrate --store postgres:// --print > schema.sql";

/// Bring the store's schema up to date, or print it
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("migrate"))]
pub struct Migrate {
    /// Print the SQL that makes the schema in an empty database, and connect to nothing
    #[arg(long)]
    print: bool,

    /// Print only the SQL that this store still lacks, and change nothing
    #[arg(long, conflicts_with = "print")]
    pending: bool,

    #[command(flatten)]
    store: StoreFlags,
}

impl Migrate {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let location = self.store.location(&mut mistakes);
        let location = mistakes.or(location)?;
        if self.print {
            return terminal::write(&location.schema());
        }
        let done = format!("The schema of {location} is up to date.");
        // All names share the schema.
        let name = String::new();
        let settings = Settings { location, name };
        if self.pending {
            return terminal::write(&Store::pending_ddl(settings).await?);
        }
        Store::open(settings).await?.close().await;
        terminal::line(done)
    }
}
