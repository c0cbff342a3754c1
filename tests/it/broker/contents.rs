//! Properties, headers and bodies, on their way in and out.

use std::time::Duration;

use kinrelay::broker::Publisher;
use kinrelay::message::{Envelope, Value};
use kinrelay::rules::Answer;
use lapin::types::AMQPValue;

use super::odd::{BINARY, publish_between_neighbours};
use crate::support::*;

/// The envelope after a trip through `queue`.
async fn republished(queue: &Queue, tap: &mut Tap, envelope: &Envelope) -> Envelope {
    let publisher = Publisher::new(
        Tap::settings(queue, "").cluster,
        queue.name(),
        Duration::from_secs(60),
    );
    let answer = publisher.publish(envelope).await;
    assert_eq!(answer, Answer::Accepted);
    let mut copy = tap.delivery().await.envelope;
    copy.headers.retain(|(name, _)| name != "x-delivery-count");
    copy
}

#[tokio::test]
async fn strings_that_are_not_utf8_arrive_and_leave_as_they_are() {
    for queue in [Queue::classic().await, Queue::quorum().await] {
        publish_between_neighbours(&queue).await;

        let mut tap = Tap::on(&queue, 10);
        let deliveries = tap.deliveries(3).await;
        assert_eq!(numbers(&deliveries), [0, 1, 2]);
        let odd = &deliveries[1].envelope;
        assert_eq!(odd.routing_key, BINARY);
        for envelope in [odd, &republished(&queue, &mut tap, odd).await] {
            assert_eq!(envelope.properties.correlation_id.as_deref(), Some(BINARY));
            assert_eq!(envelope.properties.message_id.as_deref(), Some(BINARY));
            let header = (BINARY.into(), Value::Text("value".into()));
            assert!(envelope.headers.contains(&header));
        }
    }
}

#[tokio::test]
async fn headers_of_any_depth_arrive_and_leave_as_they_are() {
    let queue = Queue::quorum().await;
    let levels = (0..5_000u32).rev();
    let deep = levels.flat_map(|level| [&b"A"[..], &(level * 5).to_be_bytes()].concat());
    let sent = Envelope {
        headers: vec![("deep".into(), Value::Opaque(deep.collect()))],
        ..Envelope::default()
    };
    let mut tap = Tap::on(&queue, 10);
    let once = republished(&queue, &mut tap, &sent).await;
    let twice = republished(&queue, &mut tap, &once).await;
    assert!(matches!(once.header("deep"), Some(Value::Array(_))));
    assert_eq!(once, twice);
}

#[tokio::test]
async fn another_client_reads_back_what_it_wrote() {
    let (source, target) = (Queue::classic().await, Queue::classic().await);
    let values = vec![
        AMQPValue::Void,
        AMQPValue::Boolean(true),
        AMQPValue::ShortShortInt(-1),
        AMQPValue::ShortShortUInt(2),
        AMQPValue::ShortInt(-3),
        AMQPValue::ShortUInt(4),
        AMQPValue::LongInt(-5),
        AMQPValue::LongUInt(6),
        AMQPValue::LongLongInt(i64::MIN),
        AMQPValue::Float(0.5),
        AMQPValue::Double(0.1),
        AMQPValue::DecimalValue(lapin::types::DecimalValue { scale: 2, value: 7 }),
        AMQPValue::Timestamp(8),
        AMQPValue::ByteArray(BINARY.into()),
    ];
    let message = Message::new("key", vec![7; 300_000])
        .id("id")
        .content_type("a/b")
        .typed_header("all", AMQPValue::FieldArray(values.into()))
        .with(|properties| {
            let properties = properties.with_content_encoding("gzip".into());
            let properties = properties.with_priority(3).with_timestamp(9);
            let properties = properties.with_correlation_id("c".into());
            let properties = properties.with_reply_to("r".into()).with_type("t".into());
            properties.with_app_id("a".into())
        });
    source.publish(message.clone()).await;
    let envelope = Tap::on(&source, 1).delivery().await.envelope;
    assert_eq!(envelope.exchange, source.name());
    assert_eq!(envelope.properties.reply_to.as_deref(), Some(&b"r"[..]));

    let publisher = Publisher::new(Tap::settings(&target, "").cluster, target.name(), PATIENCE);
    let answer = publisher.publish(&envelope).await;
    assert_eq!(answer, Answer::Accepted);
    let copy = target.take().await.unwrap();
    assert_eq!(copy.properties, message.properties);
    assert!(copy.data == message.body);
}
