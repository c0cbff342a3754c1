//! `kinrelay release`

use super::operate::lineage::{Kin, Lineage};
use super::operate::mend::Tally;
use super::operate::pass::{Pass, PassFlags};
use super::operate::terminal::{self, count};
use super::variables;
use crate::clock::now;
use crate::rules::{Entity, Entry, State};
use crate::store::Store;

const EXAMPLE: &str = "\
Example:
  kinrelay release --waits-for category:10";

/// Send orphans without the parent or the version that they wait for
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("release"))]
pub struct Release {
    #[command(flatten)]
    rows: PassFlags,
}

impl Release {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (mut store, mut pass) = self.rows.begin(State::Orphan).await?;
        let work = release(&mut store, &mut pass).await;
        let left = pass.end(store, "Released", work).await?;
        if left > 0 {
            terminal::note(format!(
                "{} more will follow the parents that were released.",
                count(left, "row")
            ));
        }
        Ok(())
    }
}

/// An orphan whose parent is released too is left to follow it, or it could arrive first.
async fn release(store: &mut Store, pass: &mut Pass) -> anyhow::Result<()> {
    let mut lineage = Lineage::default();
    let parent = pass.selection.filter.waits_for.clone();
    while let Some(page) = pass.next(store).await? {
        let order = lineage.order(store, &pass.selection, page).await?;
        let (followers, first): (Vec<Kin>, _) = order.into_iter().partition(|kin| kin.follows);
        pass.add(Tally::of(
            0,
            followers.iter().map(|kin| kin.paged.len()).sum(),
        ));
        let work = first.into_iter().map(|kin| (kin.key, kin.paged)).collect();
        let release = |entity: &mut Entity, rows: &[Entry]| {
            let now = now();
            let released = rows
                .iter()
                .filter(|row| entity.release(row.id, parent.as_ref(), now));
            Tally::of(released.count(), 0)
        };
        pass.mend(store, work, release).await?;
    }
    Ok(())
}
