//! `--children`.

use serde_json::{Value, json};

use super::{sorted, steps};
use crate::support::*;

const ORDERS: &str = "--kind order --kind line --kind tax --kind sku --version-from order=/v \
    --children order=line:/lines --children line=tax:/taxes --parent line=sku:/sku --retry-delay 20ms";

fn order(id: u64, version: u64, lines: Value) -> Message {
    let key = if version == 1 {
        "order.created"
    } else {
        "order.updated"
    };
    Message::json(key, json!({ "id": id, "v": version, "lines": lines }))
}

fn deletion(id: u64, version: u64) -> Message {
    Message::json("order.deleted", json!({ "id": id, "v": version }))
}

/// Runs a relay on one message until `changes` are settled, and gives the requests that it made.
async fn relay(scene: &Scene, message: Message, changes: usize) -> Vec<Request> {
    let before = scene.service.requests().len();
    scene.queue.publish(message).await;
    scene.finish([scene.listening_relay(ORDERS)], changes).await;
    assert_eq!(scene.list("retries").await.len(), 0);
    scene.service.requests().split_off(before)
}

on_every_engine! {
    rows_are_created_updated_and_deleted_after_their_master,
    a_stale_or_refused_master_changes_no_child,
    an_absent_list_is_unchanged_and_an_empty_one_is_none,
    deleting_a_master_deletes_its_children_first,
    versions_in_quick_succession_leave_the_last_list,
    a_row_waits_for_its_other_parents,
    a_row_that_moved_to_another_master_stays,
    a_masters_delete_waits_while_that_of_a_row_is_dead,
    a_long_list_costs_only_its_differences,
    a_crash_among_the_rows_is_completed,
    a_crash_among_the_deletes_is_completed,
}

async fn rows_are_created_updated_and_deleted_after_their_master(scene: Scene) {
    let requests = relay(
        &scene,
        order(1, 1, json!([{ "id": 1 }, { "id": 2 }, { "id": 3 }])),
        4,
    )
    .await;
    assert_eq!(
        sorted(steps(&requests)),
        [
            "create line 1",
            "create line 2",
            "create line 3",
            "create order 1"
        ]
    );
    assert!(
        requests[1..]
            .iter()
            .all(|row| requests[0].ended_before(row))
    );
    assert_eq!(requests[0].json()["lines"].as_array().unwrap().len(), 3);

    let requests = relay(
        &scene,
        order(1, 2, json!([{ "id": 4 }, { "id": 2, "n": 5 }, { "id": 1 }])),
        4,
    )
    .await;
    assert_eq!(steps(&requests[..1]), ["update order 1"]);
    let rows = requests[1..].iter().zip(steps(&requests[1..]));
    assert_eq!(
        sorted(
            rows.map(|(row, step)| format!("{step} {}", row.text()))
                .collect()
        ),
        [
            r#"create line 4 {"id":4}"#,
            r#"delete line 3 {"id":3}"#,
            r#"update line 2 {"id":2,"n":5}"#
        ]
    );

    let requests = relay(
        &scene,
        order(
            1,
            3,
            json!([{ "id": 4 }, { "id": 3 }, { "id": 2 }, { "id": 1 }]),
        ),
        3,
    )
    .await;
    assert_eq!(
        sorted(steps(&requests)),
        ["create line 3", "update line 2", "update order 1"]
    );
}

async fn a_stale_or_refused_master_changes_no_child(scene: Scene) {
    relay(&scene, order(1, 3, json!([{ "id": 1 }])), 2).await;
    assert!(
        relay(&scene, order(1, 2, json!([{ "id": 2 }])), 1)
            .await
            .is_empty()
    );
    assert!(
        relay(&scene, order(1, 4, json!([{ "id": 2 }, {}])), 1)
            .await
            .is_empty()
    );
    scene.service.answer_next([Reply::status(422)]);
    assert_eq!(
        steps(&relay(&scene, order(1, 5, json!([])), 1).await),
        ["update order 1"]
    );
    assert_eq!(
        steps(&relay(&scene, order(1, 6, json!([{ "id": 1 }])), 1).await),
        ["update order 1"]
    );
}

async fn an_absent_list_is_unchanged_and_an_empty_one_is_none(scene: Scene) {
    relay(&scene, order(1, 1, json!([{ "id": 1 }])), 2).await;
    let absent = Message::json("order.updated", json!({ "id": 1, "v": 2 }));
    assert_eq!(steps(&relay(&scene, absent, 1).await), ["update order 1"]);
    assert_eq!(
        steps(&relay(&scene, order(1, 3, json!([])), 2).await),
        ["update order 1", "delete line 1"]
    );
}

async fn deleting_a_master_deletes_its_children_first(scene: Scene) {
    relay(
        &scene,
        order(1, 1, json!([{ "id": 1, "taxes": [{ "id": 7 }] }])),
        3,
    )
    .await;
    scene.service.answer_next([Reply::status(500)]);
    let requests = relay(&scene, deletion(1, 2), 3).await;
    assert_eq!(
        steps(&requests),
        [
            "delete tax 7",
            "delete tax 7",
            "delete line 1",
            "delete order 1"
        ]
    );
    assert!(
        requests
            .windows(2)
            .all(|pair| pair[0].ended_before(&pair[1]))
    );
}

async fn versions_in_quick_succession_leave_the_last_list(scene: Scene) {
    let lines = |version: u64| (0..4).filter(move |id| !(version + id).is_multiple_of(3));
    let list = |version| {
        lines(version)
            .map(|id| json!({ "id": id, "n": version % 2 }))
            .collect()
    };
    scene
        .queue
        .publish_all((1..=20).map(|version| order(1, version, list(version))))
        .await;
    let relay = scene.listening_relay(ORDERS);
    scene.service.wait_for("order 1 v20").await;
    relay
        .wait_for_outcomes("accepted", scene.service.requests().len())
        .await;
    scene.drain([relay]).await;

    let mut rows = std::collections::BTreeMap::new();
    for request in scene
        .service
        .requests()
        .iter()
        .filter(|it| it.header("kinrelay-kind") == "line")
    {
        let id = request.header("kinrelay-id").to_owned();
        match request.header("kinrelay-op") {
            "delete" => drop(rows.remove(&id)),
            op => assert_eq!(
                rows.insert(id, request.json()).is_none(),
                op == "create",
                "{request}"
            ),
        }
    }
    assert_eq!(Value::from_iter(rows.into_values()), list(20));
}

async fn a_row_waits_for_its_other_parents(scene: Scene) {
    let requests = relay(
        &scene,
        order(1, 1, json!([{ "id": 1, "sku": 9 }, { "id": 2 }])),
        2,
    )
    .await;
    assert_eq!(steps(&requests), ["create order 1", "create line 2"]);
    let requests = relay(&scene, Message::json("sku.created", json!({ "id": 9 })), 2).await;
    assert_eq!(steps(&requests), ["create sku 9", "create line 1"]);
}

async fn a_row_that_moved_to_another_master_stays(scene: Scene) {
    relay(&scene, order(1, 1, json!([{ "id": 7, "order": 1 }])), 2).await;
    let requests = relay(&scene, order(2, 1, json!([{ "id": 7, "order": 2 }])), 2).await;
    assert_eq!(steps(&requests), ["create order 2", "update line 7"]);

    scene.queue.publish(order(1, 2, json!([]))).await;
    let relay = scene.listening_relay(ORDERS);
    relay.wait_for_outcomes("accepted", 1).await;
    scene.drain([relay]).await;
    assert_eq!(steps(&scene.service.requests()[4..]), ["update order 1"]);
}

async fn a_masters_delete_waits_while_that_of_a_row_is_dead(scene: Scene) {
    for (id, remedy, tries) in [(1, "replay dead --all", 2), (2, "discard dead --all", 1)] {
        relay(&scene, order(id, 1, json!([{ "id": id }])), 2).await;
        let before = scene.service.requests().len();
        scene.service.answer_next([Reply::status(422)]);
        scene.queue.publish(deletion(id, 2)).await;
        let relay = scene.relay(ORDERS);
        scene.wait_for_list("dead", 1).await;
        throughout(A_WHILE, "the master waits", async || {
            scene.service.requests().len() == before + 1
        })
        .await;

        scene.command(remedy).await.success();
        scene.service.wait_for(&format!("order {id} v2")).await;
        scene.drain([relay]).await;
        let mut expected = vec![format!("delete line {id}"); tries];
        expected.push(format!("delete order {id}"));
        assert_eq!(steps(&scene.service.requests()[before..]), expected);
    }
}

async fn a_long_list_costs_only_its_differences(scene: Scene) {
    let lines = |first: u64| {
        (first..first + 3_000)
            .map(|id| json!({ "id": id }))
            .collect()
    };
    assert_eq!(
        relay(&scene, order(1, 1, lines(0)), 3_001).await.len(),
        3_001
    );
    let requests = relay(&scene, order(1, 2, lines(1)), 3).await;
    assert_eq!(
        sorted(steps(&requests)),
        ["create line 3000", "delete line 0", "update order 1"]
    );
    let requests = relay(&scene, deletion(1, 3), 3_001).await;
    assert_eq!(steps(&requests[3_000..]), ["delete order 1"]);
}

/// Kills a relay while line 2 is unanswered, and gives the requests that the next one makes.
async fn crash(scene: &Scene, message: Message, accepted: usize, rest: usize) -> Vec<String> {
    scene
        .service
        .answer_with(|request| match &request.entity()[..] {
            "line 2" => Reply::hang(),
            _ => Reply::ok(),
        });
    let before = scene.service.requests().len() + accepted + 1;
    scene.queue.publish(message).await;
    let mut first = scene.listening_relay(ORDERS);
    first.wait_for_outcomes("accepted", accepted).await;
    assert_eq!(scene.service.wait_for_requests(before).await.len(), before);
    first.kill().await;

    scene.service.answer_all(Reply::ok());
    let second = scene.listening_relay(ORDERS);
    second.wait_for_outcomes("accepted", rest).await;
    scene.drain([second]).await;
    steps(&scene.service.requests()[before..])
}

async fn a_crash_among_the_rows_is_completed(scene: Scene) {
    let master = order(
        1,
        1,
        json!([{ "id": 1 }, { "id": 2, "taxes": [{ "id": 7 }] }, { "id": 3 }]),
    );
    assert_eq!(
        crash(&scene, master, 3, 2).await,
        ["create line 2", "create tax 7"]
    );
}

async fn a_crash_among_the_deletes_is_completed(scene: Scene) {
    relay(
        &scene,
        order(1, 1, json!([{ "id": 1 }, { "id": 2 }, { "id": 3 }])),
        4,
    )
    .await;
    assert_eq!(
        crash(&scene, deletion(1, 2), 2, 2).await,
        ["delete line 2", "delete order 1"]
    );
}
