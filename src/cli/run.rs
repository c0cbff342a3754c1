//! `kinrelay run`

use std::sync::Arc;

use anyhow::{anyhow, bail};
use futures_util::future::join_all;

use super::flags::Mistakes;
use super::flags::broker::BrokerFlags;
use super::flags::locks::LockFlags;
use super::flags::logs::{LogFlags, Logs};
use super::flags::observing::{Observing, ObservingFlags};
use super::flags::reading::ReadingFlags;
use super::flags::relay::RelayFlags;
use super::flags::request::RequestFlags;
use super::flags::store::StoreFlags;
use super::signals::Signals;
use super::variables;
use crate::observe::{
    Address, Life, Listener, Observer, Serving, Traces, serve_console, serve_probes,
};
use crate::relay::{self, Parts};

#[derive(clap::Args)]
pub struct Run {
    #[command(flatten)]
    pub(super) broker: BrokerFlags,
    #[command(flatten)]
    pub(super) request: RequestFlags,
    #[command(flatten)]
    pub(super) reading: ReadingFlags,
    #[command(flatten)]
    relay: RelayFlags,
    #[command(flatten)]
    pub(super) store: StoreFlags,
    #[command(flatten)]
    locks: LockFlags,
    #[command(flatten)]
    observing: ObservingFlags,
    #[command(flatten)]
    logs: LogFlags,
}

impl Run {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (parts, observing, logs) = self.check()?;
        make_room_for_sockets();
        let kinds = parts.reader.kinds();
        let traces = observing.collector.map(Traces::start).transpose()?;
        let observer = Arc::new(Observer::new(&kinds, traces));
        let mut signals = Signals::watch(observer.clone())?;
        let probes = bind("--listen", observing.listen)?;
        let console = bind("--console", observing.console)?;

        logs.start();
        let store = &parts.store;
        tracing::info!(version = env!("CARGO_PKG_VERSION"), store = %store.location, name = store.name, "starting");
        for variable in variables::unknown(&super::command()) {
            tracing::warn!(?variable, "no flag has this variable, so it is ignored");
        }
        let probes = probes.map(|port| serve_probes(port, observer.clone(), store.clone()));
        let console =
            console.map(|port| serve_console(port, observer.clone(), store.clone(), &kinds));

        let result = tokio::select! {
            biased;
            result = relay::run(parts, observer.clone(), signals.drain.clone()) => result,
            _ = &mut signals.interrupted => bail!("interrupted; the requests that were running will be repeated"),
        };
        observer.enter(Life::Drained);
        // A container that exits before it is told to would be started again.
        if signals.drain.is_cancelled() && !signals.exit.is_cancelled() {
            tracing::info!("drained; waiting for SIGTERM");
            signals.exit.cancelled().await;
        }
        join_all([probes, console].into_iter().flatten().map(Serving::stop)).await;
        observer.traces.iter().for_each(Traces::finish);
        result?;
        tracing::info!("stopped {}", observer.summary());
        Ok(())
    }

    fn check(self) -> Result<(Parts, Observing, Logs), Mistakes> {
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
        let observing = self.observing.check(&mut mistakes);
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
            Some((parts, observing?, logs?))
        };
        mistakes.or(checked())
    }
}

/// Once a process has threads, Linux stops it for some 15 ms each time its table of descriptors
/// doubles. The table never shrinks, so one high descriptor beforehand spares the first requests.
fn make_room_for_sockets() {
    _ = rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), 511);
}

fn bind(flag: &str, address: Option<Address>) -> anyhow::Result<Option<Listener>> {
    let listener = address.as_ref().map(Listener::bind).transpose();
    listener.map_err(|problem| anyhow!("{flag}: {problem}"))
}
