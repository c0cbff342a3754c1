//! Publishing, and what the broker's answers mean.

use std::time::Duration;

use futures_util::future::join_all;
use kinrelay::broker::Publisher;
use kinrelay::message::{Envelope, Value};
use kinrelay::rules::Answer;
use lapin::types::AMQPValue;

use crate::support::*;

fn publisher(url: &str, queue: &Queue, deadline: Duration) -> Publisher {
    let settings = broker_settings(&format!("--amqp {url} --queue unused"));
    Publisher::new(settings.cluster, queue.name(), deadline)
}

fn envelope(number: u32) -> Envelope {
    Envelope {
        body: number.to_string().into(),
        ..Envelope::default()
    }
}

#[tokio::test]
async fn many_in_flight_arrive_in_the_order_of_the_calls() {
    let queue = Queue::quorum().await;
    let publisher = publisher(queue.url(), &queue, PATIENCE);
    let publish = async |number| publisher.publish(&envelope(number)).await;
    let answers = join_all((0..500).map(publish)).await;
    assert!(answers.iter().all(|answer| *answer == Answer::Accepted));
    let deliveries = Tap::on(&queue, 500).deliveries(500).await;
    assert_eq!(numbers(&deliveries), Vec::from_iter(0..500));
}

#[tokio::test]
async fn only_what_reached_the_queue_is_accepted() {
    let queue = Queue::plan(QueueType::Classic);
    let publisher = publisher(queue.url(), &queue, PATIENCE);
    let mut binary = envelope(0);
    binary.properties.correlation_id = Some(super::odd::BINARY.into());
    let accepted = async || {
        let answers = join_all((0..20).map(|_| publisher.publish(&binary))).await;
        answers.iter().filter(|it| **it == Answer::Accepted).count()
    };
    for _ in 0..2 {
        assert_eq!(accepted().await, 0);
        let answer = publisher.publish(&binary).await;
        assert!(matches!(answer, Answer::Failed(_)), "{answer:?}");
        queue.declare().await;
        assert_eq!(accepted().await, 20);
        queue.wait_for_depth(20).await;
        queue.delete().await;
    }
}

#[tokio::test]
async fn a_copy_keeps_its_routing_key_and_reaches_no_other_queue() {
    let (queue, other) = (Queue::classic().await, Queue::classic().await);
    let publisher = publisher(queue.url(), &queue, PATIENCE);
    for (key, kept) in [
        (&b"sku.deleted"[..], "sku.deleted"),
        (b"", ""),
        (other.name().as_bytes(), other.name()),
        (b"\xff", queue.name()),
        (b"a\0", queue.name()),
    ] {
        let routing_key = key.to_vec().into();
        let sent = Envelope {
            routing_key,
            ..envelope(0)
        };
        assert_eq!(publisher.publish(&sent).await, Answer::Accepted);
        assert_eq!(queue.take().await.unwrap().routing_key.as_str(), kept);
    }
    assert_eq!(other.depth().await, 0);
}

#[tokio::test]
async fn a_full_queue_is_unwell() {
    let queue = Queue::plan(QueueType::Classic)
        .argument("x-max-length", AMQPValue::LongInt(0))
        .argument("x-overflow", AMQPValue::LongString("reject-publish".into()));
    let queue = queue.declared().await;
    let publisher = publisher(queue.url(), &queue, PATIENCE);
    let answer = publisher.publish(&envelope(0)).await;
    assert!(matches!(answer, Answer::Unwell { .. }), "{answer:?}");
}

#[tokio::test]
async fn what_would_harm_the_copy_is_left_out() {
    let (queue, other) = (Queue::classic().await, Queue::classic().await);
    let mut sent = envelope(0);
    sent.properties.user_id = Some("someone else".into());
    sent.properties.expiration = Some("0".into());
    sent.properties.delivery_mode = Some(1);
    let others = Value::Array(vec![Value::Text(other.name().to_owned().into())]);
    sent.headers = vec![
        ("CC".into(), others),
        ("x-delivery-count".into(), Value::I64(19)),
        ("x-tenant".into(), Value::Bool(true)),
    ];
    let publisher = publisher(queue.url(), &queue, PATIENCE);
    assert_eq!(publisher.publish(&sent).await, Answer::Accepted);
    let copy = Tap::on(&queue, 1).delivery().await.envelope;
    assert_eq!(copy.headers, sent.headers[2..]);
    assert_eq!(copy.properties.delivery_mode, Some(2));
    assert_eq!(other.depth().await, 0);

    sent.headers = vec![("large".into(), Value::Binary(vec![0; 200_000].into()))];
    let answer = publisher.publish(&sent).await;
    assert!(matches!(answer, Answer::Rejected(_)), "{answer:?}");
}

#[tokio::test]
async fn an_outage_says_whether_the_message_may_have_left() {
    let queue = Queue::classic().await;
    let mut proxy = Proxy::to(queue.url()).await;
    let publisher = publisher(&proxy.url(), &queue, Duration::from_secs(2));
    let publish = async || publisher.publish(&envelope(0)).await;
    proxy.stop().await;
    assert!(publisher.reachable().await.is_err());
    assert!(matches!(publish().await, Answer::Unreachable(_)));

    proxy.resume().await;
    eventually("it connects", async || publisher.reachable().await.is_ok()).await;
    proxy.stall();
    assert!(matches!(publish().await, Answer::Unanswered(_)));
    proxy.cut().await;
    eventually("it recovers", async || publish().await == Answer::Accepted).await;
}
