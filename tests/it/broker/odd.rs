//! A message whose strings are not UTF-8.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::support::*;

/// Becomes [`BINARY`] on the way to the broker.
const MARK: &str = "~!~!";
pub const BINARY: &[u8] = b"\xff\xfe\x00\x80";

/// Publishes the numbers 0, 1 and 2. The second has [`BINARY`] as its routing key, its message id,
/// its correlation id and the name of a header.
pub async fn publish_between_neighbours(queue: &Queue) {
    let odd = Message::new(MARK, "1").id(MARK).header(MARK, "value");
    let odd = odd.with(|properties| properties.with_correlation_id(MARK.into()));
    queue.publish_all(numbered(0..1)).await;
    publish_binary(queue, odd).await;
    queue.publish_all(numbered(2..3)).await;
}

/// Publishes what lapin cannot, through a socket that rewrites each [`MARK`].
async fn publish_binary(queue: &Queue, message: Message) {
    let port = Port::reserve();
    let listener = port.listen().await;
    let mut url = url::Url::parse(queue.url()).unwrap();
    let broker = url.socket_addrs(|| None).unwrap()[0];
    url.set_ip_host(port.address().ip()).unwrap();
    url.set_port(Some(port.address().port())).unwrap();
    let rewriting = async {
        let (mut from_client, mut to_client) = listener.accept().await?.0.into_split();
        let (mut from_broker, mut to_broker) = TcpStream::connect(broker).await?.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut from_broker, &mut to_client).await });
        let mut bytes = Vec::with_capacity(1 << 16);
        while from_client.read_buf(&mut bytes).await? > 0 {
            while let Some(at) = bytes.windows(4).position(|four| four == MARK.as_bytes()) {
                bytes[at..at + 4].copy_from_slice(BINARY);
            }
            to_broker.write_all(&bytes).await?;
            bytes.clear();
        }
        std::io::Result::Ok(())
    };
    let publishing = async {
        let connecting = lapin::Connection::connect(url.as_str(), Default::default());
        let connection = connecting.await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        channel.confirm_select(Default::default()).await.unwrap();
        let (exchange, key) = (queue.name().into(), message.key.into());
        let (body, properties) = (message.body, message.properties);
        let sending = channel.basic_publish(exchange, key, Default::default(), &body, properties);
        assert!(sending.await.unwrap().await.unwrap().is_ack());
    };
    tokio::select! {
        () = publishing => {}
        ended = rewriting => panic!("the connection ended: {ended:?}"),
    }
}
