//! A relay's life: open the store, get the name, serve, and leave in good order.

use std::sync::Arc;

use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::stage::retry_wait;
use super::tenure::{Tenant, Term};
use super::upkeep::{Finding, Upkeep};
use super::{Relay, Settings};
use crate::broker::{self, Intake};
use crate::lock::{self, Locks};
use crate::message::Reader;
use crate::observe::{Observer, Part};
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

pub(super) struct Wiring {
    pub settings: Settings,
    pub reader: Reader,
    pub target: Arc<Target>,
    pub lookups: Arc<Lookups>,
    pub observer: Arc<Observer>,
    pub intake: Intake,
    pub locks: Option<Locks>,
    pub tenure: watch::Receiver<Term>,
    pub findings: mpsc::Receiver<Finding>,
    pub hurry: Arc<Notify>,
}

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error(transparent)]
    Store(#[from] StoreError),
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

    let mut tenant = Tenant::new(
        store.another(),
        tenure,
        connect(),
        settings.lease,
        observer.clone(),
    );
    let mut term = tenant.watch();
    let (lookups, hurry) = (Arc::new(lookups), Arc::new(Notify::new()));
    let (sender, findings) = mpsc::channel(1024);
    let mut upkeep = Upkeep {
        store: store.another(),
        settings: settings.clone(),
        lookups: lookups.clone(),
        findings: sender,
        hurry: hurry.clone(),
    };
    let locks = connect();

    let serve = async {
        if drain.run_until_cancelled(term.changed()).await.is_none() {
            return Ok(());
        }
        let (target, intake) = (Arc::new(target), Intake::start(broker));
        let wiring = Wiring {
            settings,
            reader,
            target,
            lookups,
            observer,
            intake,
            locks,
            tenure: term,
            findings,
            hurry,
        };
        let mut relay = Relay::new(wiring, &store);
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

/// Waits for a store that is away. One that can never work is an error.
async fn open(settings: store::Settings, observer: &Observer) -> Result<Store, StoreError> {
    let mut failures = 0;
    loop {
        match Store::open(settings.clone()).await {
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
        tokio::time::sleep(retry_wait(failures)).await;
    }
}

impl Relay {
    async fn leave(self) -> Result<(), RelayError> {
        let uncommitted = self.commits.uncommitted();
        tokio::join!(self.intake.close(), self.requests.target.close());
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
