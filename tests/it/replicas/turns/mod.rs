//! `--consumers one`, on a stream that has no versions, so that only its order makes it end right.

mod faults;
mod handover;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;

use crate::support::*;

/// A small window leaves later changes in the queue, where they could overtake those in hand.
const ONE: &str = "--kind lamp --consumers one --lock-ttl 3s --concurrency 4 --prefetch 8";
const LAMPS: u32 = 6;

/// Change `n` of the stream is of lamp `n % LAMPS`.
fn changes(numbers: Range<u32>) -> impl Iterator<Item = Message> {
    numbers.map(|n| change(n % LAMPS, n))
}

fn change(lamp: u32, n: u32) -> Message {
    Message::json("lamp.updated", json!({"id": lamp, "n": n})).id(&format!("change-{n}"))
}

fn with_redis() -> String {
    format!("--redis {}", redis_url())
}

/// The state that the services of all replicas share: for each lamp, the changes applied to it.
#[derive(Clone, Default)]
struct Lamps(Arc<Mutex<BTreeMap<u32, Vec<u32>>>>);

impl Lamps {
    /// Applies each request as it comes, and answers with `reply`.
    fn serve(&self, service: &Service, reply: Reply) {
        let lamps = self.clone();
        service.answer_with(move |request| {
            let field = |name| request.json()[name].as_u64().unwrap() as u32;
            let mut lamps = lamps.0.lock().unwrap();
            let applied = lamps.entry(field("id")).or_default();
            // A request whose outcome was not recorded is repeated.
            if applied.last() != Some(&field("n")) {
                applied.push(field("n"));
            }
            reply.clone()
        });
    }

    async fn wait_for(&self, count: u32) {
        eventually(&format!("{count} changes are applied"), async || {
            self.0.lock().unwrap().values().flatten().count() >= count as usize
        })
        .await;
    }

    fn applied(&self) -> BTreeMap<u32, Vec<u32>> {
        self.0.lock().unwrap().clone()
    }
}

struct Pod {
    relay: Relay,
    service: Service,
}

struct Fleet {
    scene: Scene,
    lamps: Lamps,
    flags: String,
}

impl Fleet {
    async fn new(queue: Queue, engine: Engine, flags: &str) -> Self {
        Self {
            scene: Scene::with(queue, engine).await,
            lamps: Lamps::default(),
            flags: format!("{ONE} {flags}"),
        }
    }

    /// A replica with a service of its own, once it is ready.
    async fn pod(&self, flags: &str) -> Pod {
        let service = Service::tcp().await;
        let slow = Reply::ok().after(Duration::from_millis(10));
        self.lamps.serve(&service, slow);
        let flags = format!("{} {flags} --to {}", self.flags, service.url("/"));
        let relay = self.scene.listening_relay(&flags);
        relay.wait_until_ready().await;
        Pod { relay, service }
    }

    /// The first replica, once it has applied the first change of each lamp.
    async fn holder(&self, flags: &str) -> Pod {
        let pod = self.pod(flags).await;
        self.publish(0..LAMPS).await;
        pod.relay
            .wait_for_outcomes("accepted", LAMPS as usize)
            .await;
        pod
    }

    async fn publish(&self, numbers: Range<u32>) {
        self.scene.queue.publish_all(changes(numbers)).await;
    }

    /// Stops the replicas once `count` changes are through, each once and in its order.
    async fn finish(&self, pods: impl IntoIterator<Item = Pod>, count: u32) {
        self.lamps.wait_for(count).await;
        let pods = pods.into_iter().map(|pod| (pod.relay, pod.service));
        let (relays, _services): (Vec<_>, Vec<_>) = pods.unzip();
        self.scene.drain(relays).await;
        let of = |lamp| Vec::from_iter((0..count).filter(|n| n % LAMPS == lamp));
        let expected = BTreeMap::from_iter((0..LAMPS).map(|lamp| (lamp, of(lamp))));
        assert_eq!(self.lamps.applied(), expected);
    }
}
