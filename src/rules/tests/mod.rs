//! The rules against a store in memory and a model of a service.

mod histories;
mod shuffles;
mod table;
mod world;
