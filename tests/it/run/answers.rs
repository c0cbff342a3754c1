//! What each answer of the service means: retries and dead letters.

use std::time::Duration;

use crate::support::catalogue::*;
use crate::support::*;

fn attempts(requests: &[Request]) -> Vec<&str> {
    requests
        .iter()
        .map(|request| request.header("kinrelay-attempt"))
        .collect()
}

#[tokio::test]
async fn by_default_a_failure_is_retried_and_not_taken_for_a_duplicate() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_next([Reply::status(500), Reply::status(500)]);
    scene.relay_all("", events(1)).await;
    let requests = scene.service.requests();
    assert_eq!(attempts(&requests), ["1", "2", "3"]);
    assert_repeats_share_their_key(&requests);
}

#[tokio::test]
async fn a_rejection_is_dead_after_one_attempt() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_with(|request| Reply::status(request.header("kinrelay-id").parse().unwrap()));
    scene
        .relay_all(
            CATALOGUE,
            [400, 413, 415, 422, 200, 204].map(|status| category(status, 1)),
        )
        .await;
    assert_eq!(scene.service.requests().len(), 6);
    let dead = scene.list("dead").await;
    assert_eq!(dead.len(), 4);
    assert!(dead.iter().all(|row| row["attempts"] == 1), "{dead:?}");
}

#[tokio::test]
async fn an_unwell_answer_spends_no_attempt() {
    for status in [401, 403, 429, 502, 503] {
        let scene = Scene::new().await;
        scene.service.answer_next(vec![Reply::status(status); 3]);
        scene
            .relay_all("--retry-delay 10ms --max-attempts 1", events(1))
            .await;
        assert_eq!(scene.service.count(Request::accepted), 1, "{status}");
    }
}

#[tokio::test]
async fn retry_after_is_honoured() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_next([Reply::status(429).header("retry-after", "2")]);
    scene.relay_all("--retry-delay 10ms", events(1)).await;
    let requests = scene.service.requests();
    assert!(requests[1].started - requests[0].started >= Duration::from_secs(2));
}

#[tokio::test]
async fn a_timeout_or_a_reset_is_repeated_under_the_same_key() {
    let scene = Scene::new().await;
    scene.service.answer_next([Reply::hang(), Reply::reset()]);
    scene
        .relay_all(
            &format!("{CATALOGUE} --timeout 2s --retry-delay 10ms"),
            [category(1, 1)],
        )
        .await;
    let requests = scene.service.requests();
    assert_eq!(attempts(&requests), ["1", "2", "3"]);
    assert_repeats_share_their_key(&requests);
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_is_not_followed() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_all(Reply::status(302).header("location", "/login"));
    scene
        .relay_all("--retry-delay 10ms --max-attempts 3", events(1))
        .await;
    assert_eq!(scene.service.count(|request| request.path == "/events"), 3);
    assert_eq!(scene.service.requests().len(), 3);
    assert_eq!(scene.list("dead").await[0]["attempts"], 3);
}

#[tokio::test]
async fn a_404_to_a_delete_is_accepted_only_once_the_target_has_proved_right() {
    let scene = Scene::new().await;
    scene.service.answer_with(|request| {
        Reply::status(if request.header("kinrelay-op") == "delete" {
            404
        } else {
            200
        })
    });
    let relay = scene.listening_relay(&format!("{CATALOGUE} --retry-delay 100ms"));
    scene.queue.publish(deletion("category", 1, 2)).await;
    scene.service.wait_for_requests(2).await;
    scene.queue.publish(category(2, 1)).await;
    scene.finish([relay], 2).await;
    assert!(scene.list("dead").await.is_empty());
}

#[tokio::test]
async fn a_retry_waits_in_the_store_and_outlives_the_relay() {
    let scene = Scene::new().await;
    scene.service.answer_all(Reply::status(500));
    scene.queue.publish_all(events(1)).await;
    let mut relay = scene.relay("--retry-delay 200ms");
    scene.wait_for_list("retries", 1).await;
    relay.stop().await;
    assert_eq!(scene.queue.depth().await, 0);

    scene.service.answer_all(Reply::ok());
    scene.finish([scene.listening_relay("")], 1).await;
    assert_repeats_share_their_key(&scene.service.requests());
    assert_eq!(scene.service.count(Request::accepted), 1);
}

#[tokio::test]
async fn a_message_that_gets_503_while_others_succeed_is_dead_in_the_end() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_with(|request| Reply::status(if request.text() == "bad" { 503 } else { 200 }));
    let relay = scene.listening_relay("--retry-delay 10ms --max-attempts 2");
    scene.queue.publish(Message::new("event", "bad")).await;
    eventually("it is dead", async || {
        scene.queue.publish(Message::new("event", "good")).await;
        relay.outcomes("dead").await == 1
    })
    .await;
}

#[tokio::test]
async fn a_repeat_of_a_dead_message_is_tried_again() {
    let scene = Scene::new().await;
    scene.service.answer_next([Reply::status(400)]);
    scene.relay_all(CATALOGUE, [category(1, 1)]).await;
    assert_eq!(scene.list("dead").await.len(), 1);
    scene.queue.publish(category(1, 1)).await;
    let relay = scene.relay(CATALOGUE);
    scene.service.wait_for("category 1 v1").await;
    scene.wait_for_list("dead", 0).await;
    scene.drain([relay]).await;
}
