//! What the service does with a request.

use std::time::Duration;

use bytes::Bytes;
use http::Response;
use http_body_util::Full;
use tokio_util::sync::CancellationToken;

/// Holds replies back until the test opens it.
#[derive(Clone, Default)]
pub struct Gate(CancellationToken);

impl Gate {
    pub fn open(&self) {
        self.0.cancel();
    }
}

#[derive(Clone, Default)]
pub struct Reply {
    status: Option<u16>,
    headers: Vec<(String, String)>,
    body: Bytes,
    delay: Duration,
    gate: Option<Gate>,
}

impl Reply {
    pub fn ok() -> Self {
        Self::status(200)
    }

    pub fn status(status: u16) -> Self {
        Self {
            status: Some(status),
            ..Self::default()
        }
    }

    /// Closes the connection without an answer.
    pub fn reset() -> Self {
        Self::default()
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self::reset().behind(&Gate::default())
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self {
            body: body.into(),
            ..self
        }
    }

    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    pub fn behind(self, gate: &Gate) -> Self {
        Self {
            gate: Some(gate.clone()),
            ..self
        }
    }

    pub(super) async fn response(self) -> Option<Response<Full<Bytes>>> {
        if let Some(gate) = self.gate {
            gate.0.cancelled().await;
        }
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
        }
        let mut response = Response::builder().status(self.status?);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        Some(response.body(Full::new(self.body)).unwrap())
    }
}
