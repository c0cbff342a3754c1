//! The way to an OpenTelemetry collector, by the client that also reaches the service.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use opentelemetry_http::{HttpClient, HttpError};
use tokio::time::{Instant, timeout};

use crate::target::{Client, Endpoint, Silence};

#[derive(Debug)]
pub struct Collector {
    endpoint: Endpoint,
    path: String,
    timeout: Duration,
    failing: AtomicBool,
}

impl Collector {
    pub fn new(endpoint: Endpoint, path: String, timeout: Duration) -> Self {
        Self {
            endpoint,
            path,
            timeout,
            failing: AtomicBool::new(false),
        }
    }

    /// Without the user and password.
    pub fn url(&self) -> String {
        format!("{}{}", self.endpoint.origin(), self.path)
    }

    /// Gives the status. It blocks, as it runs on the SDK's thread, which has no runtime.
    fn post(&self, mut request: Request<Bytes>) -> Result<u16, HttpError> {
        *request.uri_mut() = self.path.parse()?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let answer = runtime.block_on(async {
            let client = Client::new(self.endpoint.clone());
            request.headers_mut().extend(client.headers(0));
            // The client's own deadline speaks of --timeout, which is not this one.
            let exchange = client.exchange(request, false, Instant::now() + 2 * self.timeout);
            timeout(self.timeout, exchange).await
        });
        runtime.shutdown_background();
        match answer {
            Ok(Ok(response)) => Ok(response.status),
            Ok(Err(
                Silence::Unsent(cause) | Silence::Unanswered(cause) | Silence::TimedOut(cause, _),
            )) => Err(cause.into()),
            Err(_) => Err(format!("no answer from {} in time", self.endpoint).into()),
        }
    }
}

#[async_trait::async_trait]
impl HttpClient for Collector {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let status = self.post(request);
        let failure = match &status {
            Ok(200..300) => None,
            Ok(status) => Some(format!("{} answers {status}", self.endpoint)),
            Err(cause) => Some(cause.to_string()),
        };
        let was_failing = self.failing.swap(failure.is_some(), Ordering::Relaxed);
        match (failure, was_failing) {
            (Some(cause), false) => tracing::warn!("spans cannot be exported: {cause}"),
            (None, true) => tracing::info!("spans are exported again"),
            _ => {}
        }
        Ok(Response::builder().status(status?).body(Bytes::new())?)
    }
}
