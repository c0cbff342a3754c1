//! Messages in the shapes of real producers, under the flags of `docs/producers.md`.

mod fuzz;
mod rewritten;
mod samples;

use kinrelay::message::{Change, Op, Origin};
use serde_json::json;

use self::samples::{Expectation, Expected, Sample, producers, reader};
use crate::support::*;

#[test]
fn every_sample_is_read_as_expected() {
    let expectation = |Change { key, facts, .. }: &Change| {
        assert_eq!(facts.origin, Origin::Message);
        assert!(facts.parents.len() < 2);
        Expectation {
            kind: key.kind().into(),
            id: key.id().into(),
            version: facts.version.as_ref().map_or("", |it| it.as_str()).into(),
            delete: facts.op == Op::Delete,
            parent: facts.parents.first().map(|parent| parent.as_str().into()),
        }
    };
    for producer in producers() {
        let reader = reader(&producer.flags).expect(&producer.file);
        for sample in &producer.samples {
            let mut changes = reader.read(sample.envelope());
            // The rules skip the second delete of one entity.
            changes.dedup_by(|a, b| a.key == b.key && a.facts.op == Op::Delete);
            let found = match (&changes[0].facts.origin, changes[0].key.is_event()) {
                (Origin::Ignored(_) | Origin::Noise(_), _) => Expected::Ignored,
                (Origin::Message, true) => Expected::Event,
                _ => Expected::Changes(changes.iter().map(expectation).collect()),
            };
            assert_eq!(
                found,
                sample.expected(),
                "{}: {}",
                producer.file,
                sample.note
            );
        }
    }
}

#[tokio::test]
async fn every_sample_reaches_the_service_as_expected() {
    for producer in producers() {
        for sample in &producer.samples {
            println!("{}: {}", producer.file, sample.note);
            relay_sample(&producer.flags, sample).await;
        }
    }
}

async fn relay_sample(flags: &str, sample: &Sample) {
    let scene = Scene::new().await;
    scene.queue.publish(sample.message()).await;
    let relay = scene.listening_relay(flags);
    let changes = match sample.expected() {
        Expected::Changes(changes) => changes,
        other => {
            scene.finish([relay], 1).await;
            let requests = scene.service.requests().into_iter();
            let sent = Vec::from_iter(
                requests.map(|it| (it.header("kinrelay-kind").to_owned(), it.body.to_vec())),
            );
            let event = (other == Expected::Event).then(|| (String::new(), sample.body()));
            assert_eq!(sent, Vec::from_iter(event));
            return assert_eq!(scene.list("dead").await.len(), 0);
        }
    };

    // What has a parent waits, and that very parent frees it.
    let parents = Vec::from_iter(changes.iter().filter_map(|change| change.parent.as_ref()));
    scene.wait_for_list("orphans", parents.len()).await;
    for (kind, id) in parents.iter().filter_map(|parent| parent.split_once(':')) {
        run(&mut scene.store_command(&format!("import {kind}")), id)
            .await
            .success();
    }
    relay.wait_for_outcomes("accepted", changes.len()).await;
    scene.drain([relay]).await;

    let mut sent = Vec::from_iter(scene.service.requests().iter().map(|request| {
        let [kind, id, version] = ["kind", "id", "version"]
            .map(|name| request.header(&format!("kinrelay-{name}")).to_owned());
        (kind, id, version, request.header("kinrelay-op") == "delete")
    }));
    sent.sort();
    let expected = changes
        .into_iter()
        .map(|it| (it.kind, it.id, it.version, it.delete));
    assert_eq!(sent, Vec::from_iter(expected));
}

#[tokio::test]
async fn real_changes_within_one_second_all_arrive_and_a_known_repeat_does_not() {
    let message = |preset: &str, n: usize, stock: &str| {
        let row = json!({ "id": 1, "stock": stock });
        let body = match preset {
            "canal" => {
                json!({ "table": "sku", "type": "UPDATE", "id": 17, "es": 1767323002000u64, "data": [row] })
            }
            "maxwell" => {
                json!({ "table": "sku", "type": "update", "ts": 1767323002, "xid": 5, "xoffset": n, "data": row })
            }
            "debezium" => {
                json!({ "op": "u", "after": row, "source": { "table": "sku", "file": "b.000001", "pos": 4, "row": n } })
            }
            "cloudevents" => {
                json!({ "id": n.to_string(), "source": "/s", "type": "sku.updated", "time": "2026-01-02T03:03:25Z", "data": row })
            }
            _ => {
                json!({ "messageId": n.to_string(), "messageType": ["sku"], "sentTime": "2026-01-02T03:03:25Z", "message": row })
            }
        };
        Message::json("", body)
    };
    for preset in ["canal", "maxwell", "debezium", "cloudevents", "masstransit"] {
        let scene = Scene::new().await;
        let changes = [(0, "full"), (1, "low"), (1, "low"), (2, "full"), (3, "low")];
        let messages = changes.map(|(n, stock)| message(preset, n, stock));
        scene
            .relay_all(&format!("--preset {preset} --kind sku"), messages)
            .await;
        let low = Vec::from_iter(
            scene
                .service
                .requests()
                .iter()
                .map(|it| it.text().contains("low")),
        );
        // Nothing tells Canal's repeat from a real change.
        let expected: &[bool] = match preset {
            "canal" => &[false, true, true, false, true],
            _ => &[false, true, false, true],
        };
        assert_eq!(low, expected, "{preset}");
    }
}

#[tokio::test]
async fn a_change_made_during_a_snapshot_follows_it_once() {
    let maxwell = |kind, ts, stock| json!({ "table": "sku", "type": kind, "ts": ts, "data": { "id": 1, "stock": stock } });
    let debezium = |op, source, stock| json!({ "op": op, "after": { "id": 1, "stock": stock }, "source": source });
    let change = || debezium("u", json!({ "table": "sku", "lsn": 95 }), "low");
    let incremental = json!({ "table": "sku", "lsn": null, "sequence": r#"["90","100"]"# });
    for (preset, row, change) in [
        (
            "maxwell",
            maxwell("bootstrap-insert", 100, "full"),
            maxwell("update", 95, "low"),
        ),
        (
            "debezium",
            debezium("r", json!({ "table": "sku", "lsn": 100 }), "full"),
            change(),
        ),
        ("debezium", debezium("r", incremental, "full"), change()),
    ] {
        let scene = Scene::new().await;
        let messages = [row.clone(), change, row].map(|body| Message::json("", body));
        scene
            .relay_all(&format!("--preset {preset} --kind sku"), messages)
            .await;
        let requests = scene.service.requests();
        let sent = Vec::from_iter(requests.iter().map(|it| it.json()["stock"].clone()));
        assert_eq!(sent, ["full", "low"], "{preset}");
    }
}

#[tokio::test]
async fn canal_rows_go_together_with_their_old_values() {
    let scene = Scene::new().await;
    let message = |data, old| json!({ "table": "sku", "type": "UPDATE", "es": 1767323002000u64, "data": data, "old": old });
    let (parked, ready) = (
        json!({ "id": "1", "product_id": "9" }),
        json!({ "id": "2" }),
    );
    let both = message(json!([parked, ready]), json!([{ "n": "1" }, { "n": "2" }]));
    scene.queue.publish(Message::json("", both)).await;
    let flags = "--preset canal --batch together --kind product --kind sku --parent sku=product:/product_id";
    scene.finish([scene.listening_relay(flags)], 1).await;

    let product = json!({ "table": "product", "type": "INSERT", "es": 1767323002000u64, "data": [{ "id": "9" }], "old": null });
    scene
        .queue
        .publish(Message::json("", product.clone()))
        .await;
    scene.finish([scene.listening_relay(flags)], 2).await;
    let sent = Vec::from_iter(scene.service.requests().iter().map(Request::json));
    assert_eq!(
        sent,
        [
            message(json!([ready]), json!([{ "n": "2" }])),
            product,
            message(json!([parked]), json!([{ "n": "1" }]))
        ]
    );
}
