//! Reading the relay's own pages.

use std::net::SocketAddr;

use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

#[derive(Debug)]
pub struct Page {
    pub status: u16,
    pub text: String,
}

/// None if nothing answers at the address.
pub async fn get(address: SocketAddr, path: &str) -> Option<Page> {
    let stream = TokioIo::new(TcpStream::connect(address).await.ok()?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.ok()?;
    tokio::spawn(connection);
    let request = http::Request::get(path).header("host", address.to_string());
    let response = sender
        .send_request(request.body(String::new()).unwrap())
        .await
        .ok()?;
    let status = response.status().as_u16();
    let body = response.collect().await.ok()?.to_bytes();
    Some(Page {
        status,
        text: String::from_utf8_lossy(&body).into_owned(),
    })
}

impl Page {
    /// The sum of a metric's series that have all these labels, each written as `name="value"`.
    pub fn metric(&self, name: &str, labels: &[&str]) -> f64 {
        self.text
            .lines()
            .filter(|line| line.split(['{', ' ']).next() == Some(name))
            .filter(|line| labels.iter().all(|label| line.contains(label)))
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    }
}
