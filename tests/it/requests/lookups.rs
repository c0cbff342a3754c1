//! Asking whether the service has an entity.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use kinrelay::message::Key;
use serde_json::json;

use super::{adapters, product, relay};
use crate::support::*;

on_every_engine!(
    a_parent_is_asked_for_once_and_the_yes_is_recorded,
    a_parent_that_appears_in_the_database_releases_its_children,
    a_create_that_the_service_has_is_skipped,
);

const KINDS: &str = "--kind product --kind sku --parent sku=product:/product";

fn sku(id: u32, product: &str) -> Message {
    Message::json("sku.created", json!({ "id": id, "product": product }))
}

fn asked(scene: &Scene) -> Vec<String> {
    let requests = scene.service.requests().into_iter();
    requests
        .filter(|it| it.method == "GET")
        .map(|it| it.path)
        .collect()
}

async fn a_parent_is_asked_for_once_and_the_yes_is_recorded(engine: Engine) {
    let mut scene = Scene::with(Queue::classic().await, engine).await;
    scene.service = Service::unix().await;
    let flags = format!("{KINDS} --exists {}", scene.service.url("/{kind}s/{id}"));
    (scene
        .queue
        .publish_all([product("created", "new"), sku(100, "new")]))
    .await;
    (scene.queue.publish_all((0..50).map(|id| sku(id, "old/1")))).await;
    let mut first = scene.relay(&flags);
    scene.service.wait_for_accepted(53).await;
    first.stop().await;

    let _second = scene.relay(&flags);
    scene.queue.publish(sku(50, "old/1")).await;
    scene.service.wait_for("sku 50").await;
    scene.queue.publish(product("created", "old/1")).await;
    scene.service.wait_for("product old/1").await;
    assert_eq!(asked(&scene), ["/products/old%2F1"]);
}

#[tokio::test]
async fn after_an_error_or_a_no_the_child_waits_and_the_service_is_asked_again() {
    let (scene, status) = (Scene::new().await, Arc::new(AtomicU16::new(500)));
    let current = status.clone();
    scene
        .service
        .answer_with(move |request| match &request.method[..] {
            "GET" => Reply::status(current.load(Relaxed)),
            _ => Reply::ok(),
        });
    scene.queue.publish_all([sku(1, "7"), sku(2, "7")]).await;
    let _relay = scene.relay(&format!("{KINDS} --exists product=/products/{{id}}"));
    scene.wait_for_list("orphans", 2).await;

    status.store(404, Relaxed);
    let denied = async || scene.service.count(|it| it.status == Some(404)) > 0;
    eventually("the service has said no", denied).await;
    assert_eq!(scene.service.count(|it| it.method == "POST"), 0);
    status.store(200, Relaxed);
    scene.service.wait_for("sku 1").await;
    scene.service.wait_for("sku 2").await;
}

async fn a_parent_that_appears_in_the_database_releases_its_children(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let own = Database::create(engine).await;
    (own.execute("CREATE TABLE products (id int PRIMARY KEY); INSERT INTO products VALUES (1)"))
        .await;
    scene.queue.publish_all([sku(1, "1"), sku(2, "2")]).await;
    let query = (
        "--exists-sql",
        "product=SELECT 1 FROM products WHERE id = ?",
    );
    let relay = relay(
        &scene,
        &format!("{KINDS} --exists-db {}", own.url()),
        &[query],
    );

    scene.service.wait_for("sku 1").await;
    assert_eq!(
        summary(&scene.wait_for_list("orphans", 1).await),
        ["sku 2 missing-parent"]
    );
    own.execute("INSERT INTO products VALUES (2)").await;
    scene.service.wait_for("sku 2").await;
    assert!(!relay.log().contains(own.url()));
}

async fn a_create_that_the_service_has_is_skipped(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    // It does the work for "cut" and loses the answer, and cannot say at first if it has "unsure".
    let (mut has, mut sure) = (vec!["/p/old".to_owned()], false);
    scene.service.answer_with(move |request| {
        match (&request.path[..], request.header("kinrelay-id")) {
            ("/events", "cut") => {
                has.push("/p/cut".to_owned());
                Reply::reset()
            }
            ("/events", _) => Reply::ok(),
            ("/p/unsure", _) if !std::mem::replace(&mut sure, true) => Reply::status(500),
            _ if has.contains(&request.path) => Reply::ok(),
            _ => Reply::status(404),
        }
    });
    let creates = ["old", "new", "cut", "unsure"].map(|id| product("created", id));
    scene.queue.publish_all(creates).await;
    (scene.queue.publish_all([sku(1, "old"), sku(2, "cut")])).await;
    let flags = "--exists /p/{id} --skip-existing product --retry-delay 10ms";
    let _relay = scene.relay(&format!("{KINDS} {flags}"));
    for label in ["product new", "product unsure", "sku 1", "sku 2"] {
        scene.service.wait_for(label).await;
    }

    let sent = |id| scene.service.count(|it| it.header("kinrelay-id") == id);
    assert_eq!(["old", "new", "cut", "unsure"].map(sent), [0, 1, 1, 1]);
    scene.queue.publish(product("updated", "old")).await;
    scene.service.wait_for("product old").await;
}

#[tokio::test]
async fn a_condition_reads_a_200_either_way() {
    let service = Service::tcp().await;
    let to = &service.flags()[0];
    let (_, lookups) = adapters(&[to, "--exists=/p?id={id}", "--exists-when=/found==true"]);
    for (reply, expected) in [
        (Reply::ok().body(r#"{"found":true}"#), Some(true)),
        (Reply::ok().body(r#"{"found":false}"#), Some(false)),
        (Reply::status(410), Some(false)),
        (Reply::ok().body("<html>log in</html>"), None),
        (Reply::status(500).body(r#"{"found":true}"#), None),
        (Reply::status(302), None),
    ] {
        service.answer_all(reply);
        assert_eq!(
            lookups.exists(&Key::new("product", "1")).await.ok(),
            expected
        );
    }
}

#[tokio::test]
async fn a_search_finds_nothing_with_an_empty_list() {
    let service = Service::tcp().await;
    let (_, lookups) = adapters(&[
        &service.flags()[0],
        "--exists=/p?id={id}",
        "--exists-when=/0",
    ]);
    for (body, expected) in [("[]", false), (r#"[{"id":1}]"#, true)] {
        service.answer_all(Reply::ok().body(body));
        assert_eq!(
            lookups.exists(&Key::new("product", "1")).await,
            Ok(expected)
        );
    }
}

#[tokio::test]
async fn the_services_secrets_go_to_no_other_origin() {
    let (own, other) = (Service::tcp().await, Service::tcp().await);
    let to = own.url("/").replace("//", "//user:password@");
    for (service, expected) in [(&own, true), (&other, false)] {
        let exists = service.url("/{id}");
        let headers = ["--header=X-Key: k", "--header=X-Id: {id}"];
        let (_, lookups) = adapters(&[&["--to", &to, "--exists", &exists][..], &headers].concat());
        assert_eq!(lookups.exists(&Key::new("product", "1")).await, Ok(true));

        let request = &service.requests()[0];
        let sent = ["authorization", "x-key", "x-id"].map(|it| request.headers.contains_key(it));
        assert_eq!(sent, [expected, expected, false]);
    }
}
