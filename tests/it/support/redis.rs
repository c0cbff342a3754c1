//! Looking into Redis, or acting as another of its clients.

use deadpool_redis::redis::{Client, Cmd, FromRedisValue};

/// Runs one command on a connection of its own.
pub async fn ask_redis<T: FromRedisValue>(url: &str, words: &[&str]) -> T {
    let patient = deadpool_redis::redis::AsyncConnectionConfig::new()
        .set_connection_timeout(Some(super::PATIENCE))
        .set_response_timeout(Some(super::PATIENCE));
    let client = Client::open(url).unwrap();
    let mut connection = client
        .get_multiplexed_async_connection_with_config(&patient)
        .await
        .unwrap();
    Cmd::new()
        .arg(words)
        .query_async(&mut connection)
        .await
        .unwrap()
}
