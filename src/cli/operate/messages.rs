//! Reading the messages of stored rows, within a bound on memory.

use std::ops::Range;

use foldhash::HashMap;

use super::terminal;
use crate::message::Message;
use crate::rules::{Entry, EntryId};
use crate::store::{Query, Store};

/// Of the messages that a command has in memory at once.
const MESSAGE_BYTES: usize = 8 << 20;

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

/// The messages of those entries that are still stored. It warns of the damaged, and leaves them out.
pub async fn messages<'a>(
    store: &mut Store,
    entries: impl IntoIterator<Item = &'a Entry>,
) -> anyhow::Result<HashMap<EntryId, Message>> {
    let query = Query {
        messages: entries.into_iter().map(|entry| entry.id).collect(),
        ..Query::default()
    };
    let mut messages = store.read(&query).await?.messages;
    for (id, _) in messages.extract_if(|_, message| message.is_damaged()) {
        terminal::note(format!("Left out row {id}: its message cannot be decoded."));
    }
    Ok(messages)
}
