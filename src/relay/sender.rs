//! One request, from its lookups to its answer.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;

use super::stage::retry_wait;
use crate::message::{Change, Digest, Key, Op};
use crate::observe::{Observer, Part};
use crate::rules::{Answer, Reply};
use crate::target::{Lookups, Request, Target};

/// Only a batch has more than one.
pub(super) type Few<T> = SmallVec<[T; 1]>;

pub(super) struct Item {
    pub change: Change,
    pub op: Op,
    pub idempotency_key: Option<Digest>,
    pub look_first: bool,
}

pub(super) struct Ended {
    /// Those that the service turned out to have.
    pub existing: Vec<Key>,
    pub sent: Few<Key>,
    pub answer: Answer,
}

/// What a request needs while it runs.
pub(super) struct Courier {
    pub target: Target,
    pub lookups: Arc<Lookups>,
    pub observer: Arc<Observer>,
}

pub(super) async fn deliver(mut items: Vec<Item>, attempt: u32, courier: Rc<Courier>) -> Ended {
    let (existing, failure) = match items.iter().any(|item| item.look_first) {
        // Boxed, or every request's future would have room for a lookup too.
        true => Box::pin(take_existing(&mut items, &courier.lookups)).await,
        false => (Vec::new(), None),
    };
    let sent = items.iter().map(|it| it.change.key.clone()).collect();
    let answer = match (failure, items.first()) {
        (Some(failure), _) => Answer::Unwell {
            reply: Reply::cause(failure),
            retry_after: None,
        },
        (None, None) => Answer::Accepted,
        (None, Some(&Item { op, .. })) => {
            let keys = Few::from_iter(items.iter().filter_map(|it| it.idempotency_key));
            let mut request = Request {
                changes: items.into_iter().map(|it| it.change).collect(),
                op,
                attempt,
                idempotency_key: Request::joint_key(&keys),
                traceparent: None,
            };
            let observer = &courier.observer;
            let spans = observer.traces.as_ref().map(|it| it.sending(&mut request));
            let started = Instant::now();
            let answer = courier.target.send(request).await;
            observer.request(started.elapsed());
            if let Some(spans) = spans {
                spans.end(&answer);
            }
            answer
        }
    };
    Ended {
        existing,
        sent,
        answer,
    }
}

/// Takes out the items that the service turns out to have. The first lookup that fails is the last.
async fn take_existing(items: &mut Vec<Item>, lookups: &Lookups) -> (Vec<Key>, Option<String>) {
    let (mut existing, mut failure) = (Vec::new(), None);
    for item in std::mem::take(items) {
        let found = match item.look_first && failure.is_none() {
            true => lookups.exists(&item.change.key).await,
            false => Ok(false),
        };
        match found {
            Ok(true) => existing.push(item.change.key),
            _ => items.push(item),
        }
        failure = failure.or(found.err());
    }
    (existing, failure)
}

/// Returns once the service takes connections.
pub(super) async fn knock(courier: Rc<Courier>, mut failures: u32) {
    loop {
        if failures > 0 {
            tokio::time::sleep(retry_wait(failures)).await;
        }
        let Err(cause) = courier.target.reachable().await else {
            return;
        };
        let cause = format!("paused: {cause}");
        courier.observer.obstacle(Part::Service, Some(cause));
        failures = failures.saturating_add(1);
    }
}
