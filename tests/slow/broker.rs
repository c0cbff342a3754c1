//! The broker adapter against a RabbitMQ that is restarted, secured or restricted.

use kinrelay::broker::Publisher;
use kinrelay::message::Envelope;
use kinrelay::rules::Answer;

use crate::support::*;

#[tokio::test]
async fn a_broker_that_stops_or_dies_is_found_again() {
    let mut server = Server::start(ServerKind::RabbitMq).await;
    let queue = Queue::plan(QueueType::Quorum)
        .on(server.url())
        .declared()
        .await;
    queue.publish_all(numbered(0..1)).await;
    let mut tap = Tap::on(&queue, 5);
    let first = tap.delivery().await.tag;

    server.stop().await;
    assert_eq!(tap.loss().await, first.epoch);
    tap.wait_for_obstacle("cannot connect").await;
    server.resume().await;
    let second = tap.delivery().await.tag;

    server.kill().await;
    assert_eq!(tap.loss().await, second.epoch);
    server.resume().await;
    assert_eq!(numbers(&tap.deliveries(1).await), [0]);
}

#[tokio::test]
async fn a_user_who_may_only_read_consumes_pauses_and_cannot_publish() {
    let server = Server::start(ServerKind::RabbitMq).await;
    let plan = || Queue::plan(QueueType::Quorum).on(server.url()).declared();
    let (allowed, forbidden) = (plan().await, plan().await);
    server.rabbitmqctl(&["add_user", "reader", "secret"]).await;
    let permissions = ["set_permissions", "reader", "^$", "^$", allowed.name()];
    server.rabbitmqctl(&permissions).await;
    let mut settings = broker_settings(&format!(
        "--amqp amqp://reader:secret@127.0.0.1:{} --queue {} --queue {}",
        server.port(),
        allowed.name(),
        forbidden.name()
    ));
    settings.alone = true;
    let cluster = settings.cluster.clone();
    let publisher = Publisher::new(cluster.clone(), allowed.name(), PATIENCE);
    let mut tap = Tap::start(settings, 5);

    let obstacle = tap.wait_for_obstacle(forbidden.name()).await;
    assert!(!obstacle.contains(allowed.name()), "{obstacle}");
    allowed.publish_all(numbered(0..1)).await;
    let tag = tap.delivery().await.tag;
    tap.intake.set_window(0);
    tap.intake.ack(&[tag]);
    allowed.wait_for_consumers(0).await;
    let answer = publisher.publish(&Envelope::default()).await;
    assert!(matches!(answer, Answer::Unwell { .. }), "{answer:?}");

    // With every right but that of writing to the relay's own exchange.
    let writable = format!("^(amq.default|{})$", forbidden.name());
    server
        .rabbitmqctl(&["set_permissions", "reader", ".*", &writable, ".*"])
        .await;
    let publisher = Publisher::new(cluster, forbidden.name(), PATIENCE);
    assert_eq!(
        publisher.publish(&Envelope::default()).await,
        Answer::Accepted
    );
    assert!(publisher.loses_keys());
}

#[tokio::test]
async fn a_publisher_tells_a_message_too_large_from_a_broker_in_trouble() {
    let server = Server::start_with(ServerKind::RabbitMq, "max_message_size = 1000\n").await;
    let queue = Queue::plan(QueueType::Classic)
        .on(server.url())
        .declared()
        .await;
    let deadline = std::time::Duration::from_secs(3);
    let publisher = Publisher::new(Tap::settings(&queue, "").cluster, queue.name(), deadline);
    let publish = async |size| {
        let envelope = Envelope {
            body: vec![0; size].into(),
            ..Envelope::default()
        };
        publisher.publish(&envelope).await
    };
    let answer = publish(2000).await;
    assert!(matches!(answer, Answer::Rejected(_)), "{answer:?}");
    assert_eq!(publish(10).await, Answer::Accepted);

    let memory_limit = async |share| {
        let arguments = ["set_vm_memory_high_watermark", share];
        server.rabbitmqctl(&arguments).await
    };
    memory_limit("0.000001").await;
    let blocked = async || matches!(publish(10).await, Answer::Unreachable(_));
    eventually("publishing is blocked", blocked).await;
    memory_limit("0.9").await;
    eventually("it goes on", async || publish(10).await == Answer::Accepted).await;
}

/// A broker that wants a client certificate, its TLS port, and the authority of both sides.
async fn secured() -> (Server, u16, Authority) {
    let (authority, port) = (Authority::new(), Port::reserve().address().port());
    let Identity { certificate, key } = authority.issue();
    let mut server = Server::prepare(ServerKind::RabbitMq);
    let settings = format!(
        "listeners.ssl.1 = 127.0.0.1:{port}\nlisteners.ssl.2 = 127.0.0.2:{port}\n\
         ssl_options.cacertfile = {}\nssl_options.certfile = {}\nssl_options.keyfile = {}\n\
         ssl_options.verify = verify_peer\nssl_options.fail_if_no_peer_cert = true\n",
        authority.path(),
        server.write("cert", &certificate),
        server.write("key", &key)
    );
    server.write("extra.conf", &settings);
    server.resume().await;
    (server, port, authority)
}

#[tokio::test]
async fn tls_needs_the_right_authority_name_and_client_certificate() {
    let (server, port, authority) = secured().await;
    let queue = Queue::plan(QueueType::Classic)
        .on(server.url())
        .declared()
        .await;
    let Identity { certificate, key } = authority.issue();
    let identity = format!(
        "--amqp-cert {} --amqp-key {}",
        server.write("client-cert", &certificate),
        server.write("client-key", &key)
    );
    let (ca, other) = (authority.path(), Authority::new());
    let flags = |host: &str, ca: &str, identity: &str| {
        let address = format!("127.0.0.1:{}", server.port());
        let url = server.url().replace(&address, &format!("{host}:{port}"));
        let url = url.replace("amqp:", "amqps:");
        format!("--amqp {url} --amqp-ca {ca} {identity}")
    };
    let settings = |flags: &str| broker_settings(&format!("{flags} --queue {}", queue.name()));

    let good = flags("localhost", ca, &identity);
    let mut tap = Tap::start(settings(&good), 5);
    tap.wait_until_clear().await;
    let large = Envelope {
        body: vec![7; 5 << 20].into(),
        ..Envelope::default()
    };
    let publisher = Publisher::new(settings(&good).cluster, queue.name(), PATIENCE);
    assert_eq!(publisher.publish(&large).await, Answer::Accepted);
    let delivery = tap.delivery().await;
    assert!(delivery.envelope.body == large.body);
    tap.intake.ack(&[delivery.tag]);
    tap.intake.close().await;
    assert_eq!(queue.depth().await, 0);

    for (flags, cause) in [
        (flags("localhost", other.path(), &identity), "UnknownIssuer"),
        (flags("127.0.0.2", ca, &identity), "not valid for name"),
        (flags("localhost", ca, ""), "cannot connect"),
    ] {
        Tap::start(settings(&flags), 5)
            .wait_for_obstacle(cause)
            .await;
    }

    let scene = Scene::with(queue, Engine::Sqlite).await;
    scene.queue.publish_all(numbered(0..50)).await;
    let mut relay = scene.relay(&good);
    scene.service.wait_for_accepted(50).await;
    relay.stop().await;
    assert_eq!(scene.queue.depth().await, 0);
}
