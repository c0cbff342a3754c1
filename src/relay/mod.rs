//! The driver of the [`Pipeline`]: one task that never waits for any one thing.
//!
//! Each round gives the pipeline all that has happened, and starts what it asks for. What is decided
//! here is only whose turn it is to consume, and who has the name.

mod adapters;
mod elector;
mod reception;
mod resend;
mod sender;
mod start;
mod turns;
mod upkeep;
mod version_sources;
mod worker;

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, watch};
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

pub use start::{Parts, run};

use crate::broker::Event;
use crate::observe::Part;
use crate::pipeline::{Finding, Input, Now, Pipeline};
use crate::rules::Time;
use adapters::Adapters;

struct Relay {
    pipeline: Pipeline,
    adapters: Adapters,
    /// When this round began.
    instant: Instant,
    timer: Pin<Box<Sleep>>,
    lease: watch::Receiver<elector::Epoch>,
    /// What the pipeline was last told of the name, and of the broker's connection.
    epoch: Option<u64>,
    first_live_epoch: u32,
    findings: mpsc::Receiver<Finding>,
    /// When the service last accepted anything, for the upkeep.
    well_at: Rc<Cell<Time>>,
}

fn now() -> Now {
    Now {
        wall: crate::clock::now(),
        instant: Instant::now(),
    }
}

impl Relay {
    /// Returns once `drain` is cancelled and all that was started has been settled.
    async fn serve(&mut self, drain: &CancellationToken) {
        let mut drain = pin!(drain.cancelled());
        let rounds = poll_fn(|cx| {
            let now = now();
            self.instant = now.instant;
            self.pipeline.set_time(now);
            if !self.pipeline.is_draining() && drain.as_mut().poll(cx).is_ready() {
                self.pipeline.handle(Input::Drain);
            }
            self.round(cx)
        });
        // Each round is bounded, and ends in the runtime. Its budget would only cut one short.
        tokio::task::coop::unconstrained(rounds).await;
    }

    fn round(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // These come first, as the process may have been frozen.
        self.check_lease();
        self.check_connection();

        self.poll_work(cx);
        self.poll_findings(cx);
        self.poll_deliveries(cx);
        self.note_intake();

        for output in self.pipeline.poll() {
            self.adapters.carry_out(output, self.instant);
        }
        self.start_turns();
        self.well_at.set(self.pipeline.breaker().last_accepted());

        if self.pipeline.is_draining() {
            // It has changed with this round's acks.
            self.note_intake();
            if self.pipeline.has_drained() {
                return Poll::Ready(());
            }
        }
        // What has just been started needs its first poll. If that ends something, the next round
        // comes through the runtime, so that the connections' tasks run in between.
        if self.poll_work(cx) || self.poll_timer(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
        Poll::Pending
    }

    /// Says whether anything has ended.
    fn poll_work(&mut self, cx: &mut Context<'_>) -> bool {
        self.adapters.poll(cx, &mut self.pipeline) | self.poll_turns(cx)
    }

    fn poll_findings(&mut self, cx: &mut Context<'_>) {
        while self.pipeline.takes_findings()
            && let Poll::Ready(Some(finding)) = self.findings.poll_recv(cx)
        {
            self.pipeline.handle(Input::Swept(finding));
        }
    }

    fn poll_deliveries(&mut self, cx: &mut Context<'_>) {
        // This ends, as the reception makes no more than there is room for.
        while let Some(event) = self.adapters.reception.poll(cx) {
            match event {
                Event::Delivery(delivery) => self.pipeline.handle(Input::Delivered(delivery)),
                Event::Lost { .. } => self.check_connection(),
                Event::Obstacle(obstacle) => self.adapters.observer.note(Part::Broker, obstacle),
            }
        }
    }

    fn poll_timer(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        let deadline = self.pipeline.deadline().into();
        // Moving a timer takes a lock, so it is left alone where it will ring early enough.
        if self.timer.is_elapsed() || deadline + Duration::from_millis(1) < self.timer.deadline() {
            self.timer.as_mut().reset(deadline);
        }
        self.timer.as_mut().poll(cx)
    }

    fn check_lease(&mut self) {
        let epoch = self.lease.borrow().at(self.instant);
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.pipeline.handle(Input::Lease(epoch));
        }
    }

    fn check_connection(&mut self) {
        let first_live_epoch = (self.adapters.reception.intake).first_live_epoch(self.instant);
        if std::mem::replace(&mut self.first_live_epoch, first_live_epoch) != first_live_epoch {
            self.pipeline.handle(Input::BrokerLost { first_live_epoch });
        }
    }

    fn note_intake(&mut self) {
        let load = self.adapters.reception.intake.load();
        self.pipeline.handle(Input::Intake(load));
    }
}
