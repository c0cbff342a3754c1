//! The cheapest service that can say what it was sent: it notes each request's marks and time.
//!
//! It reads HTTP by hand, as it shares the cores with what is measured.

use std::io::Result;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::options::BasicConsumeOptions;
use tempfile::TempDir;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, UnixListener};
use tokio::task::JoinSet;

use crate::streams::{MARK, Mark, Work};
use crate::support::Queue;

const LENGTH: &[u8] = b"content-length: ";
const ANSWER: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n";

#[derive(Default)]
pub struct Record {
    /// In order of arrival. A body without a mark is `None`.
    pub arrivals: Vec<(Option<Mark>, Instant)>,
    /// The sum of the times for which requests were held.
    pub held: Duration,
}

pub struct Service {
    /// The flags that lead here.
    pub flags: String,
    /// Its host and port.
    pub address: String,
    recorder: Recorder,
    _tasks: JoinSet<Result<()>>,
    _folder: TempDir,
    _queue: Option<Queue>,
}

#[derive(Clone)]
struct Recorder {
    record: Arc<Mutex<Record>>,
    delay: Duration,
    /// How many marks of a body count.
    marks: usize,
}

impl Service {
    pub async fn start(work: Work, delay: Duration) -> anyhow::Result<Self> {
        let marks = match work {
            Work::Batch { together: true } | Work::Batches { together: true } => usize::MAX,
            _ => 1,
        };
        let recorder = Recorder {
            record: Arc::default(),
            delay,
            marks,
        };
        let (mut tasks, folder, mut queue) = (JoinSet::new(), TempDir::new()?, None);
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?.to_string();
        let flags = match work {
            Work::UnixSocket => {
                let path = folder.path().join("socket");
                tasks.spawn(recorder.clone().listen_at(UnixListener::bind(&path)?));
                format!("--to http://localhost/ --unix-socket {}", path.display())
            }
            Work::ToQueue => {
                let queue = queue.insert(Queue::classic().await);
                let options = BasicConsumeOptions {
                    no_ack: true,
                    ..Default::default()
                };
                let channel = queue.channel().await;
                let consumer = channel
                    .basic_consume(queue.name().into(), "".into(), options, Default::default())
                    .await?;
                tasks.spawn(recorder.clone().consume(consumer));
                format!("--to-queue {}", queue.name())
            }
            Work::Lookups => {
                format!("--to http://{address}/ --exists product=http://{address}/products/{{id}}")
            }
            _ => format!("--to http://{address}/"),
        };
        tasks.spawn(recorder.clone().listen(listener));
        Ok(Self {
            flags,
            address,
            recorder,
            _tasks: tasks,
            _folder: folder,
            _queue: queue,
        })
    }

    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.recorder.lock()
    }
}

impl Recorder {
    fn lock(&self) -> MutexGuard<'_, Record> {
        self.record.lock().unwrap()
    }

    async fn listen(self, listener: TcpListener) -> Result<()> {
        let mut connections = JoinSet::new();
        loop {
            let (stream, _) = listener.accept().await?;
            stream.set_nodelay(true)?;
            connections.spawn(self.clone().serve(stream));
        }
    }

    async fn listen_at(self, listener: UnixListener) -> Result<()> {
        let mut connections = JoinSet::new();
        loop {
            connections.spawn(self.clone().serve(listener.accept().await?.0));
        }
    }

    async fn consume(self, mut consumer: lapin::Consumer) -> Result<()> {
        while let Some(Ok(delivery)) = consumer.next().await {
            self.note(&delivery.data);
        }
        Ok(())
    }

    async fn serve(self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let mut request = Vec::with_capacity(8192);
        while stream.read_buf(&mut request).await? > 0 {
            let Some(body) = body_of(&request) else {
                continue;
            };
            // A GET is a lookup, and everything exists.
            if !request.starts_with(b"GET") {
                let arrived = self.note(body);
                if !self.delay.is_zero() {
                    tokio::time::sleep(self.delay).await;
                    self.lock().held += arrived.elapsed();
                }
            }
            stream.write_all(ANSWER).await?;
            request.clear();
        }
        Ok(())
    }

    fn note(&self, body: &[u8]) -> Instant {
        let (now, arrivals) = (Instant::now(), &mut self.lock().arrivals);
        let before = arrivals.len();
        let starts = (0..body.len()).filter(|&at| body[at..].starts_with(MARK.as_bytes()));
        let marks = starts.map(|at| number(&body[at + MARK.len()..]));
        arrivals.extend(marks.take(self.marks).map(|mark| (Some(mark), now)));
        if arrivals.len() == before {
            arrivals.push((None, now));
        }
        now
    }
}

/// `None` until the request is whole.
fn body_of(request: &[u8]) -> Option<&[u8]> {
    let (mut head, mut length) = (0, 0);
    for line in request.split_inclusive(|&byte| byte == b'\n') {
        head += line.len();
        if line == b"\r\n" {
            return request.get(head..head + length);
        }
        if let Some((name, value)) = line.split_at_checked(LENGTH.len())
            && name.eq_ignore_ascii_case(LENGTH)
        {
            length = number(value);
        }
    }
    None
}

fn number(text: &[u8]) -> usize {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit());
    digits.fold(0, |sum, digit| sum * 10 + usize::from(digit - b'0'))
}
