//! Spans, as a collector gets them.

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message as _;

use crate::support::catalogue::{CATALOGUE, category, product};
use crate::support::*;

fn traced(scene: &Scene, collector: &Service) -> Relay {
    let mut command = scene.run_command(CATALOGUE);
    command
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url(""))
        .env("OTEL_EXPORTER_OTLP_HEADERS", "x-key=secret");
    Relay::spawn_listening(&mut command)
}

fn traceparent(trace: u8, flags: &str) -> String {
    format!("00-{trace:032x}-00000000000000aa-{flags}")
}

fn attribute<'a>(attributes: &'a [KeyValue], name: &str) -> &'a str {
    let found = attributes.iter().find(|it| it.key == name);
    match found.and_then(|it| it.value.as_ref()?.value.as_ref()) {
        Some(Value::StringValue(text)) => text,
        _ => "-",
    }
}

fn spans(collector: &Service) -> Vec<Span> {
    let mut spans = Vec::new();
    for request in collector.requests() {
        assert_eq!(request.path, "/v1/traces");
        assert_eq!(request.header("x-key"), "secret");
        let export = ExportTraceServiceRequest::decode(request.body).unwrap();
        for batch in export.resource_spans {
            let resource = batch.resource.unwrap().attributes;
            assert_eq!(attribute(&resource, "service.name"), "kinrelay");
            spans.extend(batch.scope_spans.into_iter().flat_map(|scope| scope.spans));
        }
    }
    spans
}

#[tokio::test]
async fn each_change_joins_its_producers_trace_even_after_parking_and_a_restart() {
    let (scene, collector) = (Scene::new().await, Service::tcp().await);
    scene
        .service
        .answer_with(|request| match request.header("kinrelay-id") {
            "2" => Reply::status(422),
            _ => Reply::ok(),
        });
    let within = |trace, message: Message| message.header("traceparent", &traceparent(trace, "01"));
    let mut relay = traced(&scene, &collector);
    scene.queue.publish(within(1, product(11, 1, 1))).await;
    relay.wait_for_outcomes("parked", 1).await;
    relay.stop().await;

    let relay = traced(&scene, &collector);
    scene.queue.publish(within(2, category(1, 1))).await;
    relay.wait_for_outcomes("accepted", 2).await;
    let unsampled = category(3, 1).header("traceparent", &traceparent(5, "00"));
    let more = [
        within(3, category(1, 1)),
        within(4, category(2, 1)),
        unsampled,
    ];
    scene.queue.publish_all(more).await;
    scene.finish([relay], 5).await;

    let spans = spans(&collector);
    let line = |span: &Span| {
        assert_eq!(const_hex::encode(&span.parent_span_id), "00000000000000aa");
        let [id, outcome] =
            ["kinrelay.id", "kinrelay.outcome"].map(|it| attribute(&span.attributes, it));
        format!("{} {} {id} {outcome}", span.trace_id[15], span.name)
    };
    let mut lines = Vec::from_iter(spans.iter().map(line));
    lines.sort();
    assert_eq!(
        lines,
        [
            "1 process product 11 accepted",
            "1 process product 11 parked",
            "2 process category 1 accepted",
            "3 process category 1 skipped",
            "4 process category 2 dead",
            "4 process category 2 rejected",
        ]
    );

    let carried = |id| {
        let mut requests = scene.service.requests().into_iter();
        let request = requests.find(|request| request.header("kinrelay-id") == id);
        request.unwrap().header("traceparent").to_owned()
    };
    let sent = spans.iter().find(|span| line(span) == lines[0]).unwrap();
    let own = const_hex::encode(&sent.span_id);
    assert_eq!(carried("11"), format!("00-{:032x}-{own}-01", 1));
    assert!(carried("3").starts_with(&format!("00-{:032x}-", 5)) && carried("3").ends_with("-00"));
}

#[tokio::test]
async fn a_collector_that_hangs_holds_up_neither_messages_nor_the_stop() {
    let (scene, collector) = (Scene::new().await, Service::tcp().await);
    collector.answer_all(Reply::hang());
    let messages = (1..=600).map(|id| category(id, 1).header("traceparent", "nonsense"));
    scene.queue.publish_all(messages).await;
    let relay = traced(&scene, &collector);
    collector.wait_for_requests(1).await;
    scene.finish([relay], 600).await;
    assert!(
        spans(&collector)
            .iter()
            .all(|it| it.parent_span_id.is_empty())
    );
}
