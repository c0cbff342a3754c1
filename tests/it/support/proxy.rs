//! A TCP proxy to put in front of any server, so that one client's network can fail.

use std::io;
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::sync::watch;
use tokio::task::JoinSet;
use url::Url;

use super::{Port, eventually};

pub struct Proxy {
    upstream: Url,
    port: Port,
    valve: Arc<Valve>,
    listener: JoinSet<()>,
}

type Trigger = Box<dyn FnMut(&[u8]) -> bool + Send>;

#[derive(Default)]
struct Valve {
    stalled: watch::Sender<bool>,
    trigger: Mutex<Option<Trigger>>,
}

impl Proxy {
    /// `url` has a host and a port.
    pub async fn to(url: &str) -> Self {
        let mut proxy = Self {
            upstream: Url::parse(url).unwrap(),
            port: Port::reserve(),
            valve: Arc::default(),
            listener: JoinSet::new(),
        };
        proxy.resume().await;
        proxy
    }

    /// The server's URL with the proxy's address in it.
    pub fn url(&self) -> String {
        let mut url = self.upstream.clone();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(self.port.address().port())).unwrap();
        url.into()
    }

    /// Closes every connection and refuses new ones.
    pub async fn stop(&mut self) {
        self.listener.shutdown().await;
    }

    /// Closes every connection, and accepts new ones.
    pub async fn cut(&mut self) {
        self.stop().await;
        self.resume().await;
    }

    /// Holds back all bytes in both directions, leaving connections open.
    pub fn stall(&self) {
        self.valve.stalled.send_replace(true);
    }

    /// Stalls once, just before passing on the first bytes from a client that match.
    pub fn stall_when(&self, matches: impl FnMut(&[u8]) -> bool + Send + 'static) {
        *self.valve.trigger.lock().unwrap() = Some(Box::new(matches));
    }

    pub async fn wait_for_stall(&self) {
        eventually("the proxy stalls", async || *self.valve.stalled.borrow()).await;
    }

    /// Ends a stop or a stall.
    pub async fn resume(&mut self) {
        self.valve.stalled.send_replace(false);
        if !self.listener.is_empty() {
            return;
        }
        let listener = self.port.listen().await;
        let upstream = self.upstream.socket_addrs(|| None).unwrap()[0];
        let valve = self.valve.clone();
        self.listener.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = listener.accept().await.unwrap();
                let valve = valve.clone();
                connections.spawn(async move {
                    valve
                        .join(client, TcpStream::connect(upstream).await?)
                        .await
                });
            }
        });
    }
}

impl Valve {
    async fn join(&self, mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (from_client, to_client) = client.split();
        let (from_server, to_server) = server.split();
        tokio::try_join!(
            self.copy(from_client, to_server, |bytes| self.inspect(bytes)),
            self.copy(from_server, to_client, |_| ()),
        )?;
        Ok(())
    }

    async fn copy(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        inspect: impl Fn(&[u8]),
    ) -> io::Result<()> {
        let mut stalled = self.stalled.subscribe();
        let mut buffer = vec![0; 64 * 1024];
        loop {
            let length = from.read(&mut buffer).await?;
            inspect(&buffer[..length]);
            stalled.wait_for(|stalled| !stalled).await.unwrap();
            if length == 0 {
                return to.shutdown().await;
            }
            to.write_all(&buffer[..length]).await?;
        }
    }

    fn inspect(&self, bytes: &[u8]) {
        let mut trigger = self.trigger.lock().unwrap();
        if trigger.take_if(|matches| matches(bytes)).is_some() {
            self.stalled.send_replace(true);
        }
    }
}
