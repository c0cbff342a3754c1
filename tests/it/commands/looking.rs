//! `list`, `status` and `why`.

use serde_json::{Value, json};

use super::{NODES, node, object, offered, reject, shell};
use crate::support::catalogue::{CATALOGUE, category, product, sku};
use crate::support::*;

on_every_engine!(
    why_finds_the_root_cause_and_its_command_mends_it,
    status_ranks_parents_by_all_they_block_and_names_cycles,
    list_filters_pages_and_exports,
    why_follows_a_chain_a_thousand_deep,
);

async fn why_finds_the_root_cause_and_its_command_mends_it(scene: Scene) {
    reject(&scene, "category 10");
    let _relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all([sku(101010, 1010, 1), product(1010, 10, 1), category(10, 1)])
        .await;
    scene.wait_for_list("dead", 1).await;
    scene.wait_for_list("orphans", 2).await;

    let why = shell(&scene, "kinrelay why sku 101010").await.success();
    let expected = [
        "sku 101010 waits for product 1010",
        "product 1010 waits for category 10",
        "category 10 is dead after a 422",
        "  The service answered: name is too long",
    ];
    assert_eq!(Vec::from_iter(why.lines().take(4)), expected);
    assert_eq!(
        offered(&why),
        ["  kinrelay replay dead --kind category --id 10"]
    );

    let typed = scene.command("why sku:101010").await.success();
    assert!(
        offered(&typed)[0].ends_with(&format!("--name {}", scene.name)),
        "{typed}"
    );
    assert!(offered(&typed)[0].contains("--store "), "{typed}");
    if let Some(password) = url::Url::parse(scene.store.url()).unwrap().password() {
        assert!(!typed.contains(password), "{typed}");
    }

    let causes = &object(&scene, "status").await["dead"]["causes"];
    assert_eq!(
        (&causes[0]["count"], &causes[0]["example"]["status"]),
        (&json!(1), &json!(422))
    );

    scene.service.answer_all(Reply::ok());
    assert_eq!(
        shell(&scene, offered(&why)[0]).await.success(),
        "Replayed 1 row.\n"
    );
    catalogue::assert_in_order(&scene.service.wait_for_accepted(3).await);
    eventually("the ledger has the SKU", async || {
        object(&scene, "why sku 101010").await["cause"] == "present"
    })
    .await;
    assert_eq!(object(&scene, "why sku 7").await["cause"], "missing");
}

async fn status_ranks_parents_by_all_they_block_and_names_cycles(scene: Scene) {
    let _relay = scene.relay(NODES);
    // "deep" has one child and blocks five; "wide" has three; twelve others have one each.
    let mut messages = vec![node("d1", "deep"), node("d2", "d1")];
    messages.extend((3..=5).map(|n| node(format!("d{n}"), "d2")));
    messages.extend((1..=3).map(|n| node(format!("w{n}"), "wide")));
    messages.extend((1..=12).map(|n| node(n, 100 + n)));
    messages.extend([node("a", "b"), node("b", "a"), node("c", "a")]);
    scene.queue.publish_all(messages).await;
    scene.wait_for_list("orphans", 23).await;

    let status = object(&scene, "status").await;
    assert_eq!(status["orphans"]["count"], 23);
    let blocked = &status["blocked"];
    let ranked = |n: usize| json!([blocked["trees"][n]["id"], blocked["trees"][n]["blocks"]]);
    assert_eq!(
        [ranked(0), ranked(1)],
        [json!(["deep", 5]), json!(["wide", 3])]
    );
    assert_eq!(
        (&blocked["tree_count"], &blocked["cycle_count"]),
        (&json!(14), &json!(1))
    );
    assert_eq!(
        blocked["trees"][0]["twigs"][1],
        json!({ "kind": "node", "id": "d2", "depth": 2, "blocks": 3 })
    );
    let text = scene.command("status").await.success();
    assert!(
        text.contains("node a -> node b -> node a (blocks 3)"),
        "{text}"
    );
    assert!(
        text.contains("Missing parents (the first 10 of 14)"),
        "{text}"
    );

    let why = shell(&scene, "kinrelay why node c").await.success();
    assert!(why.contains("This is a cycle"), "{why}");
    shell(&scene, offered(&why)[0]).await.success();
    assert_eq!(
        scene.service.wait_for_accepted(3).await[0].label(),
        "node a"
    );
}

async fn list_filters_pages_and_exports(scene: Scene) {
    let _relay = scene.relay(CATALOGUE);
    let mut messages = Vec::from_iter((0..1100).map(|id| sku(id, id % 2, 1)));
    messages.push(product(5, 9, 1).id("m-1").header("tenant", "north"));
    messages.push(Message::new("sku.created", *b"\xff\x00"));
    scene.queue.publish_all(messages).await;
    let all = scene.wait_for_list("orphans", 1101).await;
    scene.wait_for_list("dead", 1).await;

    for (filter, count) in [
        ("--kind product", 1),
        ("--kind sku --kind product --id 5", 2),
        ("--id 5", 2),
        ("--waits-for product:1", 550),
        ("--reason gap", 0),
        ("--since 1h --until 2999-01-01", 1101),
        ("--until 1h", 0),
        (&format!("--row {}", all[1099]["row"].as_str().unwrap()), 1),
    ] {
        assert_eq!(
            scene.list(&format!("orphans {filter}")).await.len(),
            count,
            "{filter}"
        );
    }

    let (mut paged, mut after) = (Vec::new(), Some(String::new()));
    while let Some(flag) = after {
        let page = scene
            .command(&format!("list orphans --json --limit 512 {flag}"))
            .await;
        after = page
            .stderr
            .strip_prefix("There are more: add ")
            .map(str::to_owned);
        paged.extend(page.json_lines());
    }
    assert_eq!(paged, all);
    assert_eq!(
        scene
            .command("list orphans")
            .await
            .success()
            .lines()
            .count(),
        51
    );

    let exported = &scene.list("orphans --kind product --bodies").await[0];
    assert_eq!(
        exported["body"].as_str().unwrap().as_bytes(),
        product(5, 9, 1).body
    );
    assert_eq!(exported["routing_key"], "product.created");
    assert_eq!(exported["properties"]["message_id"], "m-1");
    assert_eq!(exported["headers"], json!({ "tenant": "north" }));
    assert_eq!(
        scene.list("dead --bodies").await[0]["body"],
        json!({ "base64": "/wA=" })
    );

    let head = shell(&scene, "kinrelay list orphans --bodies | head -n 1").await;
    assert_eq!((head.code, head.stderr.as_str()), (Some(0), ""));
}

async fn why_follows_a_chain_a_thousand_deep(scene: Scene) {
    let _relay = scene.relay(NODES);
    scene
        .queue
        .publish_all((1..=1000).map(|id| node(id, id + 1)))
        .await;
    scene.wait_for_list("orphans", 1000).await;
    let why = object(&scene, "why node 1").await;
    assert_eq!(
        (&why["chain"][1000]["id"], &why["cause"]),
        (&json!("1001"), &json!("missing"))
    );
    assert_eq!(
        object(&scene, "status").await["blocked"]["trees"][0]["blocks"],
        1000
    );
}

#[tokio::test]
async fn a_gap_is_shown_and_can_be_released() {
    let scene = Scene::new().await;
    let _relay = scene.relay("--kind category --version-from /version --order category=strict");
    scene
        .queue
        .publish_all([category(1, 1), category(1, 5), category(2, 2)])
        .await;
    let rows = scene.wait_for_list("orphans", 2).await;
    let gaps = Vec::from_iter(rows.iter().map(|row| json!([row["id"], row["gap"]])));
    assert_eq!(gaps, [json!(["1", "2 to 4"]), json!(["2", "the create"])]);
    let table = scene.command("list orphans").await.success();
    assert!(table.contains("waits for version 2 to 4"), "{table}");

    let why = shell(&scene, "kinrelay why category 1").await.success();
    shell(&scene, offered(&why)[0]).await.success();
    scene.service.wait_for("category 1 v5").await;
}

#[tokio::test]
async fn a_producer_s_text_stays_text_on_the_terminal_and_in_a_command() {
    let scene = Scene::new().await;
    let _relay = scene.relay(NODES);
    let parents = [
        "it's $(exit 1) `x` \\ \"q\"",
        "-\u{1b}[2J\u{9b}\n'\u{202e}é",
    ];
    scene
        .service
        .answer_all(Reply::status(422).body("\u{1b}]0;title\u{7}\r"));
    scene
        .queue
        .publish_all([
            node(0, parents[0]),
            node(1, parents[1]),
            node("d\u{1b}", Value::Null),
        ])
        .await;
    scene.wait_for_list("orphans", 2).await;
    scene.wait_for_list("dead", 1).await;

    for command in [
        "list orphans",
        "list dead",
        "list orphans --bodies",
        "status",
        "status --json",
        "why node 1",
    ] {
        let text = scene.command(command).await.success();
        assert!(
            !text.contains(|c: char| c.is_control() && c != '\n' || c == '\u{202e}'),
            "{text:?}"
        );
    }
    assert_eq!(
        scene.list("orphans --id 1").await[0]["waits_for"]["id"],
        parents[1]
    );

    scene.service.answer_all(Reply::ok());
    for id in [0, 1] {
        let why = shell(&scene, &format!("kinrelay why node {id}"))
            .await
            .success();
        shell(&scene, offered(&why)[id]).await.success();
        scene.service.wait_for(&format!("node {id}")).await;
    }
}
