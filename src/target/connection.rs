//! One HTTP/1.1 connection.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::Context;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::Endpoint;

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub struct Connection {
    pub sender: http1::SendRequest<Full<Bytes>>,
    pub driver: Driver,
}

/// The connection's I/O, until it ends. It runs inside the request that uses it: a task of its
/// own would cost two wake-ups a request, and need an owner.
pub struct Driver(Option<Box<Protocol>>);

type Protocol = http1::Connection<TokioIo<Box<dyn Stream>>, Full<Bytes>>;

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> io::Result<Self> {
        let mut stream: Box<dyn Stream> = match &endpoint.socket {
            Some(path) => Box::new(UnixStream::connect(path).await?),
            None => {
                let stream = TcpStream::connect((&endpoint.host[..], endpoint.port)).await?;
                stream.set_nodelay(true)?;
                Box::new(stream)
            }
        };
        if let Some(config) = &endpoint.tls {
            let name = ServerName::try_from(endpoint.host.clone()).map_err(io::Error::other)?;
            let connector = TlsConnector::from(config.clone());
            stream = Box::new(connector.connect(name, stream).await?);
        }
        // Old services compare the names of headers by case.
        let mut builder = http1::Builder::new();
        let handshake = builder
            .title_case_headers(true)
            .handshake(TokioIo::new(stream));
        let (sender, protocol) = handshake.await.map_err(io::Error::other)?;
        let driver = Driver(Some(Box::new(protocol)));
        Ok(Self { sender, driver })
    }

    /// Whether it can take a request. This is where a close during its rest is noticed.
    pub async fn is_usable(&mut self) -> bool {
        self.driver.during(self.sender.ready()).await.is_ok()
    }
}

impl Driver {
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|cx| {
            self.advance(cx);
            work.as_mut().poll(cx)
        })
        .await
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
