//! Publishes the history of a small catalogue as an unreliable producer would: out of order, and
//! with repeats. Each queue is declared, and gets the same stream.
//!
//! ```text
//! publish amqp://guest:guest@127.0.0.1:5672/%2f catalog
//! ```

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use lapin::options::{ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{BasicProperties, Connection, ConnectionProperties, ExchangeKind};
use serde_json::{Value, json};

const EXCHANGE: &str = "shop";
const SEED: u64 = 7;
/// Messages trickle in as they would in life, so that a child really is there before its parent.
const PACE: Duration = Duration::from_millis(20);

type Product = (&'static str, &'static [&'static str]);

const CATALOGUE: [(&str, &[Product]); 3] = [
    (
        "Kitchen",
        &[
            ("Kettle", &["steel", "copper"]),
            ("Knife", &["paring", "bread"]),
        ],
    ),
    (
        "Garden",
        &[("Hose", &["15 m", "30 m"]), ("Spade", &["ash handle"])],
    ),
    ("Office", &[("Lamp", &["black", "white", "brass"])]),
];

/// Every row is created and then changed up to twice, and the last of three SKUs is withdrawn.
fn history(random: &mut fastrand::Rng) -> Vec<Value> {
    let mut events = Vec::new();
    let mut tell = |kind: &str, row: Value, withdrawn: bool| {
        let updates = std::iter::repeat_n("updated", random.usize(0..=2));
        let actions = ["created"]
            .into_iter()
            .chain(updates)
            .chain(withdrawn.then_some("deleted"));
        for (action, version) in actions.zip(1..) {
            let mut event = row.clone();
            event["event"] = json!(format!("{kind}.{action}"));
            event["version"] = json!(version);
            events.push(event);
        }
    };
    for ((name, products), category) in CATALOGUE.into_iter().zip(1..) {
        tell("category", json!({ "id": category, "name": name }), false);
        for ((name, skus), product) in products.iter().zip(category * 10 + 1..) {
            tell(
                "product",
                json!({ "id": product, "name": name, "category_id": category }),
                false,
            );
            for (name, sku) in skus.iter().zip(product * 10 + 1..) {
                tell(
                    "sku",
                    json!({ "id": sku, "name": name, "product_id": product }),
                    sku % 10 == 3,
                );
            }
        }
    }
    events
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let [url, queues @ ..] = &arguments[..] else {
        bail!("usage: publish AMQP_URL QUEUE...")
    };
    ensure!(!queues.is_empty(), "name at least one queue");

    let connection = Connection::connect(url, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    let durable = ExchangeDeclareOptions {
        durable: true,
        ..Default::default()
    };
    channel
        .exchange_declare(
            EXCHANGE.into(),
            ExchangeKind::Topic,
            durable,
            FieldTable::default(),
        )
        .await?;
    for queue in queues {
        let queue = lapin::types::ShortString::try_new(queue.as_str())?;
        channel
            .queue_declare(
                queue.clone(),
                QueueDeclareOptions::durable(),
                FieldTable::default(),
            )
            .await?;
        channel
            .queue_bind(
                queue,
                EXCHANGE.into(),
                "#".into(),
                Default::default(),
                FieldTable::default(),
            )
            .await?;
    }

    let mut random = fastrand::Rng::with_seed(SEED);
    let mut events = history(&mut random);
    let changes = events.len();
    random.shuffle(&mut events);
    events.extend_from_within(..changes / 3);
    random.shuffle(&mut events);

    let properties = BasicProperties::default()
        .with_delivery_mode(2)
        .with_content_type("application/json".into());
    for event in &events {
        let key = event["event"].as_str().unwrap_or_default().into();
        let body = event.to_string();
        let confirmation = channel
            .basic_publish(
                EXCHANGE.into(),
                key,
                Default::default(),
                body.as_bytes(),
                properties.clone(),
            )
            .await?;
        ensure!(confirmation.await?.is_ack(), "the broker refused a message");
        tokio::time::sleep(PACE).await;
    }
    println!(
        "Published {} messages, shuffled: {changes} changes and {} repeats.",
        events.len(),
        events.len() - changes
    );
    Ok(connection.close(200, "done".into()).await?)
}
