//! `kinrelay forget`

use super::operate::entity::EntityFlags;
use super::operate::mend::{Tally, mend};
use super::operate::{doubts, terminal};
use super::variables;
use crate::clock::now;
use crate::observe::report::Name;

const EXAMPLE: &str = "\
Example:
  kinrelay forget product 1010";

/// Clear an entity's ledger row, so that its next change counts as its first
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("forget"))]
pub struct Forget {
    #[command(flatten)]
    entity: EntityFlags,
}

impl Forget {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (key, settings) = self.entity.check()?;
        let (name, mut store) = (Name::from(&key), doubts::open(settings).await?);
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
        match self.entity.output.json {
            true => terminal::json_lines([tally]),
            false => terminal::line(format!("Cleared 1 ledger row: {name}.")),
        }
    }
}
