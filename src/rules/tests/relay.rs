//! The real pipeline on [`Tables`], where everything answers at once and no time passes.

use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use super::store::Tables;
use crate::broker::Tag;
use crate::message::{Change, Reader};
use crate::pipeline::*;
use crate::rules::{Answer, Outcome, Policy, Reason, Time};

pub struct Relay {
    pipeline: Pipeline,
    /// The requests that have yet to be answered.
    pub requests: Vec<Dispatch>,
    pub unacked: bool,
}

/// Why a relay has stopped running.
#[derive(PartialEq)]
pub enum Pause {
    Idle,
    Request,
    Crash,
}

fn at(wall: Time) -> Now {
    static INSTANT: LazyLock<Instant> = LazyLock::new(Instant::now);
    let instant = *INSTANT;
    Now { wall, instant }
}

impl Relay {
    pub fn start(policy: &Policy, reader: &Arc<Reader>, now: Time) -> Self {
        let setup = Setup {
            settings: Settings {
                policy: policy.clone(),
                concurrency: 1024,
                rate: None,
                prefetch: None,
                journal_for: None,
                lease: Duration::from_secs(10),
                placeholders: Default::default(),
                skip_existing: Default::default(),
            },
            name: "shop".to_owned(),
            reader: reader.clone(),
            timeout: Duration::from_secs(30),
            has_redis: false,
            looked_up: Default::default(),
            route_of: Box::new(|_, op| op as usize),
            limits: Limits::default(),
            seed: now.unsigned_abs(),
        };
        let mut pipeline = Pipeline::new(setup, at(now));
        pipeline.handle(Input::Connected);
        pipeline.handle(Input::Lease(Some(0)));
        Self {
            pipeline,
            requests: Vec::new(),
            unacked: false,
        }
    }

    pub fn deliver(&mut self, change: Change) {
        self.unacked = true;
        self.pipeline.handle(Input::Delivered(Delivery {
            tag: Tag {
                epoch: 0,
                number: 1,
            },
            redelivered: false,
            returns: 0,
            received: at(0).instant,
            changes: Few::from_iter([change]),
            weight: 0,
        }));
    }

    pub fn sweep(&mut self, tables: &Tables) {
        let awaited = tables
            .entries()
            .filter_map(|(_, entry)| entry.hold.awaits.clone());
        for parent in awaited.filter(|parent| tables.has(parent)) {
            self.pipeline.handle(Input::Swept(Finding::Present(parent)));
        }
    }

    pub fn answer(&mut self, request: u64, answer: Answer, now: Time) {
        self.pipeline.set_time(at(now));
        self.pipeline.handle(Input::Answered(Answered {
            request,
            existing: Vec::new(),
            answer,
            listening: false,
        }));
    }

    /// No id that it has given is later.
    pub fn time(&self) -> Time {
        self.pipeline.last_id()
    }

    /// It may crash in place of a read, while it has no request that is not recorded.
    pub fn run(&mut self, tables: &mut Tables, outcomes: &mut Vec<(Outcome, Reason)>) -> Pause {
        for _ in 0..100_000 {
            let (mut inputs, mut only_reads) = (Vec::new(), true);
            for output in self.pipeline.poll() {
                match output {
                    Output::Load(query) => {
                        let found = tables.read(&query);
                        inputs.push(Input::Loaded(query, Ok(found)));
                    }
                    Output::Commit(Commit { writes, .. }) => {
                        let held = writes.iter().map(|it| tables.commit(it.clone())).collect();
                        inputs.push(Input::Committed(writes, Ok(held)));
                        only_reads = false;
                    }
                    Output::Send(request) => self.requests.push(request),
                    Output::Settle(settled) => self.unacked &= settled.acks.is_empty(),
                    Output::Report(Report::Committed { write, .. }) => {
                        outcomes.extend(write.outcomes)
                    }
                    _ => {}
                }
            }
            match (inputs.is_empty(), self.requests.is_empty()) {
                (true, true) => return Pause::Idle,
                (true, false) => return Pause::Request,
                (false, true) if only_reads && tables.crashes() => return Pause::Crash,
                _ => inputs.into_iter().for_each(|it| self.pipeline.handle(it)),
            }
        }
        panic!("the pipeline never comes to rest");
    }
}
