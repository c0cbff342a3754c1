//! Noticing that a kind's versions now come from elsewhere than those in its ledger rows.

use std::collections::BTreeMap;

use crate::clock::now;
use crate::rules::{NEVER, Note, Topic};
use crate::store::{Result, Store};

const KINDS: usize = 1 << 16;

/// `sources` says where each kind that has versions takes them from.
pub(super) async fn check_version_sources(
    store: &mut Store,
    sources: &BTreeMap<String, String>,
) -> Result<()> {
    let by_kind = |notes: Vec<Note>| {
        BTreeMap::from_iter(
            notes
                .into_iter()
                .filter_map(|it| Some((it.subject, it.detail?))),
        )
    };
    let recorded = by_kind(store.notes(Topic::VersionSource, KINDS).await?);
    let formers = by_kind(store.notes(Topic::FormerVersionSource, KINDS).await?);
    let mut notes = Vec::new();
    for (kind, source) in sources {
        let mut former = formers.get(kind);
        if recorded.get(kind) != Some(source) {
            notes.push(Note::new(Topic::VersionSource, kind, now(), source));
            if former.take_if(|former| *former == source).is_some() {
                notes.push(Note::erasing(Topic::FormerVersionSource, kind, NEVER));
            } else if let Some(last) = recorded.get(kind)
                && !store.ledger_keys(Some(kind), None, 1).await?.is_empty()
            {
                let former = former.get_or_insert(last);
                notes.push(Note::new(Topic::FormerVersionSource, kind, now(), former));
            }
        }
        if let Some(was) = former {
            tracing::warn!(
                kind, ?was, now = ?source,
                "--version-from has changed, so new changes may be stale; unless the old versions \
                 compare with the new, run `kinrelay forget --versions {kind}`"
            );
        }
    }
    store.take_notes(notes).await
}
