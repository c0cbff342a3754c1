//! A relay's life: open the store, get the name, serve, and leave in good order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::arrive::Shares;
use super::asks::Asks;
use super::backlog::Backlog;
use super::courier::Courier;
use super::deliver::Requests;
use super::judge::Rules;
use super::leases::Leases;
use super::pace::Window;
use super::reads::Reads;
use super::reception::Reception;
use super::settle::Commits;
use super::stage::retry_wait;
use super::tenure::Tenant;
use super::turns::Turns;
use super::upkeep::Upkeep;
use super::{Relay, Settings};
use crate::broker;
use crate::clock::now;
use crate::lock::{self, Locks};
use crate::message::{Consumers, Reader};
use crate::observe::{Observer, Part};
use crate::rules::Ids;
use crate::store::{self, Store, StoreError, Tenure};
use crate::target::{Lookups, Target};

/// All that the flags decide.
pub struct Parts {
    pub settings: Settings,
    pub reader: Reader,
    pub target: Target,
    pub lookups: Lookups,
    pub broker: broker::Settings,
    pub store: store::Settings,
    pub locks: Option<lock::Settings>,
}

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    #[error("stopped while the store was away; {0} unrecorded outcomes will be worked out again")]
    Uncommitted(usize),
}

/// Relays until `drain` is cancelled, then lets running requests end, commits and acks.
pub async fn run(
    parts: Parts,
    observer: Arc<Observer>,
    drain: CancellationToken,
) -> Result<(), RelayError> {
    let Parts {
        settings,
        reader,
        target,
        lookups,
        mut broker,
        store,
        locks,
    } = parts;
    let Some(store) = drain
        .run_until_cancelled(open(store, &observer))
        .await
        .transpose()?
    else {
        return Ok(());
    };
    let name = &store.settings().name;
    let connect = || locks.clone().map(|settings| Locks::new(settings, name));
    let tenure = match &locks {
        Some(locks) => Tenure::Shared(locks.template().to_owned()),
        None => Tenure::Sole(fastrand::u64(..)),
    };
    // Two embedded stores cannot see each other, so they meet at the broker.
    broker.alone = locks.is_none() && store.settings().location.file().is_some();
    broker.takes_turns = reader.schema().consumers == Consumers::One;

    let mut tenant = Tenant::new(
        store.another(),
        tenure.clone(),
        connect(),
        settings.lease,
        observer.clone(),
    );
    let mut term = tenant.watch();
    let turns = broker.takes_turns.then(|| {
        broker.cluster.require_heartbeats();
        Turns::new(
            &store,
            &broker,
            &tenure,
            settings.lease,
            tenant.take_turns(),
        )
    });
    let (lookups, hurry) = (Arc::new(lookups), Arc::new(Notify::new()));
    let (sender, findings) = mpsc::channel(1024);
    let mut upkeep = Upkeep {
        store: store.another(),
        settings: settings.clone(),
        lookups: lookups.clone(),
        findings: sender,
        hurry: hurry.clone(),
        well_at: Default::default(),
        version_sources: reader.schema().version_sources(),
    };
    let locks = connect();

    let serve = async {
        if drain.run_until_cancelled(term.changed()).await.is_none() {
            return Ok(());
        }
        let (reader, instant) = (Arc::new(reader), Instant::now());
        let window = || Window::new(settings.concurrency, settings.prefetch, instant);
        let courier = Courier {
            target,
            lookups: lookups.clone(),
            observer: observer.clone(),
        };
        let mut relay = Relay {
            name: store.settings().name.clone(),
            now: now(),
            instant,
            timer: Box::pin(sleep(Duration::ZERO)),
            next_tick: instant,
            reception: Reception::start(broker, reader.clone())?,
            shares: Shares::new(window()),
            lanes: Default::default(),
            stirred: Default::default(),
            leases: locks.map(Leases::new),
            reads: Reads::new(store.another()),
            parents: Default::default(),
            asks: Asks::new(lookups),
            gatherings: Default::default(),
            requests: Requests::new(courier, settings.rate, instant),
            breaker: Default::default(),
            well_at: upkeep.well_at.clone(),
            commits: Commits::new(store.another()),
            backlog: Backlog::new(window(), settings.policy.orphan_timeout, hurry),
            tenure: term,
            term: None,
            turns,
            findings,
            draining: None,
            rules: Rules {
                policy: settings.policy.clone(),
                ids: Ids::new(fastrand::u64(..)),
                reader,
            },
            settings,
            observer,
        };
        store.close().await;
        tokio::select! {
            biased;
            () = relay.serve(&drain) => {}
            () = upkeep.run() => {}
        }
        relay.leave().await
    };
    let result = tokio::select! {
        biased;
        result = serve => result,
        () = tenant.hold() => Ok(()),
    };
    tokio::join!(upkeep.store.close(), tenant.leave());
    result
}

/// Waits for a store that is away, or that an older relay uses. One that can never work is an error.
async fn open(settings: store::Settings, observer: &Observer) -> Result<Store, StoreError> {
    let mut failures = 0;
    loop {
        match Store::open(settings.clone()).await {
            // The store answers, so the console and the census can read it meanwhile.
            Err(StoreError::OlderRelay(cause)) => {
                observer.obstacle(Part::Writes, None);
                observer.obstacle(Part::Name, Some(format!("standing by, as {cause}")));
            }
            Err(error) if error.may_pass() => {
                observer.obstacle(
                    Part::Writes,
                    Some(format!("{}: {error}", settings.location)),
                );
            }
            opened => {
                observer.obstacle(Part::Writes, None);
                return opened;
            }
        }
        failures += 1;
        sleep(retry_wait(failures)).await;
    }
}

impl Relay {
    async fn leave(mut self) -> Result<(), RelayError> {
        let uncommitted = self.commits.uncommitted();
        let (left, ()) = tokio::join!(
            self.reception.intake.close(),
            self.requests.courier.target.close()
        );
        if let Some(turns) = self.turns {
            turns.exit(left, self.rules.ids.next(now()).arrived).await;
        }
        for store in [self.reads.stage.into_idle(), self.commits.stage.into_idle()]
            .into_iter()
            .flatten()
        {
            store.close().await;
        }
        if uncommitted > 0 {
            Err(RelayError::Uncommitted(uncommitted))
        } else {
            Ok(())
        }
    }
}
