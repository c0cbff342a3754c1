//! A delete that met a 404 may have done nothing.

use super::captures::{PRODUCERS, Source, Step};
use super::script::{play, requests};
use super::world::World;
use crate::message::{Op, Order};
use crate::rules::{Answer, Reply};

fn answers() -> [Answer; 2] {
    [Answer::Accepted, Answer::Absent(Reply::default())]
}

#[test]
fn it_is_sent_when_it_is_published_again() {
    for (order, script, sent) in [
        (Order::Clock, "cA dA dA dA", "cA dA! dA"),
        (Order::Clock, "cA#1 dA#2 dA#2 dA#2", "cA dA! dA"),
        (Order::Clock, "cA#1 dA#2 cB#3 dA#2", "cA dA! cB"),
        (Order::Clock, "cA#1 dA#2 cB#3^p dA#2 +p", "cA dA! cB"),
        (Order::Counter, "cA1 dA2 dA2 dA2 cB3", "cA dA! dA cB"),
        (Order::Counter, "cA1 dA3 dA2", "cA dA!"),
    ] {
        let mut world = World::new().answering(&answers());
        play(&mut world, order, script);
        assert_eq!(requests(&world), sent, "{script}");
        let keys = Vec::from_iter(world.sent.iter().map(|it| it.idempotency_key));
        assert_ne!(keys.get(1), keys.get(2), "{script}");
    }
}

#[test]
fn it_is_sent_when_a_log_is_replayed() {
    let mut source = Source::default();
    for op in [Op::Create, Op::Delete, Op::Create] {
        source.change(Step::Later, "item", op, serde_json::json!({ "id": 1 }));
    }
    for producer in PRODUCERS {
        let mut world = World::reading(&producer.flags()).answering(&answers());
        for index in [0, 1, 1, 2] {
            let (routing_key, body) = source.message(index, producer);
            world.publish(&routing_key, &body);
        }
        let ops = Vec::from_iter(world.accepted().map(|it| it.op));
        assert_eq!(ops, [Op::Create, Op::Delete, Op::Create], "{producer:?}");
    }
}
