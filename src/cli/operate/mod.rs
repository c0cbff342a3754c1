//! What the operator's commands share.

pub mod filter;
pub mod lineage;
pub mod mend;
pub mod pass;
pub mod terminal;

use std::ops::Range;

use anyhow::bail;
use foldhash::HashMap;

use super::flags::{Mistakes, is_kind_name};
use crate::message::{Key, Message};
use crate::rules::{Entry, EntryId};
use crate::store::{Query, Settings, Store};

/// Of the messages that a command has in memory at once.
const MESSAGE_BYTES: usize = 8 << 20;

#[derive(clap::Args)]
pub struct EntityArguments {
    /// The entity's kind, or KIND:ID
    kind: String,

    /// Its id. The parts of a tuple are joined by commas
    #[arg(allow_negative_numbers = true)]
    id: Option<String>,
}

impl EntityArguments {
    pub fn check(self, mistakes: &mut Mistakes) -> Option<Key> {
        let (kind, id) = match (&self.id, self.kind.split_once(':')) {
            (Some(id), _) => (self.kind.as_str(), id.as_str()),
            (None, both) => both.unwrap_or((&self.kind, "")),
        };
        let kind = mistakes.check("KIND", kind_name(kind));
        if id.is_empty() {
            mistakes.add(
                "ID",
                "give the entity's id after its kind, as in sku 101010",
            );
        }
        Some(Key::new(kind?, id))
    }
}

pub fn kind_name(text: &str) -> Result<&str, String> {
    let name = Some(text.trim()).filter(|name| is_kind_name(name) && name.len() <= Key::MAX_KIND);
    name.ok_or_else(|| format!("{text:?} is not a kind; write the NAME of the relay's --kind"))
}

/// `1 row`, `2 rows`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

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
