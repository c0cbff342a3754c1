//! Bytes to changes: envelopes, decoding and selectors.

mod batch;
mod body;
mod budget;
mod carry;
mod change;
mod condition;
mod envelope;
mod fields;
mod found;
mod identity;
mod json;
mod kind;
mod lists;
mod op;
mod ordering;
mod pattern;
mod payload;
mod presets;
mod reader;
mod schema;
mod scope;
mod selector;
mod stand_in;
mod status;
pub(crate) mod stored;
mod template;
pub mod tuple;
mod unit;
mod unpack;
mod version;
mod view;
mod warnings;

pub use change::{Change, Digest, Facts, Identity, Key, Op, Order, Origin, Parents, Source};
pub use condition::Condition;
pub use envelope::{Envelope, Properties, Value};
pub use pattern::Pattern;
pub use payload::{ChildList, Message};
pub use presets::Preset;
pub use reader::Reader;
pub use schema::{Consumers, Deliver, Kind, OpFrom, Schema, Unmatched, VersionFrom};
pub use selector::Selector;
pub use template::{Piece, Template};
pub use version::Version;
pub use view::View;
#[cfg(test)]
pub(crate) mod tests;
