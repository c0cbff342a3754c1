//! `kinrelay release`

use super::operate::lineage::{Kin, Lineage};
use super::operate::mend::{Tally, mend};
use super::operate::pass::{Pass, PassFlags};
use super::operate::{count, terminal, variables};
use crate::relay::now;
use crate::rules::State;
use crate::store::Store;

const EXAMPLE: &str = "\
Example:
  kinrelay release --waits-for category:10";

/// Send orphans without the parent or the version that they wait for
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables("release"))]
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
    while let Some(page) = pass.next(store).await? {
        let order = lineage.order(store, &pass.selection, page).await?;
        let (followers, first): (Vec<Kin>, _) = order.into_iter().partition(|kin| kin.follows);
        pass.add(Tally::of(
            0,
            followers.iter().map(|kin| kin.paged.len()).sum(),
        ));
        let work = first.into_iter().map(|kin| (kin.key, kin.paged)).collect();
        let tally = mend(store, work, |entity, paged| {
            let (rows, now) = (pass.rows(entity, paged), now());
            Tally::of(
                rows.iter()
                    .filter(|row| {
                        entity.release(row.id, pass.selection.filter.waits_for.as_ref(), now)
                    })
                    .count(),
                0,
            )
        });
        let tally = tally.await?;
        pass.add(tally);
    }
    Ok(())
}
