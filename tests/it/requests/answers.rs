//! Conditions on answers, redirects, and mistakes in their flags.

use serde_json::json;

use super::product;
use crate::support::*;

#[tokio::test]
async fn conditions_judge_what_a_200_says() {
    let scene = Scene::new().await;
    let mut expired = 3;
    scene.service.answer_with(move |request| {
        Reply::ok().body(match request.header("kinrelay-id") {
            "bad" => r#"{"ok":false,"error":"invalid_price"}"#,
            "failing" => r#"{"ok":false,"error":"busy"}"#,
            "login" if expired > 0 => {
                expired -= 1;
                r#"{"ok":false,"error":"token_expired"}"#
            }
            _ => r#"{"ok":true}"#,
        })
    });
    let _relay = scene.relay(
        "--kind product --max-attempts 2 --retry-delay 10ms --ok-when /ok==true \
         --dead-when /error==invalid_* --pause-when /error==token_expired",
    );
    scene.queue.publish(product("created", "login")).await;
    scene.service.wait_for_requests(4).await;
    (scene
        .queue
        .publish_all(["good", "bad", "failing"].map(|id| product("created", id))))
    .await;

    let dead = scene.wait_for_list("dead", 2).await;
    assert_eq!(
        summary(&dead),
        ["product bad rejected", "product failing exhausted"]
    );
    assert!(json!(dead).to_string().contains("invalid_price"));
    let tries = |id| scene.service.count(|it| it.header("kinrelay-id") == id);
    assert_eq!(["login", "good", "bad", "failing"].map(tries), [4, 1, 1, 2]);
}

#[tokio::test]
async fn neither_a_redirect_nor_a_proxy_variable_is_followed() {
    let (scene, other) = (Scene::new().await, Service::tcp().await);
    let moved = Reply::status(307).header("location", &other.url("/"));
    scene.service.answer_next([moved]);
    scene.queue.publish(product("created", "1")).await;
    let mut command = scene.run_command("--kind product --retry-delay 10ms");
    let _relay = Relay::spawn(command.env("http_proxy", other.url("/")));

    let accepted = scene.service.wait_for_accepted(1).await;
    assert_eq!(accepted[0].header("kinrelay-attempt"), "2");
    assert_eq!(other.count(|_| true), 0);
}

#[tokio::test]
async fn mistakes_are_told_at_once_and_without_secrets() {
    let scene = Scene::new().await;
    let mut command = scene.run_command(
        "--kind product --to ftp://user:hunter2@localhost --timeout soon --ok-when header:a \
         --content-type json --to-ca ca.pem --exists http://user:hunter2@localhost/products \
         --exists-db oracle://user:hunter2@localhost --exists-sql sku=x",
    );
    command.args(["--header", "X-Key: {hunter2}", "--header", "hunter2"]);
    command.args(["--route", "product.upsert=PUT products"]);
    let output = run(&mut command, "").await;

    assert_eq!(output.code, Some(2));
    let flags = "to timeout ok-when content-type to-ca exists exists-db exists-sql header route";
    for flag in flags.split(' ') {
        assert!(
            output.stderr.contains(&format!("--{flag}:")),
            "{flag}: {}",
            output.stderr
        );
    }
    assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
}
