//! `--order strict`.

use serde_json::json;

use crate::support::*;

on_every_engine!(
    a_version_waits_for_the_one_before_it,
    a_shuffled_history_arrives_whole_and_in_order,
    a_failing_version_does_not_give_way,
    an_entity_that_was_looked_up_starts_anywhere,
);

const FLAGS: &str = "--kind account --version-from /version --order account=strict";

fn delta(id: u32, version: u32) -> Message {
    let key = if version == 1 {
        "account.created"
    } else {
        "account.updated"
    };
    Message::json(key, json!({ "id": id, "version": version }))
}

fn versions(requests: &[Request], id: u32) -> Vec<u32> {
    let own = requests.iter().filter(|it| it.json()["id"] == id);
    own.map(|it| it.header("kinrelay-version").parse().unwrap())
        .collect()
}

async fn a_version_waits_for_the_one_before_it(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene.queue.publish_all([delta(1, 4), delta(1, 2)]).await;
    let mut relay = scene.relay(FLAGS);
    scene.wait_for_list("orphans", 2).await;
    assert_eq!(scene.service.count(|_| true), 0);

    scene.queue.publish(delta(1, 1)).await;
    scene.service.wait_for_accepted(2).await;
    assert_eq!(
        summary(&scene.wait_for_list("orphans", 1).await),
        ["account 1 gap"]
    );
    relay.stop().await;

    let _relay = scene.relay(FLAGS);
    let delete = Message::json("account.deleted", json!({ "id": 1, "version": 5 }));
    scene
        .queue
        .publish_all([delete, delta(1, 2), delta(1, 3)])
        .await;
    scene.service.wait_for("account 1 v5").await;
    assert_eq!(versions(&scene.service.requests(), 1), [1, 2, 3, 4, 5]);
}

async fn a_shuffled_history_arrives_whole_and_in_order(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let history = (0..10).flat_map(|id| (1..=20).map(move |version| delta(id, version)));
    let mut messages = Vec::from_iter(history.clone().chain(history.step_by(5)));
    fastrand::Rng::with_seed(1).shuffle(&mut messages);
    scene.queue.publish_all(messages).await;
    let relay = scene.relay(FLAGS);

    scene.service.wait_for_accepted(200).await;
    scene.drain([relay]).await;
    for id in 0..10 {
        assert_eq!(
            versions(&scene.service.requests(), id),
            Vec::from_iter(1..=20)
        );
    }
}

async fn a_failing_version_does_not_give_way(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    scene
        .service
        .answer_next([200, 500, 500, 200, 422].map(Reply::status));
    scene
        .queue
        .publish_all((1..=4).map(|it| delta(1, it)))
        .await;
    let _relay = scene.relay(&format!("{FLAGS} --retry-delay 10ms"));

    scene.wait_for_list("dead", 1).await;
    assert_eq!(
        summary(&scene.wait_for_list("orphans", 1).await),
        ["account 1 gap"]
    );
    scene.command("replay dead --all").await.success();
    scene.service.wait_for("account 1 v4").await;
    assert_eq!(
        versions(&scene.service.requests(), 1),
        [1, 2, 2, 2, 3, 3, 4]
    );
}

async fn an_entity_that_was_looked_up_starts_anywhere(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let flags = "--kind card --parent card=account:/account --exists account=/accounts/{id}";
    let _relay = scene.relay(&format!("{FLAGS} {flags}"));
    let card = json!({ "id": 9, "version": 1, "account": 1 });
    scene
        .queue
        .publish(Message::json("card.created", card))
        .await;
    scene.service.wait_for("card 9 v1").await;

    scene
        .queue
        .publish_all([41, 43, 42].map(|it| delta(1, it)))
        .await;
    scene.service.wait_for("account 1 v43").await;
    assert_eq!(versions(&scene.service.requests()[2..], 1), [41, 42, 43]);
}

#[tokio::test]
async fn a_version_that_is_stored_during_a_lookup_leaves_no_child_waiting_in_memory() {
    let scene = Scene::new().await;
    scene.queue.publish(delta(1, 2)).await;
    let mut relay = scene.relay(FLAGS);
    scene.wait_for_list("orphans", 1).await;
    relay.stop().await;

    let gate = Gate::default();
    scene.service.answer_all(Reply::status(404).behind(&gate));
    let flags = "--kind card --parent card=account:/account --exists account=/accounts/{id}";
    scene.queue.publish(delta(1, 3)).await;
    let _relay = scene.relay(&format!("{FLAGS} {flags}"));
    scene.service.wait_for_requests(1).await;
    scene.queue.publish(delta(1, 4)).await;
    scene.wait_for_list("orphans", 3).await;

    gate.open();
    let card = json!({ "id": 9, "version": 1, "account": 1 });
    let card = Message::json("card.created", card);
    scene.queue.publish(card).await;
    let orphans = summary(&scene.wait_for_list("orphans", 4).await);
    assert_eq!(orphans[3], "card 9 missing-parent");
}
