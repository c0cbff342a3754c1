//! What the service gets where the relay rewrites a part of a message.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_changed_key_goes_as_a_delete_and_an_insert_and_no_batch_mixes_messages() {
    let scene = Scene::new().await;
    let message = |op, data, old| json!({ "table": "sku", "type": op, "es": 1767323002000u64, "data": data, "old": old });
    let (first, last) = (json!({ "id": "1" }), json!({ "id": "2" }));
    let old = json!({ "n": "0" });
    let update = message(
        "UPDATE",
        json!([first, { "id": "41" }, last]),
        json!([old, { "id": "4" }, old]),
    );
    scene.queue.publish(Message::json("", update)).await;
    let relay = scene.listening_relay("--preset canal --batch together --kind sku");
    scene.finish([relay], 4).await;

    let sent = Vec::from_iter(scene.service.requests().iter().map(Request::json));
    assert_eq!(sent.len(), 4, "{sent:?}");
    for expected in [
        message("UPDATE", json!([first]), json!([old])),
        message("DELETE", json!([{ "id": "4" }]), json!(null)),
        message("INSERT", json!([{ "id": "41" }]), json!(null)),
        message("UPDATE", json!([last]), json!([old])),
    ] {
        assert!(sent.contains(&expected), "{expected} is not in {sent:?}");
    }
}
