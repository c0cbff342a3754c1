//! Reading the broker's socket and making changes of its deliveries, on a thread of their own.
//! Neither needs anything of the pipeline, which they would otherwise hold up.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::Instant;

use futures_util::{Stream, StreamExt};
use smallvec::SmallVec;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::broker::{self, Delivery, Event, Intake, Tag};
use crate::message::{Change, Reader};

/// No delivery is read while the changes in hand weigh this much.
const MAX_WEIGHT: u64 = 4096;
/// A change weighs one, and one more for each of these. It is weighed after it is inflated.
const BYTES_IN_WEIGHT: usize = 16 << 10;

pub(super) type News = Event<Received>;

pub(super) struct Received {
    pub tag: Tag,
    pub redelivered: bool,
    pub returns: u32,
    pub at: Instant,
    pub changes: SmallVec<[Change; 1]>,
    pub bulk: Bulk,
}

/// What a delivery takes up until the last of its changes is settled.
pub(super) struct Bulk {
    /// Beyond one for each change.
    weight: u64,
    /// A copy of the first change, and for most the only one. It outlives the pipeline's, so that
    /// the thread that allocated it frees it. Any other would contend for that thread's arena.
    _first: Option<Box<Change>>,
}

/// What has been settled, and makes room for more.
#[derive(Default)]
pub(super) struct Freed {
    pub changes: u64,
    pub deliveries: Vec<Bulk>,
}

pub(super) struct Reception {
    pub intake: Intake,
    /// Bounded by the weight, and by the prefetch.
    news: mpsc::UnboundedReceiver<News>,
    /// Bounded by what has come through `news`.
    freed: mpsc::UnboundedSender<Freed>,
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

    pub fn free(&self, freed: Freed) {
        if freed.changes > 0 {
            _ = self.freed.send(freed);
        }
    }
}

/// Ends with the pipeline.
async fn receive(
    mut events: impl Stream<Item = Event> + Unpin,
    reader: Arc<Reader>,
    pipeline: mpsc::UnboundedSender<News>,
    mut room: mpsc::UnboundedReceiver<Freed>,
) -> Option<()> {
    let mut weight = 0;
    loop {
        let event = tokio::select! {
            biased;
            freed = room.recv() => {
                let Freed { changes, deliveries } = freed?;
                weight -= changes + deliveries.iter().map(|it| it.weight).sum::<u64>();
                continue;
            }
            event = events.next(), if weight < MAX_WEIGHT => event?,
        };
        let news = match event {
            Event::Delivery(delivery) => {
                let received = read(delivery, &reader);
                weight += received.changes.len() as u64 + received.bulk.weight;
                News::Delivery(received)
            }
            Event::Lost { epoch } => News::Lost { epoch },
            Event::Obstacle(obstacle) => News::Obstacle(obstacle),
        };
        pipeline.send(news).ok()?;
    }
}

fn read(delivery: Delivery, reader: &Reader) -> Received {
    let changes = reader.read(delivery.envelope);
    // The size of each counts the envelope, which they share.
    let payloads = changes.iter().skip(1).map(|it| it.message.payload().len());
    let bytes = changes.first().map_or(0, |it| it.message.size()) + payloads.sum::<usize>();
    Received {
        tag: delivery.tag,
        redelivered: delivery.redelivered,
        returns: delivery.returns,
        at: delivery.received,
        bulk: Bulk {
            weight: (bytes / BYTES_IN_WEIGHT) as u64,
            _first: changes.first().cloned().map(Box::new),
        },
        changes: changes.into(),
    }
}
