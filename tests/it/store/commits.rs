//! What a commit leaves, also after a race or a try that seemed to fail.

use super::*;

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
            receipts: [receipt([1; 16])].into(),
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
        assert_eq!(store.read(&receipts).await.unwrap().receipts, [None]);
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
