//! Tests that start several servers or wait out long outages: `make test-slow`.

#[path = "../it/support/mod.rs"]
mod support;

mod broker;
mod console;
mod debezium;
mod outages;
mod pgbouncer;
mod pruning;
mod redis;
mod turns;
