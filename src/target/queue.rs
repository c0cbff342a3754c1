//! `--to-queue`: a consumer that speaks only AMQP.

use std::fmt::Debug;

use bytes::Bytes;
use futures_util::future::BoxFuture;

use super::{Request, headers};
use crate::message::{Change, Envelope, Origin, Value};
use crate::rules::Answer;

const PREFIX: &[u8] = b"kinrelay-";

pub trait Queue: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// Messages arrive in the order in which these futures are first polled.
    fn publish(&self, envelope: Envelope) -> BoxFuture<'_, Answer>;

    fn reachable(&self) -> BoxFuture<'_, Result<(), String>>;

    fn close(&self) -> BoxFuture<'_, ()>;
}

impl Request {
    /// The copy for `queue`. It comes through another exchange, and may be a row or a placeholder
    /// that no producer sent, so added headers say where it came from and what it is.
    pub fn copy_for(&self, queue: &str) -> Envelope {
        let Change { facts, message, .. } = self.first();
        let mut envelope = match self.together() {
            Some(body) => Envelope {
                body,
                ..message.envelope().clone()
            },
            None => message.standalone(),
        };
        let bytes = |text: &str| Bytes::copy_from_slice(text.as_bytes());
        let route = [
            ("kinrelay-exchange".into(), envelope.exchange.clone()),
            ("kinrelay-routing-key".into(), envelope.routing_key.clone()),
        ];
        let change = headers::describe(self).map(|(name, it)| (bytes(name.as_str()), bytes(it)));
        let added = route.into_iter().chain(change);
        let headers = &mut envelope.headers;
        headers.retain(|(name, _)| !name.starts_with(PREFIX));
        headers.extend(added.map(|(name, value)| (name, Value::Text(value))));
        // Under its master's key, the delete of line 8 would be taken for that of order 8.
        if matches!(facts.origin, Origin::Listed { .. } | Origin::Placeholder) {
            envelope.routing_key = bytes(queue);
        }
        envelope
    }
}
