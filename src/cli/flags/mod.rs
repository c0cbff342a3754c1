//! Groups of flags. Each takes its values as text and checks them itself, so that every mistake
//! is found in one pass.

mod mistakes;
pub mod values;

pub use mistakes::Mistakes;
