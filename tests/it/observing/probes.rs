//! The pages of `--listen`.

use tokio::net::TcpStream;

use super::ask;
use crate::support::catalogue::{CATALOGUE, category, product, sku};
use crate::support::*;

#[tokio::test]
async fn metrics_count_outcomes_and_what_is_held() {
    let scene = Scene::new().await;
    scene
        .service
        .answer_with(|request| match request.header("kinrelay-id") {
            "2" => Reply::status(422).body("private words"),
            "3" => Reply::status(500),
            _ => Reply::ok(),
        });
    let relay = scene.listening_relay(&format!("{CATALOGUE} --retry-delay 10m"));
    let messages = [1, 1, 2, 3].map(|id| category(id, 1));
    scene.queue.publish_all(messages).await;
    scene.queue.publish(product(7777, 2, 1)).await;
    scene.queue.publish(sku(8888, 7777, 1)).await;

    let series = [
        ("category", "accepted", "accepted"),
        ("category", "skipped", "duplicate"),
        ("category", "dead", "rejected"),
        ("category", "retried", "failed"),
        ("product", "parked", "missing-parent"),
        ("sku", "parked", "missing-parent"),
    ];
    eventually("each outcome and each held change is counted", async || {
        let page = relay.get("/metrics").await;
        let once = series.iter().all(|(kind, outcome, reason)| {
            let labels = format!(r#"kind="{kind}",outcome="{outcome}",reason="{reason}""#);
            page.metric("kinrelay_outcomes_total", &[&labels]) == 1.0
        });
        let held = ["orphan", "retry", "dead"].map(|it| page.metric("kinrelay_held", &[it]));
        once && held == [2.0, 1.0, 1.0]
    })
    .await;
    let page = relay.get("/metrics").await;
    let metric = |name: &str| page.metric(&format!("kinrelay_{name}"), &[]);
    assert_eq!(metric("request_duration_seconds_count"), 3.0);
    assert_eq!(metric("end_to_end_duration_seconds_count"), 6.0);
    assert!(page.metric("kinrelay_held_oldest_seconds", &["orphan"]) > 0.0);
    assert!(!page.text.contains("private"));

    let alerts = include_str!("../../../examples/kubernetes/alerts.yaml");
    let words = alerts.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
    for name in words.filter(|word| word.starts_with("kinrelay_")) {
        let mut names = page.text.lines().map(|line| line.split(['{', ' ']).next());
        assert!(names.any(|it| it == Some(name)), "{name} is not exported");
    }
}

#[tokio::test]
async fn it_is_alive_while_readiness_says_what_is_missing() {
    let mut scene = Scene::new().await;
    scene.service.stop().await;
    let relay = scene.listening_relay("");
    eventually("only the service is missing", async || {
        let page = relay.get("/readyz").await;
        (page.status, page.text.as_str()) == (503, "service: paused\n")
    })
    .await;
    assert_eq!(relay.get("/healthz").await.status, 200);
    let metrics = relay.get("/metrics").await;
    assert_eq!(metrics.metric("kinrelay_paused", &[]), 1.0);
    assert_eq!(metrics.metric("kinrelay_obstacle", &["service"]), 1.0);

    scene.service.resume().await;
    relay.wait_until_ready().await;
    let metrics = relay.get("/metrics").await;
    assert_eq!(metrics.metric("kinrelay_obstacle", &[]), 0.0);
    assert_eq!(metrics.metric("kinrelay_ready", &[]), 1.0);
}

#[tokio::test]
async fn a_store_that_is_away_costs_readiness_and_the_held_counts_only() {
    let (scene, nothing) = (Scene::new().await, Port::reserve());
    let store = format!("postgres://alice:hunter2@{}/shop", nothing.address());
    let relay = scene.listening_relay(&format!("--store {store}"));
    eventually("the store is missing", async || {
        relay.get("/readyz").await.text.starts_with("store: away\n")
    })
    .await;
    assert_eq!(relay.get("/healthz").await.status, 200);
    let metrics = relay.get("/metrics").await;
    assert_eq!(metrics.metric("kinrelay_obstacle", &["store"]), 1.0);
    assert!(!metrics.text.contains("kinrelay_held"));
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let (scene, port) = (Scene::new().await, Port::reserve());
    let (_taken, address) = (port.listen().await, port.address());
    for flag in ["--listen", "--console"] {
        let output = run(&mut scene.run_command(&format!("{flag} {address}")), "").await;
        assert_eq!(output.code, Some(1));
        let expected = format!("{flag}: {address} is in use");
        assert!(output.stderr.contains(&expected), "{}", output.stderr);
    }
}

#[tokio::test]
async fn the_ports_only_read_and_outlast_idle_connections() {
    let scene = Scene::new().await;
    let ports = [Port::reserve(), Port::reserve()];
    let [probes, console] = ports.each_ref().map(Port::address);
    let mut relay = scene.relay(&format!("--listen {probes} --console {console}"));
    relay.wait_for_log(&format!("address={console}")).await;

    let mut idle = Vec::new();
    for _ in 0..100 {
        idle.push(TcpStream::connect(probes).await.unwrap());
    }
    for (address, line, host, status) in [
        (probes, "GET /healthz", "catalog.svc", 200),
        (probes, "POST /drained", "localhost", 405),
        (probes, "GET /", "localhost", 404),
        (console, "GET /", "localhost:8000", 200),
        (console, "POST /", "localhost", 405),
        (console, "GET /", "rebound.example", 421),
    ] {
        let answer = ask(address, line, host).await;
        let expected = format!("HTTP/1.1 {status} ");
        assert!(answer.starts_with(&expected), "{line}: {answer}");
    }
    let page = ask(console, "GET /", "localhost").await;
    assert!(page.contains("content-security-policy: default-src 'none';"));
    relay.stop().await;
}

#[tokio::test]
async fn the_rate_also_holds_for_released_orphans() {
    let scene = Scene::new().await;
    let relay = scene.listening_relay(&format!("{CATALOGUE} --rate 20"));
    let orphans = (1..=40).map(|id| product(id, 1, 1));
    scene.queue.publish_all(orphans).await;
    relay.wait_for_outcomes("parked", 40).await;
    let released = std::time::Instant::now();
    scene.queue.publish(category(1, 1)).await;
    scene.service.wait_for_accepted(41).await;
    // A busy machine only makes it longer.
    assert!(released.elapsed().as_secs_f64() > 1.8);
}
