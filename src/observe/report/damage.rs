//! Entities in which a relay has met a stored row that cannot be decoded.

use serde::Serialize;

use super::mends::repairs;
use super::{Mend, Name};
use crate::message::Key;
use crate::rules::Topic;
use crate::store::{Result, Store};

const SHOWN: usize = 20;
/// A note outlives damage that was repaired by other means than a command.
const EXAMINED: usize = 256;

#[derive(Debug, Clone, Serialize)]
pub struct Damaged {
    #[serde(flatten)]
    pub name: Name,
    pub mends: Vec<Mend>,
}

pub(super) async fn damaged(store: &mut Store) -> Result<Vec<Damaged>> {
    let notes = store.notes(Topic::Damage, EXAMINED).await?;
    let keys = notes.iter().filter_map(|note| Key::parse(&note.subject));
    let entities = store.entities(keys.collect()).await?;
    let damaged = entities.iter().filter(|entity| entity.is_damaged());
    let named = damaged.take(SHOWN).map(|entity| Damaged {
        name: entity.key().into(),
        mends: repairs(entity),
    });
    Ok(named.collect())
}
