//! The intake's task: one connection after another.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::Settings;
use super::consumer::Consumer;
use super::inbox::Inbox;
use super::link::{Link, Role};
use super::topology::{self, Claim};
use crate::rules::backoff::doubling;

/// For a request to the broker, on a connection that is otherwise alive.
pub(super) const DEADLINE: Duration = Duration::from_secs(30);
/// Between looks at a queue that is missing or taken.
pub(super) const LOOK_AGAIN: Duration = Duration::from_secs(1);
/// Between looks at whether the turns last.
const WATCH: Duration = Duration::from_millis(50);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn run(settings: Settings, inbox: Arc<Inbox>, closing: CancellationToken) {
    let mut session = Session {
        settings: &settings,
        inbox,
        closing: &closing,
        warned_unguarded: false,
    };
    let mut failures = 0_u32;
    loop {
        let started = Instant::now();
        let Some(Err(obstacle)) = session.connect_and_serve().await else {
            return;
        };
        {
            let mut state = session.inbox.lock();
            state.lose();
            state.obstruct(obstacle);
        }
        if started.elapsed() > DEADLINE {
            failures = 0;
        }
        failures = failures.saturating_add(1);
        let pause = doubling(FIRST_PAUSE, failures, LONGEST_PAUSE);
        let jittered = sleep(pause.mul_f32(0.5 + fastrand::f32() / 2.0));
        if closing.run_until_cancelled(jittered).await.is_none() {
            return;
        }
    }
}

async fn must_cut(inbox: Arc<Inbox>) -> &'static str {
    loop {
        if let Some(why) = inbox.lock().cut_for(Instant::now()) {
            return why;
        }
        sleep(WATCH).await;
    }
}

pub(super) fn standing_by(queue: &str) -> String {
    format!(
        "standing by: another relay consumes queue {queue:?}; \
         to share a queue, relays need --redis, one --store and one --name"
    )
}

pub(super) fn unguarded(queue: &str, cause: &str) -> String {
    format!("cannot keep a second relay off queue {queue:?}: {cause}")
}

struct Session<'a> {
    settings: &'a Settings,
    inbox: Arc<Inbox>,
    closing: &'a CancellationToken,
    warned_unguarded: bool,
}

impl Session<'_> {
    /// `None` if the intake is closed before there is a connection.
    async fn connect_and_serve(&mut self) -> Option<Result<(), String>> {
        let opening = Link::open(&self.settings.cluster, Role::Consumer, self.inbox.clone());
        let link = match self.closing.run_until_cancelled(opening).await? {
            Ok(link) => link,
            Err(obstacle) => return Some(Err(obstacle)),
        };
        let address = &link.address;
        tracing::info!(%address, "connected to the broker");
        let cut = must_cut(self.inbox.clone());
        let served = tokio::select! {
            biased;
            why = cut, if self.settings.takes_turns => {
                return Some(Err(format!("left the broker at {address}, as {why}")));
            }
            served = self.serve(&link) => served,
            cause = link.ended() => Err(cause),
        };
        if served.is_ok() {
            let _ = link.connection.close(200, "stopped".into()).await;
        }
        Some(served.map_err(|cause| format!("lost the broker at {address}: {cause}")))
    }

    async fn serve(&mut self, link: &Link) -> Result<(), String> {
        let (settings, closing) = (self.settings, self.closing);
        if settings.alone && !settings.takes_turns {
            let claimed = closing.run_until_cancelled(self.claim_queues(link)).await;
            claimed.transpose()?;
        }
        let consumer = |index| Consumer::new(link, settings, &self.inbox, index).run();
        try_join_all((0..settings.queues.len()).map(consumer)).await?;
        Ok(())
    }

    /// Waits until no other relay has any of the queues.
    async fn claim_queues(&mut self, link: &Link) -> Result<(), String> {
        // In one order for all relays, so that no two wait for each other.
        let mut queues: Vec<_> = self.settings.queues.iter().collect();
        queues.sort();
        for queue in queues {
            loop {
                let claim = timeout(DEADLINE, topology::claim(link, queue)).await;
                let claim = claim.map_err(|_| "no answer".to_owned())?;
                match claim.map_err(|error| link.cause(&error))? {
                    Claim::Ours => break,
                    Claim::Forbidden(cause) => {
                        if !std::mem::replace(&mut self.warned_unguarded, true) {
                            tracing::warn!("{}", unguarded(queue, &cause));
                        }
                        break;
                    }
                    Claim::Taken => self.inbox.lock().obstruct(standing_by(queue)),
                }
                sleep(LOOK_AGAIN).await;
            }
        }
        Ok(())
    }
}
