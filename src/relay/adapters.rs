//! The pipeline's outputs as calls of the adapters, and their results as its inputs.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::sync::Notify;

use super::reception::Reception;
use super::sender::{Ended, Sender};
use super::turns::Turns;
use super::worker::Worker;
use crate::lock::Locks;
use crate::observe::Observer;
use crate::pipeline::{Commit, Input, Output, Pipeline, Report, Settled};
use crate::store::Store;

pub(super) struct Adapters {
    pub observer: Arc<Observer>,
    pub reception: Reception,
    pub reads: Worker<Store, Input>,
    /// With whether the commit has stored deliveries unjudged, in time.
    pub commits: Worker<Store, (Input, bool)>,
    pub locks: Option<Worker<Locks, Input>>,
    pub sender: Rc<Sender>,
    pub requests: FuturesUnordered<LocalBoxFuture<'static, Ended>>,
    /// Lookups, the connect probe, and listening for late answers.
    pub errands: FuturesUnordered<LocalBoxFuture<'static, Input>>,
    /// Under `--consumers one`.
    pub turns: Option<Turns>,
    pub sweep: Arc<Notify>,
}

impl Adapters {
    pub fn carry_out(&mut self, output: Output, now: Instant) {
        match output {
            Output::Lock(request) => {
                let locks = self.locks.as_mut().expect("only Redis is asked for locks");
                locks.start(async move |locks| {
                    let result = locks.exchange(&request.release, &request.take).await;
                    Input::Locked(request, result.map_err(|error| error.to_string()))
                });
            }
            Output::Load(query) => self.reads.start(async move |store| {
                let result = store.read(&query).await;
                Input::Loaded(query, result.map_err(|error| error.to_string()))
            }),
            Output::Commit(commit) => self.commit(commit),
            Output::Send(dispatch) => {
                (self.requests).push(Box::pin(self.sender.clone().send(dispatch)));
            }
            Output::ConnectProbe { failures } => {
                (self.errands).push(Box::pin(self.sender.clone().probe(failures)));
            }
            Output::LookUp(key) => {
                (self.errands).push(Box::pin(self.sender.clone().look_up(key)));
            }
            Output::SetPrefetch(prefetch) => {
                tracing::debug!(prefetch, "changing the window");
                self.reception.intake.set_window(prefetch);
            }
            Output::Settle(settled) => self.settle(settled),
            Output::Sweep => self.sweep.notify_one(),
            Output::Report(report) => observe(&self.observer, report, now),
        }
    }

    /// Hands over all that has ended, and says whether there was any.
    pub fn poll(&mut self, cx: &mut Context<'_>, pipeline: &mut Pipeline) -> bool {
        let mut any = false;
        let mut handle = |input| {
            any = true;
            pipeline.handle(input);
        };
        if let Some((input, spilled)) = self.commits.poll(cx) {
            if let Some(turns) = self.turns.as_mut().filter(|_| spilled) {
                turns.end_deferring();
            }
            handle(input);
        }
        // All the I/O first, as taking turns with it would push the rules out of the processor's cache.
        let mut ended = Vec::new();
        while let Poll::Ready(Some(request)) = self.requests.poll_next_unpin(cx) {
            ended.push(request);
        }
        for (answered, listener) in ended {
            self.errands.extend(listener);
            handle(Input::Answered(answered));
        }
        if let Some(input) = self.locks.as_mut().and_then(|locks| locks.poll(cx)) {
            handle(input);
        }
        if let Some(input) = self.reads.poll(cx) {
            handle(input);
        }
        while let Poll::Ready(Some(input)) = self.errands.poll_next_unpin(cx) {
            handle(input);
        }
        any
    }

    fn commit(&mut self, commit: Commit) {
        // No revision guards a spill, so a late one would follow what the next holder has sent.
        let turns = self.turns.as_mut().filter(|_| commit.spills);
        let deadline = turns.and_then(Turns::start_deferring);
        self.commits.start(async move |store| {
            store.commit_before(deadline);
            let result = store.commit(&commit.writes, commit.receipts_expire).await;
            let spilled = deadline.is_some() && result.is_ok();
            let result = result.map_err(|error| error.to_string());
            (Input::Committed(commit.writes, result), spilled)
        });
    }

    fn settle(&mut self, settled: Settled) {
        self.reception.free(settled.weight);
        if !settled.acks.is_empty() {
            self.reception.intake.ack(&settled.acks);
        }
        if !settled.nacks.is_empty() {
            self.reception.intake.nack(&settled.nacks);
        }
    }
}

fn observe(observer: &Observer, report: Report, now: Instant) {
    match report {
        Report::Committed {
            write,
            arrivals,
            sent,
        } => {
            observer.committed(&write);
            if let Some(traces) = &observer.traces {
                let entries = arrivals.iter().map(|arrival| &*arrival.entry);
                traces.committed(&write, entries.filter(|entry| Some(entry.id) != sent));
            }
            for received in arrivals.iter().filter_map(|arrival| arrival.received()) {
                observer.settled(now.saturating_duration_since(received));
            }
        }
        Report::Obstacle(part, cause) => observer.obstacle(part, cause),
        Report::Nacked(key) => observer.nacked(&key),
        Report::LockLost(key) => observer.lock_lost(&key),
        Report::RaceLost(key) => observer.race_lost(&key),
        Report::PeerDead(relay) => {
            tracing::warn!(%relay, "another relay is taken for dead; what it may have sent is repaired");
        }
    }
}
