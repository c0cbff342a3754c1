//! Real Debezium on real databases: the service must end with the source's rows.

mod connector;
mod source;

use std::time::Duration;

use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};

use self::connector::{Connector, Event};
use self::source::{Source, UNLUCKY_STOCK};
use crate::support::*;

const FLAGS: &str = "--preset debezium --kind category --kind product --kind mark \
    --parent product=category:/category_id --retry-delay 100ms";

/// Longer by far than a write takes to come back as a message.
const REST: Duration = Duration::from_secs(4);
/// The tables that a relay writes by the clock, whatever arrives.
const LEASES: [&str; 3] = [".kinrelay_names", ".kinrelay_notes", ".kinrelay_rosters"];
/// More than the clock accounts for in that time, and far fewer than a loop would make.
const RENEWALS_AT_REST: usize = 16;

/// The fields are dropped in this order.
struct Pipeline {
    connector: Connector,
    scene: Scene,
    replica: Replica,
    source: Source,
    _turn: MutexGuard<'static, ()>,
}

impl Pipeline {
    /// Returns once the snapshot is in the queue and the connector reads the log.
    async fn start(engine: Engine, settings: &str) -> Self {
        // Each has a JVM and a database server, so they take turns.
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let (source, scene) = (Source::start(engine).await, Scene::new().await);
        let mut connector = Connector::start(&source.database, &scene.queue, settings).await;
        let product = |event: &Event| event.topic.ends_with(".product");
        connector.wait_for("a snapshot", product).await;
        let mut pipeline = Self {
            connector,
            replica: unreliable_replica(&scene.service),
            scene,
            source,
            _turn: turn,
        };
        pipeline.catch_up("streaming").await;
        pipeline
    }

    /// Waits until all that the source has committed is in the queue.
    async fn catch_up(&mut self, mark: &str) {
        self.source.mark(mark).await;
        self.connector.wait_for(mark, is_mark(mark)).await;
    }

    async fn assert_service_equals_source(&self) {
        self.replica.assert_rows(&self.source.rows().await);
        for state in ["dead", "orphans", "retries"] {
            assert_eq!(summary(&self.scene.list(state).await), [""; 0], "{state}");
        }
    }
}

fn is_mark(name: &str) -> impl Fn(&Event) -> bool {
    let name = format!("\"{name}\"");
    move |event| event.topic.ends_with(".mark") && event.body.contains(&name)
}

/// Fails some early attempts, and loses its answer to some that it has applied.
fn unreliable_replica(service: &Service) -> Replica {
    let replica = Replica::default().foreign_key("product", "category_id", "category");
    let (handle, mut random) = (replica.clone(), fastrand::Rng::with_seed(1));
    service.answer_with(move |request| {
        let attempt: u32 = request.header("kinrelay-attempt").parse().unwrap();
        let row: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let unlucky = row["stock"] == UNLUCKY_STOCK || row["name"] == "late";
        match (attempt, random.u8(..20)) {
            (..=3, _) if unlucky => Reply::status(500),
            (1, 0) => Reply::status(500),
            (1, 1) => {
                handle.apply(request);
                Reply::reset()
            }
            _ => handle.apply(request),
        }
    });
    replica
}

/// The source is written to before, during and after a crash of the connector.
async fn the_service_follows(engine: Engine, settings: &str) {
    let mut pipeline = Pipeline::start(engine, settings).await;
    let relay = pipeline.scene.listening_relay(FLAGS);
    pipeline.source.work(1).await;
    pipeline.catch_up("saved").await;

    pipeline.connector.stop_saving_offsets().await;
    pipeline.source.work(2).await;
    pipeline.catch_up("unsaved").await;
    pipeline.connector.kill().await;
    pipeline.connector.resume(&pipeline.scene.queue).await;
    pipeline.source.work(3).await;
    pipeline.catch_up("last").await;
    pipeline.connector.kill().await;

    let connector = &pipeline.connector;
    assert_eq!(
        connector.count(is_mark("unsaved")),
        2,
        "nothing was replayed"
    );
    let partial = connector.count(|event| event.body.contains(UNAVAILABLE));
    assert_eq!(partial > 0, engine == Engine::Postgres);
    pipeline
        .scene
        .finish([relay], connector.count(|_| true))
        .await;
    pipeline.assert_service_equals_source().await;
}

fn flattened(fields: &str) -> String {
    format!(
        "transforms=flatten
        transforms.flatten.type=io.debezium.transforms.ExtractNewRecordState
        transforms.flatten.delete.tombstone.handling.mode=rewrite
        transforms.flatten.add.fields={fields}\n"
    )
}

#[tokio::test]
async fn the_service_follows_postgres() {
    the_service_follows(Engine::Postgres, "").await;
}

#[tokio::test]
async fn the_service_follows_mysql() {
    the_service_follows(Engine::MySql, "").await;
}

#[tokio::test]
async fn the_service_follows_flattened_rows_that_have_a_position() {
    the_service_follows(Engine::Postgres, &flattened("op,table,source.ts_ms,lsn")).await;
}

#[tokio::test]
async fn the_service_follows_flattened_rows_that_have_only_a_time() {
    the_service_follows(Engine::MySql, &flattened("op,table,source.ts_ms")).await;
}

/// Each write of the relay comes back to it as rows, and as the bounds of a transaction.
async fn a_captured_store_comes_to_rest(engine: Engine, flags: &str) {
    let mut pipeline = Pipeline::start(engine, "provide.transaction.metadata=true\n").await;
    pipeline.scene.store = pipeline.source.database.borrowed();
    let mut relay = pipeline.scene.listening_relay(&format!("{FLAGS} {flags}"));
    relay.wait_until_ready().await;
    pipeline.source.work(1).await;
    pipeline.catch_up("last").await;

    let is_lease = |event: &Event| LEASES.iter().any(|table| event.topic.ends_with(table));
    let is_write = |event: &Event| event.topic.contains(".kinrelay_") && !is_lease(event);
    let (connector, scene) = (&pipeline.connector, &pipeline.scene);
    let work = || (connector.count(is_write), scene.service.count(|_| true));
    eventually("the relay only renews its leases", async || {
        let (before, renewals) = (work(), connector.count(is_lease));
        tokio::time::sleep(REST).await;
        work() == before
            && connector.count(is_lease) - renewals <= RENEWALS_AT_REST
            && scene.queue.depth().await == 0
    })
    .await;
    relay.stop().await;

    assert!(
        pipeline.connector.count(is_write) > 0,
        "the store was not captured"
    );
    // The MySQL connector has no bounds on MariaDB.
    let bounds = connector.count(|event| event.topic == "shop.transaction");
    assert!(bounds > 0 || engine == Engine::MySql);
    assert_eq!(relay.log().matches("the relay's own tables").count(), 1);
    let plain = |request: &Request| request.header("kinrelay-kind").is_empty();
    assert_eq!(pipeline.scene.service.count(plain), 0);
    pipeline.assert_service_equals_source().await;
}

#[tokio::test]
async fn a_store_in_the_captured_postgres_comes_to_rest() {
    a_captured_store_comes_to_rest(Engine::Postgres, "").await;
}

#[tokio::test]
async fn a_store_with_a_journal_in_the_captured_postgres_comes_to_rest() {
    a_captured_store_comes_to_rest(Engine::Postgres, "--journal 1h").await;
}

#[tokio::test]
async fn a_store_with_a_journal_in_the_captured_mysql_comes_to_rest() {
    a_captured_store_comes_to_rest(Engine::MySql, "--journal 1h --unmatched skip").await;
}
