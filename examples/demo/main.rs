//! `make demo`: one shuffled stream goes to two copies of the shop, through the relay and without
//! it. The broker's URL is in `TEST_AMQP`.

mod report;

use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use lapin::options::{BasicGetOptions, QueueDeclareOptions};
use lapin::types::FieldTable;
use lapin::{Channel, Connection, ConnectionProperties};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use crate::report::{Outcomes, Row, Shop};

const RELAYED: &str = "catalog";
const DIRECT: &str = "catalog-direct";
const FLAGS: [&str; 2] = [
    "--kind category --kind product --kind sku --version-from /version",
    "--parent product=category:/category_id --parent sku=product:/product_id",
];
const PATIENCE: Duration = Duration::from_secs(60);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let amqp = std::env::var("TEST_AMQP").context("TEST_AMQP is not set: run `make demo`")?;
    let connection = Connection::connect(&amqp, ConnectionProperties::default()).await?;
    let channel = connection.create_channel().await?;
    channel
        .queue_declare(
            RELAYED.into(),
            QueueDeclareOptions::durable(),
            FieldTable::default(),
        )
        .await?;

    let (_first, behind_relay) = start_shop().await?;
    let (_second, alone) = start_shop().await?;
    let scratch = tempfile::tempdir()?;
    let log = scratch.path().join("relay.log");
    let (_relay, probes) = start_relay(&amqp, behind_relay, &log)?;
    wait_for(&log, async || request(probes, "/readyz", None).await.ok()).await?;

    let published = Command::new(built("publish")?)
        .args([&amqp, RELAYED, DIRECT])
        .status()
        .await?;
    ensure!(published.success(), "the publisher failed");
    let stream = forward_plainly(&channel, alone).await?;
    let outcomes = wait_for(&log, async || {
        let outcomes = Outcomes::from_metrics(&request(probes, "/metrics", None).await.ok()?);
        (outcomes.settled() >= stream.len()).then_some(outcomes)
    })
    .await?;

    let (behind_relay, alone) = (inspect(behind_relay).await?, inspect(alone).await?);
    report::print(&stream, &behind_relay, &alone, &outcomes);
    ensure!(
        behind_relay.matches(&stream),
        "the shop behind the relay is not as the stream says"
    );
    Ok(())
}

/// A program that Cargo built, by its path from this one's folder.
fn built(path: &str) -> Result<PathBuf> {
    Ok(std::env::current_exe()?.with_file_name(path))
}

async fn start_shop() -> Result<(Child, SocketAddr)> {
    let mut shop = Command::new(built("shop")?)
        .arg("127.0.0.1:0")
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut greeting = String::new();
    BufReader::new(shop.stdout.as_mut().context("no output")?)
        .read_line(&mut greeting)
        .await?;
    let address = greeting
        .trim()
        .strip_prefix("listening on ")
        .context("the shop did not start")?
        .parse()?;
    Ok((shop, address))
}

/// Its store goes beside its log. Returns the address of its probes and metrics.
fn start_relay(amqp: &str, shop: SocketAddr, log: &Path) -> Result<(Child, SocketAddr)> {
    let probes = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
    let route = format!("run --queue {RELAYED} --to http://{shop}/events");
    println!("\n$ kinrelay {route} \\\n    {}\n", FLAGS.join(" \\\n    "));
    let log_file = std::fs::File::create(log)?;
    let relay = Command::new(built("../kinrelay")?)
        .args(
            [&*route]
                .iter()
                .chain(&FLAGS)
                .flat_map(|flags| flags.split(' ')),
        )
        .env_clear()
        .env("KINRELAY_AMQP", amqp)
        .env(
            "KINRELAY_STORE",
            format!("sqlite://{}", log.with_extension("db").display()),
        )
        .env("KINRELAY_LISTEN", probes.to_string())
        .stdout(log_file.try_clone()?)
        .stderr(log_file)
        .kill_on_drop(true)
        .spawn()?;
    Ok((relay, probes))
}

/// What a consumer without the relay does: posts each message as it comes. Returns the messages.
async fn forward_plainly(channel: &Channel, shop: SocketAddr) -> Result<Vec<Row>> {
    let mut stream = Vec::new();
    while let Some(message) = channel
        .basic_get(DIRECT.into(), BasicGetOptions { no_ack: true })
        .await?
    {
        let body = String::from_utf8(message.delivery.data)?;
        stream.push(serde_json::from_str(&body)?);
        // The shop counts what it refuses.
        let _ = request(shop, "/events", Some(body)).await;
    }
    Ok(stream)
}

async fn inspect(shop: SocketAddr) -> Result<Shop> {
    Ok(serde_json::from_str(&request(shop, "/", None).await?)?)
}

/// A POST if there is a body, else a GET. Returns the body of a 2xx answer.
async fn request(address: SocketAddr, path: &str, body: Option<String>) -> Result<String> {
    let stream = TokioIo::new(TcpStream::connect(address).await?);
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await?;
    tokio::spawn(connection);
    let request = if body.is_some() {
        http::Request::post(path)
    } else {
        http::Request::get(path)
    };
    let request = request
        .header("host", address.to_string())
        .body(body.unwrap_or_default())?;
    let response = sender.send_request(request).await?;
    ensure!(
        response.status().is_success(),
        "{path} answered {}",
        response.status()
    );
    Ok(String::from_utf8(
        response.collect().await?.to_bytes().into(),
    )?)
}

async fn wait_for<T>(log: &Path, mut attempt: impl AsyncFnMut() -> Option<T>) -> Result<T> {
    let polling = async {
        loop {
            match attempt().await {
                Some(found) => return found,
                None => tokio::time::sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, polling)
        .await
        .with_context(|| {
            format!(
                "the relay made no progress. Its log:\n{}",
                std::fs::read_to_string(log).unwrap_or_default()
            )
        })
}
