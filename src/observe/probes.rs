//! The pages of `--listen`. None changes state or shows anything of a message.
//!
//! - `/healthz`: 200. It runs on the pipeline's thread, so it fails only if that is stuck.
//! - `/readyz`: 200, or 503 and what is missing.
//! - `/metrics`: for Prometheus.
//! - `/drained`: answers once a drain has ended.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::census::Census;
use super::listener::{Listener, Page, Serving, text, typed};
use super::read_only::ReadOnlyStore;
use super::{Life, Observer};
use crate::clock::now;
use crate::store;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A pod's hooks start together, so `/drained` may be asked before the drain begins. But the
/// service's hook also runs when it alone is restarted, and then no drain is coming.
const DRAIN_BEGINS_WITHIN: Duration = Duration::from_secs(10);

pub fn serve_probes(
    listener: Listener,
    observer: Arc<Observer>,
    settings: store::Settings,
) -> Serving {
    tracing::info!(address = %listener.address, "serving probes and metrics");
    let (stop, census) = (CancellationToken::new(), Arc::new(Census::new()));
    let page = {
        let shared = (observer.clone(), census.clone());
        move |request: http::request::Parts| {
            let (observer, census) = shared.clone();
            async move { page(request.uri.path(), &observer, &census).await }
        }
    };
    let stopped = stop.clone();
    let task = tokio::spawn(async move {
        let mut read_only = ReadOnlyStore::new(settings, observer);
        tokio::select! {
            () = listener.serve(&stopped, page) => {}
            () = census.keep(&mut read_only) => {}
        }
        read_only.close().await;
    });
    Serving { stop, task }
}

async fn page(path: &str, observer: &Observer, census: &Census) -> Page {
    match path {
        "/healthz" => text(StatusCode::OK, "alive"),
        "/readyz" => match observer.missing().join("\n").as_str() {
            "" => text(StatusCode::OK, "ready"),
            missing => text(StatusCode::SERVICE_UNAVAILABLE, missing),
        },
        "/metrics" => {
            let held = census.count().await;
            let (health, life) = (observer.health(), observer.life());
            let page = observer.metrics.page(&health, life, held.as_ref(), now());
            typed(OPEN_METRICS, page)
        }
        "/drained" => {
            let begun = timeout(DRAIN_BEGINS_WITHIN, observer.reaches(Life::Draining));
            if begun.await.is_err() {
                return text(StatusCode::CONFLICT, "not draining");
            }
            observer.reaches(Life::Drained).await;
            text(StatusCode::OK, "drained")
        }
        _ => text(
            StatusCode::NOT_FOUND,
            "there are /healthz, /readyz, /metrics and /drained",
        ),
    }
}
