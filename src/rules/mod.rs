//! The decisions. Nothing here does I/O or reads a clock.

mod answer;
mod version;

pub use answer::{Answer, Reply};
pub use version::Version;
