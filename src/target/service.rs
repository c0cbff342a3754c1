//! Changes to HTTP requests, and their responses to answers.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use foldhash::HashSet;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Method, Uri};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::holes::{self, Name};
use super::{
    Client, ExtraHeader, Overdue, Preview, Request, Route, Routes, Unfound, cloudevents, headers,
};
use crate::message::{Digest, Op, Origin, Piece, tuple};
use crate::rules::{Answer, Criteria, Reply, Response};

/// URLs with holes could be without number.
const MAX_PROVEN: usize = 1024;

#[derive(Debug)]
pub struct Service {
    pub client: Client,
    pub timeout: Duration,
    pub routes: Routes,
    pub headers: Arc<[ExtraHeader]>,
    pub content_type: Option<HeaderValue>,
    pub cloudevents: bool,
    pub criteria: Criteria,
    pub proven: Proven,
    pub unfound: Unfound,
}

/// The URLs for deletes that do not name an id and have answered 2xx. At any other, a 404 may
/// mean that the URL is wrong.
#[derive(Default)]
pub struct Proven(Mutex<HashSet<(Method, Uri)>>);

/// A response, and whether a 404 would have completed the request.
type Exchange = Result<(Response, bool), (Answer, Option<Overdue>)>;

impl Service {
    pub(super) async fn send(&self, mut request: Request) -> (Answer, Option<Overdue>) {
        let deadline = Instant::now() + self.timeout;
        let first_op = request.op;
        let mut exchange = self.exchange(&request, deadline).await;
        if let Ok((response, _)) = &exchange
            && let Some(op) = self.fallback(&request, response.status)
        {
            // The entity is there, and an update would overwrite it with an id alone.
            if request.first().facts.origin == Origin::Placeholder {
                return (Answer::Accepted, None);
            }
            // Under the same key, a service that remembers keys would repeat its refusal.
            let derived = |key: Digest| Digest::of(&[&key.0, op.as_str().as_bytes()]);
            request.idempotency_key = request.idempotency_key.map(derived);
            request.op = op;
            match Box::pin(self.exchange(&request, deadline)).await {
                // Neither op fits, and the first refusal says why.
                Ok((second, _)) if self.fallback(&request, second.status).is_some() => {}
                second => exchange = second,
            }
        }
        let (response, absence_is_done) = match exchange {
            Ok(answered) => answered,
            Err(failure) => return failure,
        };
        let kind = request.first().key.kind();
        self.note_status(kind, request.op, response.status);
        // A 404 whose fallback has succeeded says nothing against its route.
        if first_op != request.op && response.status == 404 {
            self.note_status(kind, first_op, response.status);
        }
        // That 409 is about the first try, and so is no matter for the user's conditions.
        let criteria = match request.first_try_runs && response.status == 409 {
            true => &Criteria::default(),
            false => &self.criteria,
        };
        (criteria.judge(&response, absence_is_done), None)
    }

    fn note_status(&self, kind: &str, op: Op, status: u16) {
        if self.unfound.note(self.routes.number(kind, op), status) {
            let (method, op) = (&self.routes.of(kind, op).method, op.as_str());
            tracing::warn!(kind, op, %method, "this route has only ever answered 404; check --to and --route");
        }
    }

    pub(super) async fn reachable(&self) -> Result<(), String> {
        (self.headers.iter()).try_for_each(|header| header.common_value().map(drop))?;
        let deadline = Instant::now() + self.timeout;
        self.client.connect(deadline).await.map(drop)
    }

    pub(super) fn preview(&self, request: &Request) -> Result<Preview<'_>, String> {
        let mut unread = HeaderValue::from_static("");
        unread.set_sensitive(true);
        let route = self.routes.of(request.first().key.kind(), request.op);
        let files = self.headers.iter().filter(|it| it.is_file());
        let built = self.build(
            route,
            request,
            files.map(|it| (it, unread.clone())).collect(),
        )?;
        Ok(Preview::Http {
            url: self.client.endpoint.origin().to_owned() + &route.path.redact(built.uri()),
            request: Box::new(built),
        })
    }

    fn fallback(&self, request: &Request, status: u16) -> Option<Op> {
        let other = match (request.op, status) {
            (Op::Update, 404) => Op::Create,
            (Op::Create, 409) if !request.first_try_runs => Op::Update,
            _ => return None,
        };
        let route = |op| self.routes.number(request.first().key.kind(), op);
        (route(other) != route(request.op)).then_some(other)
    }

    async fn exchange(&self, request: &Request, deadline: Instant) -> Exchange {
        let kind = request.first().key.kind();
        let route = self.routes.of(kind, request.op);
        let files = self.read_files();
        let files = files.map_err(|cause| (Answer::Unreachable(Reply::cause(cause)), None))?;
        let built = self.build(route, request, files);
        let built = built.map_err(|cause| (Answer::Rejected(Reply::cause(cause)), None))?;

        // A 404 to several deletes does not say that every one of them is gone.
        let is_delete = request.op == Op::Delete && request.changes.len() == 1;
        let takes_deletes = std::ptr::eq(route, self.routes.of(kind, Op::Delete));
        let to_prove = (takes_deletes && !names_id(route, request))
            .then(|| (route.method.clone(), built.uri().clone()));

        let whole = self.criteria.read_body();
        let response = self.client.exchange(built, whole, deadline).await?;
        let is_right = to_prove.is_none_or(|url| self.proven.note(url, response.is_success()));
        Ok((response, is_delete && is_right))
    }

    fn read_files(&self) -> Result<Vec<(&ExtraHeader, HeaderValue)>, String> {
        let files = self.headers.iter().filter(|it| it.is_file());
        let values = files.map(|it| Ok(it.common_value()?.map(|value| (it, value))));
        values.filter_map(Result::transpose).collect()
    }

    /// An error is the message's fault.
    fn build(
        &self,
        route: &Route,
        request: &Request,
        files: Vec<(&ExtraHeader, HeaderValue)>,
    ) -> Result<http::Request<Bytes>, String> {
        let message = &request.first().message;
        let uri = route.path.render(|hole| holes::fill(hole, request));
        let uri = uri.map_err(|problem| format!("--route: {problem}"))?;
        let mut headers = self.client.headers(20);
        let mut body = Bytes::new();
        if route.method != Method::GET {
            body = request.together().unwrap_or_else(|| message.payload());
            // hyper leaves a length of 0 out, for which some servers refuse a POST.
            headers.insert(CONTENT_LENGTH, body.len().into());
            match &self.content_type {
                Some(given) => drop(headers.insert(CONTENT_TYPE, given.clone())),
                None => headers::add_content_type(&mut headers, message, &body),
            }
        }
        headers::add_standard(&mut headers, request);
        if self.cloudevents {
            cloudevents::add(&mut headers, request);
        }
        for header in self.headers.iter() {
            if let Some(value) = header.value_for(request)? {
                headers.insert(&header.name, value);
            }
        }
        for (header, value) in files {
            headers.insert(&header.name, value);
        }
        let url_length = uri.path_and_query().map_or(0, |it| it.as_str().len());
        headers::add_producers(&mut headers, message.envelope(), url_length);

        let mut built = http::Request::new(body);
        *built.method_mut() = route.method.clone();
        *built.uri_mut() = uri;
        *built.headers_mut() = headers;
        Ok(built)
    }
}

/// Whether its holes give the id, or each part of a tuple.
fn names_id(route: &Route, request: &Request) -> bool {
    if route.path.holes().any(|it| *it == Piece::Named(Name::Id)) {
        return true;
    }
    let has = |text: &str| {
        let mut selected = route
            .path
            .holes()
            .filter(|it| matches!(it, Piece::Selected(_) | Piece::Named(Name::Parent { .. })));
        selected.any(|hole| holes::fill(hole, request).is_ok_and(|value| value == text))
    };
    let id = request.first().key.id();
    has(id) || id.contains(',') && tuple::split(id).iter().all(|part| has(part))
}

impl Proven {
    /// Whether `url` has answered 2xx, now or before.
    fn note(&self, url: (Method, Uri), success: bool) -> bool {
        let mut urls = self.0.lock();
        if !success {
            return urls.contains(&url);
        }
        if urls.len() == MAX_PROVEN {
            urls.clear();
        }
        urls.insert(url);
        true
    }
}

impl std::fmt::Debug for Proven {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} URLs", self.0.lock().len())
    }
}
