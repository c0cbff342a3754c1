//! Changes that wait for a version, and children that do not wait for a parent.

mod placeholders;
mod strict;
