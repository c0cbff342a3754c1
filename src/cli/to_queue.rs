//! The broker's publisher as the target of `--to-queue`, as the adapters know nothing of one another.

use futures_util::future::BoxFuture;

use crate::broker::Publisher;
use crate::message::Envelope;
use crate::rules::Answer;
use crate::target::Queue;

impl Queue for Publisher {
    fn name(&self) -> &str {
        self.queue()
    }

    fn publish(&self, envelope: Envelope) -> BoxFuture<'_, Answer> {
        Box::pin(async move { Publisher::publish(self, &envelope).await })
    }

    fn reachable(&self) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(Publisher::reachable(self))
    }

    fn close(&self) -> BoxFuture<'_, ()> {
        Box::pin(Publisher::close(self))
    }
}
