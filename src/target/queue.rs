//! `--to-queue`: a consumer that speaks only AMQP.

use std::fmt::Debug;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{Request, headers};
use crate::message::{Envelope, Value};
use crate::rules::Answer;

const PREFIX: &[u8] = b"kinrelay-";

pub trait Queue: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// Messages arrive in the order in which these futures are first polled.
    fn publish(&self, envelope: Envelope) -> BoxFuture<'_, Answer>;

    fn reachable(&self) -> BoxFuture<'_, Result<(), String>>;

    fn close(&self) -> BoxFuture<'_, ()>;
}

/// The copy is routed by the queue's name, and may be a row or a placeholder that no producer
/// sent, so added headers say where it came from and what it is.
pub(super) fn envelope(request: &Request) -> Envelope {
    let message = &request.first().message;
    let mut envelope = match request.together() {
        Some(body) => Envelope {
            body,
            ..message.envelope().clone()
        },
        None => message.standalone(),
    };
    let route = [
        ("kinrelay-exchange", envelope.exchange.clone()),
        ("kinrelay-routing-key", envelope.routing_key.clone()),
    ];
    let route = route.map(|(name, value)| (Bytes::from(name), value));
    let change = headers::describe(request).map(|(name, value)| {
        let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        (bytes(name.as_str()), bytes(value))
    });
    let added = route.into_iter().chain(change);
    let headers = &mut envelope.headers;
    headers.retain(|(name, _)| !name.starts_with(PREFIX));
    headers.extend(added.map(|(name, value)| (name, Value::Text(value))));
    envelope
}
