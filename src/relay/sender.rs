//! What is asked of the service: requests, from their lookups to their answers, and probes.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use crate::message::Key;
use crate::observe::{Observer, Part};
use crate::pipeline::{Answered, Dispatch, Few, Input, Item, retry_wait};
use crate::rules::{Answer, Reply};
use crate::target::{Lookups, Overdue, Request, Target};

/// With what goes on listening, if the request has timed out.
pub(super) type Ended = (Answered, Option<LocalBoxFuture<'static, Input>>);

pub(super) struct Sender {
    pub target: Target,
    pub lookups: Arc<Lookups>,
    pub observer: Arc<Observer>,
}

impl Sender {
    pub async fn send(self: Rc<Self>, dispatch: Dispatch) -> Ended {
        let Dispatch {
            request,
            mut items,
            attempt,
            listen_for,
        } = dispatch;
        let listen_until = listen_for.map(|span| Instant::now() + span);
        let (existing, failure) = match items.iter().any(|item| item.look_first) {
            // Boxed, or every request's future would have room for a lookup too.
            true => Box::pin(take_existing(&mut items, &self.lookups)).await,
            false => (Vec::new(), None),
        };
        let (answer, overdue) = match failure.map(Reply::cause) {
            Some(reply) => {
                let retry_after = None;
                (Answer::Unwell { reply, retry_after }, None)
            }
            None if items.is_empty() => (Answer::Accepted, None),
            None => self.request(items, attempt).await,
        };
        let listener = overdue.zip(listen_until).map(|(overdue, until)| {
            let ended = move |answered| Input::ListeningEnded { request, answered };
            overdue.listen(until.into()).map(ended).boxed_local()
        });
        let answered = Answered {
            request,
            existing,
            answer,
            listening: listener.is_some(),
        };
        (answered, listener)
    }

    async fn request(&self, items: Vec<Item>, attempt: u32) -> (Answer, Option<Overdue>) {
        let keys = Few::from_iter(items.iter().filter_map(|it| it.idempotency_key));
        let mut request = Request {
            op: items[0].op,
            attempt,
            idempotency_key: Request::joint_key(&keys),
            traceparent: None,
            is_repair: items.iter().any(|it| it.is_repair),
            first_try_runs: items.iter().any(|it| it.first_try_runs),
            changes: items.into_iter().map(|it| it.change).collect(),
        };
        let spans = (self.observer.traces.as_ref()).map(|it| it.sending(&mut request));
        let started = Instant::now();
        let (answer, overdue) = self.target.send_and_keep(request).await;
        self.observer.request(started.elapsed());
        if let Some(spans) = spans {
            spans.end(&answer);
        }
        (answer, overdue)
    }

    pub async fn look_up(self: Rc<Self>, key: Key) -> Input {
        let answer = self.lookups.exists(&key).await;
        self.observer.lookup(&key, &answer);
        Input::LookedUp(key, answer)
    }

    /// Returns once the service takes connections.
    pub async fn probe(self: Rc<Self>, mut failures: u32) -> Input {
        loop {
            if failures > 0 {
                tokio::time::sleep(retry_wait(failures)).await;
            }
            let Err(cause) = self.target.reachable().await else {
                return Input::Connected;
            };
            let cause = format!("paused: {cause}");
            self.observer.obstacle(Part::Service, Some(cause));
            failures = failures.saturating_add(1);
        }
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
