//! `kinrelay explain`.

use serde_json::{Value, json};

use crate::support::*;

async fn explain(flags: &str, body: &str) -> Output {
    run(
        kinrelay().arg("explain").args(flags.split_whitespace()),
        body,
    )
    .await
}

#[tokio::test]
async fn it_shows_the_request_that_run_sends() {
    let scene = Scene::new().await;
    let body = r#"{"id":7,"version":2}"#;
    let mut command = scene.run_command("--kind product --version-from /version --rate 5");
    command.args(["--route", "product=PUT /products/{id}"]);
    let message = Message::new("product.updated", body)
        .id("m1")
        .header("a", "b");
    scene.queue.publish(message).await;
    let _relay = Relay::spawn(&mut command);
    let sent = &scene.service.wait_for_accepted(1).await[0];

    let mut explain = kinrelay();
    explain
        .arg("explain")
        .args(command.as_std().get_args().skip(1));
    explain.args([
        "--json",
        "--routing-key=product.updated",
        "--amqp-header=a=b",
    ]);
    explain.args(["--property=message_id=m1", "--property=delivery-mode=2"]);
    explain.args(["--exchange", scene.queue.name()]);
    let lines = run(&mut explain, body).await.json_lines();

    let names = sent.headers.keys().map(|it| it.as_str());
    let headers = Value::from_iter(names.map(|name| (name, sent.header(name))));
    let url = scene.service.url("/products/7");
    let expected =
        json!({ "method": "PUT", "url": url, "headers": headers, "body": body, "length": 20 });
    assert_eq!(lines[0]["request"], expected);
    let facts = ["kind", "id", "op", "version"].map(|name| &lines[0][name]);
    assert_eq!(facts, ["product", "7", "update", "2"]);
}

#[tokio::test]
async fn it_prints_no_secret_and_no_control_sequence() {
    let flags = "--kind product --key product.created --header X-Key:hunter2 \
        --header X-File:@/missing --to http://user:hunter2@localhost/in?token=hunter2&id={id}";
    let body = "{\"id\":\"\\u001b[2J\\n\u{9b}\"}";
    for flags in [flags.to_owned(), format!("{flags} --json")] {
        let text = explain(&flags, body).await.success();
        assert!(text.contains("/in?token=***&id=%1B"), "{text}");
        assert!(
            !text.contains("hunter2") && !text.contains("dXNlcj"),
            "{text}"
        );
        assert!(!text.contains(['\u{1b}', '\u{9b}']), "{text:?}");
    }
}

#[tokio::test]
async fn it_prints_a_presets_flags_and_fails_on_an_unreadable_message() {
    let preset = explain("--preset canal", "").await.success();
    assert!(preset.contains("--items /data"), "{preset}");
    assert!(preset.contains("The version is `es`."), "{preset}");

    let output = explain("--kind product --key product.created", "{}").await;
    assert_eq!(output.code, Some(1));
    assert!(output.stdout.contains("--id-from"), "{output:?}");
    assert_eq!(explain("--property colour=red", "{}").await.code, Some(2));
}

#[tokio::test]
async fn a_switch_takes_the_usual_words_from_its_variable() {
    for (word, on) in [
        ("1", true),
        ("Yes", true),
        ("true", true),
        ("0", false),
        ("off", false),
    ] {
        let mut command = kinrelay();
        command.arg("explain").env("KINRELAY_CLOUDEVENTS", word);
        let text = run(&mut command, "{}").await.success();
        assert_eq!(text.contains("ce-specversion"), on, "{word}");
    }
}

#[tokio::test]
async fn a_batch_that_goes_together_has_one_request() {
    let flags = "--json --kind sku --key sku.deleted --items /ids --id-from item --batch together";
    let lines = explain(flags, r#"{"ids":[1,2]}"#).await.json_lines();
    let bodies = Vec::from_iter(lines.iter().map(|it| it["request"]["body"].as_str()));
    assert_eq!(bodies, [None, Some(r#"{"ids":[1,2]}"#)]);
}
