//! A 404 to a delete may be the service's fault.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use crate::support::*;

on_every_engine!(deletes_amid_a_spell_of_404s_are_sent_again);

fn relay(scene: &Scene, flags: &str) -> Relay {
    let mut command = scene.run_command(&format!("--kind lamp --retry-delay 20ms {flags}"));
    for route in [
        "create=POST /lamp",
        "update=PATCH /lamp/{id}",
        "delete=DELETE /lamp/{id}",
    ] {
        command.arg(format!("--route=lamp.{route}"));
    }
    Relay::spawn_listening(&mut command)
}

fn lamp(op: &str, id: usize, watts: u32) -> Message {
    Message::json(&format!("lamp.{op}"), json!({ "id": id, "watts": watts }))
}

/// A service with `count` lamps, and the switch that has it answer 404 to everything.
fn service(scene: &Scene, count: usize) -> (Replica, Arc<AtomicBool>) {
    let (replica, broken) = (Replica::default(), Arc::new(AtomicBool::new(false)));
    (0..count)
        .for_each(|id| replica.insert(&format!("lamp {id}"), json!({ "id": id, "watts": 0 })));
    let (rows, switch) = (replica.clone(), broken.clone());
    scene
        .service
        .answer_with(move |request| match switch.load(Ordering::SeqCst) {
            true => Reply::status(404),
            false => rows.apply_rest(request),
        });
    (replica, broken)
}

async fn deletes_amid_a_spell_of_404s_are_sent_again(engine: Engine) {
    for journal in ["", "--journal 1h"] {
        let scene = Scene::with(Queue::classic().await, engine).await;
        let (replica, broken) = service(&scene, 200);
        broken.store(true, Ordering::SeqCst);
        let mut first = relay(&scene, journal);
        scene
            .queue
            .publish_all((0..40).map(|id| lamp("deleted", id, 0)))
            .await;
        first.wait_for_outcomes("accepted", 40).await;
        let change = |id| lamp(if id % 4 == 0 { "deleted" } else { "updated" }, id, 60);
        scene.queue.publish(lamp("created", 7, 25)).await;
        scene.queue.publish_all((40..200).map(change)).await;
        first.wait_for_log("paused, as it answers 404").await;
        // What is to be sent again outlasts the relay that found it out.
        first.kill().await;

        let second = relay(&scene, journal);
        broken.store(false, Ordering::SeqCst);
        let row = |id: usize, watts| (format!("lamp {id}"), json!({ "id": id, "watts": watts }));
        let updated = (40..200).filter(|id| id % 4 != 0).map(|id| row(id, 60));
        let expected = Rows::from_iter(updated.chain([row(7, 25)]));
        eventually("the service is right", async || replica.rows() == expected).await;
        scene.drain([second]).await;
        replica.assert_rows(&expected);
    }
}

#[tokio::test]
async fn a_delete_of_what_is_not_there_is_kept_and_left_alone() {
    let scene = Scene::new().await;
    let (replica, _) = service(&scene, 0);
    let relay = relay(&scene, "");
    // Each update gets a 404 too, and then goes as a create.
    let changes = (0..3).flat_map(|id| [lamp("deleted", id, 0), lamp("updated", 10 + id, 60)]);
    scene.queue.publish_all(changes).await;
    relay.wait_for_outcomes("accepted", 6).await;
    relay.wait_for_log("has only ever answered 404").await;
    let deletes = || scene.service.count(|request| request.method == "DELETE");
    // The one note is the relay's own.
    assert_eq!(
        (scene.store.count("kinrelay_notes").await, deletes()),
        (1, 3)
    );
    assert_eq!(relay.log().matches("has only ever answered 404").count(), 1);
    let kept = scene.list("skipped --reason absent").await;
    assert_eq!(
        summary(&kept),
        ["lamp 0 absent", "lamp 1 absent", "lamp 2 absent"]
    );

    replica.insert("lamp 1", json!({ "id": 1 }));
    scene
        .command("replay skipped --kind lamp --id 1")
        .await
        .success();
    replica.wait_for_row("lamp 1", None).await;
    scene.finish([relay], 7).await;
    let requests = scene.service.requests();
    let tries = requests.iter().filter(|request| request.path == "/lamp/1");
    let keys = Vec::from_iter(tries.map(|request| request.header("idempotency-key")));
    assert!(keys.len() == 2 && keys[0] != keys[1]);
}

#[tokio::test]
async fn a_spell_outlasts_a_short_history() {
    for (flags, status) in [("--journal 1s", 404), ("", 410)] {
        let scene = Scene::new().await;
        scene.service.answer_with(move |_| Reply::status(status));
        let flags = format!("{flags} --remember 1s --ignore-when /watts==1");
        let mut relay = relay(&scene, &flags);
        scene.queue.publish(lamp("deleted", 0, 0)).await;
        relay.wait_for_outcomes("accepted", 1).await;
        // Once a later row has been pruned, the delete has had its turn too.
        for round in 1..=2 {
            scene.queue.publish(lamp("updated", 5, 1)).await;
            relay.wait_for_outcomes("skipped", round).await;
            scene.wait_for_list("skipped --reason ignored", 0).await;
        }
        scene.queue.publish(lamp("created", 1, 25)).await;
        let noted = async || scene.store.count("kinrelay_notes").await > 0;
        eventually("the spell is noted", noted).await;
        let (replica, _) = service(&scene, 1);
        replica.wait_for_row("lamp 0", None).await;
        relay.kill().await;
    }
}

#[tokio::test]
async fn why_offers_the_replay_of_an_absent_delete() {
    for journal in ["", "--journal 1h"] {
        let scene = Scene::new().await;
        let (replica, _) = service(&scene, 0);
        let relay = relay(&scene, journal);
        scene.queue.publish(lamp("deleted", 1, 0)).await;
        relay.wait_for_outcomes("accepted", 1).await;
        let why = async || scene.command("why lamp 1").await.success();
        let said = why().await;
        assert!(said.contains("answered that it was absent"), "{said}");
        let (_, offer) = said.split_once("  kinrelay ").unwrap();
        let words = offer.lines().next().unwrap().split(" --store").next();

        replica.insert("lamp 1", json!({ "id": 1 }));
        scene.command(words.unwrap()).await.success();
        replica.wait_for_row("lamp 1", None).await;
        scene.finish([relay], 2).await;
        assert!(why().await.starts_with("lamp 1 has been deleted\n"));
    }
}
