//! Changes of the prefetch, and pauses.

use std::time::Duration;

use futures_util::FutureExt;
use kinrelay::broker::Delivery;
use lapin::options::QueueDeclareOptions;
use lapin::types::AMQPValue;
use tokio::time::timeout;

use crate::support::*;

/// Takes `count` deliveries while the window changes all the time, and acks them out of order.
async fn churn(tap: &mut Tap, count: usize, windows: &[u16]) -> Vec<Delivery> {
    let mut random = fastrand::Rng::with_seed(count as u64);
    let (mut taken, mut open) = (Vec::new(), Vec::new());
    let taking = async {
        while taken.len() < count {
            let next = timeout(Duration::from_millis(5), tap.delivery()).await;
            let idle = next.is_err();
            open.extend(next.iter().map(|delivery| delivery.tag));
            taken.extend(next);
            if idle || random.u8(..8) == 0 {
                random.shuffle(&mut open);
                let acked = open.split_off(random.usize(..=open.len()));
                tap.intake.ack(&acked);
            }
            if random.u8(..if idle { 4 } else { 40 }) == 0 {
                tap.intake.set_window(*random.choice(windows).unwrap());
            }
        }
    };
    timeout(PATIENCE, taking).await.expect("the flow stopped");
    tap.intake.ack(&open);
    taken
}

async fn assert_undisturbed(queue: Queue, count: u32) {
    queue.publish_all(numbered(0..count)).await;
    let mut tap = Tap::on(&queue, 8);
    let taken = churn(&mut tap, count as usize, &[0, 0, 1, 3, 16, 64]).await;
    assert_eq!(numbers(&taken), Vec::from_iter(0..count));
    assert!(taken.iter().all(|delivery| !delivery.redelivered));
    tap.intake.close().await;

    // One that had been left unacked would now come before this.
    queue.publish_all(numbered(count..count + 1)).await;
    assert_eq!(numbers(&Tap::on(&queue, 1).deliveries(1).await), [count]);
}

#[tokio::test]
async fn resizing_and_pausing_disturb_no_classic_queue() {
    assert_undisturbed(Queue::classic().await, 3000).await;
}

#[tokio::test]
async fn resizing_and_pausing_disturb_no_quorum_queue() {
    assert_undisturbed(Queue::quorum().await, 3000).await;
}

#[tokio::test]
async fn resizing_and_pausing_disturb_no_single_active_consumer() {
    for queue_type in [QueueType::Classic, QueueType::Quorum] {
        let queue = Queue::plan(queue_type).argument("x-single-active-consumer", true.into());
        assert_undisturbed(queue.declared().await, 1000).await;
    }
}

#[tokio::test]
async fn growing_disturbs_no_quorum_queue_that_is_being_published_to() {
    let queue = Queue::quorum().await;
    let mut tap = Tap::on(&queue, 1);
    let publishing = async {
        for first in (0..600).step_by(3) {
            queue.publish_all(numbered(first..first + 3)).await;
        }
    };
    let taking = async {
        for number in 0..600 {
            let delivery = tap.deliveries(1).await;
            assert_eq!(numbers(&delivery), [number]);
            assert!(!delivery[0].redelivered);
            tap.intake.set_window(1 + number as u16 / 10);
            tap.intake.ack(&tags(&delivery));
        }
    };
    tokio::join!(publishing, taking);
}

#[tokio::test]
async fn a_nack_after_a_pause_stays_in_the_queue() {
    for queue in [Queue::classic().await, Queue::quorum().await] {
        queue.publish_all(numbered(0..2)).await;
        let mut tap = Tap::on(&queue, 10);
        let taken = tags(&tap.deliveries(2).await);
        tap.intake.set_window(0);
        tap.intake.nack(&taken[..1]);
        tap.intake.ack(&taken[1..]);
        queue.wait_for_consumers(0).await;
        queue.wait_for_depth(1).await;
        assert!(tap.delivery().now_or_never().is_none());
        tap.intake.set_window(1);
        assert_eq!(numbers(&tap.deliveries(1).await), [0]);
    }
}

#[tokio::test]
async fn a_consumer_that_stands_by_can_be_paused() {
    let queue = Queue::plan(QueueType::Classic);
    let queue = queue.argument("x-single-active-consumer", AMQPValue::Boolean(true));
    let queue = queue.declared().await;
    queue.publish_all(numbered(0..5)).await;
    let mut active = Tap::on(&queue, 1);
    active.delivery().await;
    let mut standby = Tap::on(&queue, 1);
    queue.wait_for_consumers(2).await;
    standby.intake.set_window(0);
    queue.wait_for_consumers(1).await;
}

#[tokio::test]
async fn an_auto_delete_queue_outlives_every_window() {
    for durable in [true, false] {
        let queue = Queue::classic().await;
        let channel = queue.channel().await;
        let name = || queue.name().into();
        let options = QueueDeclareOptions {
            durable,
            auto_delete: true,
            ..Default::default()
        };
        channel
            .queue_delete(name(), Default::default())
            .await
            .unwrap();
        let declaring = channel.queue_declare(name(), options, Default::default());
        declaring.await.unwrap();
        let binding = channel.queue_bind(
            name(),
            name(),
            "".into(),
            Default::default(),
            Default::default(),
        );
        binding.await.unwrap();
        queue.publish_all(numbered(0..500)).await;
        let taken = churn(&mut Tap::on(&queue, 4), 500, &[0, 0, 2, 9]).await;
        assert_eq!(numbers(&taken), Vec::from_iter(0..500));
    }
}

#[tokio::test]
async fn large_bodies_are_read_only_as_others_are_settled() {
    let queue = Queue::classic().await;
    let large = |number| Message::new("large", vec![number; 4 << 20]);
    queue.publish_all((0..24).map(large)).await;
    let flags = format!(
        "--amqp {}?heartbeat=2 --queue {}",
        queue.url(),
        queue.name()
    );
    let mut tap = Tap::start(broker_settings(&flags), 100);
    let first = tap.deliveries(16).await;

    // For longer than the heartbeats allow a silence.
    let full = async || tap.intake.load().full && tap.event().now_or_never().is_none();
    throughout(Duration::from_secs(6), "nothing more is read", full).await;
    tap.intake.set_window(50);
    tap.intake.ack(&tags(&first));
    for (number, delivery) in (16..).zip(tap.deliveries(8).await) {
        assert!(delivery.envelope.body == large(number).body && !delivery.redelivered);
    }
}

#[tokio::test]
async fn pausing_between_bursts_loses_and_repeats_nothing() {
    let queue = Queue::quorum().await;
    let mut tap = Tap::on(&queue, 4);
    let publishing = async {
        for first in (0..250).step_by(5) {
            queue.publish_all(numbered(first..first + 5)).await;
            // Around the time after which a consumer counts as quiet.
            tokio::time::sleep(Duration::from_millis(u64::from(first) % 90)).await;
        }
    };
    let ((), taken) = tokio::join!(publishing, churn(&mut tap, 250, &[0, 0, 1, 16]));
    let mut taken = numbers(&taken);
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..250));
}
