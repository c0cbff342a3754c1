//! Metrics, probes, traces and the console.

mod address;
mod census;
mod console;
mod health;
mod listener;
mod metrics;
mod observer;
mod probes;
mod read_only;
pub mod report;
mod traces;

pub use address::Address;
pub use console::serve_console;
pub use health::{Life, Part};
pub use listener::{Listener, Serving};
pub use observer::Observer;
pub use probes::serve_probes;
pub use traces::{Collector, Traces};
