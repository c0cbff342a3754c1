//! The rules against a store in memory and a model of a service.

mod absent;
mod captures;
mod histories;
mod logs;
mod mending;
mod moves;
mod note;
mod races;
mod relay;
mod resets;
mod script;
mod shuffles;
mod store;
mod table;
mod world;
