//! A connection that does one batch at a time.

use std::task::{Context, Poll};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

/// `C` is the connection, and `R` what comes of a batch.
pub(super) struct Worker<C, R> {
    idle: Option<C>,
    busy: Option<LocalBoxFuture<'static, (C, R)>>,
}

impl<C: 'static, R: 'static> Worker<C, R> {
    pub fn new(connection: C) -> Self {
        Self {
            idle: Some(connection),
            busy: None,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.idle.is_some()
    }

    pub fn start(&mut self, work: impl AsyncFnOnce(&mut C) -> R + 'static) {
        let mut connection = self.idle.take().expect("one batch is out at a time");
        self.busy = Some(Box::pin(async move {
            let result = work(&mut connection).await;
            (connection, result)
        }));
    }

    pub fn poll(&mut self, cx: &mut Context<'_>) -> Option<R> {
        let Poll::Ready((connection, result)) = self.busy.as_mut()?.poll_unpin(cx) else {
            return None;
        };
        (self.idle, self.busy) = (Some(connection), None);
        Some(result)
    }

    pub fn into_idle(self) -> Option<C> {
        self.idle
    }
}
