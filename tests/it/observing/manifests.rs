//! The example deployments, with processes for containers. Their arguments are run as written,
//! but for what names a place: paths, ports, hosts, the queue and the name.

use std::time::Duration;

use super::Container;
use crate::support::catalogue::History;
use crate::support::*;

const DEPLOYMENT: &str = include_str!("../../../examples/kubernetes/deployment.yaml");
const STATEFUL_SET: &str = include_str!("../../../examples/kubernetes/statefulset.yaml");
const COMPOSE: &str = include_str!("../../../compose/compose.yaml");

/// The list that begins with `run`, with each `(from, to)` replaced.
fn arguments(manifest: &str, places: &[(&str, String)]) -> Vec<String> {
    let lines = manifest.lines().map(str::trim);
    let items = lines.skip_while(|line| *line != "- run");
    let items = items.map_while(|line| line.strip_prefix("- "));
    let place = |item: &str| {
        let found = places.iter().find(|(from, _)| item.contains(from));
        found.map_or(item.to_owned(), |(from, to)| item.replace(from, to))
    };
    items.map(place).collect()
}

/// The path that is asked by the first probe or hook after `marker`.
fn path<'a>(manifest: &'a str, marker: &str) -> &'a str {
    let mut lines = manifest.split_once(marker).unwrap().1.lines();
    let path = lines.find_map(|line| line.trim().strip_prefix("path: "));
    path.unwrap()
}

struct Pod {
    manifest: &'static str,
    container: Container,
    port: Port,
    relay: Relay,
    service: Service,
}

impl Pod {
    /// As the kubelet does it: the service starts only once the sidecar's startup probe passes.
    async fn start(manifest: &'static str, scene: &Scene) -> Self {
        let (container, port, mut service) =
            (Container::new(), Port::reserve(), Service::unix().await);
        service.answer_all(Reply::ok().after(Duration::from_millis(60)));
        service.stop().await;
        let secrets = container.0.path();
        std::fs::write(secrets.join("amqp"), scene.queue.url()).unwrap();
        std::fs::write(secrets.join("redis"), redis_url()).unwrap();
        let socket = service.socket().unwrap();
        let places = [
            ("/etc/kinrelay", secrets.display().to_string()),
            ("/run/shop/shop.sock", socket.display().to_string()),
            ("--queue=catalog", format!("--queue={}", scene.queue.name())),
            (":9090", port.address().to_string()),
            (":9091", ":0".to_owned()),
        ];
        let mut command = container.own(kinrelay().args(arguments(manifest, &places)));
        command.env("KINRELAY_NAME", &scene.name);
        command.env("KINRELAY_STORE", scene.store.url());
        let mut pod = Self {
            manifest,
            relay: Relay::spawn(&mut command),
            container,
            port,
            service,
        };
        pod.passes("startupProbe:").await;
        pod.service.resume().await;
        pod.passes("readinessProbe:").await;
        pod
    }

    async fn passes(&self, marker: &str) {
        let path = path(self.manifest, marker);
        eventually(&format!("{path} answers 200"), async || {
            let page = get(self.port.address(), path).await;
            page.is_some_and(|page| page.status == 200)
        })
        .await;
    }

    /// Both hooks at once, then the service is cut off, and only then the sidecar gets SIGTERM.
    async fn terminate(mut self) -> Vec<Request> {
        assert!(self.manifest.contains("[/usr/local/bin/kinrelay, drain]"));
        let mut drain = self.container.drain();
        let service_hook = get(self.port.address(), path(self.manifest, "- name: shop"));
        let (page, output) = tokio::join!(service_hook, run(&mut drain, ""));
        output.success();
        assert_eq!(page.unwrap().status, 200);
        self.service.stop().await;
        self.passes("livenessProbe:").await;
        self.relay.stop().await;
        self.service.requests()
    }
}

async fn assert_all_sent_once(scene: &Scene, history: &History, mut requests: Vec<Request>) {
    requests.sort_by_key(|request| request.started);
    assert!(requests.iter().all(Request::accepted), "a request was cut");
    history.assert_kept(&requests);
    assert!(scene.list("dead").await.is_empty());
}

async fn wait_for_all(history: &History, earlier: &[Request], services: &[&Service]) {
    eventually("all is delivered", async || {
        let later = services.iter().flat_map(|service| service.requests());
        let mut requests = Vec::from_iter(earlier.iter().cloned().chain(later));
        requests.sort_by_key(|request| request.started);
        history.is_delivered(&requests)
    })
    .await;
}

#[tokio::test]
async fn a_rolling_update_of_the_deployment_repeats_and_buries_nothing() {
    let scene = Scene::with(Queue::quorum().await, Engine::Postgres).await;
    let history = History::shuffled(30, 6);
    let mut pods = Vec::new();
    for _ in 0..2 {
        pods.push(Pod::start(DEPLOYMENT, &scene).await);
    }
    let mut requests = Vec::new();
    for half in history.messages.chunks(history.messages.len().div_ceil(2)) {
        pods.push(Pod::start(DEPLOYMENT, &scene).await);
        let old = pods.remove(0);
        let before = old.service.requests().len();
        scene.queue.publish_all(half.to_vec()).await;
        old.service.wait_for_requests(before + 1).await;
        requests.extend(old.terminate().await);
    }
    wait_for_all(&history, &requests, &[&pods[0].service, &pods[1].service]).await;
    for pod in pods {
        requests.extend(pod.terminate().await);
    }
    assert_all_sent_once(&scene, &history, requests).await;
}

#[tokio::test]
async fn an_update_of_the_stateful_set_repeats_and_buries_nothing() {
    let (scene, history) = (Scene::new().await, History::shuffled(30, 7));
    scene.queue.publish_all(history.messages.clone()).await;
    let old = Pod::start(STATEFUL_SET, &scene).await;
    old.service.wait_for_requests(20).await;
    let mut requests = old.terminate().await;
    let new = Pod::start(STATEFUL_SET, &scene).await;
    wait_for_all(&history, &requests, &[&new.service]).await;
    requests.extend(new.terminate().await);
    assert_all_sent_once(&scene, &history, requests).await;
}

#[tokio::test]
async fn the_two_relays_of_the_compose_file_share_the_work() {
    let scene = Scene::with(Queue::plan(QueueType::Classic), Engine::Postgres).await;
    let places = [
        ("--queue=catalog", format!("--queue={}", scene.queue.name())),
        ("http://shop:8080", scene.service.url("")),
        (":9090", "127.0.0.1:0".to_owned()),
        (":9091", "127.0.0.1:0".to_owned()),
    ];
    let mut command = kinrelay();
    command.args(arguments(COMPOSE, &places));
    for (name, value) in [
        ("KINRELAY_NAME", scene.name.as_str()),
        ("KINRELAY_AMQP", scene.queue.url()),
        ("KINRELAY_STORE", scene.store.url()),
        ("KINRELAY_REDIS", &redis_url()),
    ] {
        assert!(COMPOSE.contains(&format!("{name}: ")));
        command.env(name, value);
    }
    let mut relays = [Relay::spawn(&mut command), Relay::spawn(&mut command)];
    // The relays declare the queue, and a second declaration changes nothing.
    scene.queue.declare().await;
    scene.queue.wait_for_consumers(2).await;
    let history = History::shuffled(5, 8);
    scene.queue.publish_all(history.messages.clone()).await;
    wait_for_all(&history, &[], &[&scene.service]).await;
    for relay in &mut relays {
        relay.stop().await;
    }
    assert_all_sent_once(&scene, &history, scene.service.requests()).await;
}
