//! The decisions. Nothing here does I/O or reads a clock.

mod answer;
pub mod backoff;
mod breaker;
mod entity;
mod entry;
mod ledger;
mod line;
mod verdict;
mod version;

pub use answer::{Answer, Criteria, Reply, Response};
pub use breaker::{Breaker, Cost, Gate};
pub use entity::{
    Author, Context, DEFAULT_MAX_ATTEMPTS, Entity, Next, Outcome, Overtaken, Policy, Row,
    Settlement, Surroundings, Taken, Write,
};
pub use entry::{Entry, EntryId, Hold, Ids, NEVER, Reason, Replay, State, Time, Tries, micros};
pub use ledger::{Ledger, Standing};
pub use verdict::idempotency_key;
pub use version::Version;

#[cfg(test)]
mod tests;
