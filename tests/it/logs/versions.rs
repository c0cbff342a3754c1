//! Versions that would make real changes stale.

use serde_json::{Value, json};

use crate::support::*;

on_every_engine!(
    a_run_of_stale_changes_shows_and_is_mended,
    a_changed_version_from_shows_and_is_mended
);

const LAMPS: &str = "--kind lamp --kind shade --parent shade=lamp:/lamp";

fn lamp(id: u64, version: impl Into<Value>) -> Message {
    Message::json(
        "lamp.updated",
        json!({ "id": id, "v": version.into(), "revision": 1 }),
    )
}

async fn versions(scene: &Scene) -> Value {
    scene.command("status --json").await.json_lines()[0]["versions"].take()
}

#[tokio::test]
async fn a_time_in_the_future_is_dead_and_never_recorded() {
    let scene = Scene::new().await;
    let flags = format!("{LAMPS} --version-from /v");
    let changes = ["2099-01-01T00:00:00Z", "2026-01-01T00:00:00Z"];
    scene
        .relay_all(&flags, changes.map(|time| lamp(1, time)))
        .await;
    let dead = scene.list("dead").await;
    assert!(
        dead[0]["detail"]
            .as_str()
            .unwrap()
            .contains("more than a day ahead")
    );

    let relay = scene.listening_relay(&flags);
    scene.command("replay dead --all --force").await.success();
    relay.wait_for_outcomes("accepted", 1).await;
    scene.queue.publish(lamp(1, "2026-01-02T00:00:00Z")).await;
    scene.finish([relay], 2).await;
    let days = Vec::from_iter(scene.service.labels().iter().map(|it| it[8..18].to_owned()));
    assert_eq!(days, ["2026-01-01", "2099-01-01", "2026-01-02"]);
}

async fn a_run_of_stale_changes_shows_and_is_mended(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let relay = scene.listening_relay(&format!("{LAMPS} --version-from lamp=/v"));
    let runs = [1, 2]
        .into_iter()
        .flat_map(|id| [900, 1, 2, 3, 4, 5].map(|it| lamp(id, it)));
    scene
        .queue
        .publish_all(runs.chain([lamp(3, 900), lamp(3, 1)]))
        .await;
    relay.wait_for_outcomes("skipped", 11).await;
    relay
        .wait_for_log("its last several changes were all stale")
        .await;
    assert_eq!(
        relay
            .get("/metrics")
            .await
            .metric("kinrelay_stale_runs_total", &[]),
        2.0
    );
    let stale = versions(&scene).await["stale"].take();
    assert_eq!(
        (&stale[0]["id"], &stale[0]["version"]),
        (&json!("1"), &json!("900"))
    );
    assert!(
        scene
            .command("status")
            .await
            .success()
            .contains("forget --versions")
    );

    scene.queue.publish(lamp(2, 901)).await;
    relay.wait_for_outcomes("accepted", 4).await;
    assert_eq!(versions(&scene).await["stale_count"], 1);
    assert_eq!(
        scene.command("forget --versions lamp").await.success(),
        "Cleared 3 versions.\n"
    );
    assert_eq!(versions(&scene).await["stale_count"], 0);

    // The lamps are still known, so a child goes at once.
    let shade = Message::json("shade.created", json!({ "id": 1, "lamp": 3 }));
    scene.queue.publish_all([shade, lamp(1, 6)]).await;
    scene.service.wait_for("shade 1").await;
    scene.service.wait_for("lamp 1 v6").await;
    scene.finish([relay], 17).await;
}

async fn a_changed_version_from_shows_and_is_mended(engine: Engine) {
    const GAUGE: &str = "kinrelay_changed_version_sources";
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene
        .relay_all(&format!("{LAMPS} --version-from /v"), [lamp(1, 900)])
        .await;

    let mut relay = scene.listening_relay(&format!("{LAMPS} --version-from /revision"));
    relay.wait_for_log("--version-from has changed").await;
    let gauge = async |relay: &Relay, value| {
        let has_it = async || relay.get("/metrics").await.metric(GAUGE, &[]) == value;
        eventually("the gauge follows", has_it).await;
    };
    gauge(&relay, 1.0).await;
    let changed = versions(&scene).await["changed_sources"].take();
    assert_eq!(
        (&changed[0]["kind"], &changed[0]["was"], &changed[1]),
        (&json!("lamp"), &json!("/v"), &Value::Null)
    );

    scene.command("forget --versions --all").await.success();
    gauge(&relay, 0.0).await;
    scene.queue.publish(lamp(1, 901)).await;
    scene.service.wait_for("lamp 1 v1").await;
    relay.stop().await;
}
