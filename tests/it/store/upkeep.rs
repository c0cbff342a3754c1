//! Pruning, and the lease on a name.

use super::*;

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
                receipts: [receipt([0; 16])].into(),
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
                .receipts,
            [None, None, None, Some(3)]
        );
    })
    .await;
}

#[tokio::test]
async fn a_name_is_leased_to_one_relay_or_to_those_that_lock_alike() {
    on_each_engine(async |_, store| {
        const LONG: Duration = Duration::from_secs(600);
        let shared = |template: &str| LeaseKind::Shared(template.to_owned());
        let base = store.another();
        let leased = async |lease_kind: LeaseKind, lease| {
            matches!(
                base.another().lease(&lease_kind, lease).await.unwrap(),
                Claim::Leased { .. }
            )
        };
        assert!(leased(LeaseKind::Sole(1), LONG).await);
        assert!(!leased(LeaseKind::Sole(2), LONG).await && !leased(shared("{id}"), LONG).await);
        assert!(leased(LeaseKind::Sole(1), Duration::ZERO).await);
        assert!(leased(LeaseKind::Sole(2), Duration::from_millis(50)).await);
        eventually("the lease to end", async || {
            leased(shared("{id}"), LONG).await
        })
        .await;
        assert!(leased(shared("{id}"), Duration::ZERO).await);
        assert!(!leased(shared("x{id}"), LONG).await && !leased(LeaseKind::Sole(2), LONG).await);
        assert_eq!(store.names().await.unwrap(), ["shop"]);
    })
    .await;
}
