//! Several relays, and the servers that they share.

/// Makes a test for each server database from functions that take an [`Engine`].
///
/// [`Engine`]: crate::support::Engine
macro_rules! on_both_databases {
    ($($test:ident),+ $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn postgres() {
                super::$test(crate::support::Engine::Postgres).await;
            }

            #[tokio::test]
            async fn mysql() {
                super::$test(crate::support::Engine::MySql).await;
            }
        }
    )+};
}

mod databases;
mod locks;
mod sharing;
mod standby;

/// The flags of a replica that relays the catalogue.
fn replica() -> String {
    format!(
        "{} --redis {}",
        crate::support::catalogue::CATALOGUE,
        crate::support::redis_url()
    )
}
