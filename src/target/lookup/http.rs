//! `--exists`: a GET.

use std::sync::Arc;

use bytes::Bytes;
use http::HeaderValue;
use http::header::ACCEPT;
use tokio::time::Instant;

use crate::message::{Condition, Key, Piece};
use crate::target::client::Silence;
use crate::target::holes::Name;
use crate::target::{Client, Endpoint, ExtraHeader, Path};

#[derive(Debug, Clone)]
pub struct HttpLookup {
    client: Arc<Client>,
    path: Arc<Path>,
    headers: Arc<[ExtraHeader]>,
    /// Without any, every 2xx is a yes.
    pub conditions: Vec<Condition>,
}

impl HttpLookup {
    pub fn new(
        endpoint: Endpoint,
        path: Path,
        headers: Arc<[ExtraHeader]>,
    ) -> Result<Self, String> {
        let known = |hole: &Piece<Name>| matches!(hole, Piece::Named(Name::Id | Name::Kind));
        if !path.holes().all(known) || !path.holes().any(|it| *it == Piece::Named(Name::Id)) {
            return Err("the URL needs {id}, and can hold nothing else but {kind}".to_owned());
        }
        Ok(Self {
            client: Arc::new(Client::new(endpoint)),
            path: Arc::new(path),
            headers,
            conditions: Vec::new(),
        })
    }

    pub(super) async fn exists(&self, key: &Key, deadline: Instant) -> Result<bool, String> {
        let whole = !self.conditions.is_empty();
        let response = self.client.exchange(self.request(key)?, whole, deadline);
        let response = match response.await {
            Ok(response) => response,
            Err(
                Silence::Unsent(cause) | Silence::Unanswered(cause) | Silence::TimedOut(cause, _),
            ) => return Err(cause),
        };
        match (response.is_success(), response.cut_short) {
            (true, _) if !whole => Ok(true),
            (true, None) => response.meets(&self.conditions),
            (true, Some(cause)) => Err(cause.to_owned()),
            (false, _) if response.is_not_found() => Ok(false),
            (false, _) => Err(format!("the service answered {}", response.status)),
        }
    }

    fn request(&self, key: &Key) -> Result<http::Request<Bytes>, String> {
        let mut headers = self.client.headers(1 + self.headers.len());
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, */*"));
        for header in self.headers.iter() {
            if let Some(value) = header.common_value()? {
                headers.insert(&header.name, value);
            }
        }
        let mut request = http::Request::new(Bytes::new());
        *request.headers_mut() = headers;
        *request.uri_mut() = self.path.render(|hole| match hole {
            Piece::Named(Name::Kind) => Ok(key.kind().into()),
            _ => Ok(key.id().into()),
        })?;
        Ok(request)
    }
}
