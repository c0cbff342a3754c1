//! The test tools themselves: other tests are only as good as these.

use std::time::Duration;

use crate::support::*;

#[tokio::test]
async fn queues_keep_what_is_published() {
    for queue in [Queue::classic().await, Queue::quorum().await] {
        queue
            .publish_all(["a", "b"].map(|body| Message::new("any.key", body)))
            .await;
        queue.wait_for_depth(2).await;
        let first = queue.take().await.unwrap();
        assert_eq!(
            (first.routing_key.as_str(), &*first.data),
            ("any.key", &b"a"[..])
        );
    }
}

#[tokio::test]
async fn a_private_server_keeps_its_port_and_data() {
    for (kind, engine) in [
        (ServerKind::Postgres, Engine::Postgres),
        (ServerKind::MySql, Engine::MySql),
    ] {
        let mut server = Server::start(kind).await;
        let database = Database::create_on(engine, server.url()).await;
        database
            .execute("CREATE TABLE t (n BIGINT); INSERT INTO t VALUES (7)")
            .await;
        server.kill().await;
        server.resume().await;
        assert_eq!(database.numbers("SELECT n FROM t").await, [7]);
    }
}

#[tokio::test]
async fn the_proxy_stalls_and_stops_and_the_service_follows_its_script() {
    let service = Service::tcp().await;
    service.answer_next([Reply::status(503).body("busy"), Reply::reset()]);
    let mut proxy = Proxy::to(&service.url("/")).await;
    let address = url::Url::parse(&proxy.url())
        .unwrap()
        .socket_addrs(|| None)
        .unwrap()[0];

    proxy.stall_when(|bytes| bytes.starts_with(b"GET /held"));
    let held = tokio::spawn(get(address, "/held"));
    proxy.wait_for_stall().await;
    throughout(Duration::from_millis(100), "nothing passes", async || {
        service.requests().is_empty()
    })
    .await;
    proxy.resume().await;
    assert_eq!(held.await.unwrap().unwrap().text, "busy");
    assert!(get(address, "/reset").await.is_none());

    proxy.stop().await;
    assert!(get(address, "/refused").await.is_none());
    proxy.resume().await;
    assert_eq!(get(address, "/last").await.unwrap().status, 200);
    let statuses = Vec::from_iter(service.requests().iter().map(|request| request.status));
    assert_eq!(statuses, [Some(503), None, Some(200)]);
}

#[tokio::test]
async fn a_replica_merges_updates_and_keeps_its_foreign_keys() {
    use serde_json::json;

    let scene = Scene::new().await;
    let replica = Replica::behind(&scene.service).foreign_key("sku", "lamp_id", "lamp");
    let messages = [
        ("lamp.created", json!({ "id": 1, "text": "a", "watts": 5 })),
        (
            "lamp.updated",
            json!({ "id": 1, "text": UNAVAILABLE, "watts": 7 }),
        ),
        ("lamp.created", json!({ "id": 2 })),
        ("lamp.deleted", json!({ "id": 2 })),
        ("sku.created", json!({ "id": 3, "lamp_id": 9 })),
    ];
    let messages = messages.map(|(key, body)| Message::json(key, body));
    scene
        .relay_all("--kind lamp --kind sku --max-attempts 1", messages)
        .await;
    let lamp = json!({ "id": 1, "text": "a", "watts": 7 });
    replica.assert_rows(&Rows::from([("lamp 1".to_owned(), lamp)]));
    assert_eq!(scene.service.count(|it| it.status == Some(409)), 1);
}
