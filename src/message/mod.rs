//! Bytes to changes: envelopes, decoding and selectors.

mod change;
mod envelope;
mod payload;
mod reader;

pub use change::{Change, Digest, Facts, Identity, Key, Op, Order, Origin};
pub use envelope::{Envelope, Properties, Value};
pub use payload::{ChildList, Message};
pub use reader::Reader;
