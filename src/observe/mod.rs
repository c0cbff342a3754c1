//! Metrics, probes, traces and the console.

mod census;
mod health;
mod listener;
mod metrics;
mod observer;
mod probes;
pub mod report;

pub use health::{Life, Part};
pub use listener::{Address, Listener, Serving};
pub use observer::Observer;
pub use probes::serve_probes;
