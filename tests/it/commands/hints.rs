//! What a newcomer's slips are met with.

use serde_json::json;

use super::{NODES, assert_fails, node, object, offered, shell};
use crate::support::*;

on_every_engine!(a_kind_that_the_store_does_not_know_is_doubted);

async fn a_kind_that_the_store_does_not_know_is_doubted(scene: Scene) {
    let _relay = scene.relay("--kind shelf --kind node --parent node=shelf:/parent");
    scene.queue.publish(node(1, 2)).await;
    scene.wait_for_list("orphans", 1).await;
    for (command, doubted) in [
        ("why nodes 1", true),
        ("why nod 1", true),
        ("why node 7", false),
        ("import shelves --id 7", true),
        ("import shelf --id 7", false),
    ] {
        let output = scene.command(command).await;
        assert_eq!(
            output.stderr.contains("nothing of the kind"),
            doubted,
            "{output:?}"
        );
    }
    let why = shell(&scene, "kinrelay why node 1").await.success();
    assert_eq!(
        offered(&why)[2],
        "  kinrelay replay orphans --kind node --id 1"
    );
}

#[tokio::test]
async fn why_offers_import_for_a_missing_create_and_forget_for_a_new_sort_of_version() {
    let scene = Scene::new().await;
    let _relay = scene.relay("--kind a --kind b --version-from /v --order a=strict");
    let change = |key, v| Message::json(key, json!({ "id": 1, "v": v }));
    let changes = [
        ("a.updated", "5"),
        ("b.updated", "5"),
        ("b.updated", "2026-01-02T03:04:05Z"),
    ];
    scene
        .queue
        .publish_all(changes.map(|(key, v)| change(key, v)))
        .await;
    scene.wait_for_list("orphans", 1).await;
    scene.wait_for_list("dead", 1).await;

    let why = shell(&scene, "kinrelay why a 1").await.success();
    assert_eq!(offered(&why)[0], "  kinrelay import a --id 1");
    shell(&scene, offered(&why)[0]).await.success();
    scene.service.wait_for_accepted(2).await;

    let why = shell(&scene, "kinrelay why b 1").await.success();
    assert_eq!(offered(&why)[0], "  kinrelay forget b 1");
    shell(&scene, &offered(&why).join(" &&")).await.success();
    scene.service.wait_for_accepted(3).await;
}

#[tokio::test]
async fn a_stray_variable_and_a_2xx_that_is_not_accepted_are_named() {
    let scene = Scene::new().await;
    let mut command = scene.run_command(&format!("{NODES} --ok-when status==299"));
    for name in [
        "KNID",
        "LIST_KIND",
        "SERVICE_HOST",
        "X_SERVICE_PORT_HTTP",
        "PORT",
        "PORT_80_TCP_PORT",
        "PORT_80_TCP",
    ] {
        command.env(format!("KINRELAY_{name}"), "x");
    }
    let relay = Relay::spawn(&mut command);
    scene.queue.publish(node(1, "")).await;
    scene.wait_for_list("retries", 1).await;
    eventually("why names the flag", async || {
        let why = object(&scene, "why node 1").await;
        why["chain"][0]["summary"]
            .to_string()
            .contains("meets no --ok-when")
    })
    .await;
    relay.wait_for_log("KINRELAY_KNID").await;
    assert_eq!(relay.log().matches("no flag has this variable").count(), 1);
}

#[tokio::test]
async fn explain_names_an_unmatched_kind_and_a_missing_scheme() {
    let explain =
        async |flags: &str| run(kinrelay().arg("explain").args(flags.split(' ')), "{}").await;
    let output = explain("--kind sku --key skus.created").await;
    assert!(
        output.stderr.contains(r#"--kind-from key:0 gives "skus""#),
        "{output:?}"
    );
    assert_fails(&explain("--to localhost:8080").await, 2, "http://");
}
