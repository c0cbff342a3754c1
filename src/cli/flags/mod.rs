//! Groups of flags. Each takes its values as text and checks them itself, so that every mistake
//! is found in one pass.

pub mod broker;
pub mod locks;
pub mod logs;
mod lookups;
mod mistakes;
pub mod observing;
mod otel;
mod per_kind;
pub mod reading;
pub mod relay;
pub mod request;
mod secure;
pub mod store;
#[cfg(test)]
pub(crate) mod testing;
mod urls;
pub mod values;

pub use mistakes::Mistakes;
pub(super) use per_kind::is_kind_name;
