//! Holders that die, freeze or are cut off while they have deliveries in hand.

use super::*;

/// The broker drops a silent connection after 4 to 6 s, which is after the lease has run out.
const HEARTBEAT: &str = "?heartbeat=2";
const COUNT: u32 = 90;

/// Leaves the holder with a full window and all its requests running, until the gate opens.
async fn jam(fleet: &Fleet, holder: &Pod) -> Gate {
    let gate = Gate::default();
    let reply = Reply::ok().behind(&gate);
    fleet.lamps.serve(&holder.service, reply);
    fleet.publish(LAMPS..COUNT).await;
    fleet.lamps.wait_for(LAMPS + 4).await;
    gate
}

#[tokio::test]
async fn a_killed_holder_is_followed_in_order() {
    for (engine, flags) in [(Engine::MySql, with_redis()), (Engine::Postgres, "".into())] {
        let fleet = Fleet::new(Queue::quorum().await, engine, &flags).await;
        let mut first = fleet.holder("").await;
        let others = [fleet.pod("").await, fleet.pod("").await];
        jam(&fleet, &first).await;
        first.relay.kill().await;
        fleet.finish(others, COUNT).await;
    }
}

#[tokio::test]
async fn a_roster_that_cannot_be_decoded_is_started_afresh() {
    let fleet = Fleet::new(Queue::classic().await, Engine::Postgres, "").await;
    let holder = fleet.holder("").await;
    let damage = "UPDATE kinrelay_rosters SET record = 'junk', stamp = 1";
    fleet.scene.store.execute(damage).await;
    holder.relay.wait_for_log("is started afresh").await;
    fleet.publish(LAMPS..COUNT).await;
    fleet.finish([holder], COUNT).await;
}

async fn freeze(queue: Queue, broker: &str, flags: &str) {
    let flags = format!("{flags} --amqp {broker}{HEARTBEAT}");
    let fleet = Fleet::new(queue, Engine::Postgres, &flags).await;
    let (first, second) = (fleet.holder("").await, fleet.pod("").await);
    let gate = jam(&fleet, &first).await;
    first.relay.freeze();
    gate.open();
    fleet.lamps.wait_for(COUNT).await;
    // It wakes up with changes in hand that are long out of date.
    first.relay.thaw();
    first.relay.wait_for_log("the turn has passed on").await;
    first.relay.wait_until_ready().await;
    fleet.finish([first, second], COUNT).await;
}

#[tokio::test]
async fn a_frozen_holder_is_followed_once_its_deliveries_are_back() {
    freeze(Queue::quorum().await, &amqp_url(), &with_redis()).await;
}

#[tokio::test]
async fn a_frozen_holder_without_redis_is_too() {
    freeze(Queue::classic().await, &amqp_url(), "").await;
}

#[tokio::test]
async fn a_frozen_holder_whose_user_may_only_read_is_too() {
    let way = ReadOnly::to(&amqp_url()).await;
    freeze(Queue::classic().await, way.url(), &with_redis()).await;
}

#[tokio::test]
async fn a_holder_whose_broker_goes_silent_is_followed_in_order() {
    let fleet = Fleet::new(Queue::classic().await, Engine::Postgres, &with_redis()).await;
    let mut broker = Proxy::to(&amqp_url()).await;
    let first = (fleet.holder(&format!("--amqp {}{HEARTBEAT}", broker.url()))).await;
    let second = fleet.pod("").await;
    let gate = jam(&fleet, &first).await;
    broker.stall();
    gate.open();
    fleet.lamps.wait_for(COUNT).await;
    broker.resume().await;
    fleet.finish([first, second], COUNT).await;
}

#[tokio::test]
async fn a_holder_that_loses_redis_gives_way() {
    let fleet = Fleet::new(Queue::quorum().await, Engine::Postgres, "").await;
    let mut redis = Proxy::to(&redis_url()).await;
    let first = fleet.holder(&format!("--redis {}", redis.url())).await;
    let second = fleet.pod(&with_redis()).await;
    redis.stop().await;
    fleet.publish(LAMPS..COUNT).await;
    fleet.lamps.wait_for(COUNT).await;
    redis.resume().await;
    fleet.finish([first, second], COUNT).await;
}

#[tokio::test]
async fn a_holder_that_loses_the_store_gives_way_and_stores_nothing_late() {
    let fleet = Fleet::new(Queue::quorum().await, Engine::Postgres, &with_redis()).await;
    let mut store = Proxy::to(fleet.scene.store.url()).await;
    let first = fleet.holder(&format!("--store {}", store.url())).await;
    let second = fleet.pod("").await;
    store.stop().await;
    // Without ids, no receipt shows a late one for a copy.
    let anonymous = |message: Message| Message::new(&message.key, message.body);
    let stream = changes(LAMPS..COUNT).map(anonymous);
    fleet.scene.queue.publish_all(stream).await;
    fleet.lamps.wait_for(COUNT).await;
    store.resume().await;
    first.relay.wait_until_ready().await;
    fleet.finish([first, second], COUNT).await;
}

on_every_engine!(servers: a_deferral_that_is_held_up_on_its_way_to_the_store_is_refused);

async fn a_deferral_that_is_held_up_on_its_way_to_the_store_is_refused(engine: Engine) {
    let flags = format!("{} --lock-key held:{{name}}:{{kind}}:{{id}}", with_redis());
    let fleet = Fleet::new(Queue::classic().await, engine, &flags).await;
    let Fleet { scene, lamps, .. } = &fleet;
    let mut store = Proxy::to(scene.store.url()).await;
    let first = fleet.holder(&format!("--store {}", store.url())).await;
    let second = fleet.pod("").await;

    // The lamp is locked, so its change is stored unjudged.
    let lock = format!("held:{}:lamp:0", scene.name);
    let () = ask_redis(&redis_url(), &["SET", &lock, "another", "EX", "300"]).await;
    let mut inserting = false;
    store.stall_when(move |bytes| {
        let text = String::from_utf8_lossy(bytes);
        inserting |= text.contains("INSERT INTO kinrelay_messages");
        inserting && text.contains(";COMMIT")
    });
    let anonymous = |n| Message::json("lamp.updated", json!({"id": 0, "n": n}));
    scene.queue.publish(anonymous(100)).await;
    store.wait_for_stall().await;
    let () = ask_redis(&redis_url(), &["DEL", &lock]).await;
    scene.queue.publish(anonymous(101)).await;
    second.relay.wait_for_log("this relay's turn").await;
    lamps.wait_for(LAMPS + 2).await;

    store.resume().await;
    first.relay.wait_for_log("the turn has passed on").await;
    throughout(A_WHILE * 2, "the later change stays last", async || {
        lamps.applied()[&0] == [0, 100, 101]
    })
    .await;
    assert!(scene.list("retries").await.is_empty());
}
