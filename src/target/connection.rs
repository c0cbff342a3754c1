//! One HTTP/1.1 connection.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Context;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixStream};

use super::Endpoint;
use crate::tls::{self, Socket};

pub struct Connection {
    pub sender: http1::SendRequest<Full<Bytes>>,
    pub driver: Driver,
}

/// The connection's I/O, until it ends. It runs inside the request that uses it: a task of its
/// own would cost two wake-ups a request, and need an owner.
pub struct Driver(Option<Box<Protocol>>);

type Protocol = http1::Connection<TokioIo<Box<dyn Socket>>, Full<Bytes>>;

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let (host, config) = (&endpoint.host[..], endpoint.tls.as_ref());
        let stream = match &endpoint.socket {
            Some(path) => tls::secure(UnixStream::connect(path).await?, host, config).await?,
            None => {
                let stream = TcpStream::connect((host, endpoint.port)).await?;
                stream.set_nodelay(true)?;
                tls::secure(stream, host, config).await?
            }
        };
        // Old services compare the names of headers by case.
        let mut builder = http1::Builder::new();
        let handshake = builder
            .title_case_headers(true)
            .handshake(TokioIo::new(stream));
        let (sender, protocol) = handshake.await.map_err(io::Error::other)?;
        let driver = Driver(Some(Box::new(protocol)));
        Ok(Self { sender, driver })
    }

    /// Waits until it can take a request, or never will.
    pub async fn is_usable(&mut self) -> bool {
        self.driver.during(pin!(self.sender.ready())).await.is_ok()
    }
}

impl Driver {
    pub fn during<F: Future + Unpin>(&mut self, mut work: F) -> impl Future<Output = F::Output> {
        poll_fn(move |cx| {
            self.advance(cx);
            Pin::new(&mut work).poll(cx)
        })
    }

    /// hyper hands its errors to the request, and on being dropped gives back one that is unsent.
    fn advance(&mut self, cx: &mut Context<'_>) {
        self.0
            .take_if(|protocol| Pin::new(protocol).poll(cx).is_ready());
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }
}
