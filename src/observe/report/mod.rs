//! What the commands and the console say about a store, as plain data.
//!
//! Its text comes from producers and services as they wrote it, so whoever shows it escapes it.

mod row;
mod selection;

pub use row::{Moment, Name, Row, list_name};
pub use selection::{Filter, Selection};
