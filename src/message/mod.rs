//! Bytes to changes: envelopes, decoding and selectors.

mod batch;
mod body;
mod budget;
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
mod pattern;
mod payload;
mod reader;
mod schema;
mod scope;
mod selector;
mod stand_in;
mod status;
mod stored;
mod template;
pub mod tuple;
mod unit;
mod unpack;
mod view;
mod warnings;

pub use change::{Change, Digest, Facts, Identity, Key, Op, Order, Origin, Parents};
pub use condition::Condition;
pub use envelope::{Envelope, Properties, Value};
pub use pattern::Pattern;
pub use payload::{ChildList, Message};
pub use reader::Reader;
pub use schema::{Kind, OpFrom, Schema, Unmatched, VersionFrom};
pub use selector::Selector;
pub use template::{Piece, Template};
pub use view::View;
#[cfg(test)]
pub(crate) mod tests;
