//! `kinrelay run`

use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::flags::Mistakes;
use super::flags::broker::BrokerFlags;
use super::flags::locks::LockFlags;
use super::flags::reading::ReadingFlags;
use super::flags::relay::RelayFlags;
use super::flags::request::RequestFlags;
use super::flags::store::StoreFlags;
use super::logs::{LogFlags, Logs};
use crate::observe::Observer;
use crate::relay::{self, Parts};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    broker: BrokerFlags,
    #[command(flatten)]
    request: RequestFlags,
    #[command(flatten)]
    reading: ReadingFlags,
    #[command(flatten)]
    relay: RelayFlags,
    #[command(flatten)]
    store: StoreFlags,
    #[command(flatten)]
    locks: LockFlags,
    #[command(flatten)]
    logs: LogFlags,
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (parts, logs) = self.check()?;
        logs.start();
        let store = &parts.store;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), store = %store.location, name = store.name, "starting");

        let (mut terminate, mut interrupt) = (
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        );
        let (observer, drain) = (Arc::new(Observer::default()), CancellationToken::new());
        let signals = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping once the running requests have ended");
            drain.cancel();
            interrupt.recv().await;
        };
        tokio::select! {
            biased;
            result = relay::run(parts, observer.clone(), drain.clone()) => result?,
            () = signals => anyhow::bail!("interrupted; the requests that were running will be repeated"),
        }
        tracing::info!("stopped {}", observer.summary());
        Ok(())
    }

    fn check(self) -> Result<(Parts, Logs), Mistakes> {
        let mut mistakes = Mistakes::default();
        let kinds = self.reading.kind_names();
        let kinds: Vec<&str> = kinds.iter().map(String::as_str).collect();
        let broker = self.broker.check(&mut mistakes);
        let reader = self.reading.check(&mut mistakes);
        let request = (self.request).check(&kinds, reader.as_ref(), broker.as_ref(), &mut mistakes);
        let store = self.store.check(&mut mistakes);
        let locks = self.locks.check(&mut mistakes);
        let looked_up = |kind: &str| {
            request
                .as_ref()
                .is_none_or(|(_, lookups)| lookups.covers(kind))
        };
        let settings = self.relay.check(
            &kinds,
            looked_up,
            locks.as_ref().map(|locks| locks.lease),
            &mut mistakes,
        );
        let logs = self.logs.check(&mut mistakes);
        let checked = || {
            let (target, lookups) = request?;
            let parts = Parts {
                settings: settings?,
                reader: reader?,
                target,
                lookups,
                broker: broker?,
                store: store?,
                locks: locks?.redis,
            };
            Some((parts, logs?))
        };
        mistakes.or(checked())
    }
}
