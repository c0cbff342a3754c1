//! A way to the broker on which it refuses every declaration of a queue, passive ones too. That is
//! what RabbitMQ 4.2.6 and 4.3.0 do to a user who has only `read`.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use url::Url;

use super::Port;

/// Class 50, method 10, and a reserved field.
const QUEUE_DECLARE: [u8; 6] = [0, 50, 0, 10, 0, 0];
const METHOD_FRAME: u8 = 1;
const PASSIVE: u8 = 1;

pub struct ReadOnly {
    url: Url,
    _port: Port,
    _listener: JoinSet<()>,
}

impl ReadOnly {
    pub async fn to(broker: &str) -> Self {
        let (mut url, port) = (Url::parse(broker).unwrap(), Port::reserve());
        let upstream = url.socket_addrs(|| None).unwrap()[0];
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(port.address().port())).unwrap();
        let (socket, mut listener) = (port.listen().await, JoinSet::new());
        listener.spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (client, _) = socket.accept().await.unwrap();
                connections
                    .spawn(async move { join(client, TcpStream::connect(upstream).await?).await });
            }
        });
        Self {
            url,
            _port: port,
            _listener: listener,
        }
    }

    pub fn url(&self) -> &str {
        self.url.as_str()
    }
}

async fn join(mut client: TcpStream, mut server: TcpStream) -> io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let upward = async {
        // The protocol's greeting.
        to_server.write_u64(from_client.read_u64().await?).await?;
        loop {
            let mut head = [0; 7];
            from_client.read_exact(&mut head).await?;
            let size = u32::from_be_bytes(head[3..].try_into().unwrap());
            let mut rest = vec![0; size as usize + 1];
            from_client.read_exact(&mut rest).await?;
            if head[0] == METHOD_FRAME && rest.starts_with(&QUEUE_DECLARE) {
                // The broker answers ACCESS_REFUSED to a real declaration under this prefix.
                rest[7..11].copy_from_slice(b"amq.");
                let flags = 7 + usize::from(rest[6]);
                rest[flags] &= !PASSIVE;
            }
            to_server.write_all(&[&head[..], &rest].concat()).await?;
        }
    };
    tokio::select! {
        ended = upward => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_client) => ended.map(drop),
    }
}
