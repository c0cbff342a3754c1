//! Bytes to changes: envelopes, decoding and selectors.

mod body;
mod change;
mod condition;
mod envelope;
mod fields;
mod found;
mod json;
mod pattern;
mod payload;
mod reader;
mod scope;
mod selector;
mod stored;
mod template;
pub mod tuple;
mod view;

pub use change::{Change, Digest, Facts, Identity, Key, Op, Order, Origin};
pub use condition::Condition;
pub use envelope::{Envelope, Properties, Value};
pub use pattern::Pattern;
pub use payload::{ChildList, Message};
pub use reader::Reader;
pub use selector::Selector;
pub use template::{Piece, Template};
pub use view::View;
