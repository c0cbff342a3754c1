//! `kinrelay forget`

use super::flags::Mistakes;
use super::flags::store::StoreFlags;
use super::operate::mend::{Tally, mend};
use super::operate::terminal::{self, OutputFlags};
use super::operate::{self, EntityArguments, variables};
use crate::observe::report::Name;
use crate::relay::now;

const EXAMPLE: &str = "\
Example:
  kinrelay forget product 1010";

/// Clear an entity's ledger row, so that its next change counts as its first
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables("forget"))]
pub struct Forget {
    #[command(flatten)]
    entity: EntityArguments,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    store: StoreFlags,
}

impl Forget {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let key = self.entity.check(&mut mistakes);
        let settings = self.store.check(&mut mistakes);
        let (key, settings) = mistakes.or(key.zip(settings))?;
        let (name, mut store) = (Name::from(&key), operate::open(settings).await?);
        let tally = mend(&mut store, vec![(key, ())], |entity, ()| {
            let known = entity.ledger().revision > 0;
            if known {
                entity.forget(now());
            }
            Tally::of(known.into(), 0)
        });
        let tally = tally.await?;
        store.close().await;
        anyhow::ensure!(tally.changed > 0, "{name} is not in the ledger");
        match self.output.json {
            true => terminal::json_lines([tally]),
            false => terminal::line(format!("Cleared 1 ledger row: {name}.")),
        }
    }
}
