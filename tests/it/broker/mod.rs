//! The broker adapter, on a real RabbitMQ.

mod binary;
mod contents;
mod intake;
mod odd;
mod publisher;
mod read_only;
mod turns;
mod window;
