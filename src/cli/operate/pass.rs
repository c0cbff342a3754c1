//! One pass of a command through the rows that it was given, entity by entity.

use foldhash::HashSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::doubts;
use super::filter::FilterFlags;
use super::mend::{Tally, group, mend};
use super::terminal::{self, OutputFlags, count};
use crate::cli::flags::Mistakes;
use crate::cli::flags::store::StoreFlags;
use crate::clock::now;
use crate::message::Key;
use crate::observe::report::{Filter, Selection};
use crate::rules::{Entity, Entry, State};
use crate::store::{Settings, Store};

/// The flags of every command that changes rows.
#[derive(clap::Args)]
pub struct PassFlags {
    #[command(flatten)]
    filter: FilterFlags,

    /// Every row, where there is no filter
    #[arg(long)]
    all: bool,

    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    store: StoreFlags,
}

pub struct Plan {
    state: State,
    filter: Filter,
    output: OutputFlags,
    store: Settings,
}

impl PassFlags {
    pub fn check(self, state: State, mistakes: &mut Mistakes) -> Option<Plan> {
        let filter = self.filter.check(state, mistakes);
        if filter == Some(Filter::default()) && !self.all {
            mistakes.add(
                "--all",
                "say which rows, with a filter such as --kind and --id, or with --all",
            );
        }
        let store = self.store.check(mistakes);
        Some(Plan {
            state,
            filter: filter?,
            output: self.output,
            store: store?,
        })
    }

    /// For a command with no other flags to check.
    pub async fn begin(self, state: State) -> anyhow::Result<(Store, Pass)> {
        let mut mistakes = Mistakes::default();
        let plan = self.check(state, &mut mistakes);
        mistakes.or(plan)?.begin().await
    }
}

impl Plan {
    pub async fn begin(self) -> anyhow::Result<(Store, Pass)> {
        let store = doubts::open(self.store).await?;
        let style = ProgressStyle::with_template("{spinner} {human_pos} rows, {elapsed}")?;
        let pass = Pass {
            selection: Selection::new(self.state, self.filter, now(), None),
            finished: HashSet::default(),
            tally: Tally::default(),
            progress: ProgressBar::new_spinner()
                .with_style(style)
                .with_finish(ProgressFinish::AndClear),
            output: self.output,
        };
        Ok((store, pass))
    }
}

pub struct Pass {
    pub selection: Selection,
    /// Entities that were dealt with whole, and may have rows in later pages.
    finished: HashSet<Key>,
    tally: Tally,
    progress: ProgressBar,
    output: OutputFlags,
}

impl Pass {
    /// The next page's entities, each with its rows in that page.
    pub async fn next(
        &mut self,
        store: &mut Store,
    ) -> anyhow::Result<Option<Vec<(Key, Vec<Entry>)>>> {
        let page = self.selection.next_page(store).await?;
        self.progress.tick();
        Ok(page.map(|page| {
            let fresh = page
                .into_iter()
                .filter(|stored| !self.finished.contains(&stored.key));
            group(fresh.map(|stored| (stored.key, stored.entry)))
        }))
    }

    /// The selected rows of an entity. Held ones are taken from the entity, which has them all,
    /// as they are now and in the order in which they go.
    pub fn rows(&mut self, entity: &Entity, paged: &[Entry]) -> Vec<Entry> {
        if !self.selection.state().is_held() {
            return paged.to_vec();
        }
        let selected = entity
            .held()
            .filter(|entry| self.selection.includes(entity.key(), entry));
        let rows: Vec<Entry> = selected.cloned().collect();
        if rows.len() > paged.len() {
            self.finished.insert(entity.key().clone());
        }
        rows
    }

    /// Applies `change` to the selected rows of each entity of `page`, and counts the result.
    pub async fn mend(
        &mut self,
        store: &mut Store,
        page: Vec<(Key, Vec<Entry>)>,
        change: impl Fn(&mut Entity, &[Entry]) -> Tally,
    ) -> anyhow::Result<()> {
        let changing = mend(store, page, |entity, paged| {
            let rows = self.rows(entity, paged);
            change(entity, &rows)
        });
        let tally = changing.await?;
        self.add(tally);
        Ok(())
    }

    /// The same for every page.
    pub async fn mend_all(
        &mut self,
        store: &mut Store,
        change: impl Fn(&mut Entity, &[Entry]) -> Tally,
    ) -> anyhow::Result<()> {
        while let Some(page) = self.next(store).await? {
            self.mend(store, page, &change).await?;
        }
        Ok(())
    }

    pub fn add(&mut self, tally: Tally) {
        self.tally += tally;
        self.progress.inc(tally.changed + tally.left);
    }

    /// Says how many rows were changed, even if the `work` failed midway, and gives how many were left.
    pub async fn end(
        self,
        store: Store,
        verb: &str,
        work: anyhow::Result<()>,
    ) -> anyhow::Result<u64> {
        drop(self.progress);
        store.close().await;
        let told = match self.output.json {
            true => terminal::json_lines([self.tally]),
            false => terminal::line(format!("{verb} {}.", count(self.tally.changed, "row"))),
        };
        work.and(told).map(|()| self.tally.left)
    }
}
