//! `kinrelay discard`

use super::operate::filter::{self, EVERY_STATE};
use super::operate::mend::{Tally, mend};
use super::operate::pass::PassFlags;
use super::operate::variables;
use crate::relay::now;
use crate::rules::{Entity, Entry, State};

const EXAMPLE: &str = "\
Example:
  kinrelay list dead --kind sku --status 422 --bodies > kept.jsonl
  kinrelay discard dead --kind sku --status 422";

/// Drop messages for good
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables("discard"))]
pub struct Discard {
    #[arg(value_parser = filter::state(&EVERY_STATE), ignore_case = true)]
    state: State,
    #[command(flatten)]
    rows: PassFlags,
}

impl Discard {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (mut store, mut pass) = self.rows.begin(self.state).await?;
        let work = async {
            while let Some(page) = pass.next(&mut store).await? {
                let change = |entity: &mut Entity, paged: &Vec<Entry>| {
                    let rows = pass.rows(entity, paged);
                    discard(entity, &rows)
                };
                let tally = mend(&mut store, page, change).await?;
                pass.add(tally);
            }
            Ok(())
        };
        let work = work.await;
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
