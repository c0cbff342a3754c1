//! The intake under a turn.

use std::time::{Duration, Instant};

use kinrelay::broker::{Event, Turn};

use crate::support::*;

fn tap(queue: &Queue) -> Tap {
    tap_through(queue.url(), queue, 50)
}

fn tap_through(url: &str, queue: &Queue, window: u16) -> Tap {
    let mut settings = broker_settings(&format!("--amqp {url} --queue {}", queue.name()));
    settings.takes_turns = true;
    let mut tap = Tap::start(settings, window);
    tap.intake.set_turns(&[Some(Turn {
        until: None,
        clear_at: Instant::now(),
        leaving: false,
    })]);
    tap
}

#[tokio::test]
async fn no_pause_or_change_of_window_reorders_a_trickle() {
    const COUNT: u32 = 150;
    for queue in [Queue::classic().await, Queue::quorum().await] {
        let mut tap = tap(&queue);
        let publishing = async {
            for message in numbered(0..COUNT) {
                queue.publish(message).await;
                // Around the time for which a consumer must be quiet to count as idle.
                tokio::time::sleep(Duration::from_millis(fastrand::u64(..90))).await;
            }
        };
        let consuming = async {
            let mut received = Vec::new();
            while received.len() < COUNT as usize {
                for window in [0, fastrand::u16(1..50)] {
                    tap.intake.set_window(window);
                    let end = Instant::now() + Duration::from_millis(fastrand::u64(20..200));
                    while let Ok(event) = tokio::time::timeout_at(end.into(), tap.event()).await {
                        if let Event::Delivery(delivery) = event {
                            tap.intake.ack(&[delivery.tag]);
                            received.push(delivery);
                        }
                    }
                }
            }
            received
        };
        let both = async { tokio::join!(publishing, consuming) };
        let ((), received) = tokio::time::timeout(PATIENCE, both).await.unwrap();
        assert_eq!(numbers(&received), Vec::from_iter(0..COUNT));
    }
}

#[tokio::test]
async fn a_turn_that_ends_unsettled_cuts_the_connection() {
    let queue = Queue::quorum().await;
    queue.publish_all(numbered(0..3)).await;
    let mut tap = tap(&queue);
    let epoch = tap.deliveries(3).await[0].tag.epoch;
    assert_eq!(tap.intake.first_live_epoch(Instant::now()), epoch);
    tap.intake.set_turns(&[None]);
    assert!(tap.intake.first_live_epoch(Instant::now()) > epoch);
    assert_eq!(tap.loss().await, epoch);
    queue.wait_for_depth(3).await;
    tap.wait_until_clear().await;
    throughout(A_WHILE, "it takes none", async || queue.depth().await == 3).await;
}

#[tokio::test]
async fn a_burst_that_meets_a_pause_keeps_its_order() {
    const COUNT: u32 = 1500;
    const CANCEL: [u8; 4] = [0, 60, 0, 30];
    const CLOSE: [u8; 4] = [0, 20, 0, 40];
    let queue = Queue::quorum().await;
    let mut proxy = Proxy::to(queue.url()).await;
    let mut tap = tap_through(&proxy.url(), &queue, 2000);
    queue.wait_for_consumers(1).await;
    // The request that ends the idle consumer reaches the broker amid the burst.
    proxy.stall_when(|bytes| bytes.windows(4).any(|it| it == CANCEL || it == CLOSE));
    tap.intake.set_window(0);
    proxy.wait_for_stall().await;
    queue.publish_all(numbered(0..1)).await;
    tokio::join!(queue.publish_all(numbered(1..COUNT)), async {
        tokio::time::sleep(Duration::from_millis(30)).await;
        proxy.resume().await;
    });
    tap.intake.set_window(2000);
    let received = tap.deliveries(COUNT as usize).await;
    assert_eq!(numbers(&received), Vec::from_iter(0..COUNT));
}
