//! Several relays, and the servers that they share.

mod databases;
mod locks;
mod sharing;
mod standby;
mod turns;

/// The flags of a replica that relays the catalogue.
fn replica() -> String {
    format!(
        "{} --redis {}",
        crate::support::catalogue::CATALOGUE,
        crate::support::redis_url()
    )
}
