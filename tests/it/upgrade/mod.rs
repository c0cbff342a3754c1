//! A store that 0.1.0 wrote under a preset carries on under today's preset of that name.
//!
//! `presets-0.1.0.sql` is never changed. It is the SQLite store that 0.1.0 left after it was given
//! [`earlier`] once for each [`Producer`], while the service answered 500 to [`FAILED`].

mod producers;

use serde_json::json;

use self::producers::Op::*;
use self::producers::{Change, Op, Producer};
use crate::support::*;

const DUMP: &str = include_str!("presets-0.1.0.sql");
/// The serials of the changes that the store holds as retries.
const FAILED: [u64; 2] = [9, 11];
/// The serial of the change that it holds as an orphan.
const ORPHAN: u64 = 12;

fn category(serial: u64, id: u64) -> Change {
    Change {
        serial,
        moment: serial,
        row_number: 0,
        op: Create,
        kind: "category",
        row: json!({ "id": id }),
    }
}

fn product(serial: u64, op: Op, id: u64, price: u64) -> Change {
    let category_id = if serial == ORPHAN { 2 } else { 1 };
    Change {
        op,
        kind: "product",
        row: json!({ "id": id, "category_id": category_id, "price": price }),
        ..category(serial, id)
    }
}

fn earlier() -> Vec<Change> {
    vec![
        category(1, 1),
        product(2, Snapshot, 1, 10),
        product(3, Create, 2, 10),
        product(4, Update, 2, 20),
        product(5, Create, 3, 10),
        product(6, Delete, 3, 10),
        product(7, Create, 4, 10),
        product(8, Delete, 4, 10),
        product(FAILED[0], Create, 5, 10),
        product(10, Create, 6, 10),
        product(FAILED[1], Update, 6, 20),
        product(ORPHAN, Create, 7, 10),
        Change {
            row_number: 2,
            ..product(13, Create, 8, 10)
        },
    ]
}

fn later() -> Vec<Change> {
    vec![
        // The next statement of a compressed transaction: the same position, and a lower `row`.
        Change {
            moment: 13,
            ..product(14, Update, 8, 20)
        },
        product(15, Delete, 1, 10),
        product(16, Update, 2, 30),
        product(17, Create, 3, 10),
        product(18, Update, 6, 30),
        category(19, 2),
    ]
}

/// What applying each change in turn gives.
fn outcome(changes: impl IntoIterator<Item = Change>) -> Rows {
    let mut rows = Rows::new();
    for change in changes {
        match change.op {
            Delete => rows.remove(&change.entity()),
            _ => rows.insert(change.entity(), change.row),
        };
    }
    rows
}

fn is_held(change: &Change) -> bool {
    change.serial == ORPHAN || FAILED.contains(&change.serial)
}

/// Runs this build on the old store and the service as 0.1.0 left it, gives it `messages`, and
/// checks that the service ends with all of `history`.
async fn carry_on(producer: Producer, messages: Vec<Message>, history: Vec<Change>) -> Scene {
    let scene = Scene {
        name: producer.name(),
        ..Scene::new().await
    };
    scene.store.execute(DUMP).await;
    let replica = Replica::behind(&scene.service).foreign_key("product", "category_id", "category");
    let (held, accepted): (Vec<_>, Vec<_>) = earlier().into_iter().partition(is_held);
    for (entity, row) in outcome(accepted) {
        replica.insert(&entity, row);
    }

    let count = messages.len() + held.len();
    scene.queue.publish_all(messages).await;
    let relay = scene.listening_relay(&producer.flags());
    scene.finish([relay], count).await;

    replica.assert_rows(&outcome(history));
    for state in ["dead", "orphans", "retries"] {
        assert_eq!(summary(&scene.list(state).await), [""; 0], "{state}");
    }
    assert_eq!(scene.service.count(|request| !request.accepted()), 0);
    scene
}

fn messages(producer: Producer, changes: &[Change]) -> Vec<Message> {
    changes.iter().map(|it| producer.message(it)).collect()
}

async fn later_changes_arrive(producer: Producer) {
    let history = [earlier(), later()].concat();
    carry_on(producer, messages(producer, &later()), history).await;
}

/// The producer starts again from the beginning, and then only the orphan's parent is new.
async fn a_replay_does_no_harm(producer: Producer) {
    let history = [earlier(), vec![category(19, 2)]].concat();
    let scene = carry_on(producer, messages(producer, &history), history).await;
    if producer.keeps_its_versions() {
        let mut sent = Vec::from_iter(scene.service.requests().iter().map(Request::entity));
        sent.sort();
        assert_eq!(sent, ["category 2", "product 5", "product 6", "product 7"]);
    }
}

async fn later_changes_follow_a_replay(producer: Producer) {
    let history = [earlier(), later()].concat();
    carry_on(producer, messages(producer, &history), history).await;
}

macro_rules! under_each {
    ($($module:ident: $producer:ident),* $(,)?) => {$(
        mod $module {
            use super::Producer::$producer;

            #[tokio::test]
            async fn later_changes_arrive() {
                super::later_changes_arrive($producer).await;
            }

            #[tokio::test]
            async fn a_replay_does_no_harm() {
                super::a_replay_does_no_harm($producer).await;
            }

            #[tokio::test]
            async fn later_changes_follow_a_replay() {
                super::later_changes_follow_a_replay($producer).await;
            }
        }
    )*};
}

under_each!(
    debezium_postgres: DebeziumPostgres,
    debezium_mysql: DebeziumMySql,
    flat_with_time: FlatWithTime,
    flat_with_lsn: FlatWithLsn,
    flat_with_time_and_lsn: FlatWithTimeAndLsn,
    canal: Canal,
    maxwell: Maxwell,
    maxwell_with_position: MaxwellWithPosition,
    cloudevents_with_sequence: CloudEventsWithSequence,
    cloudevents_with_time: CloudEventsWithTime,
    cloudevents_with_timestamp: CloudEventsWithTimestamp,
    masstransit: MassTransit,
);

/// The ledger has the number that a native timestamp used to be read as.
#[tokio::test]
async fn a_written_time_compares_with_a_recorded_timestamp() {
    let older = product(3, Update, 2, 99);
    let older = Change {
        serial: 99,
        ..older
    };
    let history = [earlier(), later()].concat();
    let written = messages(
        Producer::CloudEventsWithTime,
        &[vec![older], later()].concat(),
    );
    let scene = carry_on(Producer::CloudEventsWithTimestamp, written, history).await;
    assert_eq!(scene.service.count(|it| it.entity() == "product 2"), 1);
}
