//! Reading the broker's socket and making changes of its deliveries, on a thread of their own.
//! Neither needs anything of the pipeline, which they would otherwise hold up.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;

use futures_util::{Stream, StreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::broker::{self, Event, Intake};
use crate::message::Reader;
use crate::pipeline::Delivery;

/// No delivery is read while the changes in hand weigh this much.
const MAX_WEIGHT: u64 = 4096;
/// A change weighs one, and one more for each of these. It is weighed after it is inflated.
const BYTES_IN_WEIGHT: usize = 16 << 10;

type News = Event<Delivery>;

pub(super) struct Reception {
    pub intake: Intake,
    /// Bounded by the weight, and by the prefetch.
    news: mpsc::UnboundedReceiver<News>,
    /// The weight of what has been settled. Bounded by what has come through `news`.
    freed: mpsc::UnboundedSender<u64>,
    _thread: DropGuard,
}

impl Reception {
    pub fn start(broker: broker::Settings, reader: Arc<Reader>) -> io::Result<Self> {
        // The thread comes first, as a runtime may not be dropped here.
        let (stop, (hand_over, handed)) = (CancellationToken::new(), oneshot::channel::<Runtime>());
        let stopped = stop.clone().cancelled_owned();
        let run = move || handed.blocking_recv().map(|it| it.block_on(stopped));
        thread::Builder::new()
            .name("reception".to_owned())
            .spawn(run)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let within = runtime.handle().clone();
        _ = hand_over.send(runtime);

        let _entered = within.enter();
        let (sender, news) = mpsc::unbounded_channel();
        let (freed, room) = mpsc::unbounded_channel();
        let intake = Intake::start(broker);
        tokio::spawn(receive(intake.events(), reader, sender, room));
        Ok(Self {
            intake,
            news,
            freed,
            _thread: stop.drop_guard(),
        })
    }

    /// The next that has come, if any.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Option<News> {
        match self.news.poll_recv(cx) {
            Poll::Ready(news) => Some(news.expect("the reception has panicked")),
            Poll::Pending => None,
        }
    }

    pub fn free(&self, weight: u64) {
        if weight > 0 {
            _ = self.freed.send(weight);
        }
    }
}

/// Ends with the pipeline.
async fn receive(
    mut events: impl Stream<Item = Event> + Unpin,
    reader: Arc<Reader>,
    pipeline: mpsc::UnboundedSender<News>,
    mut room: mpsc::UnboundedReceiver<u64>,
) -> Option<()> {
    let mut weight = 0;
    loop {
        let event = tokio::select! {
            biased;
            freed = room.recv() => {
                weight -= freed?;
                continue;
            }
            event = events.next(), if weight < MAX_WEIGHT => event?,
        };
        let news = match event {
            Event::Delivery(delivery) => {
                let received = read(delivery, &reader);
                weight += received.changes.len() as u64 + received.weight;
                News::Delivery(received)
            }
            Event::Lost { epoch } => News::Lost { epoch },
            Event::Obstacle(obstacle) => News::Obstacle(obstacle),
        };
        pipeline.send(news).ok()?;
    }
}

fn read(delivery: broker::Delivery, reader: &Reader) -> Delivery {
    let changes = reader.read(delivery.envelope);
    // The size of each counts the envelope, which they share.
    let payloads = changes.iter().skip(1).map(|it| it.message.payload().len());
    let bytes = changes.first().map_or(0, |it| it.message.size()) + payloads.sum::<usize>();
    Delivery {
        tag: delivery.tag,
        redelivered: delivery.redelivered,
        returns: delivery.returns,
        received: delivery.received,
        weight: (bytes / BYTES_IN_WEIGHT) as u64,
        changes: changes.into(),
    }
}
