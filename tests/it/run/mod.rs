//! One relay, seen from outside: messages go in through RabbitMQ and requests come out.

mod answers;
mod bad_flags;
mod bad_messages;
mod broker_faults;
mod duplicates;
mod forwarding;
mod orphans;
mod pause;
mod repairs;
mod stopping;
mod versions;
