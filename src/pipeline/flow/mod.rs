//! How work passes between the pipeline's parts.

mod deliveries;
mod requests;
mod store;
mod tasks;
