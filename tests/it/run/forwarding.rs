//! The request that a message becomes, and the ways in and out.

use serde_json::json;

use crate::support::catalogue::*;
use crate::support::*;

async fn delivers_a_shuffled_catalogue(scene: Scene) {
    let history = History::shuffled(8, 1);
    scene.relay_all(CATALOGUE, history.messages.clone()).await;
    history.assert_kept(&scene.service.requests());
    assert!(scene.list("orphans").await.is_empty());
}

#[tokio::test]
async fn from_a_classic_queue_over_tcp() {
    delivers_a_shuffled_catalogue(Scene::new().await).await;
}

#[tokio::test]
async fn from_a_quorum_queue_over_a_unix_socket() {
    let mut scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    scene.service = Service::unix().await;
    delivers_a_shuffled_catalogue(scene).await;
}

#[tokio::test]
async fn a_parent_on_one_queue_releases_a_child_from_another() {
    let (scene, second) = (Scene::new().await, Queue::quorum().await);
    let relay = scene.listening_relay(&format!("{CATALOGUE} --queue {}", second.name()));
    scene.queue.publish(product(10, 1, 1)).await;
    relay.wait_for_outcomes("parked", 1).await;
    second
        .publish_all([category(1, 1), product(10, 1, 1)])
        .await;
    scene.finish([relay], 3).await;
    assert_eq!(scene.service.labels(), ["category 1 v1", "product 10 v1"]);
    assert_eq!(second.depth().await, 0);
}

#[tokio::test]
async fn the_request_has_the_body_byte_for_byte_and_the_message_in_headers() {
    let scene = Scene::new().await;
    let body = "{ \"version\" : 3,\n\t\"id\":\"7\", \"price\": 1.10 }\n";
    let trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let message = Message::new("category.updated", body)
        .id("m-1")
        .content_type("application/json")
        .header("tenant", "north")
        .header("traceparent", trace)
        .with(|properties| properties.with_correlation_id("c-1".into()));
    scene.relay_all(CATALOGUE, [message]).await;

    let request = &scene.service.requests()[0];
    assert_eq!(
        (&*request.method, &*request.path, request.text()),
        ("POST", "/events", body)
    );
    for (name, value) in [
        ("content-type", "application/json"),
        ("kinrelay-kind", "category"),
        ("kinrelay-id", "7"),
        ("kinrelay-version", "3"),
        ("kinrelay-op", "update"),
        ("kinrelay-attempt", "1"),
        ("amqp-routing-key", "category.updated"),
        ("amqp-exchange", scene.queue.name()),
        ("amqp-message-id", "m-1"),
        ("amqp-correlation-id", "c-1"),
        ("amqp-header-tenant", "north"),
        ("traceparent", trace),
    ] {
        assert_eq!(request.header(name), value, "{name}");
    }
    assert!(!request.header("idempotency-key").is_empty());
}

#[tokio::test]
async fn a_producer_cannot_set_other_headers() {
    let scene = Scene::new().await;
    let message = category(1, 1)
        .header("authorization", "from the producer")
        .header("kinrelay-id", "2")
        .header("note", "one\r\nx-extra: two")
        .header("a name: é", "é");
    scene.relay_all(CATALOGUE, [message]).await;

    let request = &scene.service.requests()[0];
    assert_eq!(request.headers.get_all("kinrelay-id").iter().count(), 1);
    assert_eq!(request.label(), "category 1 v1");
    assert_eq!(
        [request.header("authorization"), request.header("x-extra")],
        ["", ""]
    );
    let note = percent_encoding::percent_decode_str(request.header("amqp-header-note"));
    assert_eq!(note.decode_utf8().unwrap(), "one\r\nx-extra: two");
}

#[tokio::test]
async fn a_parked_message_is_sent_as_it_would_have_been_at_once() {
    let (direct, parked) = (Scene::new().await, Scene::new().await);
    let child = product(10, 1, 1).id("m-1").header("tenant", "north");
    direct
        .relay_all(CATALOGUE, [category(1, 1), child.clone()])
        .await;

    let relay = parked.listening_relay(CATALOGUE);
    parked.queue.publish(child).await;
    relay.wait_for_outcomes("parked", 1).await;
    parked.queue.publish(category(1, 1)).await;
    parked.finish([relay], 2).await;

    let [direct, parked] = [&direct, &parked].map(|scene| {
        let mut request = scene.service.requests().remove(1);
        for particular in ["host", "idempotency-key", "amqp-exchange", "amqp-queue"] {
            request.headers.remove(particular);
        }
        (request.headers, request.body)
    });
    assert_eq!(direct, parked);
}

#[tokio::test]
async fn the_configured_content_type_replaces_a_wrong_or_missing_one() {
    let scene = Scene::new().await;
    let unlabelled = Message::new("category.created", r#"{"id":2,"version":1}"#);
    let flags = format!("{CATALOGUE} --content-type application/json");
    scene
        .relay_all(
            &flags,
            [category(1, 1).content_type("text/plain"), unlabelled],
        )
        .await;
    assert_eq!(
        scene
            .service
            .count(|request| request.header("content-type") == "application/json"),
        2
    );
}

#[tokio::test]
async fn selectors_read_headers_properties_and_a_part_of_the_body() {
    let scene = Scene::new().await;
    let flags = "--kind order=Order* --kind-from prop:type --id-from header:shop,/data/number|/data/n \
        --version-from /at --op-from /action --payload /data --delete-when /data/gone==true \
        --ignore-when header:probe";
    let order = |body| {
        Message::json("anything", body)
            .header("shop", "s1")
            .with(|p| p.with_type("OrderEvent".into()))
    };
    let messages = [
        order(json!({ "action": "INSERT", "at": "2026-01-01T12:00:00+02:00", "data": { "n": 5 } })),
        order(json!({ "action": "u", "at": "2026-01-01T09:00:00Z", "data": { "n": 5, "old": 1 } })),
        order(
            json!({ "action": "u", "at": "2026-01-01T11:00:00Z", "data": { "gone": true, "number": 6 } }),
        ),
        Message::new("anything", "not JSON").header("probe", "yes"),
    ];
    scene.relay_all(flags, messages).await;

    let seen = |request: &Request| {
        format!(
            "{} {} {}",
            request.entity(),
            request.header("kinrelay-op"),
            request.text()
        )
    };
    let mut requests = Vec::from_iter(scene.service.requests().iter().map(seen));
    requests.sort();
    assert_eq!(
        requests,
        [
            r#"order s1,5 create {"n":5}"#,
            r#"order s1,6 delete {"gone":true,"number":6}"#
        ]
    );
}

#[tokio::test]
async fn unmatched_messages_go_where_the_flag_says_with_one_warning() {
    for (flag, sent, dead) in [
        ("", 2, 0),
        ("--unmatched skip", 0, 0),
        ("--unmatched dead", 0, 2),
    ] {
        let scene = Scene::new().await;
        scene
            .queue
            .publish_all(["a", "b"].map(|body| Message::new("invoice.created", body)))
            .await;
        let relay = scene.listening_relay(&format!("{CATALOGUE} {flag}"));
        eventually("both are settled", async || relay.settled().await == 2).await;
        if flag.is_empty() {
            assert_eq!(
                relay
                    .log()
                    .lines()
                    .filter(|line| line.contains("invoice"))
                    .count(),
                1
            );
        }
        scene.finish([relay], 2).await;
        assert_eq!(
            (
                scene.service.requests().len(),
                scene.list("dead").await.len()
            ),
            (sent, dead),
            "{flag}"
        );
    }
}

#[tokio::test]
async fn defaults_keep_sixteen_requests_running_from_a_quorum_queue() {
    let scene = Scene::with(Queue::quorum().await, Engine::Sqlite).await;
    let gate = Gate::default();
    scene.service.answer_all(Reply::ok().behind(&gate));
    scene.queue.publish_all(events(100)).await;
    let relay = scene.listening_relay("");
    scene.service.wait_for_requests(16).await;
    throughout(A_WHILE, "no more start", async || {
        scene.service.requests().len() == 16
    })
    .await;
    gate.open();
    scene.finish([relay], 100).await;
}

#[tokio::test]
async fn a_slow_message_holds_back_no_other_and_no_other_ack() {
    let scene = Scene::new().await;
    scene.service.answer_with(|request| {
        if request.text() == "0" {
            Reply::hang()
        } else {
            Reply::ok()
        }
    });
    scene.queue.publish_all(events(3000)).await;
    let mut relay = scene.relay("--timeout 10m");
    scene.service.wait_for_accepted(2999).await;
    scene.queue.publish(Message::new("event", "last")).await;
    scene.service.wait_for("last").await;
    relay.kill().await;
    scene.queue.wait_for_consumers(0).await;
    assert!(
        scene.queue.depth().await < 1000,
        "acks waited for the slow message"
    );
}

#[tokio::test]
async fn variables_stand_for_flags_and_proxy_variables_are_ignored() {
    let (scene, proxy) = (Scene::new().await, Service::tcp().await);
    let _relay = Relay::spawn(kinrelay().arg("run").envs([
        ("KINRELAY_AMQP", scene.queue.url()),
        ("KINRELAY_QUEUE", scene.queue.name()),
        ("KINRELAY_STORE", scene.store.url()),
        ("KINRELAY_TO", &scene.service.url("/in?from=relay")),
        ("KINRELAY_KIND", "category\nproduct"),
        ("KINRELAY_PARENT", "product=category:/category_id"),
        ("http_proxy", &proxy.url("/")),
        ("HTTP_PROXY", &proxy.url("/")),
    ]));
    scene
        .queue
        .publish_all([product(10, 1, 1), category(1, 1)])
        .await;
    let requests = scene.service.wait_for_accepted(2).await;
    assert_eq!(scene.service.labels(), ["category 1", "product 10"]);
    assert_eq!(requests[0].path, "/in?from=relay");
    assert!(proxy.requests().is_empty());
}

#[tokio::test]
async fn a_variable_may_end_in_a_line_break() {
    let scene = Scene::new().await;
    let mut command = scene.run_command("");
    let _relay = Relay::spawn(command.env("KINRELAY_KIND", "category\r\n\nproduct\n"));
    scene
        .queue
        .publish_all([category(1, 1), product(10, 1, 1)])
        .await;
    scene.service.wait_for("category 1").await;
    scene.service.wait_for("product 10").await;
}

#[tokio::test]
async fn the_log_has_no_body_no_password_and_no_line_per_message() {
    let scene = Scene::with(Queue::classic().await, Engine::Postgres).await;
    scene.service.answer_next([
        Reply::status(422).body("confidential"),
        Reply::status(500).body("confidential"),
    ]);
    let confidential = |id| {
        Message::json(
            "category.created",
            json!({ "id": id, "version": 1, "note": "confidential" }),
        )
    };
    scene
        .queue
        .publish_all((0..300).chain(0..300).map(confidential))
        .await;
    scene
        .queue
        .publish(Message::new(
            "category.created",
            "confidential, and not JSON",
        ))
        .await;
    let mut relay = scene.listening_relay(&format!("{CATALOGUE} --retry-delay 10ms"));
    eventually("all are settled", async || relay.settled().await >= 601).await;
    relay.stop().await;

    let log = relay.log();
    let broker = url::Url::parse(scene.queue.url()).unwrap();
    assert!(!log.contains("confidential") && !log.contains(broker.password().unwrap()));
    assert!((1..30).contains(&log.lines().count()));
}

#[tokio::test]
async fn the_log_is_json_by_flag() {
    let scene = Scene::new().await;
    scene
        .queue
        .publish(Message::new("category.created", "not JSON"))
        .await;
    let mut relay = scene.relay(&format!("{CATALOGUE} --log-format json"));
    relay.wait_for_log("dead").await;
    relay.stop().await;
    for line in relay.log().lines() {
        let entry: serde_json::Value = serde_json::from_str(line).expect(line);
        assert!(entry["level"].is_string(), "{line}");
    }
}
