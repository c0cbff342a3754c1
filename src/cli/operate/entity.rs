//! The command line of a command that is about one entity.

use super::terminal::OutputFlags;
use crate::cli::flags::store::StoreFlags;
use crate::cli::flags::{Mistakes, is_kind_name};
use crate::message::Key;
use crate::store::Settings;

#[derive(clap::Args)]
pub struct EntityFlags {
    /// The entity's kind, or KIND:ID
    kind: String,

    /// Its id. The parts of a tuple are joined by commas
    #[arg(allow_negative_numbers = true)]
    id: Option<String>,

    #[command(flatten)]
    pub output: OutputFlags,
    #[command(flatten)]
    pub store: StoreFlags,
}

impl EntityFlags {
    pub fn check(&self) -> Result<(Key, Settings), Mistakes> {
        let mut mistakes = Mistakes::default();
        let key = entity_key(&self.kind, self.id.as_deref(), &mut mistakes);
        let settings = self.store.clone().check(&mut mistakes);
        mistakes.or(key.zip(settings))
    }
}

/// From `KIND ID` or `KIND:ID`.
pub fn entity_key(kind: &str, id: Option<&str>, mistakes: &mut Mistakes) -> Option<Key> {
    let (kind, id) = match id {
        Some(id) => (kind, id),
        None => kind.split_once(':').unwrap_or((kind, "")),
    };
    let kind = mistakes.check("KIND", kind_name(kind));
    if id.is_empty() {
        mistakes.add(
            "ID",
            "give the entity's id after its kind, as in sku 101010",
        );
    }
    kind.map(|kind| Key::new(kind, id))
}

pub fn kind_name(text: &str) -> Result<&str, String> {
    let name = Some(text.trim()).filter(|name| is_kind_name(name) && name.len() <= Key::MAX_KIND);
    name.ok_or_else(|| format!("{text:?} is not a kind; write the NAME of the relay's --kind"))
}
