//! One connection to the broker.
//!
//! ```text
//! socket ─▶ sort ─▶ messages ─▶ Recipient
//!             └───▶ all other frames ─▶ lapin ─▶ (unwrap properties) ─▶ socket
//! ```
//!
//! Messages are read on the runtime's own thread, so they never wake lapin's.

use std::future::poll_fn;
use std::io;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use futures_util::StreamExt;
use lapin::protocol::{AMQPErrorKind, AMQPSoftError};
use lapin::{AsyncTcpStream, Connection, ConnectionProperties, ErrorKind};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::compat::TokioAsyncReadCompatExt;

use super::cluster::{Address, Cluster};
use super::frames::{self, Assembler, Content, Frame, Sorted};
use super::{content, reactor};
use crate::tls::Socket;

const BUFFER: usize = 64 << 10;
/// How often lapin is told that the broker is there, while it gets no frames of its own.
const PULSE: Duration = Duration::from_millis(500);

/// Takes the messages that come in on a connection.
pub(super) trait Recipient: Send + Sync + 'static {
    fn receive(&self, content: Content) -> io::Result<()>;

    /// The socket is not read while this is pending.
    fn poll_room(&self, _: &mut Context<'_>) -> Poll<()> {
        Poll::Ready(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Role {
    Consumer,
    /// Publishes with [`frames::wrap`].
    Publisher,
}

/// Dropping it cuts the connection.
pub(super) struct Link {
    pub(super) connection: Connection,
    pub(super) address: Address,
    seen: Arc<Seen>,
    _pumps: JoinSet<()>,
}

/// What the socket's reader finds out, and lapin does not tell.
#[derive(Default)]
struct Seen {
    version: OnceLock<Option<(u32, u32)>>,
    fault: OnceLock<String>,
}

impl Link {
    /// Connects to the first address that works. The error has each one's cause.
    pub(super) async fn open(
        cluster: &Cluster,
        role: Role,
        recipient: Arc<impl Recipient>,
    ) -> Result<Self, String> {
        let mut causes = Vec::new();
        for address in &cluster.addresses {
            let opening = Self::open_at(address, cluster, role, recipient.clone());
            match timeout(address.deadline(), opening).await {
                Ok(Ok(link)) => return Ok(link),
                Ok(Err(cause)) => causes.push(format!("{address}: {cause}")),
                Err(_) => causes.push(format!("{address}: no answer")),
            }
        }
        let causes = causes.join("; ");
        Err(format!("cannot connect to the broker at {causes}"))
    }

    async fn open_at(
        address: &Address,
        cluster: &Cluster,
        role: Role,
        recipient: Arc<impl Recipient>,
    ) -> Result<Self, String> {
        let socket = address.dial(cluster).await;
        let (reader, writer) = tokio::io::split(socket.map_err(|error| error.to_string())?);
        let seen = Arc::<Seen>::default();
        let mut pumps = JoinSet::new();

        let (mut to_lapin, lapin_reader) = tokio::io::duplex(BUFFER);
        let notes = seen.clone();
        pumps.spawn(async move {
            if let Err(error) = pump_in(reader, &mut to_lapin, &*recipient, &notes).await {
                notes.fault.get_or_init(|| error.to_string());
            }
        });
        let stream: Box<dyn Socket> = match role {
            Role::Consumer => Box::new(tokio::io::join(lapin_reader, writer)),
            Role::Publisher => {
                let (from_lapin, lapin_writer) = tokio::io::duplex(BUFFER);
                // A socket that cannot be written to cannot be read either, which is reported.
                pumps.spawn(async move { drop(pump_out(from_lapin, writer).await) });
                Box::new(tokio::io::join(lapin_reader, lapin_writer))
            }
        };

        let stream = Mutex::new(Some(AsyncTcpStream::Plain(stream.compat())));
        let hand_over = async move |_, _| {
            let stream = stream.lock().take();
            stream.ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected).into())
        };
        let name = match role {
            Role::Consumer => "kinrelay consumer",
            Role::Publisher => "kinrelay publisher",
        };
        let properties = ConnectionProperties::default().with_connection_name(name.into());
        let uri = address.0.clone();
        match Connection::connector(uri, reactor::runtime(), hand_over, properties).await {
            Ok(connection) => Ok(Self {
                connection,
                address: address.clone(),
                seen,
                _pumps: pumps,
            }),
            Err(error) => Err(cause(&error, seen.fault.get())),
        }
    }

    pub(super) fn is_open(&self) -> bool {
        self.connection.status().connected()
    }

    /// The broker's major and minor version.
    pub(super) fn version(&self) -> Option<(u32, u32)> {
        *self.seen.version.get()?
    }

    /// `error` in words for an operator.
    pub(super) fn cause(&self, error: &lapin::Error) -> String {
        cause(error, self.seen.fault.get())
    }

    /// Waits for the connection to end, and says why it did.
    pub(super) async fn ended(&self) -> String {
        let mut events = self.connection.events_listener();
        let mut cause = "the connection closed".to_owned();
        while self.is_open() {
            match timeout(PULSE, events.next()).await {
                Ok(Some(lapin::Event::Error(error))) if !error.is_amqp_soft_error() => {
                    cause = self.cause(&error);
                }
                Ok(None) => break,
                _ => {}
            }
        }
        cause
    }
}

fn cause(error: &lapin::Error, socket_fault: Option<&String>) -> String {
    match (error.kind(), socket_fault) {
        (ErrorKind::ProtocolError(error), _) => {
            let words = error.get_message().as_str();
            words.replace(char::is_control, " ")
        }
        (_, Some(fault)) => fault.clone(),
        _ => error.to_string(),
    }
}

/// Why the broker closed a channel, if that is what `error` is.
pub(super) fn refusal(error: &lapin::Error) -> Option<(AMQPSoftError, &str)> {
    let ErrorKind::ProtocolError(error) = error.kind() else {
        return None;
    };
    match error.kind() {
        AMQPErrorKind::Soft(kind) => Some((kind.clone(), error.get_message().as_str())),
        AMQPErrorKind::Hard(_) => None,
    }
}

async fn pump_in(
    mut socket: impl AsyncRead + Unpin,
    lapin: &mut DuplexStream,
    recipient: &impl Recipient,
    seen: &Seen,
) -> io::Result<()> {
    let mut input = BytesMut::new();
    let mut assembler = Assembler::default();
    let mut last_pulse = Instant::now();
    loop {
        // The broker's heartbeats wait behind the unread messages, so its silence means nothing.
        let room = || poll_fn(|cx| recipient.poll_room(cx));
        while timeout(PULSE, room()).await.is_err() {
            lapin.write_all(&frames::HEARTBEAT).await?;
        }
        input.reserve(BUFFER);
        if socket.read_buf(&mut input).await? == 0 {
            return Err(io::Error::other("the broker closed the connection"));
        }
        while let Some(frame) = Frame::first(&input)? {
            match assembler.sort(frame)? {
                Sorted::Control => {
                    if let Some(greeting) = frame.greeting() {
                        seen.version
                            .get_or_init(|| content::broker_version(greeting));
                    }
                    lapin.write_all(frame.whole).await?;
                    last_pulse = Instant::now();
                }
                Sorted::Part => {}
                Sorted::Whole(content) => recipient.receive(content)?,
            }
            input.advance(frame.whole.len());
        }
        if last_pulse.elapsed() >= PULSE {
            lapin.write_all(&frames::HEARTBEAT).await?;
            last_pulse = Instant::now();
        }
    }
}

async fn pump_out(mut lapin: DuplexStream, mut socket: impl AsyncWrite + Unpin) -> io::Result<()> {
    // The protocol's greeting is not a frame.
    let mut output = vec![0; 8];
    lapin.read_exact(&mut output).await?;
    let mut input = BytesMut::new();
    loop {
        socket.write_all(&output).await?;
        socket.flush().await?;
        output.clear();
        input.reserve(BUFFER);
        if lapin.read_buf(&mut input).await? == 0 {
            return socket.shutdown().await;
        }
        while let Some(frame) = Frame::first(&input)? {
            frame.unwrap_into(&mut output);
            input.advance(frame.whole.len());
        }
    }
}
