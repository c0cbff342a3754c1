//! Finding rows: by key, by page and by span.

use super::*;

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
            receipts: [receipt([0xff; 16])].into(),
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
