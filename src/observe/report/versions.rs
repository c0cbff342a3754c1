//! Signs that the ledger's versions are wrong, and make real changes stale.

use serde::Serialize;

use super::{Moment, Name};
use crate::message::Key;
use crate::rules::{Note, Topic};
use crate::store::{Result, Store};

const SHOWN: usize = 20;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Versions {
    /// The first of the entities whose last several changes were all stale.
    pub stale: Vec<StaleRun>,
    pub stale_count: u64,
    pub changed_sources: Vec<ChangedSource>,
}

#[derive(Debug, Clone, Serialize)]
pub struct StaleRun {
    #[serde(flatten)]
    pub name: Name,
    /// The ledger's.
    pub version: String,
    pub at: Moment,
}

/// A kind whose ledger rows have versions from another `--version-from`.
#[derive(Debug, Clone, Serialize)]
pub struct ChangedSource {
    pub kind: String,
    pub was: String,
    pub at: Moment,
}

pub(super) async fn versions(store: &mut Store) -> Result<Versions> {
    let run = |note: Note| {
        Some(StaleRun {
            name: Name::from(&Key::parse(&note.subject)?),
            version: note.detail?,
            at: Moment(note.at),
        })
    };
    let changed = |note: Note| ChangedSource {
        kind: note.subject,
        was: note.detail.unwrap_or_default(),
        at: Moment(note.at),
    };
    let stale = store.notes(Topic::StaleRun, SHOWN).await?;
    let sources = store.notes(Topic::FormerVersionSource, SHOWN).await?;
    Ok(Versions {
        stale: stale.into_iter().filter_map(run).collect(),
        stale_count: store.count_notes(Topic::StaleRun).await?,
        changed_sources: sources.into_iter().map(changed).collect(),
    })
}
