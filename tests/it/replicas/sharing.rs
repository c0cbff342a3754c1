//! The promises hold across replicas.

use std::time::Duration;

use serde_json::json;

use super::replica;
use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(
    servers:
    three_replicas_keep_every_promise,
    a_parent_that_commits_while_its_child_is_being_parked_still_releases_it,
    two_names_in_one_database_each_get_every_message,
);

async fn three_replicas_keep_every_promise(engine: Engine) {
    let scene = Scene::with(Queue::quorum().await, engine).await;
    scene
        .service
        .answer_all(Reply::ok().after(Duration::from_millis(2)));
    let relays = [(); 3].map(|()| scene.listening_relay(&replica()));
    scene.queue.wait_for_consumers(3).await;
    let history = History::shuffled(25, 3);
    scene.queue.publish_all(history.messages.clone()).await;
    for relay in &relays {
        relay.wait_for_outcomes("accepted", 1).await;
    }
    scene.finish(relays, history.messages.len()).await;
    history.assert_kept(&scene.service.requests());
    assert!(scene.list("orphans").await.is_empty());
}

async fn a_parent_that_commits_while_its_child_is_being_parked_still_releases_it(engine: Engine) {
    const MARK: &str = "only the write that parks the child has this";
    let children = Scene::with(Queue::classic().await, engine).await;
    let parents = children.with_own_queue().await;
    let mut store = Proxy::to(children.store.url()).await;
    let readable = if engine == Engine::MySql {
        "ssl-mode=disabled"
    } else {
        "sslmode=disable"
    };
    let first =
        children.listening_relay(&format!("{} --store {}?{readable}", replica(), store.url()));
    let mut second = parents.listening_relay(&replica());
    first.wait_until_ready().await;
    second.wait_until_ready().await;

    let mark = match engine {
        Engine::MySql => const_hex::encode(MARK),
        _ => MARK.to_owned(),
    };
    store.stall_when(move |bytes| String::from_utf8_lossy(bytes).contains(&mark));
    let child = json!({ "id": 10, "category_id": 1, "version": 1, "mark": MARK });
    children
        .queue
        .publish(Message::json("product.created", child))
        .await;
    store.wait_for_stall().await;
    parents.queue.publish(category(1, 1)).await;
    second.wait_for_outcomes("accepted", 1).await;
    // Once it has ended, the parent's replica has surely looked for children, and found none.
    second.stop().await;
    assert!(children.list("orphans").await.is_empty());

    store.resume().await;
    children.finish([first], 1).await;
    assert_eq!(children.service.labels(), ["product 10 v1"]);
}

async fn two_names_in_one_database_each_get_every_message(engine: Engine) {
    let first = Scene::with(Queue::classic().await, engine).await;
    let second = Scene {
        name: first.name.to_uppercase(),
        ..first.with_own_queue().await
    };
    let messages = || events(1).chain([category(1, 1)]);
    let relays = [&first, &second].map(|scene| scene.listening_relay(&replica()));
    second.queue.publish(product(10, 1, 1)).await;
    second.wait_for_list("orphans", 1).await;
    first.queue.publish_all(messages()).await;
    relays[0].wait_for_outcomes("accepted", 2).await;
    assert!(first.list("orphans").await.is_empty());
    assert!(second.service.requests().is_empty());

    second.queue.publish_all(messages()).await;
    let [first_relay, second_relay] = relays;
    second.finish([second_relay], 3).await;
    first.finish([first_relay], 2).await;
    assert_eq!(
        [&first, &second].map(|scene| scene.service.count(Request::accepted)),
        [2, 3]
    );
}

#[tokio::test]
async fn copies_that_reach_two_replicas_at_once_are_sent_once() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    scene
        .service
        .answer_all(Reply::ok().after(Duration::from_millis(200)));
    let relays =
        [(); 2].map(|()| scene.listening_relay(&format!("{} --concurrency 64", replica())));
    scene.queue.wait_for_consumers(2).await;
    let originals = (0..500).map(|id| category(id, 1)).chain(events(500));
    scene
        .queue
        .publish_all(originals.flat_map(|message| [message.clone(), message]))
        .await;
    scene.finish(relays, 2000).await;
    assert_eq!(scene.service.requests().len(), 1000);
    assert_once(&scene.service.requests());
}

#[tokio::test]
async fn a_replica_with_a_slow_service_does_not_hoard_the_queue() {
    let scene = Scene::with(Queue::quorum().await, Engine::Postgres).await;
    let slow = Service::tcp().await;
    slow.answer_all(Reply::ok().after(Duration::from_secs(1)));
    scene
        .queue
        .publish_all((0..2000).map(|id| category(id, 1)))
        .await;
    let _slow = scene.relay(&format!(
        "{} --concurrency 8 --to {}",
        replica(),
        slow.url("/")
    ));
    slow.wait_for_accepted(8).await;
    let locks: Vec<String> = ask_redis(
        &redis_url(),
        &["KEYS", &format!("kinrelay:{}:category:*", scene.name)],
    )
    .await;
    assert!(
        locks.len() <= 100,
        "it holds {} locks for 8 requests",
        locks.len()
    );

    let _fast = scene.relay(&replica());
    scene.queue.wait_for_depth(0).await;
    // What neither service has had by now waits in the replicas' memory.
    let seen = || scene.service.requests().len() + slow.requests().len();
    eventually_within(
        Duration::from_secs(30),
        "little waits behind the slow service",
        async || seen() >= 1900,
    )
    .await;
    slow.answer_all(Reply::ok());
    eventually("all have arrived", async || seen() == 2000).await;
}

#[tokio::test]
async fn the_work_of_a_killed_replica_passes_to_another() {
    let scene = Scene::with(Queue::quorum().await, Engine::MySql).await;
    let flags = format!("{} --lock-ttl 2s", replica());
    let mut doomed = scene.relay(&flags);
    scene
        .queue
        .publish_all([sku(100, 10, 1), product(10, 1, 1)])
        .await;
    scene.wait_for_list("orphans", 2).await;
    scene.service.answer_next([Reply::ok(), Reply::hang()]);
    scene.queue.publish(category(1, 1)).await;
    scene.service.wait_for_requests(2).await;
    let survivor = scene.relay(&flags);
    scene.queue.wait_for_consumers(2).await;
    doomed.kill().await;

    scene.service.wait_for("sku 100 v1").await;
    scene.drain([survivor]).await;
    assert_eq!(
        scene.service.labels(),
        [
            "category 1 v1",
            "product 10 v1",
            "product 10 v1",
            "sku 100 v1"
        ]
    );
    assert_repeats_share_their_key(&scene.service.requests());
}
