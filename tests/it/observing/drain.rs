//! `kinrelay drain` and `/drained`.

use super::Container;
use crate::support::catalogue::{CATALOGUE, category};
use crate::support::*;

#[tokio::test]
async fn a_drained_relay_has_settled_all_takes_nothing_and_stays_alive() {
    let (scene, container, gate) = (Scene::new().await, Container::new(), Gate::default());
    scene.service.answer_all(Reply::ok().behind(&gate));
    let mut relay = Relay::spawn_listening(&mut container.own(&scene.run_command(CATALOGUE)));
    scene.queue.publish(category(1, 1)).await;
    scene.service.wait_for_requests(1).await;

    let service_hook = async {
        let page = relay.get("/drained").await;
        (page.status, scene.service.count(Request::accepted))
    };
    let relay_hook = async {
        run(&mut container.drain(), "").await.success();
        scene.queue.wait_for_consumers(0).await;
        throughout(A_WHILE, "it waits for its request", async || {
            relay.get("/readyz").await.text == "draining\n"
        })
        .await;
        gate.open();
    };
    assert_eq!(tokio::join!(service_hook, relay_hook).0, (200, 1));

    scene.queue.publish(category(2, 1)).await;
    throughout(A_WHILE, "it is alive and not ready", async || {
        relay.get("/healthz").await.status == 200 && !relay.is_ready().await
    })
    .await;
    assert_eq!(scene.queue.depth().await, 1);
    run(&mut container.drain(), "").await.success();
    relay.stop().await;
    assert!(relay.log().contains("stopped accepted=1"));
}

#[tokio::test]
async fn the_hook_of_a_service_that_restarts_alone_ends_and_changes_nothing() {
    let scene = Scene::new().await;
    let relay = scene.listening_relay("");
    relay.wait_until_ready().await;
    assert_eq!(relay.get("/drained").await.status, 409);
    assert!(relay.is_ready().await);
}

#[tokio::test]
async fn drain_signals_nothing_unless_there_is_just_one_relay() {
    let (scene, container) = (Scene::new().await, Container::new());
    let none = run(&mut container.drain(), "").await;
    assert_eq!(none.code, Some(1));
    assert!(none.stderr.contains("no `kinrelay run`"), "{}", none.stderr);

    let relays = [(); 2].map(|()| Relay::spawn(&mut container.own(&scene.run_command(""))));
    for relay in &relays {
        relay.wait_for_log("starting").await;
    }
    let several = run(&mut container.drain(), "").await;
    assert_eq!(several.code, Some(1));
    for relay in &relays {
        assert!(several.stderr.contains(&relay.pid().to_string()));
        assert!(!relay.log().contains("stopping"));
    }
}
