//! Reading the broker's socket and making changes of its deliveries, on a thread of their own.
//! Neither needs anything of the pipeline, which they would otherwise hold up.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::thread;
use std::time::Instant;

use futures_util::{Stream, StreamExt};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot, watch};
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
    pub changes: Vec<Change>,
    /// Their weight beyond one each. It is [freed](Reception::free) with the last of them.
    pub bulk: u64,
}

pub(super) struct Reception {
    pub intake: Intake,
    /// Bounded by the weight, and by the prefetch.
    news: mpsc::UnboundedReceiver<News>,
    freed: watch::Sender<u64>,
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
        let ((sender, news), (freed, room)) = (mpsc::unbounded_channel(), watch::channel(0));
        let intake = Intake::start(broker);
        tokio::spawn(receive(intake.events(), reader, sender, room));
        Ok(Self {
            intake,
            news,
            freed,
            _thread: stop.drop_guard(),
        })
    }

    /// All the news that there is, which is taken at once.
    pub fn poll(&mut self, cx: &mut Context<'_>, news: &mut Vec<News>) {
        while let Poll::Ready(count) = self.news.poll_recv_many(cx, news, usize::MAX) {
            assert!(count > 0, "the reception has panicked");
        }
    }

    /// Makes room for as much as has been settled.
    pub fn free(&self, weight: u64) {
        if weight > 0 {
            self.freed.send_modify(|freed| *freed += weight);
        }
    }
}

/// Ends with the pipeline.
async fn receive(
    mut events: impl Stream<Item = Event> + Unpin,
    reader: Arc<Reader>,
    pipeline: mpsc::UnboundedSender<News>,
    mut room: watch::Receiver<u64>,
) -> Option<()> {
    let (mut made, mut freed) = (0, 0);
    loop {
        if made - freed >= MAX_WEIGHT {
            freed = *room
                .wait_for(|freed| made - freed < MAX_WEIGHT)
                .await
                .ok()?;
        }
        let news = match events.next().await? {
            Event::Delivery(delivery) => {
                let received = read(delivery, &reader);
                made += received.changes.len() as u64 + received.bulk;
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
        bulk: (bytes / BYTES_IN_WEIGHT) as u64,
        changes,
    }
}
