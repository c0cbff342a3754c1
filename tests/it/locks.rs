//! The lock adapter, on a real Redis.

use deadpool_redis::redis::FromRedisValue;
use kinrelay::lock::Grant::{Busy, Renewed, Taken};
use kinrelay::lock::Locks;
use kinrelay::message::Key;

use crate::support::*;

fn shared(name: &str, flags: &str) -> Locks {
    locks(name, &format!("--redis {} {flags}", redis_url()))
}

fn skus<const N: usize>(ids: [u32; N]) -> [Key; N] {
    ids.map(|id| Key::new("sku", &id.to_string()))
}

async fn command<T: FromRedisValue>(url: &str, line: &str) -> T {
    ask_redis(url, &Vec::from_iter(line.split(' '))).await
}

#[tokio::test]
async fn a_lock_is_freed_by_its_owner_alone() {
    let name = unique("locks");
    let [mut one, mut two] = [(); 2].map(|()| shared(&name, "--lock-ttl 5m"));
    assert_eq!(
        one.exchange(&[], &skus([1, 2])).await.unwrap().grants,
        [Taken; 2]
    );
    let exchange = two.exchange(&skus([1]), &skus([1, 3])).await;
    assert_eq!(exchange.unwrap().grants, [Busy, Taken]);
    let exchange = one.exchange(&skus([1, 3]), &skus([2, 3])).await;
    assert_eq!(exchange.unwrap().grants, [Renewed, Busy]);
    let exchange = two.exchange(&skus([3]), &skus([1, 3])).await;
    assert_eq!(exchange.unwrap().grants, [Taken; 2]);
    assert_eq!(two.exchange(&[], &[]).await.unwrap().grants, []);

    let exchange = shared(&unique("other"), "").exchange(&[], &skus([1])).await;
    assert_eq!(exchange.unwrap().grants, [Taken]);
}

#[tokio::test]
async fn a_release_tells_of_a_lock_that_has_gone() {
    let name = unique("locks");
    let mut locks = shared(&name, "--lock-ttl 5m");
    locks.exchange(&[], &skus([1, 2, 3])).await.unwrap();
    assert!(!locks.exchange(&skus([1]), &[]).await.unwrap().missed);
    command::<()>(&redis_url(), &format!("DEL kinrelay:{name}:sku:3")).await;
    assert!(locks.exchange(&skus([2, 3]), &[]).await.unwrap().missed);
}

#[tokio::test]
async fn a_lease_runs_out_unless_it_is_renewed() {
    let name = unique("locks");
    let (mut short, mut long) = (
        shared(&name, "--lock-ttl 100ms"),
        shared(&name, "--lock-ttl 5m"),
    );
    short.exchange(&[], &skus([1])).await.unwrap();
    let taken = async || long.exchange(&[], &skus([1])).await.unwrap().grants == [Taken];
    eventually("the lease has run out", taken).await;

    let key = format!("kinrelay:{name}:sku:1");
    command::<()>(&redis_url(), &format!("EXPIRE {key} 100")).await;
    assert_eq!(
        long.exchange(&[], &skus([1])).await.unwrap().grants,
        [Renewed]
    );
    assert!(command::<u32>(&redis_url(), &format!("TTL {key}")).await > 100);
}

#[tokio::test]
async fn a_legacy_consumer_and_the_relay_exclude_each_other() {
    let (url, name) = (redis_url(), unique("legacy"));
    let mut relay = shared(&name, "--lock-key {name}:{id} --lock-ttl 5m");
    let legacy_takes =
        async |id| command::<bool>(&url, &format!("SET {name}:{id} x NX EX 300")).await;
    assert!(legacy_takes(1).await);
    command::<()>(&url, &format!("HSET {name}:2 holder 1")).await;
    let all = skus([1, 2, 3]);
    assert_eq!(
        relay.exchange(&all, &all).await.unwrap().grants,
        [Busy, Busy, Taken]
    );
    assert!(!legacy_takes(3).await);

    // The template gives this product the key of that SKU, but no plain event.
    let alike = [Key::new("product", "3"), Key::event("3")];
    assert_eq!(
        relay.exchange(&alike, &alike).await.unwrap().grants,
        [Busy, Taken]
    );
    relay.exchange(&all, &[]).await.unwrap();
    assert!(legacy_takes(3).await && !legacy_takes(1).await);
    assert_eq!(command::<u32>(&url, &format!("DEL {name}:2")).await, 1);
}

#[tokio::test]
async fn ten_thousand_locks_are_one_exchange() {
    let name = unique("locks");
    let keys = Vec::from_iter((0..10_000).flat_map(|id| skus([id])));
    let [mut one, mut two] = [(); 2].map(|()| shared(&name, "--lock-ttl 5m"));
    assert!(one.exchange(&[], &keys).await.unwrap().grants == [Taken; 10_000]);
    one.exchange(&keys[1..], &[]).await.unwrap();
    let grants = two.exchange(&[], &keys).await.unwrap().grants;
    assert!(grants[0] == Busy && grants[1..] == [Taken; 9_999]);
    two.exchange(&keys, &[]).await.unwrap();
}

#[tokio::test]
async fn relays_of_one_name_claim_one_store() {
    let name = unique("locks");
    let [mut one, mut two] = [(); 2].map(|()| shared(&name, "--lock-ttl 5m"));
    assert_eq!(one.claim("here").await.unwrap(), Taken);
    assert_eq!(two.claim("here").await.unwrap(), Renewed);
    assert_eq!(two.claim("there").await.unwrap(), Busy);
}

#[tokio::test]
async fn locks_are_still_ours_after_a_silence() {
    let mut proxy = Proxy::to(&redis_url()).await;
    let mut locks = locks(
        &unique("locks"),
        &format!("--redis {} --lock-ttl 5m", proxy.url()),
    );
    locks.exchange(&[], &skus([1])).await.unwrap();
    proxy.stall();
    let away = locks.exchange(&[], &skus([1])).await.unwrap_err();
    assert!(away.to_string().contains("no answer"), "{away}");
    proxy.resume().await;
    assert_eq!(
        locks.exchange(&[], &skus([1])).await.unwrap().grants,
        [Renewed]
    );
}

#[tokio::test]
async fn a_password_and_tls_are_used_and_the_password_is_never_told() {
    let (authority, port) = (Authority::new(), Port::reserve().address().port());
    let Identity { certificate, key } = authority.issue();
    let mut server = Server::prepare(ServerKind::Redis);
    let (certificate, key) = (
        server.write("cert", &certificate),
        server.write("key", &key),
    );
    let settings = format!(
        "requirepass p@ss/hunter2\ntls-port {port}\ntls-auth-clients no\n\
         tls-cert-file {certificate}\ntls-key-file {key}\n"
    );
    server.write("extra.conf", &settings);
    server.resume().await;
    let other = Authority::new();
    let take = async |password, ca| {
        let url = server.write("url", &format!("rediss://:{password}@127.0.0.1:{port}/2\n"));
        let mut locks = locks("shop", &format!("--redis @{url} --redis-ca {ca}"));
        let exchange = locks.exchange(&[], &skus([1])).await;
        exchange
            .map(|it| it.grants)
            .map_err(|away| away.to_string())
    };

    assert_eq!(
        take("p%40ss%2Fhunter2", authority.path()).await.unwrap(),
        [Taken]
    );
    let refused = take("hunter2", authority.path()).await.unwrap_err();
    assert!(
        refused.contains("WRONGPASS") && !refused.contains("hunter2"),
        "{refused}"
    );
    let untrusted = take("p%40ss%2Fhunter2", other.path()).await.unwrap_err();
    assert!(untrusted.contains("certificate"), "{untrusted}");
}

#[tokio::test]
async fn a_replica_grants_nothing_and_a_restart_is_survived() {
    let (server, nowhere) = (Server::start(ServerKind::Redis).await, Port::reserve());
    let mut locks = locks("shop", &format!("--redis {}", server.url()));
    locks.exchange(&[], &skus([1])).await.unwrap();
    let demote = format!("REPLICAOF 127.0.0.1 {}", nowhere.address().port());
    command::<()>(server.url(), &demote).await;
    assert!(locks.exchange(&[], &skus([1])).await.is_err());
    server.restart().await;
    assert_eq!(
        locks.exchange(&[], &skus([2])).await.unwrap().grants,
        [Taken]
    );
}
