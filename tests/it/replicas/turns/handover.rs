//! Turns that pass in good order.

use std::time::UNIX_EPOCH;

use lapin::types::AMQPValue;

use super::*;

/// Any delivery that comes back is deleted, and so is missed.
async fn unforgiving_queue() -> Queue {
    let queue = Queue::plan(QueueType::Quorum).argument("x-delivery-limit", AMQPValue::LongInt(0));
    queue.declared().await
}

/// Each new replica is ready before the old one is stopped, amid a backlog.
async fn rolling_update(fleet: Fleet) {
    let mut old = fleet.holder("").await;
    let mut published = LAMPS;
    for _ in 0..2 {
        let new = fleet.pod("").await;
        fleet.publish(published..published + 200).await;
        fleet.lamps.wait_for(published + 20).await;
        published += 200;
        assert!(new.service.requests().is_empty());
        old.relay.stop().await;
        fleet.publish(published..published + 1).await;
        published += 1;
        fleet.lamps.wait_for(published).await;
        old = new;
    }
    fleet.finish([old], published).await;
}

#[tokio::test]
async fn a_rolling_update_with_redis() {
    rolling_update(Fleet::new(Queue::quorum().await, Engine::Postgres, &with_redis()).await).await;
}

#[tokio::test]
async fn a_rolling_update_without_redis() {
    for engine in [Engine::MySql, Engine::Sqlite] {
        rolling_update(Fleet::new(Queue::classic().await, engine, "").await).await;
    }
}

#[tokio::test]
async fn a_rolling_update_for_a_user_who_may_only_read() {
    let way = ReadOnly::to(&amqp_url()).await;
    // To wait for a heartbeat timeout would take longer than the test may.
    let flags = format!("{} --amqp {}?heartbeat=60", with_redis(), way.url());
    rolling_update(Fleet::new(Queue::classic().await, Engine::MySql, &flags).await).await;
}

#[tokio::test]
async fn a_lone_relay_on_sqlite_waits_for_no_lease_or_heartbeat_after_a_crash() {
    let way = ReadOnly::to(&amqp_url()).await;
    let mut fleet = Fleet::new(Queue::classic().await, Engine::Sqlite, "").await;
    let flags = ONE.replace("--lock-ttl 3s", "--lock-ttl 5m");
    fleet.flags = format!("{flags} --amqp {}?heartbeat=60", way.url());
    let mut first = fleet.holder("").await;
    fleet.publish(LAMPS..100).await;
    first.relay.kill().await;
    fleet.finish([fleet.pod("").await], 100).await;
}

/// The turn goes away from each in turn, and so comes back to one that has been unwell.
async fn sick_services(fleet: Fleet) {
    let mut first = fleet.holder("").await;
    let second = fleet.pod("").await;
    first.service.stop().await;
    fleet.publish(LAMPS..60).await;
    fleet.lamps.wait_for(60).await;

    second.service.answer_all(Reply::status(503));
    first.service.resume().await;
    fleet.publish(60..120).await;
    fleet.lamps.wait_for(120).await;
    // No message comes its way to end its pause.
    fleet.lamps.serve(&second.service, Reply::ok());
    second.relay.wait_until_ready().await;
    first.relay.terminate();
    fleet.publish(120..180).await;
    fleet.finish([second], 180).await;
}

#[tokio::test]
async fn a_holder_whose_service_is_sick_gives_way_with_redis() {
    let fleet = Fleet::new(Queue::quorum().await, Engine::Postgres, &with_redis()).await;
    sick_services(fleet).await;
}

#[tokio::test]
async fn a_holder_whose_service_is_sick_gives_way_without_redis() {
    sick_services(Fleet::new(Queue::classic().await, Engine::Postgres, "").await).await;
}

#[tokio::test]
async fn a_holder_whose_service_is_sick_gives_way_on_sqlite() {
    sick_services(Fleet::new(Queue::classic().await, Engine::Sqlite, "").await).await;
}

#[tokio::test]
async fn two_sick_replicas_return_nothing_to_the_queue() {
    let mut fleet = Fleet::new(unforgiving_queue().await, Engine::Postgres, "").await;
    // A lease that ran out on a busy machine would return deliveries.
    fleet.flags = format!("{} {}", ONE.replace("3s", "1m"), with_redis());
    let pods = [fleet.holder("").await, fleet.pod("").await];
    for pod in &pods {
        pod.service.answer_all(Reply::status(503));
    }
    fleet.publish(LAMPS..300).await;
    for pod in &pods {
        pod.relay.wait_for_log("paused").await;
    }
    pods[0].relay.wait_for_log("the turn has passed on").await;
    fleet.lamps.serve(&pods[0].service, Reply::ok());
    fleet.finish(pods, 300).await;
}

#[tokio::test]
async fn queues_spread_over_replicas_that_come_later() {
    let mut others = Vec::new();
    for _ in 1..LAMPS {
        others.push(Queue::classic().await);
    }
    let flags = others.iter().map(|it| format!(" --queue {}", it.name()));
    let flags = with_redis() + &String::from_iter(flags);
    let fleet = Fleet::new(Queue::quorum().await, Engine::Postgres, &flags).await;
    let queues = Vec::from_iter(others.iter().chain([&fleet.scene.queue]));
    let mut published = 0;
    // Each lamp has a queue of its own.
    let mut round = async || {
        for queue in &queues {
            queue.publish_all(changes(published..published + 1)).await;
            published += 1;
        }
        fleet.lamps.wait_for(published).await;
    };
    let mut pods = Vec::new();
    for share in [6, 3, 2] {
        pods.push(fleet.pod("").await);
        eventually(&format!("each replica has {share} queues"), async || {
            let sent = |pod: &Pod| pod.service.requests().len();
            let before = Vec::from_iter(pods.iter().map(sent));
            round().await;
            (pods.iter().zip(before)).all(|(pod, before)| sent(pod) == before + share)
        })
        .await;
    }
    fleet.finish(pods, published).await;
}

#[tokio::test]
async fn what_a_holder_with_a_fast_clock_stored_for_a_locked_entity_comes_first() {
    let prefix = unique("lock");
    let flags = format!(
        "{} --lock-key {prefix}:{{name}}:{{kind}}:{{id}}",
        with_redis()
    );
    let fleet = Fleet::new(Queue::classic().await, Engine::Postgres, &flags).await;
    let Fleet { scene, lamps, .. } = &fleet;
    // So the first replica's ids are an hour ahead of the second's clock.
    scene.command("migrate").await.success();
    let ahead = UNIX_EPOCH.elapsed().unwrap().as_micros() as u64 + 3_600_000_000;
    let roster = json!({"members": {}, "turns": {}, "highest_id": ahead});
    let name = &scene.name;
    let insert = format!("INSERT INTO kinrelay_rosters VALUES ('{name}', 1, '{roster}')");
    scene.store.execute(&insert).await;
    let lock = format!("{prefix}:{name}:lamp:0");
    let () = ask_redis(&redis_url(), &["SET", &lock, "another", "EX", "300"]).await;

    for numbers in [0..40, 40..50] {
        let mut pod = fleet.pod("").await;
        let count = numbers.end as usize;
        scene.queue.publish_all(numbers.map(|n| change(0, n))).await;
        scene.wait_for_list("retries", count).await;
        let metrics = pod.relay.get("/metrics").await;
        assert_eq!(metrics.metric("kinrelay_nacks_total", &[]), 0.0);
        pod.relay.stop().await;
    }
    let () = ask_redis(&redis_url(), &["DEL", &lock]).await;
    let _pod = fleet.pod("").await;
    lamps.wait_for(50).await;
    assert_eq!(lamps.applied()[&0], Vec::from_iter(0..50));
}
