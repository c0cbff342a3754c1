//! One conformance suite for every database.

use std::time::Duration;

use kinrelay::message::{Change, Digest, Envelope, Facts, Key, Message, Op, Order, Origin};
use kinrelay::rules::{Entry, Hold, Ids, Ledger, Reason, Row, Standing, State, Time, Write};
use kinrelay::store::{Claim, Query, Settings, Store, Stored, Tenure};

use crate::support::{Database, Engine, eventually};

const ENGINES: [Engine; 3] = [Engine::Sqlite, Engine::Postgres, Engine::MySql];
const LATER: Time = 1 << 60;

async fn open(database: &Database, name: &str) -> Store {
    let settings = Settings {
        location: database.url().parse().unwrap(),
        name: name.to_owned(),
    };
    Store::open(settings).await.unwrap()
}

async fn on_each_engine(test: impl AsyncFn(&Database, &mut Store)) {
    for engine in ENGINES {
        println!("on {engine:?}");
        let database = Database::create(engine).await;
        test(&database, &mut open(&database, "shop").await).await;
    }
}

fn sku(id: impl ToString) -> Key {
    Key::new("sku", &id.to_string())
}

/// Stores an entry under `hold`, with `id` as its time of arrival.
fn holding(key: &Key, id: Time, hold: Hold, body: Vec<u8>) -> Write {
    let content = Digest::of(&[&body]);
    let facts = Facts {
        op: Op::Create,
        version: None,
        order: Order::Clock,
        content,
        identity: None,
        parents: Default::default(),
        origin: Origin::Message,
    };
    let message = Message::whole(Envelope {
        body: body.into(),
        ..Envelope::default()
    });
    let (_, mut entry) = Entry::of(
        Change {
            key: key.clone(),
            facts,
            message,
        },
        Ids::new(7).next(id),
    );
    entry.hold = hold;
    Write {
        rows: vec![Row::Insert(key.clone(), Box::new(entry))],
        ..Write::deferring(key, [], 0)
    }
}

fn revising(key: &Key, revision: i64, standing: Standing) -> Write {
    Write {
        ledger: Some(Ledger {
            revision,
            standing,
            ..Ledger::default()
        }),
        ..Write::deferring(key, [], 0)
    }
}

fn orphan(of: &Key, since: Time) -> Hold {
    Hold {
        awaits: Some(of.clone()),
        ..Hold::new(State::Orphan, Reason::MissingParent, since)
    }
}

fn arrivals(page: &[Stored]) -> Vec<Time> {
    page.iter().map(|stored| stored.entry.id.arrived).collect()
}

async fn standings(store: &mut Store, keys: &[Key]) -> Vec<Standing> {
    let found = store
        .read(&Query {
            parents: keys.to_vec(),
            ..Query::default()
        })
        .await
        .unwrap();
    keys.iter().map(|key| found.standing(key)).collect()
}

#[tokio::test]
async fn a_write_on_an_old_revision_leaves_nothing_and_spoils_no_other() {
    on_each_engine(async |_, store| {
        let first = [
            revising(&sku(1), 1, Standing::Live),
            revising(&sku(2), 1, Standing::Live),
        ];
        assert_eq!(store.commit(&first, LATER).await.unwrap(), [true, true]);

        let late = Write {
            ledger: revising(&sku(1), 1, Standing::Deleted).ledger,
            receipts: [Digest([1; 16])].into(),
            ..holding(
                &sku(1),
                1,
                Hold::new(State::Dead, Reason::Rejected, 1),
                vec![],
            )
        };
        let second = [
            revising(&sku(2), 2, Standing::Deleted),
            late,
            revising(&sku(3), 1, Standing::Assumed),
        ];
        assert_eq!(
            store.commit(&second, LATER).await.unwrap(),
            [true, false, true]
        );

        let keys = [1, 2, 3, 4].map(sku);
        assert_eq!(
            standings(store, &keys).await,
            [
                Standing::Live,
                Standing::Deleted,
                Standing::Assumed,
                Standing::Unknown
            ]
        );
        assert_eq!(store.count(State::Dead).await.unwrap(), 0);
        let receipts = Query {
            receipts: vec![(sku(1), Digest([1; 16]))],
            ..Query::default()
        };
        assert_eq!(store.read(&receipts).await.unwrap().has_receipt, [false]);
    })
    .await;
}

#[tokio::test]
async fn of_writers_that_race_for_the_same_entities_one_wins_each() {
    on_each_engine(async |_, store| {
        let racers = (0..4).map(|seed| {
            let mut store = store.another();
            let mut writes: Vec<_> = (0..200)
                .map(|id| revising(&sku(id), 1, Standing::Live))
                .collect();
            fastrand::Rng::with_seed(seed).shuffle(&mut writes);
            writes.truncate(150);
            async move {
                let held = store.commit(&writes, LATER).await.unwrap();
                writes
                    .into_iter()
                    .zip(held)
                    .filter_map(|(write, held)| held.then_some(write.key))
                    .collect::<Vec<_>>()
            }
        });
        let mut won = futures_util::future::join_all(racers).await.concat();
        won.sort();
        assert!(won.len() >= 150 && won.windows(2).all(|pair| pair[0] != pair[1]));
        assert!(
            standings(store, &won)
                .await
                .iter()
                .all(|standing| *standing == Standing::Live)
        );
    })
    .await;
}

#[tokio::test]
async fn keys_compare_as_bytes_and_names_are_apart() {
    on_each_engine(async |database, store| {
        let long: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(Key::MAX_ID)
            .collect();
        let written = [
            sku("a"),
            sku("é"),
            sku("'; --\\\0"),
            Key::new(&"k".repeat(Key::MAX_KIND), &long),
        ];
        let writes = written.each_ref().map(|key| Write {
            ledger: revising(key, 1, Standing::Live).ledger,
            receipts: [Digest([0xff; 16])].into(),
            ..holding(key, key.as_str().len() as Time, orphan(key, 1), vec![])
        });
        assert_eq!(store.commit(&writes, LATER).await.unwrap(), [true; 4]);

        assert_eq!(standings(store, &written).await, [Standing::Live; 4]);
        assert_eq!(
            standings(store, &["A", "a ", "e", "a\0"].map(sku)).await,
            [Standing::Unknown; 4]
        );
        let mut other = open(database, "Shop").await;
        assert_eq!(
            standings(&mut other, &written).await,
            [Standing::Unknown; 4]
        );
        assert_eq!(
            (
                store.count(State::Orphan).await.unwrap(),
                other.count(State::Orphan).await.unwrap()
            ),
            (4, 0)
        );
        assert_eq!(other.awaited(None, 10).await.unwrap(), (vec![], false));
    })
    .await;
}

#[tokio::test]
async fn a_message_of_any_size_comes_back_whole_and_goes_whole() {
    on_each_engine(async |database, store| {
        // Around the length of one part, and past MariaDB's default packet.
        let sizes = [0, 17 << 20]
            .into_iter()
            .chain((1 << 20) - 24..(1 << 20) - 18);
        for (id, size) in (1..).zip(sizes) {
            let mut body = vec![0; size];
            fastrand::Rng::with_seed(id as u64).fill(&mut body);
            let writes = [holding(
                &sku(id),
                id,
                Hold::new(State::Dead, Reason::Rejected, id),
                body.clone(),
            )];
            // As after a commit whose answer was lost.
            for _ in 0..if size < 2 << 20 { 2 } else { 1 } {
                store.commit(&writes, LATER).await.unwrap();
            }
            let entry = store
                .page(State::Dead, None, 9)
                .await
                .unwrap()
                .remove(0)
                .entry;
            let found = store
                .read(&Query {
                    messages: vec![entry.id],
                    ..Query::default()
                })
                .await
                .unwrap();
            assert!(found.messages[&entry.id].payload() == body, "{size}");
            let delete = Write {
                rows: vec![Row::Delete(Box::new(entry))],
                ..Write::deferring(&sku(id), [], 0)
            };
            store.commit(&[delete], LATER).await.unwrap();
        }
        assert_eq!(
            (
                database.count("kinrelay_messages").await,
                database.count("kinrelay_parts").await
            ),
            (0, 0)
        );
    })
    .await;
}

#[tokio::test]
async fn entries_are_paged_by_time_and_by_what_they_await() {
    on_each_engine(async |_, store| {
        let (a, b) = (Key::new("product", "a"), Key::new("product", "b"));
        let retry = |due| Hold::new(State::Retry, Reason::Failed, due);
        let holds = [
            retry(300),
            retry(100),
            retry(100),
            retry(301),
            orphan(&b, 5),
            orphan(&a, 9),
            orphan(&b, 4),
            orphan(&b, 6),
        ];
        let writes: Vec<_> = (1..)
            .zip(holds)
            .map(|(id, hold)| holding(&sku(id), id, hold, vec![]))
            .collect();
        store.commit(&writes, LATER).await.unwrap();

        let first = store.page_until(State::Retry, 300, None, 1).await.unwrap();
        let rest = store
            .page_until(State::Retry, 300, Some(&first[0].cursor()), 9)
            .await
            .unwrap();
        assert_eq!((arrivals(&first), arrivals(&rest)), (vec![2], vec![3, 1]));

        let first = store
            .orphans_of(&[b.clone(), a.clone()], None, 2)
            .await
            .unwrap();
        let rest = store
            .orphans_of(std::slice::from_ref(&b), Some(&first[1].cursor()), 9)
            .await
            .unwrap();
        assert_eq!(
            (arrivals(&first), arrivals(&rest)),
            (vec![6, 7], vec![5, 8])
        );

        let (awaited, more) = store.awaited(None, 3).await.unwrap();
        let awaited: Vec<_> = awaited
            .into_iter()
            .map(|awaited| (awaited.key, awaited.since))
            .collect();
        assert_eq!((awaited, more), (vec![(a, 9), (b.clone(), 4)], true));
        assert_eq!(store.awaited(Some(&b), 3).await.unwrap(), (vec![], false));
    })
    .await;
}

#[tokio::test]
async fn a_span_is_occupied_only_by_held_entries() {
    on_each_engine(async |_, store| {
        let holds = [
            Hold::new(State::Delivered, Reason::Accepted, 1),
            Hold::new(State::Dead, Reason::Rejected, 1),
        ];
        let writes: Vec<_> = (1..)
            .zip(holds)
            .map(|(id, hold)| holding(&sku(id), id, hold, vec![]))
            .collect();
        store.commit(&writes, LATER).await.unwrap();
        let id = |at| Ids::new(7).next(at);
        let spans = vec![(id(1), id(1)), (id(2), id(5)), (id(3), id(9))];
        let found = store
            .read(&Query {
                spans,
                ..Query::default()
            })
            .await
            .unwrap();
        assert_eq!(found.occupied.into_iter().collect::<Vec<_>>(), [id(2)]);
    })
    .await;
}

#[tokio::test]
async fn pruning_takes_only_old_history_and_expired_receipts() {
    on_each_engine(async |database, store| {
        let skipped = |reason, at| Hold::new(State::Skipped, reason, at);
        let holds = [
            skipped(Reason::Stale, 1),
            skipped(Reason::Stale, 100),
            skipped(Reason::Conflict, 1),
            Hold::new(State::Dead, Reason::Rejected, 1),
        ];
        for (id, hold) in (1..).zip(holds) {
            let body = vec![0; if id == 1 { 1 << 20 } else { 1 }];
            let write = Write {
                receipts: [Digest([0; 16])].into(),
                ..holding(&sku(id), id, hold, body)
            };
            store.commit(&[write], id * 10).await.unwrap();
        }
        assert_eq!(store.prune_history(State::Skipped, 50, 9).await.unwrap(), 1);
        assert_eq!(store.prune_history(State::Dead, 50, 9).await.unwrap(), 0);
        assert_eq!(
            arrivals(&store.page(State::Skipped, None, 9).await.unwrap()),
            [3, 2]
        );
        assert_eq!(database.count("kinrelay_parts").await, 0);

        assert_eq!(store.prune_receipts(25, 1).await.unwrap(), 1);
        assert_eq!(store.prune_receipts(25, 9).await.unwrap(), 1);
        store
            .commit(
                &[Write {
                    forget: true,
                    ..revising(&sku(3), 1, Standing::Unknown)
                }],
                LATER,
            )
            .await
            .unwrap();
        let receipts = (1..=4).map(|id| (sku(id), Digest([0; 16]))).collect();
        assert_eq!(
            store
                .read(&Query {
                    receipts,
                    ..Query::default()
                })
                .await
                .unwrap()
                .has_receipt,
            [false, false, false, true]
        );
    })
    .await;
}

#[tokio::test]
async fn a_name_is_leased_to_one_relay_or_to_those_that_lock_alike() {
    on_each_engine(async |_, store| {
        const LONG: Duration = Duration::from_secs(600);
        let shared = |template: &str| Tenure::Shared(template.to_owned());
        let base = store.another();
        let leased = async |tenure: Tenure, lease| {
            matches!(
                base.another().lease(&tenure, lease).await.unwrap(),
                Claim::Leased { .. }
            )
        };
        assert!(leased(Tenure::Sole(1), LONG).await);
        assert!(!leased(Tenure::Sole(2), LONG).await && !leased(shared("{id}"), LONG).await);
        assert!(leased(Tenure::Sole(1), Duration::ZERO).await);
        assert!(leased(Tenure::Sole(2), Duration::from_millis(50)).await);
        eventually("the lease to end", async || {
            leased(shared("{id}"), LONG).await
        })
        .await;
        assert!(leased(shared("{id}"), Duration::ZERO).await);
        assert!(!leased(shared("x{id}"), LONG).await && !leased(Tenure::Sole(2), LONG).await);
        assert_eq!(store.names().await.unwrap(), ["shop"]);
    })
    .await;
}

#[tokio::test]
async fn dropping_a_skipped_entry_spares_it_if_it_was_replayed_meanwhile() {
    on_each_engine(async |_, store| {
        let skipped = |id| {
            holding(
                &sku(id),
                id,
                Hold::new(State::Skipped, Reason::Stale, id),
                vec![],
            )
        };
        store
            .commit(&[skipped(1), skipped(2)], LATER)
            .await
            .unwrap();
        let seen = store.page(State::Skipped, None, 10).await.unwrap();
        let writing = |stored: &Stored, row| Write {
            rows: vec![row],
            ..Write::deferring(&stored.key, [], 0)
        };

        let mut replayed = Box::new(seen[0].entry.clone());
        replayed.hold = Hold::new(State::Retry, Reason::Deferred, 5);
        store
            .commit(&[writing(&seen[0], Row::Update(replayed))], LATER)
            .await
            .unwrap();
        let drops = seen
            .iter()
            .map(|it| writing(it, Row::Delete(Box::new(it.entry.clone()))));
        store.commit(&Vec::from_iter(drops), LATER).await.unwrap();

        assert_eq!(store.count(State::Skipped).await.unwrap(), 0);
        assert_eq!(
            arrivals(&store.page(State::Retry, None, 10).await.unwrap()),
            [1]
        );
    })
    .await;
}

/// A handle's first large read guesses that all entities are new and all parents live.
#[tokio::test]
async fn a_large_read_finds_the_one_key_that_is_unlike_the_rest() {
    on_each_engine(async |_, store| {
        let hundred = |first: i64| Vec::from_iter((first..first + 100).map(|id| sku(id * 2)));
        let live = |key: &Key| revising(key, 1, Standing::Live);
        let deferred = Hold::new(State::Retry, Reason::Deferred, 1);
        let mut writes = vec![
            live(&sku(2000)),
            live(&sku(2398)),
            holding(&sku(2500), 1, deferred, vec![]),
            live(&sku(2790)),
            live(&sku(2801)),
        ];
        // So many lie among the wanted that the one that is wanted is not among the first.
        writes.extend((2601..2790).step_by(2).map(|id| live(&sku(id))));
        store.commit(&writes, LATER).await.unwrap();
        for (first, known) in [
            (1000, 2000),
            (1100, 2398),
            (1200, 2500),
            (1300, 2790),
            (1400, 0),
        ] {
            let entities = store.another().entities(hundred(first)).await.unwrap();
            let found = entities
                .iter()
                .filter(|it| it.ledger().revision > 0 || it.has_backlog());
            let expected = Vec::from_iter((known > 0).then(|| sku(known)));
            assert_eq!(Vec::from_iter(found.map(|it| it.key().clone())), expected);
        }

        use Standing::{Assumed, Deleted, Live, Unknown};
        for (first, odd) in [
            (2000, Live),
            (2100, Deleted),
            (2200, Assumed),
            (2300, Unknown),
        ] {
            let (keys, mut expected) = (hundred(first), vec![Live; 100]);
            expected[57] = odd;
            let known = keys.iter().zip(&expected).filter(|(_, it)| **it != Unknown);
            let writes = Vec::from_iter(known.map(|(key, &it)| revising(key, 1, it)));
            store.commit(&writes, LATER).await.unwrap();
            assert_eq!(standings(&mut store.another(), &keys).await, expected);
        }
    })
    .await;
}

#[tokio::test]
async fn deferring_an_entry_leaves_the_outcome_that_it_already_has() {
    on_each_engine(async |_, store| {
        let under = |id, state, reason| holding(&sku(1), id, Hold::new(state, reason, 1), vec![]);
        let skipped = under(1, State::Skipped, Reason::Stale);
        store.commit(&[skipped], LATER).await.unwrap();
        let deferred = [1, 2].map(|id| under(id, State::Retry, Reason::Deferred));
        store.commit(&deferred, LATER).await.unwrap();
        for (state, id) in [(State::Skipped, 1), (State::Retry, 2)] {
            assert_eq!(arrivals(&store.page(state, None, 9).await.unwrap()), [id]);
        }
    })
    .await;
}
