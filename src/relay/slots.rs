//! Futures that run side by side, each in the memory of one that has ended.
//!
//! A request's future is too large for the allocator's fast path, and one starts for every message.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio_util::sync::ReusableBoxFuture;

type Boxed<T> = ReusableBoxFuture<'static, T>;

pub(super) struct Slots<T> {
    running: FuturesUnordered<Slot<T>>,
    /// No more than once ran together.
    spare: Vec<Boxed<T>>,
}

/// Gives its box back with its output.
struct Slot<T>(Option<Boxed<T>>);

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self {
            running: FuturesUnordered::new(),
            spare: Vec::new(),
        }
    }
}

impl<T> Slots<T> {
    pub fn len(&self) -> usize {
        self.running.len()
    }

    pub fn start(&mut self, work: impl Future<Output = T> + Send + 'static) {
        let boxed = match self.spare.pop() {
            Some(mut spare) => {
                spare.set(work);
                spare
            }
            None => Boxed::new(work),
        };
        self.running.push(Slot(Some(boxed)));
    }

    /// The output of one that has ended.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Option<T> {
        let Poll::Ready(Some((output, boxed))) = self.running.poll_next_unpin(cx) else {
            return None;
        };
        self.spare.extend(boxed);
        Some(output)
    }
}

impl<T> Future for Slot<T> {
    type Output = (T, Option<Boxed<T>>);

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(boxed) = &mut self.0 else {
            return Poll::Pending;
        };
        Poll::Ready((ready!(boxed.poll(cx)), self.0.take()))
    }
}
