//! A RabbitMQ sidecar that forwards only what is new and ready.
//!
//! [`message`] turns deliveries into changes, [`rules`] judges them and [`pipeline`] moves them along,
//! all without I/O. The adapters ([`broker`], [`store`], [`lock`], [`target`]) know nothing of one
//! another, and only [`relay`] composes them. The library exists for the binary and its tests: the
//! command line is the stable interface.

// They panic when the log's disk is full or its pipe has closed.
#![warn(clippy::print_stdout, clippy::print_stderr)]

pub mod broker;
pub mod cli;
mod clock;
mod database_url;
pub mod lock;
pub mod message;
pub mod observe;
pub mod pipeline;
pub mod relay;
pub mod rules;
pub mod store;
pub mod target;
pub mod tls;
