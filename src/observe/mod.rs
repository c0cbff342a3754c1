//! Metrics, probes and the console.

mod observer;

pub use observer::{Observer, Part};
