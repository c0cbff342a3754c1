//! Locks and replicas through a Sentinel failover, and on a Redis Cluster.

use std::time::Duration;

use deadpool_redis::redis::{FromRedisValue, Value};
use kinrelay::lock::Grant::{Busy, Renewed, Taken};
use kinrelay::message::Key;

use crate::support::catalogue::*;
use crate::support::*;

/// The relay's user has only the commands that the manual lists.
const PASSWORDS: &str = "requirepass secret\nmasterauth secret\n\
    user relay on >other ~kinrelay:* +eval +evalsha +set +mget +del +pexpire +role +ping +cluster|slots\n";

async fn command<T: FromRedisValue>(server: &Server, line: &str) -> T {
    let url = format!("redis://:secret@127.0.0.1:{}", server.port());
    ask_redis(&url, &Vec::from_iter(line.split(' '))).await
}

async fn wait_until_it_says(server: &Server, line: &str, words: &str) {
    let says = async || format!("{:?}", command::<Value>(server, line).await).contains(words);
    eventually(&format!("{line} says {words}"), says).await;
}

fn skus(ids: std::ops::Range<u32>) -> Vec<Key> {
    ids.map(|id| Key::new("sku", &id.to_string())).collect()
}

/// A master, its replica and their sentinel.
async fn watched() -> [Server; 3] {
    let settings = format!("{PASSWORDS}repl-diskless-sync-delay 0\n");
    let master = Server::start_with(ServerKind::Redis, &settings).await;
    let settings = format!("{PASSWORDS}replicaof 127.0.0.1 {}\n", master.port());
    let replica = Server::start_with(ServerKind::Redis, &settings).await;
    wait_until_it_says(&replica, "INFO replication", "master_link_status:up").await;
    let settings = format!(
        "requirepass secret\nsentinel monitor main 127.0.0.1 {} 1\nsentinel auth-pass main secret\n\
         sentinel down-after-milliseconds main 1000\nsentinel failover-timeout main 5000\n",
        master.port()
    );
    let sentinel = Server::start_with(ServerKind::Sentinel, &settings).await;
    wait_until_it_says(&sentinel, "SENTINEL replicas main", "\"ok\"").await;
    [master, replica, sentinel]
}

#[tokio::test]
async fn locks_follow_a_sentinel_to_the_new_master() {
    let [master, replica, sentinel] = watched().await;
    let dead = Port::reserve();
    let flags = format!(
        "--redis redis+sentinel://relay:other@{},127.0.0.1:{}/main?sentinel_password=secret \
         --lock-ttl 10m",
        dead.address(),
        sentinel.port()
    );
    let [mut one, mut two] = [(); 2].map(|()| locks("shop", &flags));
    assert_eq!(
        one.exchange(&[], &skus(0..1)).await.unwrap().grants,
        [Taken]
    );
    let copied = async || command(&replica, "EXISTS kinrelay:shop:sku:0").await;
    eventually("the replica has the lock", copied).await;

    master.kill().await;
    assert!(one.exchange(&[], &skus(0..1)).await.is_err());
    let back = async || one.exchange(&[], &[]).await.is_ok();
    eventually("there is a new master", back).await;
    assert_eq!(
        one.exchange(&[], &skus(0..2)).await.unwrap().grants,
        [Renewed, Taken]
    );
    assert_eq!(
        two.exchange(&[], &skus(1..3)).await.unwrap().grants,
        [Busy, Taken]
    );
}

async fn cluster() -> Vec<Server> {
    let settings = format!("{PASSWORDS}cluster-enabled yes\n");
    let mut nodes = Vec::new();
    for slots in [0..5000, 5000..10000, 10000..16384] {
        let node = Server::start_with(ServerKind::Redis, &settings).await;
        let slots = Vec::from_iter(slots.map(|slot| slot.to_string())).join(" ");
        command::<()>(&node, &format!("CLUSTER ADDSLOTS {slots}")).await;
        for other in &nodes {
            command::<()>(other, &format!("CLUSTER MEET 127.0.0.1 {}", node.port())).await;
        }
        nodes.push(node);
    }
    for node in &nodes {
        wait_until_it_says(node, "CLUSTER INFO", "cluster_state:ok").await;
    }
    nodes
}

#[tokio::test]
async fn a_cluster_grants_in_the_order_asked_across_its_nodes() {
    let mut nodes = cluster().await;
    let (first, second) = (nodes[0].port(), nodes[1].port());
    let flags = format!(
        "--redis redis+cluster://relay:other@127.0.0.1:{first},127.0.0.1:{second} --lock-ttl 10m"
    );
    let [mut one, mut two] = [(); 2].map(|()| locks("shop", &flags));
    let all = skus(0..3000);
    let thirds = Vec::from_iter(all.iter().step_by(3).cloned());
    assert!(one.exchange(&[], &thirds).await.unwrap().grants == [Taken; 1000]);
    assert!(two.exchange(&all, &all).await.unwrap().grants == [Busy, Taken, Taken].repeat(1000));
    assert!(one.exchange(&[], &all).await.unwrap().grants == [Renewed, Busy, Busy].repeat(1000));
    for node in &nodes {
        assert!(command::<u32>(node, "DBSIZE").await > 0);
    }
    assert_eq!(one.claim("here").await.unwrap(), Taken);

    nodes[2].stop().await;
    assert!(one.exchange(&[], &all).await.is_err());
    nodes[2].resume().await;
    let back = async || two.exchange(&all, &[]).await.is_ok();
    eventually("the node is back", back).await;
    assert!(one.exchange(&[], &all).await.unwrap().grants == [Renewed, Taken, Taken].repeat(1000));
}

/// Three replicas relay a history, and `fault` strikes while they do. Returns the requests.
async fn replicas_meet(redis: &str, fault: impl AsyncFnOnce()) -> Vec<Request> {
    let scene = Scene::with(Queue::quorum().await, Engine::Postgres).await;
    scene
        .service
        .answer_all(Reply::ok().after(Duration::from_millis(20)));
    let relays = [(); 3].map(|()| scene.relay(&format!("{CATALOGUE} --redis {redis}")));
    scene.queue.wait_for_consumers(3).await;
    let history = History::shuffled(40, 8);
    let (before, after) = history.messages.split_at(history.messages.len() * 3 / 4);
    scene.queue.publish_all(before.to_vec()).await;
    scene.service.wait_for_accepted(50).await;
    fault().await;
    scene.queue.publish_all(after.to_vec()).await;

    let delivered = async || history.is_delivered(&scene.service.requests());
    eventually("all is delivered", delivered).await;
    scene.drain(relays).await;
    assert!(delivered().await);
    scene.service.requests()
}

#[tokio::test]
async fn replicas_lose_nothing_in_a_sentinel_failover() {
    let [master, _replica, sentinel] = watched().await;
    let url = format!(
        "redis+sentinel://:secret@127.0.0.1:{}/main?sentinel_password=secret",
        sentinel.port()
    );
    let requests = replicas_meet(&url, async || master.kill().await).await;
    assert_repeats_share_their_key(&requests);
}

#[tokio::test]
async fn replicas_keep_every_promise_on_a_cluster() {
    let nodes = cluster().await;
    let url = format!("redis+cluster://:secret@127.0.0.1:{}", nodes[0].port());
    let requests = replicas_meet(&url, async || ()).await;
    assert_in_order(&requests);
    assert_once(&requests);
}
