//! Metrics, probes and the console.

mod observer;
pub mod report;

pub use observer::{Observer, Part};
