//! What signals mean to a running relay.

use std::io;
use std::sync::Arc;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::observe::{Life, Observer};

pub struct Signals {
    /// SIGUSR1, SIGTERM or SIGINT: take nothing more.
    pub drain: CancellationToken,
    /// SIGTERM or SIGINT: exit once drained.
    pub exit: CancellationToken,
    /// Ends at a SIGINT after that: exit now. A task, so the pipeline's turns poll no signals.
    pub interrupted: AbortOnDropHandle<()>,
}

impl Signals {
    pub fn watch(observer: Arc<Observer>) -> io::Result<Self> {
        let mut drain_only = signal(SignalKind::user_defined1())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let (drain, exit) = (CancellationToken::new(), CancellationToken::new());
        let tokens = (drain.clone(), exit.clone());
        let watching = tokio::spawn(async move {
            let (drain, exit) = tokens;
            while !exit.is_cancelled() {
                tokio::select! {
                    _ = drain_only.recv() => {}
                    _ = terminate.recv() => exit.cancel(),
                    _ = interrupt.recv() => exit.cancel(),
                }
                if !drain.is_cancelled() {
                    tracing::info!("stopping once the running requests have ended");
                    observer.enter(Life::Draining);
                    drain.cancel();
                }
            }
            interrupt.recv().await;
        });
        Ok(Self {
            drain,
            exit,
            interrupted: AbortOnDropHandle::new(watching),
        })
    }
}
