//! A relay's life: open the store, get the name, serve, and leave in good order.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::adapters::Adapters;
use super::elector::Elector;
use super::reception::Reception;
use super::sender::Sender;
use super::turns::Turns;
use super::upkeep::Upkeep;
use super::worker::Worker;
use super::{Relay, now};
use crate::broker;
use crate::lock::{self, Locks};
use crate::message::{Consumers, Reader};
use crate::observe::{Observer, Part};
use crate::pipeline::{Limits, Pipeline, Settings, Setup, retry_wait};
use crate::store::{self, LeaseKind, Store, StoreError};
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
    let lease_kind = match &locks {
        Some(locks) => LeaseKind::Shared(locks.template().to_owned()),
        None => LeaseKind::Sole(fastrand::u64(..)),
    };
    // Two embedded stores cannot see each other, so they meet at the broker.
    broker.alone = locks.is_none() && store.settings().location.file().is_some();
    broker.takes_turns = reader.schema().consumers == Consumers::One;

    let mut elector = Elector::new(
        store.another(),
        lease_kind.clone(),
        connect(),
        settings.lease,
        observer.clone(),
    );
    let mut epoch = elector.watch();
    let turns = broker.takes_turns.then(|| {
        broker.cluster.require_heartbeats();
        Turns::new(
            &store,
            &broker,
            &lease_kind,
            settings.lease,
            elector.take_turns(),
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
        if drain.run_until_cancelled(epoch.changed()).await.is_none() {
            return Ok(());
        }
        let (reader, now) = (Arc::new(reader), now());
        let sender = Rc::new(Sender {
            target,
            lookups: lookups.clone(),
            observer: observer.clone(),
        });
        let router = sender.clone();
        let setup = Setup {
            settings,
            name: store.settings().name.clone(),
            reader: reader.clone(),
            timeout: lookups.timeout,
            has_redis: locks.is_some(),
            looked_up: lookups.by_kind.iter().map(|it| it.0.clone()).collect(),
            route_of: Box::new(move |kind, op| router.target.route_of(kind, op)),
            limits: Limits::default(),
            seed: fastrand::u64(..),
        };
        let mut relay = Relay {
            pipeline: Pipeline::new(setup, now),
            adapters: Adapters {
                observer,
                reception: Reception::start(broker, reader)?,
                reads: Worker::new(store.another()),
                commits: Worker::new(store.another()),
                locks: locks.map(Worker::new),
                sender,
                requests: Default::default(),
                errands: Default::default(),
                turns,
                sweep: hurry,
            },
            instant: now.instant,
            timer: Box::pin(sleep(Duration::ZERO)),
            lease: epoch,
            epoch: None,
            first_live_epoch: 0,
            findings,
            well_at: upkeep.well_at.clone(),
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
        () = elector.hold() => Ok(()),
    };
    tokio::join!(upkeep.store.close(), elector.leave());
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
    async fn leave(self) -> Result<(), RelayError> {
        let (uncommitted, adapters) = (self.pipeline.uncommitted(), self.adapters);
        let (left, ()) = tokio::join!(
            adapters.reception.intake.close(),
            adapters.sender.target.close()
        );
        if let Some(turns) = adapters.turns {
            turns.exit(left, self.pipeline.last_id()).await;
        }
        let stores = [adapters.reads.into_idle(), adapters.commits.into_idle()];
        for store in stores.into_iter().flatten() {
            store.close().await;
        }
        if uncommitted > 0 {
            Err(RelayError::Uncommitted(uncommitted))
        } else {
            Ok(())
        }
    }
}
