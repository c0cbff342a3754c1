//! Tests that need real servers or the built binary. They are one program, as each takes long to
//! link. `make test` starts the servers.

mod broker;
mod collections;
mod commands;
mod harness;
mod locks;
mod logs;
mod observing;
mod ordering;
mod producers;
mod releases;
mod replicas;
mod requests;
mod run;
mod store;
mod support;
mod upgrade;
