//! `kinrelay discard`

use super::operate::filter::{self, EVERY_STATE};
use super::operate::mend::Tally;
use super::operate::pass::PassFlags;
use super::variables;
use crate::clock::now;
use crate::rules::{Entity, Entry, State};

const EXAMPLE: &str = "\
Example:
  kinrelay list dead --kind sku --status 422 --bodies > kept.jsonl
  kinrelay discard dead --kind sku --status 422";

/// Drop messages for good
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("discard"))]
pub struct Discard {
    #[arg(value_parser = filter::state(&EVERY_STATE), ignore_case = true)]
    state: State,
    #[command(flatten)]
    rows: PassFlags,
}

impl Discard {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (mut store, mut pass) = self.rows.begin(self.state).await?;
        let work = pass.mend_all(&mut store, discard).await;
        pass.end(store, "Discarded", work).await.map(drop)
    }
}

pub fn discard(entity: &mut Entity, rows: &[Entry]) -> Tally {
    let now = now();
    Tally::of(
        rows.iter().filter(|row| entity.discard(row, now)).count(),
        0,
    )
}
