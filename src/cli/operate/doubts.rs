//! A mistyped store, name or kind, which would look as if all were well.

use anyhow::bail;

use super::terminal;
use crate::store::{Settings, Store};

/// A store that is in use under this name, brought up to date so that it can be written.
pub async fn open(settings: Settings) -> anyhow::Result<Store> {
    let mut store = open_to_read(settings).await?;
    store.migrate().await?;
    Ok(store)
}

/// A store that is in use under this name, in whatever format it has.
pub async fn open_to_read(settings: Settings) -> anyhow::Result<Store> {
    let mut store = Store::open_existing(settings).await?;
    if let Some(doubt) = doubt_name(&mut store).await? {
        bail!(doubt);
    }
    Ok(store)
}

/// Says so if the store has other names, and knows nothing of this one.
pub async fn doubt_name(store: &mut Store) -> anyhow::Result<Option<String>> {
    let (names, name) = (store.names().await?, store.settings().name.clone());
    let unknown = !names.is_empty() && !names.contains(&name) && store.is_blank().await?;
    Ok(unknown.then(|| {
        format!(
            "nothing in this store has the name {name:?}; give --name one of: {}",
            names.join(", ")
        )
    }))
}

/// Warns if the store is in use, and knows nothing of `kind`.
pub async fn doubt_kind(store: &mut Store, kind: &str) -> anyhow::Result<()> {
    if !store.has_kind(kind).await? && !store.is_blank().await? {
        terminal::note(format!(
            "warning: the store has nothing of the kind {kind:?} so far, and nothing waits for one; \
             check that it is the NAME of a --kind of the relay"
        ));
    }
    Ok(())
}
