//! Requests that may be applied after a later change of their entity.

use crate::support::catalogue::*;
use crate::support::*;

on_every_engine!(a_late_answer_is_followed_by_a_repair);

/// The first change is given up after one try, so that the second is sent while that may still run.
fn impatient() -> String {
    format!("{CATALOGUE} --timeout 2s --max-attempts 1 --retry-delay 10ms")
}

fn repairs(scene: &Scene) -> Vec<Request> {
    let requests = scene.service.requests().into_iter();
    Vec::from_iter(requests.filter(|it| it.header("kinrelay-repair") == "true"))
}

async fn a_late_answer_is_followed_by_a_repair(engine: Engine) {
    let scene = Scene::with(Queue::classic().await, engine).await;
    let gate = Gate::default();
    let late = Reply::ok().behind(&gate);
    scene.service.answer_with(move |it| match &*it.label() {
        "category 1 v1" => late.clone(),
        _ => Reply::ok(),
    });
    let relay = scene.listening_relay(&impatient());
    let changes = [category(1, 1), category(1, 2)];
    scene.queue.publish_all(changes).await;
    relay.wait_for_outcomes("accepted", 1).await;
    assert!(repairs(&scene).is_empty());

    gate.open();
    relay.wait_for_outcomes("repaired", 1).await;
    scene.drain([relay]).await;
    let requests = scene.service.requests();
    let newer = Vec::from_iter(requests.iter().filter(|it| it.label() == "category 1 v2"));
    let (first, last) = (newer[0], requests.last().unwrap());
    assert_eq!(last.label(), "category 1 v2");
    assert_eq!(last.header("kinrelay-repair"), "true");
    assert_ne!(
        last.header("idempotency-key"),
        first.header("idempotency-key")
    );
}

#[tokio::test]
async fn a_409_after_a_timeout_does_not_fall_back_to_an_update() {
    let scene = Scene::new().await;
    (scene.service).answer_next([Reply::hang(), Reply::status(409)]);
    let mut command = scene.run_command(&format!("{CATALOGUE} --timeout 2s --retry-delay 10ms"));
    let _relay = Relay::spawn(command.args(["--route", "category.create=POST /new"]));
    scene.queue.publish(category(1, 1)).await;
    let accepted = scene.service.wait_for_accepted(1).await;
    // The 409 has cost no attempt.
    assert_eq!(accepted[0].header("kinrelay-attempt"), "2");
    let requests = scene.service.requests();
    assert_eq!(
        Vec::from_iter(requests.iter().map(|it| &*it.path)),
        ["/new"; 3]
    );
    assert_repeats_share_their_key(&requests);
}
