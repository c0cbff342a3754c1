//! The console in headless Chromium.

use std::net::SocketAddr;
use std::time::Duration;

use serde_json::json;
use tempfile::TempDir;
use tokio::process::Command;

use crate::support::catalogue::{CATALOGUE, category, product, sku};
use crate::support::*;

/// Gives the page as the browser built it. The page's policy must have had nothing to refuse.
async fn browse(console: SocketAddr, path: &str, flags: &[&str]) -> String {
    let profile = TempDir::new().unwrap();
    let mut chromium = Command::new("chromium");
    chromium
        // The sandbox refuses to run as root. No name resolves, so only the console is reached.
        .args(["--headless", "--no-sandbox", "--disable-gpu", "--dump-dom"])
        .args(["--disable-background-networking", "--no-proxy-server"])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
        .args(["--enable-logging=stderr", "--hide-scrollbars"])
        .arg(format!("--user-data-dir={}", profile.path().display()))
        .args(flags)
        .arg(format!("http://{console}{path}"));
    let output = run(chromium.kill_on_drop(true), "").await;
    assert!(!output.stderr.contains(":CONSOLE"), "{}", output.stderr);
    output.success()
}

/// The text of a page, with single spaces.
fn words(page: &str) -> String {
    let pieces = page
        .split('<')
        .filter_map(|tag| Some(tag.split_once('>')?.1));
    Vec::from_iter(pieces.flat_map(str::split_whitespace)).join(" ")
}

/// It leaves screenshots in target/tmp, of which the manual's is one.
#[tokio::test]
async fn it_draws_the_flow_the_trees_the_dead_and_the_chain() {
    let (mut scene, port) = (Scene::new().await, Port::reserve());
    scene.name = "catalog".to_owned();
    scene
        .service
        .answer_with(|request| match request.header("kinrelay-id") {
            "10" => Reply::status(422).body(r#"{"error":"slug is already taken"}"#),
            "77" | "78" => Reply::status(400).body(r#"{"error":"price must not be negative"}"#),
            _ => Reply::ok().after(Duration::from_millis(5)),
        });
    let console = port.address();
    let relay = scene.listening_relay(&format!("{CATALOGUE} --console {console}"));
    let mut messages = vec![category(1, 1), category(10, 1), product(2, 1, 1)];
    messages.extend([sku(77, 2, 1), sku(78, 2, 1)]);
    for (id, parent, skus) in [(1010, 10, 2), (1011, 10, 1), (4201, 42, 2), (4202, 42, 0)] {
        messages.push(product(id, parent, 1));
        messages.extend((0..skus).map(|at| sku(id * 100 + 10 + at, id, 1)));
    }
    messages.extend((0..4).map(|at| sku(990_010 + at, 9900, 1)));
    scene.queue.publish_all(messages).await;
    relay.wait_for_outcomes("parked", 13).await;
    relay.wait_for_outcomes("dead", 3).await;

    // Traffic for a few of the chart's bars, or for SECONDS_OF_TRAFFIC to fill it for a screenshot.
    let seconds = std::env::var("SECONDS_OF_TRAFFIC").map_or(4, |text| text.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(1);
    for second in 0..seconds {
        let count = (50.0 + 25.0 * (second as f64 / 9.0).sin()) as u64 + random.u64(..20);
        let ids = (0..count).chain(0..random.u64(..20));
        let skus = ids.map(|at| sku(1_000_000 + second * 100 + at, 2, 1));
        scene.queue.publish_all(skus).await;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }

    let shot = |name| format!("--screenshot={}/{name}.png", env!("CARGO_TARGET_TMPDIR"));
    let flags = [&shot("console"), "--window-size=1100,812"];
    let home = words(&browse(console, "/", &flags).await);
    for expected in [
        "Orphans 13",
        "category 10 is dead after a 422 blocks 5 product 1010 sku 101010 sku 101011 product 1011",
        "product 9900 has not been seen blocks 4",
        "1 more",
        "2 rejected sku 7",
        "price must not be negative",
    ] {
        assert!(home.contains(expected), "{expected:?} is not in: {home}");
    }

    let dark = "--blink-settings=preferredColorScheme=0";
    let flags = [&shot("console-why"), "--window-size=1100,1250", dark];
    let why = words(&browse(console, "/?kind=sku&id=+101010+", &flags).await);
    for expected in [
        "sku 101010 waits for product 1010 product 1010 waits for category 10 category 10 is dead",
        "slug is already taken",
        "kinrelay replay dead --kind category --id 10",
    ] {
        assert!(why.contains(expected), "{expected:?} is not in: {why}");
    }

    let flow = browse(console, "/flow", &[]).await;
    assert!(flow.contains(r#"<rect class="accepted""#), "{flow}");
}

#[tokio::test]
async fn message_text_stays_text() {
    const MARKUP: &str = r#""'><img src=x><script>document.write(1)</script>&amp;"#;
    let (scene, port) = (Scene::new().await, Port::reserve());
    scene.service.answer_all(Reply::status(422).body(MARKUP));
    let console = port.address();
    let relay = scene.listening_relay(&format!("{CATALOGUE} --console {console}"));
    let body = json!({"id": MARKUP, "category_id": MARKUP, "version": MARKUP});
    let messages =
        ["category.created", "product.created"].map(|key| Message::json(key, body.clone()));
    scene.queue.publish_all(messages).await;
    relay.wait_for_outcomes("dead", 1).await;
    relay.wait_for_outcomes("parked", 1).await;

    let home = browse(console, "/", &[]).await;
    let link = home.split_once("href=\"?key=product").unwrap().1;
    let path = format!("/?key=product{}", link.split_once('"').unwrap().0);
    let why = browse(console, &path, &[]).await;
    assert!(words(&why).contains("is dead after a 422"), "{why}");
    // A browser may print an attribute's value without escaping its angle brackets.
    let (start, rest) = why.split_once(" value=\"").unwrap();
    let (value, end) = rest.split_once('"').unwrap();
    assert!(value.ends_with("&amp;amp;"), "{value}");
    for page in [&home, start, end] {
        assert!(
            !page.contains("<img") && !page.contains("<script"),
            "{page}"
        );
    }
    assert!(end.contains("&lt;script&gt;document.write(1)&lt;/script&gt;&amp;amp;"));
}
