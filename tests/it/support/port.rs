//! Loopback ports that stay ours.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket};

use super::eventually;

/// A reserved port. It refuses connections until something listens on it, here or in a child
/// process, and the kernel gives it to nobody else in between.
pub struct Port(TcpSocket);

impl Port {
    pub fn reserve() -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_reuseaddr(true).unwrap();
        socket.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
        Self(socket)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub async fn listen(&self) -> TcpListener {
        // A process that another test is just starting may still hold a copy of the last listener.
        let mut listener = None;
        eventually("the port to be free", async || {
            listener = TcpListener::bind(self.address()).await.ok();
            listener.is_some()
        })
        .await;
        listener.unwrap()
    }
}
