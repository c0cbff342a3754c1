//! An ordinary service that knows nothing of the relay. It writes down whatever it is told, and
//! refuses a row whose parent it does not have, as a foreign key would.
//!
//! ```text
//! shop 127.0.0.1:8080
//! shop /run/shop/shop.sock
//! ```
//!
//! `POST /events` takes an event such as
//! `{"event": "product.created", "id": 11, "category_id": 1, "name": "Kettle", "version": 1}`.
//! `GET /` shows the rows.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;

use anyhow::{Context, Result};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{SignalKind, signal};

const MAX_BODY: usize = 1 << 20;

#[derive(Deserialize, Serialize)]
struct Row {
    /// Such as `sku.updated`.
    event: String,
    id: u64,
    name: String,
    version: u64,
    category_id: Option<u64>,
    product_id: Option<u64>,
}

#[derive(Default)]
struct Shop {
    rows: BTreeMap<(String, u64), Row>,
    requests: u64,
    refused: u64,
}

impl Shop {
    fn apply(&mut self, body: &[u8]) -> Result<(), (StatusCode, String)> {
        let malformed = |why: String| (StatusCode::BAD_REQUEST, why);
        let row: Row =
            serde_json::from_slice(body).map_err(|error| malformed(error.to_string()))?;
        let (kind, action) = row
            .event
            .split_once('.')
            .ok_or_else(|| malformed("an event is KIND.ACTION".into()))?;
        let key = (kind.to_owned(), row.id);
        if action == "deleted" {
            self.rows.remove(&key);
            return Ok(());
        }
        for (parent, id) in [("category", row.category_id), ("product", row.product_id)] {
            if let Some(id) = id
                && !self.rows.contains_key(&(parent.to_owned(), id))
            {
                return Err((StatusCode::CONFLICT, format!("there is no {parent} {id}")));
            }
        }
        self.rows.insert(key, row);
        Ok(())
    }
}

async fn handle(shop: &RefCell<Shop>, request: Request<Incoming>) -> Result<Response<String>> {
    let (head, body) = request.into_parts();
    let body = Limited::new(body, MAX_BODY)
        .collect()
        .await
        .map_err(anyhow::Error::from_boxed)?;
    let mut shop = shop.borrow_mut();
    let (status, answer) = match (head.method, head.uri.path()) {
        (Method::GET, "/") => {
            let rows = Vec::from_iter(shop.rows.values());
            (
                StatusCode::OK,
                json!({ "requests": shop.requests, "refused": shop.refused, "rows": rows }),
            )
        }
        (Method::POST, "/events") => {
            shop.requests += 1;
            match shop.apply(&body.to_bytes()) {
                Ok(()) => (StatusCode::OK, json!({})),
                Err((status, why)) => {
                    shop.refused += 1;
                    (status, json!({ "error": why }))
                }
            }
        }
        _ => (
            StatusCode::NOT_FOUND,
            json!({ "error": "try GET / or POST /events" }),
        ),
    };
    let response = Response::builder()
        .status(status)
        .header("content-type", "application/json");
    Ok(response.body(answer.to_string())?)
}

async fn serve<Stream, Peer>(
    accept: impl AsyncFn() -> std::io::Result<(Stream, Peer)>,
) -> Result<()>
where
    Stream: AsyncRead + AsyncWrite + Unpin,
{
    let shop = RefCell::new(Shop::default());
    let mut connections = FuturesUnordered::new();
    let mut terminate = signal(SignalKind::terminate())?;
    loop {
        tokio::select! {
            accepted = accept() => {
                let handler = service_fn(|request| handle(&shop, request));
                connections.push(http1::Builder::new().serve_connection(TokioIo::new(accepted?.0), handler));
            }
            Some(_) = connections.next() => {}
            _ = terminate.recv() => return Ok(()),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let place = std::env::args()
        .nth(1)
        .context("usage: shop IP:PORT | shop SOCKET_PATH")?;
    let context = || format!("cannot listen on {place}");
    if place.contains('/') {
        // An earlier run leaves its socket behind.
        if std::fs::metadata(&place).is_ok_and(|file| file.file_type().is_socket()) {
            std::fs::remove_file(&place)?;
        }
        let listener = UnixListener::bind(&place).with_context(context)?;
        println!("listening on {place}");
        serve(async || listener.accept().await).await
    } else {
        let address: SocketAddr = place.parse().with_context(context)?;
        let listener = TcpListener::bind(address).await.with_context(context)?;
        println!("listening on {}", listener.local_addr()?);
        serve(async || listener.accept().await).await
    }
}
