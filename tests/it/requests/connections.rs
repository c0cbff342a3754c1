//! Services that misbehave below HTTP, and TLS.

use std::sync::Arc;
use std::time::Duration;

use kinrelay::message::{Envelope, Key, Op};
use kinrelay::rules::Answer;
use kinrelay::target::{self, Target};
use kinrelay::tls;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_util::task::AbortOnDropHandle;

use super::{adapters, product};
use crate::support::*;

const OK: &[u8] = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\n{}";

fn target(port: &Port, flags: &[&str]) -> Target {
    let to = format!("--to=http://{}", port.address());
    adapters(&[&[&to[..]], flags].concat()).0
}

fn request() -> target::Request {
    let flags = kinrelay::cli::flags::reading::ReadingFlags::default();
    let reader = flags.check(&mut Default::default()).unwrap();
    target::Request {
        changes: reader.read(Envelope::default()),
        op: Op::Update,
        attempt: 1,
        idempotency_key: None,
        traceparent: None,
        is_repair: false,
        first_try_runs: false,
    }
}

async fn send(target: &Target) -> Answer {
    target.send(request()).await
}

async fn read_head(stream: &mut (impl AsyncRead + Unpin)) {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(stream.read_u8().await.unwrap());
    }
}

/// The answer to one request that `serve` is given once it has arrived.
async fn answer(flags: &[&str], serve: impl AsyncFnOnce(TcpStream)) -> Answer {
    let port = Port::reserve();
    let (listener, target) = (port.listen().await, target(&port, flags));
    let serving = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        read_head(&mut stream).await;
        serve(stream).await;
    };
    tokio::join!(send(&target), serving).0
}

#[tokio::test]
async fn a_connection_is_held_and_its_close_costs_no_request() {
    let port = Port::reserve();
    let (listener, target) = (port.listen().await, target(&port, &[]));
    for _ in 0..2 {
        let serving = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            for _ in 0..3 {
                read_head(&mut stream).await;
                stream.write_all(OK).await.unwrap();
            }
        };
        let sending = async {
            for _ in 0..3 {
                assert_eq!(send(&target).await, Answer::Accepted);
            }
        };
        tokio::join!(serving, sending);
        // Lets the runtime see the close.
        tokio::task::yield_now().await;
    }
    drop(listener);
    assert!(matches!(send(&target).await, Answer::Unreachable(_)));
    assert!(target.reachable().await.unwrap_err().contains("refused"));
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let accepted = answer(&[], async |mut stream| {
        stream.write_all(OK).await.unwrap();
        let closed = tokio::time::timeout(PATIENCE, stream.read_u8()).await;
        assert!(closed.unwrap().is_err());
    });
    assert_eq!(accepted.await, Answer::Accepted);
}

#[tokio::test]
async fn silence_leaves_the_outcome_unknown() {
    let cut = answer(&[], async |stream| drop(stream)).await;
    let mute = async |mut stream: TcpStream| drop(stream.read_u8().await);
    let late = answer(&["--timeout=1s"], mute).await;
    assert!(matches!(
        (cut, late),
        (Answer::Unanswered(_), Answer::Unanswered(_))
    ));
}

#[tokio::test]
async fn a_request_that_has_timed_out_can_be_listened_to() {
    let gateway = b"HTTP/1.1 504 Gateway Timeout\r\ncontent-length: 0\r\n\r\n";
    for (late, has_ended) in [(OK, true), (gateway, false), (b"", false)] {
        let port = Port::reserve();
        let (listener, target) = (port.listen().await, target(&port, &["--timeout=1s"]));
        let serving = async {
            let (mut stream, _) = listener.accept().await.unwrap();
            read_head(&mut stream).await;
            stream
        };
        let ((answer, overdue), mut stream) =
            tokio::join!(target.send_and_keep(request()), serving);
        assert!(matches!(answer, Answer::Unanswered(_)));
        stream.write_all(late).await.unwrap();
        drop(stream);
        let deadline = tokio::time::Instant::now() + PATIENCE;
        assert_eq!(overdue.unwrap().listen(deadline).await, has_ended);
    }
}

#[tokio::test]
async fn a_409_while_the_first_try_runs_is_a_passing_failure() {
    let port = Port::reserve();
    let flags = ["--route=product.create=POST /new", "--ok-when=status==409"];
    let (listener, target) = (port.listen().await, target(&port, &flags));
    let mut request = request();
    (request.op, request.first_try_runs) = (Op::Create, true);
    request.changes[0].key = Key::new("product", "1");
    let serving = async move {
        let (mut stream, _) = listener.accept().await.unwrap();
        read_head(&mut stream).await;
        let conflict = b"HTTP/1.1 409 Conflict\r\ncontent-length: 0\r\n\r\n";
        stream.write_all(conflict).await.unwrap();
    };
    let (answer, ()) = tokio::join!(target.send(request), serving);
    assert!(matches!(answer, Answer::Failed(reply) if reply.status == Some(409)));
}

#[tokio::test]
async fn a_2xx_needs_its_body_only_for_a_condition() {
    let cut = async |mut stream: TcpStream| stream.write_all(&OK[..OK.len() - 1]).await.unwrap();
    let endless = async |mut stream: TcpStream| {
        stream.write_all(b"HTTP/1.0 200 OK\r\n\r\n").await.unwrap();
        while stream.write_all(&[b' '; 1 << 16]).await.is_ok() {}
    };
    assert_eq!(answer(&[], cut).await, Answer::Accepted);
    assert_eq!(answer(&[], endless).await, Answer::Accepted);
    let flags = ["--dead-when=/error"];
    assert!(matches!(answer(&flags, cut).await, Answer::Unanswered(_)));
    assert!(matches!(
        answer(&flags, endless).await,
        Answer::Unanswered(_)
    ));
}

#[tokio::test]
async fn retry_after_is_seconds_or_a_date() {
    for (value, seconds) in [
        ("7", Some(7)),
        ("Sun, 06 Nov 1994 08:49:37 GMT", Some(0)),
        ("Fri, 01 Jan 9999 00:00:00 GMT", Some(u32::MAX.into())),
        ("NaN", None),
    ] {
        let response = format!("HTTP/1.0 429 Slow\r\nretry-after: {value}\r\n\r\n");
        let serve = async |mut it: TcpStream| it.write_all(response.as_bytes()).await.unwrap();
        let Answer::Unwell { retry_after, .. } = answer(&[], serve).await else {
            panic!("429 is not unwell");
        };
        assert_eq!(retry_after, seconds.map(Duration::from_secs), "{value}");
    }
}

/// Ends TLS in front of `service`, for clients with a certificate from `authority`.
async fn terminate_tls(authority: &Authority, service: &Service) -> (Port, AbortOnDropHandle<()>) {
    let ca = Some(authority.path());
    let client = tls::client_config(tls::Files {
        ca,
        ..Default::default()
    })
    .unwrap();
    let provider = || client.crypto_provider().clone();
    let mut roots = RootCertStore::empty();
    (roots.add(CertificateDer::from_pem_file(authority.path()).unwrap())).unwrap();
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider());
    let own = authority.issue();
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(clients.build().unwrap())
        .with_single_cert(
            vec![CertificateDer::from_pem_slice(own.certificate.as_bytes()).unwrap()],
            PrivateKeyDer::from_pem_slice(own.key.as_bytes()).unwrap(),
        );
    let (acceptor, port) = (
        TlsAcceptor::from(Arc::new(config.unwrap())),
        Port::reserve(),
    );
    let (listener, behind) = (port.listen().await, service.url("").replace("http://", ""));
    let task = tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            match acceptor.accept(stream).into_fallible().await {
                Ok(mut front) => {
                    let mut back = TcpStream::connect(&behind).await.unwrap();
                    let _ = tokio::io::copy_bidirectional(&mut front, &mut back).await;
                }
                // Closing with bytes unread would reset the connection ahead of the alert.
                Err((_, mut stream)) => drop(stream.read_to_end(&mut Vec::new()).await),
            }
        }
    });
    (port, AbortOnDropHandle::new(task))
}

#[tokio::test]
async fn https_takes_a_private_authority_and_a_client_certificate() {
    let (scene, ours, other) = (Scene::new().await, Authority::new(), Authority::new());
    let (port, _task) = terminate_tls(&ours, &scene.service).await;
    let to = format!("--to=https://localhost:{}/in", port.address().port());
    for (authority, cause) in [(&other, "UnknownIssuer"), (&ours, "CertificateRequired")] {
        let answer = send(&adapters(&[&to, "--to-ca", authority.path()]).0).await;
        let named = matches!(&answer, Answer::Unreachable(reply) if reply.text.contains(cause));
        assert!(named, "{answer:?}");
    }

    let (client, file) = (ours.issue(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, client.certificate + &client.key).unwrap();
    let (ca, cert) = (ours.path(), file.path().display());
    let _relay = scene.relay(&format!(
        "--kind product {to} --to-ca {ca} --to-cert {cert}"
    ));
    scene.queue.publish(product("created", "1")).await;
    assert_eq!(scene.service.wait_for_accepted(1).await[0].path, "/in");
}
