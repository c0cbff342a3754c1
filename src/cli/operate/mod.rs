//! What the operator's commands share.

pub mod filter;
pub mod terminal;

use std::ops::Range;

use anyhow::bail;
use foldhash::HashMap;

use crate::message::Message;
use crate::rules::{Entry, EntryId};
use crate::store::{Query, Settings, Store};

/// Of the messages that a command has in memory at once.
const MESSAGE_BYTES: usize = 8 << 20;

/// The end of a command's `--help`.
pub fn variables(command: &str) -> String {
    format!(
        "--store and --name are read from KINRELAY_STORE and KINRELAY_NAME, as for the relay. \
         The variables of this command's own flags begin with KINRELAY_{}_.",
        command.to_uppercase()
    )
}

/// A store that is in use under this name. A wrong one would look as if all were well.
pub async fn open(settings: Settings) -> anyhow::Result<Store> {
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

/// Cuts `entries` into runs whose messages fit in memory.
pub fn portions<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Vec<Range<usize>> {
    let (mut portions, mut bytes) = (Vec::<Range<usize>>::new(), 0);
    for (index, entry) in entries.into_iter().enumerate() {
        bytes += entry.size;
        match portions.last_mut() {
            Some(portion) if bytes <= MESSAGE_BYTES => portion.end += 1,
            _ => {
                portions.push(index..index + 1);
                bytes = entry.size;
            }
        }
    }
    portions
}

/// The messages of those entries that are still stored.
pub async fn messages<'a>(
    store: &mut Store,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> anyhow::Result<HashMap<EntryId, Message>> {
    let query = Query {
        messages: entries.into_iter().map(|entry| entry.id).collect(),
        ..Query::default()
    };
    Ok(store.read(&query).await?.messages)
}
