//! `--missing-parent` and `--orphan-timeout`.

use serde_json::json;

use crate::support::*;

on_every_engine!(
    one_placeholder_stands_in_until_the_real_parent_is_ready,
    a_placeholder_never_overwrites_an_entity,
    an_old_orphan_becomes_a_dead_letter,
);

const KINDS: &str = "--kind category --kind product --kind sku \
    --parent product=category:/category --parent sku=product:/product";

fn sku(id: u32) -> Message {
    Message::json("sku.created", json!({ "id": id, "product": 7 }))
}

async fn one_placeholder_stands_in_until_the_real_parent_is_ready(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.queue.publish_all((0..50).map(sku)).await;
    let _relay = scene.relay(&format!("{KINDS} --missing-parent sku=placeholder"));

    let requests = scene.service.wait_for_accepted(51).await;
    let marks = |it: &Request| {
        ["kinrelay-op", "kinrelay-placeholder"].map(|name| it.header(name).to_owned())
    };
    let (placeholder, children) = requests.split_first().unwrap();
    assert_eq!(
        (placeholder.label(), placeholder.json()),
        ("product 7".into(), json!({ "id": 7 }))
    );
    assert_eq!(marks(placeholder), ["create", "true"]);
    assert!(
        children
            .iter()
            .all(|it| placeholder.ended_before(it) && marks(it) == ["create", ""])
    );

    let real = Message::json("product.created", json!({ "id": 7, "category": 3 }));
    scene.queue.publish_all([real.clone(), real]).await;
    assert_eq!(
        summary(&scene.wait_for_list("orphans", 1).await),
        ["product 7 missing-parent"]
    );
    (scene
        .queue
        .publish(Message::json("category.created", json!({ "id": 3 }))))
    .await;
    let requests = scene.service.wait_for_accepted(53).await;
    assert_eq!(scene.service.labels()[51..], ["category 3", "product 7"]);
    assert_eq!(marks(&requests[52]), ["update", ""]);
}

async fn a_placeholder_never_overwrites_an_entity(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.service.answer_next([Reply::status(409)]);
    scene.queue.publish(sku(1)).await;
    let mut command = scene.run_command(&format!("{KINDS} --missing-parent placeholder"));
    let _relay = Relay::spawn(command.args(["--route", "product.update=PUT /products/{id}"]));

    scene.service.wait_for("sku 1").await;
    assert_eq!(scene.service.labels(), ["product 7", "sku 1"]);
}

#[tokio::test]
async fn a_parent_that_a_lookup_finds_needs_no_placeholder() {
    let scene = Scene::new().await;
    scene.service.answer_next([Reply::status(500)]);
    scene.queue.publish(sku(1)).await;
    let flags = "--missing-parent placeholder --exists /{kind}/{id}";
    let _relay = scene.relay(&format!("{KINDS} {flags}"));

    scene.service.wait_for("sku 1").await;
    assert_eq!(scene.service.count(|it| it.method == "POST"), 1);
}

async fn an_old_orphan_becomes_a_dead_letter(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.queue.publish(sku(1)).await;
    let _relay = scene.relay(&format!("{KINDS} --orphan-timeout 1s"));
    assert_eq!(
        summary(&scene.wait_for_list("dead", 1).await),
        ["sku 1 orphan-timeout"]
    );

    (scene
        .queue
        .publish(Message::json("product.created", json!({ "id": 7 }))))
    .await;
    scene.service.wait_for("product 7").await;
    scene.command("replay dead --all").await.success();
    scene.service.wait_for("sku 1").await;
    assert_eq!(scene.service.labels(), ["product 7", "sku 1"]);
}
