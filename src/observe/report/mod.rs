//! What the commands and the console say about a store, as plain data.
//!
//! Its text comes from producers and services as they wrote it, so whoever shows it escapes it.

mod blocked;
mod damage;
mod link;
mod mends;
mod row;
mod selection;
mod status;
mod versions;
mod why;
mod words;

pub use blocked::{Blocked, Cycle, Tree, Twig};
pub use damage::Damaged;
pub use link::{Cause, Link};
pub use mends::Mend;
pub use row::{Moment, Name, Row, list_name};
pub use selection::{Filter, Selection};
pub use status::{Failure, Status, Tally, status};
pub use versions::{ChangedSource, StaleRun, Versions};
pub use why::{Why, why};
pub use words::{shell_word, steers};
