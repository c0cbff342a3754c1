//! Streams that are in order, and the defaults that keep their changes from being dropped.

mod not_found;
mod streams;
mod versions;
