//! What the operator's commands share.

pub mod doubts;
pub mod entity;
pub mod filter;
pub mod lineage;
pub mod mend;
pub mod messages;
pub mod pass;
pub mod rows;
pub mod terminal;
