//! `--consumers one` for a user whom the broker really restricts.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn replicas_whose_user_may_only_read_take_turns() {
    let server = Server::start(ServerKind::RabbitMq).await;
    let queue = Queue::plan_on(server.url(), QueueType::Quorum);
    let scene = Scene::with(queue.declared().await, Engine::Postgres).await;
    server.rabbitmqctl(&["add_user", "reader", "secret"]).await;
    let queue = format!("^{}$", scene.queue.name());
    let permissions = ["set_permissions", "reader", "^$", "^$", &queue];
    server.rabbitmqctl(&permissions).await;
    let broker = format!("amqp://reader:secret@127.0.0.1:{}", server.port());
    let redis = redis_url();
    let flags = format!("--kind lamp --consumers one --amqp {broker}?heartbeat=2 --redis {redis}");

    let change = |n: usize| Message::json("lamp.updated", json!({"id": 1, "n": n}));
    let mut holder = scene.listening_relay(&flags);
    for round in 0..3 {
        let numbers = round * 50..(round + 1) * 50;
        let changes = numbers.map(|n| change(n).id(&n.to_string()));
        scene.queue.publish_all(changes).await;
        holder.wait_for_log("this relay's turn").await;
        let next = scene.listening_relay(&flags);
        next.wait_until_ready().await;
        assert!(!next.log().contains("this relay's turn"));
        match round {
            1 => holder.kill().await,
            _ => holder.stop().await,
        }
        holder = next;
    }
    let mut applied = Vec::new();
    eventually("all are applied", async || {
        let requests = scene.service.requests();
        applied = Vec::from_iter(requests.iter().map(|it| it.json()["n"].as_u64().unwrap()));
        // A request that a killed relay had not recorded is repeated.
        applied.dedup();
        applied.len() >= 150
    })
    .await;
    assert_eq!(applied, Vec::from_iter(0..150));
}
