//! `--route`.

use serde_json::json;

use super::{product, relay};
use crate::support::*;

const REST: [(&str, &str); 3] = [
    ("--route", "product.create=POST /products"),
    ("--route", "product.update=PUT /products/{id}"),
    ("--route", "product.delete=DELETE /products/{id}"),
];

fn calls(requests: &[Request]) -> Vec<String> {
    let call = |it: &Request| format!("{} {}", it.method, it.path);
    requests.iter().map(call).collect()
}

#[tokio::test]
async fn each_kind_and_op_has_its_route() {
    let scene = Scene::new().await;
    let sku = |action: &str, version: u32| {
        let body = json!({ "id": "a/../b?c#d", "v": version, "product": "1", "note": "x&y=z +" });
        Message::json(&format!("sku.{action}"), body)
    };
    let flags = "--kind product --kind sku --version-from sku=/v --parent sku=product:/product";
    let routes = [
        (
            "--route",
            "sku=put /{kind}s/{id}?v={version}&op={op}&note={/note}",
        ),
        (
            "--route",
            "sku.delete=DELETE /products/{parent.product}/skus/{id}",
        ),
    ];
    let _relay = relay(&scene, flags, &routes);
    (scene
        .queue
        .publish_all([product("created", "1"), sku("created", 1)]))
    .await;
    scene.service.wait_for_accepted(2).await;
    scene.queue.publish(sku("deleted", 2)).await;

    let expected = [
        "POST /events",
        "PUT /skus/a%2F..%2Fb%3Fc%23d?v=1&op=create&note=x%26y%3Dz%20%2B",
        "DELETE /products/1/skus/a%2F..%2Fb%3Fc%23d",
    ];
    assert_eq!(calls(&scene.service.wait_for_accepted(3).await), expected);
}

#[tokio::test]
async fn a_value_that_is_missing_or_would_move_the_path_is_dead() {
    let scene = Scene::new().await;
    let ids = ["..", ".", "...", "lone"].into_iter();
    let messages = ids.map(|id| match id {
        "lone" => product("deleted", id),
        _ => product("deleted", id).header("tenant", "t"),
    });
    scene.queue.publish_all(messages).await;
    let route = ("--route", "DELETE /{header:tenant}/{id}");
    let _relay = relay(&scene, "--kind product", &[route]);

    let dead = scene.wait_for_list("dead", 3).await;
    let expected = [
        "product . rejected",
        "product .. rejected",
        "product lone rejected",
    ];
    assert_eq!(summary(&dead), expected);
    assert!(
        json!(dead)
            .to_string()
            .contains("cannot fill {header:tenant}")
    );
    assert_eq!(
        calls(&scene.service.wait_for_accepted(1).await),
        ["DELETE /t/..."]
    );
}

#[tokio::test]
async fn create_and_update_fall_back_on_each_other() {
    let scene = Scene::new().await;
    let statuses = [404, 201, 409, 200, 409, 404];
    scene.service.answer_next(statuses.map(Reply::status));
    let messages = [("updated", "1"), ("created", "2"), ("created", "3")];
    (scene
        .queue
        .publish_all(messages.map(|(action, id)| product(action, id))))
    .await;
    let _relay = relay(
        &scene,
        "--kind product --concurrency 1 --retry-delay 10ms",
        &REST,
    );

    scene.service.wait_for("product 3").await;
    let requests = scene.service.requests();
    let expected = [
        ["PUT /products/1", "POST /products"].as_slice(),
        &["POST /products", "PUT /products/2"],
        &["POST /products", "PUT /products/3", "POST /products"],
    ];
    assert_eq!(calls(&requests), expected.concat());
    assert_eq!(requests[1].header("kinrelay-op"), "create");
    let key = |n: usize| requests[n].header("idempotency-key");
    assert_ne!(key(0), key(1));
    assert_eq!(key(4), key(6));
}

#[tokio::test]
async fn a_404_completes_a_delete_only_at_a_url_known_to_be_right() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_with(|request| match request.header("kinrelay-id") {
            "there" => Reply::ok(),
            _ => Reply::status(404),
        });
    let sku = Message::json("sku.deleted", json!({ "id": "named" }));
    let [early, there, late] = ["early", "there", "late"].map(|id| product("deleted", id));
    let rest = [sku, early, there, late, product("updated", "changed")];
    scene.queue.publish_all(rest).await;
    let flags = "--kind product --kind sku --concurrency 1 --max-attempts 1";
    let mut relay = relay(&scene, flags, &[("--route", "sku=DELETE /skus/{id}")]);

    scene.service.wait_for_requests(5).await;
    relay.stop().await;
    let expected = ["product changed exhausted", "product early exhausted"];
    assert_eq!(summary(&scene.list("dead").await), expected);
    assert_eq!(scene.list("retries").await.len(), 0);
}

#[tokio::test]
async fn a_url_with_each_part_of_a_tuple_names_the_id() {
    let scene = Scene::new().await;
    scene.service.answer_with(|_| Reply::status(404));
    let delete = |key| Message::json(key, json!({ "shop": 1, "sku": 2 }));
    let deletes = ["stock.deleted", "price.deleted"].map(delete);
    scene.queue.publish_all(deletes).await;
    let flags = "--kind stock --kind price --id-from /shop,/sku --max-attempts 1";
    let routes = [
        ("--route", "stock=DELETE /shops/{/shop}/stock/{/sku}"),
        ("--route", "price=DELETE /shops/{/shop}/prices"),
    ];
    let mut relay = relay(&scene, flags, &routes);

    scene.service.wait_for_requests(2).await;
    relay.stop().await;
    assert_eq!(summary(&scene.list("dead").await), ["price 1,2 exhausted"]);
}

#[tokio::test]
async fn a_batch_carries_what_its_items_share() {
    let scene = Scene::new().await;
    let body = json!({ "items": [{ "id": 1 }, { "id": 2 }], "shop": "s" });
    (scene
        .queue
        .publish(Message::json("product.created", body.clone())))
    .await;
    let flags = "--kind product --items /items --batch together";
    let _relay = relay(&scene, flags, &[("--route", "POST /{root:/shop}/{kind}")]);

    let request = &scene.service.wait_for_accepted(1).await[0];
    assert_eq!((&request.path[..], request.json()), ("/s/product", body));
    let headers = ["kind", "id", "op"].map(|it| request.header(&format!("kinrelay-{it}")));
    assert_eq!(headers, ["product", "", "create"]);
}

#[tokio::test]
async fn a_listed_row_can_name_its_master() {
    let scene = Scene::new().await;
    let order = |lines| Message::json("order.updated", json!({ "id": 5, "lines": lines }));
    let flags = "--kind order --kind line --children order=line:/lines";
    let route = ("--route", "line=POST /orders/{parent.order}/{op}/{id}");
    let _relay = relay(&scene, flags, &[route]);

    scene.queue.publish(order(json!([{ "id": 1 }]))).await;
    scene.service.wait_for_accepted(2).await;
    scene.queue.publish(order(json!([]))).await;
    let calls = calls(&scene.service.wait_for_accepted(4).await);
    assert_eq!(
        [&calls[1], &calls[3]],
        ["POST /orders/5/create/1", "POST /orders/5/delete/1"]
    );
}
