//! The headers of a request.

use lapin::types::AMQPValue;
use serde_json::json;

use super::{product, relay};
use crate::support::*;

#[tokio::test]
async fn a_request_tells_of_the_change_and_its_message() {
    let mut scene = Scene::new().await;
    scene.service = Service::unix().await;
    let body = r#"{"id":"é 100%\r\n", "version":9007199254740993}"#;
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let message = Message::new("product.created", body)
        .id("m1")
        .content_type("text/plain")
        .with(|it| it.with_correlation_id("c1".into()).with_priority(3))
        .header("traceparent", trace)
        .header("Authorization", "x\r\nHost: other")
        .header("odd name:", " padded")
        .typed_header("count", AMQPValue::LongInt(-4));
    scene.queue.publish(message).await;
    let _relay = scene.relay("--kind product --version-from /version");
    scene.service.wait_for_accepted(1).await;
    scene.queue.publish(Message::new("audit", "")).await;

    let requests = scene.service.wait_for_accepted(2).await;
    let (change, event) = (&requests[0], &requests[1]);
    assert_eq!((&change.method[..], &change.path[..]), ("POST", "/events"));
    assert_eq!(change.text(), body);
    assert_eq!(change.header("idempotency-key").len(), 32);
    for (name, value) in [
        ("host", "localhost"),
        ("content-type", "application/json"),
        ("kinrelay-kind", "product"),
        ("kinrelay-id", "%C3%A9 100%25%0D%0A"),
        ("kinrelay-version", "9007199254740993"),
        ("kinrelay-op", "create"),
        ("kinrelay-attempt", "1"),
        ("amqp-routing-key", "product.created"),
        ("amqp-exchange", scene.queue.name()),
        ("amqp-message-id", "m1"),
        ("amqp-correlation-id", "c1"),
        ("amqp-priority", "3"),
        ("amqp-content-type", "text/plain"),
        ("amqp-header-count", "-4"),
        ("amqp-header-odd%20name%3a", "%20padded"),
        ("amqp-header-authorization", "x%0D%0AHost: other"),
        ("authorization", ""),
        ("traceparent", trace),
    ] {
        assert_eq!(change.header(name), value, "{name}");
    }
    assert_eq!(event.header("content-length"), "0");
    for name in [
        "kinrelay-kind",
        "kinrelay-id",
        "kinrelay-op",
        "idempotency-key",
    ] {
        assert!(!event.headers.contains_key(name), "{name}");
    }
}

#[tokio::test]
async fn headers_that_a_server_would_refuse_are_left_out_and_counted() {
    let scene = Scene::new().await;
    let message = Message::new("a", "{}").header("trace", &"x".repeat(50_000));
    let message = (0..200).fold(message, |it, n| {
        it.header(&format!("h{n:03}"), "long value")
    });
    scene.queue.publish(message.header("tenant", "7")).await;
    let relay = scene.relay("");

    let request = &scene.service.wait_for_accepted(1).await[0];
    let names = request.headers.keys().map(|name| name.as_str());
    let kept = names
        .filter(|name| name.starts_with("amqp-header-"))
        .count();
    assert_eq!(
        request.header("kinrelay-omitted-headers"),
        (202 - kept).to_string()
    );
    assert_eq!(request.header("amqp-header-tenant"), "7");
    relay.wait_for_log("Kinrelay-Omitted-Headers").await;
}

#[tokio::test]
async fn a_token_file_is_waited_for_and_followed() {
    let (scene, folder) = (Scene::new().await, tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    // As Kubernetes does it.
    let rotate = |token: &str| {
        std::fs::write(path(token), format!("{token}\r\n")).unwrap();
        std::os::unix::fs::symlink(path(token), path("next")).unwrap();
        std::fs::rename(path("next"), path("token")).unwrap();
    };
    let require = |token: &'static str| {
        scene
            .service
            .answer_with(move |request| match request.header("authorization") {
                given if given == token => Reply::ok(),
                _ => Reply::status(401),
            });
    };
    let header = format!("Authorization: Bearer @{}", path("token").display());
    let flags = "--kind product --max-attempts 1 --retry-delay 10ms --log-level debug";
    let relay = relay(&scene, flags, &[("--header", &header)]);
    scene.queue.publish(product("created", "1")).await;
    relay.wait_for_log("No such file").await;

    require("Bearer hunter1");
    rotate("hunter1");
    scene.service.wait_for("product 1").await;
    require("Bearer hunter2");
    rotate("hunter2");
    scene.queue.publish(product("created", "2")).await;
    scene.service.wait_for("product 2").await;
    assert!(!relay.log().contains("hunter"));
}

#[tokio::test]
async fn flags_set_headers_and_the_login() {
    let scene = Scene::new().await;
    let to = scene.service.url("/in").replace("//", "//user:p%40ss@");
    let flags = format!("--kind product --to {to} --content-type application/vnd.shop");
    let headers = [
        ("--header", "X-Who: {header:tenant}/{kind}:{id}"),
        ("--header", "Host: shop.internal"),
    ];
    let relay = relay(&scene, &flags, &headers);
    (scene
        .queue
        .publish(product("created", "1").header("tenant", "a\nb")))
    .await;

    let request = &scene.service.wait_for_accepted(1).await[0];
    assert_eq!(request.header("x-who"), "a%0Ab/product:1");
    assert_eq!(request.header("host"), "shop.internal");
    assert_eq!(request.header("content-type"), "application/vnd.shop");
    assert_eq!(request.header("authorization"), "Basic dXNlcjpwQHNz");
    assert!(!relay.log().contains("p%40ss"));
}

#[tokio::test]
async fn cloudevents_are_made_and_a_producers_own_are_kept() {
    let scene = Scene::new().await;
    let made = product("created", "a b").with(|it| it.with_timestamp(1_700_000_000));
    let own = [
        ("specversion", "1.0"),
        ("id", "e1"),
        ("type", "com.shop.paid"),
    ];
    let binary = own
        .iter()
        .fold(Message::new("paid", "{}"), |it, (name, value)| {
            it.header(&format!("cloudEvents:{name}"), value)
        });
    let structured = Message::json("paid", json!({ "specversion": "1.0", "id": "e2" }))
        .content_type("application/cloudevents+json");
    let _relay = scene.relay("--kind product --cloudevents");
    for (message, count) in [made, binary, structured].into_iter().zip(1..) {
        scene.queue.publish(message).await;
        scene.service.wait_for_accepted(count).await;
    }

    let requests = scene.service.requests();
    let attributes = |n: usize| {
        let names = ["specversion", "id", "type", "subject", "time"];
        names.map(|name| requests[n].header(&format!("ce-{name}")))
    };
    let key = requests[0].header("idempotency-key");
    let time = "2023-11-14T22:13:20Z";
    assert_eq!(attributes(0), ["1.0", key, "product.create", "a%20b", time]);
    assert_eq!(attributes(1), ["1.0", "e1", "com.shop.paid", "", ""]);
    assert_eq!(attributes(2), [""; 5]);
    assert_eq!(
        requests[0].header("ce-source"),
        format!("/queues/{}", scene.queue.name())
    );
}
