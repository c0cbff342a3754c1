//! The read-only page of `--console`. It has no script, and loads nothing from elsewhere.
//!
//! - `/`: what is held and why, and the answer to a search.
//! - `/flow`: the chart, in a frame that reloads itself.
//! - `/style.css`
//!
//! It has a thread and a connection of its own, and runs one query at a time.

mod chart;
mod flow;
mod held;
mod page;
mod search;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONTENT_SECURITY_POLICY, HOST, REFERRER_POLICY};
use http::uri::Authority;
use http::{HeaderValue, StatusCode, request};
use maud::Markup;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

use super::Observer;
use super::listener::{Listener, Page, Serving, text, typed};
use super::read_only::ReadOnlyStore;
use super::report::{self, Status, Why};
use crate::clock::now;
use crate::message::Key;
use crate::store::{self, StoreError};
use flow::Flow;

const POLICY: &str = "default-src 'none'; style-src 'self'; frame-src 'self'; \
    form-action 'self'; frame-ancestors 'self'; base-uri 'none'";

/// A status is shown again for this multiple of the time that it took, within these bounds.
const KEPT: u32 = 20;
const KEPT_FOR: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(120));

struct Console {
    observer: Arc<Observer>,
    name: String,
    kinds: Vec<String>,
    flow: Flow,
    queries: Mutex<Queries>,
}

struct Queries {
    read_only: ReadOnlyStore,
    /// And until when it will do.
    status: Option<(Status, Instant)>,
}

pub fn serve_console(
    listener: Listener,
    observer: Arc<Observer>,
    settings: store::Settings,
    kinds: &[&str],
) -> Serving {
    tracing::info!(address = %listener.address, "serving the console");
    if !listener.address.ip().is_loopback() {
        tracing::warn!("the console has no login, and is not on loopback");
    }
    let console = Arc::new(Console {
        name: settings.name.clone(),
        kinds: kinds.iter().map(|&kind| kind.to_owned()).collect(),
        flow: Flow::new(&observer),
        queries: Mutex::new(Queries {
            read_only: ReadOnlyStore::new(settings, observer.clone()),
            status: None,
        }),
        observer,
    });
    let stop = CancellationToken::new();
    let stopped = stop.clone();
    let task = tokio::task::spawn_blocking(move || {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        match builder.enable_all().build() {
            Ok(runtime) => {
                runtime.block_on(console.serve(listener, &stopped));
                runtime.shutdown_background();
            }
            Err(error) => tracing::error!("cannot serve the console: {error}"),
        }
    });
    Serving { stop, task }
}

impl Console {
    async fn serve(self: Arc<Self>, listener: Listener, stop: &CancellationToken) {
        let console = self.clone();
        tokio::select! {
            () = listener.serve(stop, move |request| console.clone().answer(request)) => {}
            () = self.flow.record(&self.observer) => {}
        }
        self.queries.lock().await.read_only.close().await;
    }

    async fn answer(self: Arc<Self>, request: request::Parts) -> Page {
        let html = |page: Markup| typed("text/html; charset=utf-8", page.into_string());
        let mut page = match request.uri.path() {
            _ if !request.headers.get(HOST).is_some_and(is_direct) => text(
                StatusCode::MISDIRECTED_REQUEST,
                "open the console by localhost or by an IP address",
            ),
            "/" => html(self.home(request.uri.query().unwrap_or_default()).await),
            "/flow" => html(chart::page(&self.flow.steps(), &self.observer.missing())),
            "/style.css" => typed("text/css", include_str!("style.css").to_owned()),
            _ => text(StatusCode::NOT_FOUND, "the console is at /"),
        };
        let headers = page.headers_mut();
        headers.insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
        headers.insert(REFERRER_POLICY, HeaderValue::from_static("no-referrer"));
        page
    }

    async fn home(&self, query: &str) -> Markup {
        let sought = search::sought(query);
        let mut queries = self.queries.lock().await;
        let answer = match &sought {
            Some(key) => Some(search::answer(queries.why(key).await)),
            None => None,
        };
        let held = held::sections(queries.status().await, now());
        let form = search::form(&self.kinds, sought.as_ref());
        page::home(&self.name, form, answer, held)
    }
}

impl Queries {
    async fn why(&mut self, key: &Key) -> Result<Why, StoreError> {
        report::why(self.read_only.store().await?, key).await
    }

    async fn status(&mut self) -> Result<&Status, StoreError> {
        let started = Instant::now();
        let status = match self.status.take().filter(|(_, until)| started < *until) {
            Some(kept) => kept,
            None => {
                let status = report::status(self.read_only.store().await?, now()).await?;
                let kept = (started.elapsed() * KEPT).clamp(KEPT_FOR.0, KEPT_FOR.1);
                (status, Instant::now() + kept)
            }
        };
        Ok(&self.status.insert(status).0)
    }
}

/// Another site can point a name of its own at this address, and so read the page as its own.
/// It cannot do that with `localhost` or an address.
fn is_direct(host: &HeaderValue) -> bool {
    Authority::try_from(host.as_bytes()).is_ok_and(|authority| {
        let host = authority.host();
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_hosts_that_cannot_be_rebound_are_served() {
        let direct = |host| is_direct(&HeaderValue::from_static(host));
        for host in ["localhost", "LocalHost:8081", "10.1.2.3:80", "[::1]:8081"] {
            assert!(direct(host), "{host}");
        }
        for host in ["", "example.com", "localhost.example", "127.0.0.1.example"] {
            assert!(!direct(host), "{host}");
        }
    }
}
