//! A RabbitMQ sidecar that forwards only what is new and ready.
//!
//! [`message`] turns deliveries into changes and [`rules`] judges them, both without I/O. The
//! adapters ([`broker`], [`store`], [`lock`], [`target`]) know nothing of one another, and only
//! [`relay`] composes them. The library exists for the binary and its tests: the command line is
//! the stable interface.

pub mod broker;
pub mod cli;
pub mod lock;
pub mod message;
pub mod observe;
pub mod relay;
pub mod rules;
pub mod store;
pub mod target;
pub mod tls;
