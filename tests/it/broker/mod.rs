//! The broker adapter, on a real RabbitMQ.

mod contents;
mod intake;
mod publisher;
mod window;
