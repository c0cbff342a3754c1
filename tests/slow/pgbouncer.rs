//! PostgreSQL behind PgBouncer in transaction mode.

use url::Url;

use crate::support::catalogue::*;
use crate::support::*;

#[tokio::test]
async fn replicas_migrate_and_relay_through_fewer_connections_than_they_open() {
    let scene = Scene::with(Queue::quorum().await, Engine::Postgres).await;
    let database = Url::parse(scene.store.url()).unwrap();
    let settings = format!(
        "default_pool_size = 2\nserver_round_robin = 1\n[databases]\npostgres = host=127.0.0.1 port={} dbname={}\n",
        database.port().unwrap(),
        database.path().trim_start_matches('/'),
    );
    let pooler = Server::start_with(ServerKind::PgBouncer, &settings).await;
    let flags = format!(
        "{CATALOGUE} --redis {} --store {}",
        redis_url(),
        pooler.url()
    );
    let relays = [(); 3].map(|()| scene.listening_relay(&flags));
    scene.queue.wait_for_consumers(3).await;
    let history = History::shuffled(25, 7);
    scene.queue.publish_all(history.messages.clone()).await;
    scene.finish(relays, history.messages.len()).await;

    history.assert_kept(&scene.service.requests());
    let orphans = scene
        .command(&format!("list orphans --json --store {}", pooler.url()))
        .await;
    assert!(orphans.json_lines().is_empty());
}
