//! The decisions. Nothing here does I/O or reads a clock.

mod answer;
pub mod backoff;
mod breaker;
mod doubt;
mod entity;
mod entry;
mod ledger;
mod line;
mod log;
mod note;
mod verdict;

pub use answer::{Answer, Criteria, Reply, Response};
pub use breaker::{Breaker, Cost, Gate};
pub use doubt::{Doubt, LONGEST_REQUEST, Suspicion, Unended};
pub use entity::{
    Context, DEFAULT_MAX_ATTEMPTS, Entity, Next, Outcome, Overtaken, Policy, Receipt, Reconciled,
    Reset, Row, Sent, Settlement, Surroundings, Write,
};
pub(crate) use entry::Saved;
pub use entry::{Entry, EntryId, Hold, Ids, NEVER, Reason, Replay, State, Time, Tries, micros};
pub use ledger::{Ledger, Standing};
pub use log::Log;
pub use note::{Note, Topic};
pub use verdict::idempotency_key;

#[cfg(test)]
mod tests;
