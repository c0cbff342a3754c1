//! `kinrelay forget`

use clap::ArgGroup;

use super::flags::Mistakes;
use super::flags::store::StoreFlags;
use super::operate::entity::{entity_key, kind_name};
use super::operate::mend::{Tally, mend};
use super::operate::terminal::{OutputFlags, count};
use super::operate::{doubts, terminal};
use super::variables;
use crate::clock::now;
use crate::message::Key;
use crate::observe::report::Name;
use crate::rules::{Note, Topic};
use crate::store::Store;

const EXAMPLE: &str = "\
Example:
  kinrelay forget product 1010
  kinrelay forget --versions product";

const PAGE: usize = 512;

/// Clear an entity's ledger row, so that its next change counts as its first; or only versions
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("forget"))]
#[command(group(ArgGroup::new("what").required(true).args(["kind", "all"])))]
pub struct Forget {
    /// The entity's kind, or KIND:ID
    kind: Option<String>,

    /// Its id. The parts of a tuple are joined by commas
    #[arg(allow_negative_numbers = true)]
    id: Option<String>,

    /// Clear only versions, of one entity or of a whole kind. The entities stay known
    #[arg(long)]
    versions: bool,

    /// With --versions, every kind
    #[arg(long, requires = "versions")]
    all: bool,

    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    store: StoreFlags,
}

enum Extent<'a> {
    Entity(Key),
    /// `None` is every kind.
    Kind(Option<&'a str>),
}

impl Forget {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let extent = match (self.kind.as_deref(), self.id.as_deref()) {
            (None, _) => Some(Extent::Kind(None)),
            (Some(kind), None) if self.versions && !kind.contains(':') => mistakes
                .check("KIND", kind_name(kind))
                .map(Some)
                .map(Extent::Kind),
            (Some(kind), id) => entity_key(kind, id, &mut mistakes).map(Extent::Entity),
        };
        let settings = self.store.clone().check(&mut mistakes);
        let (extent, settings) = mistakes.or(extent.zip(settings))?;
        let mut store = doubts::open(settings).await?;
        let (tally, what) = match extent {
            Extent::Entity(key) => {
                let name = Name::from(&key);
                let tally = forget(&mut store, vec![key], self.versions).await?;
                let what = if self.versions {
                    "version"
                } else {
                    "ledger row"
                };
                let lack = if self.versions {
                    "has no version"
                } else {
                    "is not"
                };
                anyhow::ensure!(tally.changed > 0, "{name} {lack} in the ledger");
                (tally, format!("1 {what}: {name}"))
            }
            Extent::Kind(kind) => {
                let tally = forget_versions(&mut store, kind).await?;
                (tally, count(tally.changed, "version"))
            }
        };
        store.close().await;
        match self.output.json {
            true => terminal::json_lines([tally]),
            false => terminal::line(format!("Cleared {what}.")),
        }
    }
}

async fn forget(store: &mut Store, keys: Vec<Key>, only_version: bool) -> anyhow::Result<Tally> {
    let work = keys.into_iter().map(|key| (key, ())).collect();
    mend(store, work, |entity, ()| {
        let changed = match only_version {
            true => entity.forget_version(now()),
            false => entity.forget(now()),
        };
        Tally::of(changed.into(), 0)
    })
    .await
}

async fn forget_versions(store: &mut Store, kind: Option<&str>) -> anyhow::Result<Tally> {
    if let Some(kind) = kind {
        doubts::doubt_kind(store, kind).await?;
    }
    let (started, mut tally, mut after) = (now(), Tally::default(), None);
    loop {
        let keys = store.ledger_keys(kind, after.as_ref(), PAGE).await?;
        after = keys.last().cloned();
        if after.is_none() {
            break;
        }
        tally += forget(store, keys, true).await?;
    }
    let changed = store.notes(Topic::FormerVersionSource, PAGE).await?;
    let mended = changed
        .into_iter()
        .filter(|it| kind.is_none_or(|kind| kind == it.subject));
    let erased = mended.map(|it| Note::erasing(it.topic, it.subject, started));
    store.take_notes(erased.collect()).await?;
    Ok(tally)
}
