//! lapin takes its stream's type from its runtime, so a stream of ours needs a runtime of ours.

use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use async_rs::traits::Reactor;
use async_rs::util::{DummyIO, RuntimeParts};
use async_rs::{Runtime, Tokio};
use futures_util::Stream;
use tokio_util::compat::Compat;

use crate::tls::Socket;

pub(super) type LapinStream = Compat<Box<dyn Socket>>;

pub(super) fn runtime() -> Runtime<RuntimeParts<Tokio, Timers>> {
    Runtime::new(RuntimeParts::new(
        Tokio::current(),
        Timers(Tokio::current()),
    ))
}

/// Tokio's timers. It opens no sockets: lapin is handed one that is open.
#[derive(Debug, Clone)]
pub(super) struct Timers(Tokio);

#[expect(refining_impl_trait, reason = "errors alone cannot name a type")]
impl Reactor for Timers {
    type TcpStream = LapinStream;
    type Sleep = tokio::time::Sleep;

    fn register<H>(&self, _: H) -> io::Result<DummyIO> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.0.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.0.interval(period)
    }

    fn tcp_connect_addr(&self, _: SocketAddr) -> Ready<io::Result<LapinStream>> {
        ready(Err(io::ErrorKind::Unsupported.into()))
    }
}
