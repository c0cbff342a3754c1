//! Consuming, acking and reconnecting.

use kinrelay::broker::Event;
use lapin::types::AMQPValue;

use crate::support::*;

#[tokio::test]
async fn what_is_acked_is_gone_and_all_else_comes_back() {
    for queue in [Queue::classic().await, Queue::quorum().await] {
        queue.publish_all(numbered(0..6)).await;
        let mut tap = Tap::on(&queue, 10);
        let first = tags(&tap.deliveries(6).await);
        tap.intake.ack(&[first[4], first[1], first[0]]);
        tap.intake.ack(&[first[4]]);
        tap.intake.nack(&[first[3]]);
        let again = tap.deliveries(1).await;
        assert_eq!((numbers(&again), again[0].redelivered), (vec![3], true));
        tap.intake.ack(&tags(&again));
        tap.intake.close().await;

        queue.wait_for_depth(2).await;
        let mut left = numbers(&Tap::on(&queue, 10).deliveries(2).await);
        left.sort_unstable();
        assert_eq!(left, [2, 5]);
    }
}

#[tokio::test]
async fn acks_sent_just_before_a_close_all_count() {
    for paused in [false, true] {
        let queue = Queue::quorum().await;
        queue.publish_all(numbered(0..1000)).await;
        let mut tap = Tap::on(&queue, 1000);
        let all = tags(&tap.deliveries(1000).await);
        if paused {
            tap.intake.set_window(0);
            tap.intake.nack(&all[..1]);
            queue.wait_for_depth(1).await;
        }
        // With an earlier one open, each of these takes a frame.
        tap.intake.ack(&all[2..]);
        tap.intake.close().await;
        eventually("two are back", async || queue.depth().await >= 2).await;
        throughout(A_WHILE, "only those are", async || queue.depth().await == 2).await;
    }
}

#[tokio::test]
async fn a_quorum_queue_tells_how_often_it_had_a_message_back() {
    let queue = Queue::quorum().await;
    queue.publish_all(numbered(0..1)).await;
    for returns in 0..3 {
        assert_eq!(Tap::on(&queue, 1).delivery().await.returns, returns);
    }
}

#[tokio::test]
async fn several_queues_flow_together() {
    let (long, short) = (Queue::classic().await, Queue::quorum().await);
    long.publish_all(numbered(0..50)).await;
    short.publish_all(numbered(0..2)).await;
    let settings = Tap::settings(&long, &format!("--queue {}", short.name()));
    let mut tap = Tap::start(settings, 3);
    let deliveries = tap.deliveries(5).await;
    assert!(deliveries.is_sorted_by_key(|delivery| delivery.tag.number));
    let (of_short, _): (Vec<_>, Vec<_>) =
        (deliveries.into_iter()).partition(|delivery| delivery.envelope.queue == short.name());
    assert_eq!(numbers(&of_short), [0, 1]);
    tap.intake.ack(&tags(&of_short));
    tap.intake.close().await;
    long.wait_for_depth(50).await;
    assert_eq!(short.depth().await, 0);
}

#[tokio::test]
async fn a_missing_queue_is_waited_for_while_the_others_flow() {
    let (there, missing) = (Queue::quorum().await, Queue::plan(QueueType::Classic));
    let settings = Tap::settings(&there, &format!("--queue {}", missing.name()));
    let mut tap = Tap::start(settings, 5);
    tap.wait_for_obstacle(missing.name()).await;
    there.publish_all(numbered(0..1)).await;
    assert_eq!(numbers(&tap.deliveries(1).await), [0]);

    missing.declare().await;
    tap.wait_until_clear().await;
    missing.delete().await;
    tap.wait_for_obstacle(missing.name()).await;
    missing.declare().await;
    missing.publish_all(numbered(1..2)).await;
    assert_eq!(numbers(&tap.deliveries(1).await), [1]);
}

#[tokio::test]
async fn a_queue_deleted_under_unsettled_deliveries_loses_the_epoch() {
    let queue = Queue::classic().await;
    queue.publish_all(numbered(0..1)).await;
    let mut tap = Tap::on(&queue, 5);
    let old = tap.delivery().await.tag;
    queue.delete().await;
    assert_eq!(tap.loss().await, old.epoch);
    queue.declare().await;
    queue.publish_all(numbered(1..2)).await;
    assert_eq!(numbers(&tap.deliveries(1).await), [1]);
}

#[tokio::test]
async fn a_stream_is_refused() {
    let stream = AMQPValue::LongString("stream".into());
    let stream = Queue::plan(QueueType::Classic).argument("x-queue-type", stream);
    let stream = stream.declared().await;
    Tap::on(&stream, 5).wait_for_obstacle("is a stream").await;
}

#[tokio::test]
async fn a_queue_is_declared_and_bound_only_if_asked() {
    let (source, planned) = (Queue::quorum().await, Queue::plan(QueueType::Classic));
    let flags = format!("--declare --bind {}:#", source.name());
    let mut tap = Tap::start(Tap::settings(&planned, &flags), 5);
    tap.wait_until_clear().await;
    source.publish_all(numbered(7..8)).await;
    assert_eq!(numbers(&tap.deliveries(1).await), [7]);

    // One that is there keeps its own arguments.
    let mut tap = Tap::start(Tap::settings(&source, "--declare"), 5);
    assert_eq!(numbers(&tap.deliveries(1).await), [7]);
    let mut tap = Tap::start(Tap::settings(&source, "--bind no-such-exchange:#"), 5);
    tap.wait_for_obstacle("no-such-exchange").await;
}

#[tokio::test]
async fn a_second_relay_stands_by_until_the_first_has_gone() {
    let queue = Queue::quorum().await;
    let mut settings = Tap::settings(&queue, "");
    settings.alone = true;
    let mut first = Tap::start(settings.clone(), 5);
    first.wait_until_clear().await;
    let mut second = Tap::start(settings, 5);
    second.wait_for_obstacle("standing by").await;
    queue.publish_all(numbered(0..3)).await;
    first.deliveries(3).await;
    drop(first);
    assert_eq!(numbers(&second.deliveries(3).await), [0, 1, 2]);
}

async fn behind_a_proxy(queue: &Queue, options: &str, window: u16) -> (Proxy, Tap) {
    let proxy = Proxy::to(queue.url()).await;
    let flags = format!("--amqp {}{options} --queue {}", proxy.url(), queue.name());
    (proxy, Tap::start(broker_settings(&flags), window))
}

#[tokio::test]
async fn a_lost_epoch_is_told_first_and_its_tags_are_passed_over() {
    let queue = Queue::classic().await;
    queue.publish_all(numbered(0..4)).await;
    let (mut proxy, mut tap) = behind_a_proxy(&queue, "", 10).await;
    let old = tags(&tap.deliveries(4).await);
    proxy.stop().await;
    assert_eq!(tap.loss().await, old[0].epoch);
    tap.wait_for_obstacle("cannot connect").await;
    queue.wait_for_depth(4).await;
    proxy.resume().await;

    // That connection settled nothing, so this one starts with a single delivery.
    let first = tap.deliveries(1).await;
    assert_eq!((numbers(&first), queue.depth().await), (vec![0], 3));
    tap.intake.ack(&old);
    tap.intake.ack(&tags(&first));
    assert_eq!(numbers(&tap.deliveries(3).await), [1, 2, 3]);
    tap.intake.close().await;
    queue.wait_for_depth(3).await;
}

#[tokio::test]
async fn deliveries_not_yet_polled_go_with_their_epoch() {
    let queue = Queue::classic().await;
    queue.publish_all(numbered(0..4)).await;
    let (mut proxy, mut tap) = behind_a_proxy(&queue, "", 10).await;
    let old = tap.delivery().await.tag;
    proxy.cut().await;
    eventually("it is back", async || queue.depth().await == 3).await;
    assert_eq!(tap.loss().await, old.epoch);
    assert!(tap.delivery().await.tag.epoch > old.epoch);
}

#[tokio::test]
async fn a_silent_broker_is_given_up() {
    let queue = Queue::classic().await;
    queue.publish_all(numbered(0..1)).await;
    let (mut proxy, mut tap) = behind_a_proxy(&queue, "?heartbeat=1", 10).await;
    tap.delivery().await;
    proxy.stall();
    tap.loss().await;
    proxy.resume().await;
    assert!(tap.delivery().await.redelivered);
}

#[tokio::test]
async fn the_next_address_is_tried_and_no_password_is_told() {
    let queue = Queue::classic().await;
    let closed = Port::reserve();
    let mut wrong = url::Url::parse(queue.url()).unwrap();
    wrong.set_password(Some("hunter2")).unwrap();
    let service = Service::tcp().await;
    let http = service.url("/").replace("http", "amqp");
    let (closed, name) = (closed.address(), queue.name());
    let bad = format!("--amqp amqp://u:hunter2@{closed},{wrong},{http} --queue {name}");

    let mut tap = Tap::start(broker_settings(&bad), 1);
    let obstacle = tap.wait_for_obstacle("ACCESS_REFUSED").await;
    assert!(obstacle.contains(&closed.to_string()), "{obstacle}");
    assert!(obstacle.contains("not AMQP"), "{obstacle}");
    assert!(!obstacle.contains("hunter2"));

    let good = queue.url().trim_end_matches("%2f");
    let mut tap = Tap::start(broker_settings(&format!("{bad} --amqp {good}")), 1);
    tap.wait_until_clear().await;
    queue.publish_all(numbered(0..1)).await;
    assert!(matches!(tap.event().await, Event::Delivery(_)));
}

#[tokio::test]
async fn a_close_leaves_the_rest_in_order() {
    // On RabbitMQ 3, a nack would put them last in the quorum queue.
    for queue in [Queue::classic().await, Queue::quorum().await] {
        queue.publish_all(numbered(0..20)).await;
        let mut tap = Tap::on(&queue, 10);
        tap.deliveries(10).await;
        tap.intake.close().await;
        queue.wait_for_depth(20).await;
        let again = Tap::on(&queue, 20).deliveries(20).await;
        assert_eq!(numbers(&again), Vec::from_iter(0..20));
    }
}
