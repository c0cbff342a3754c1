//! Spans for OpenTelemetry. Each is a child of the producer's, whose context stays in the
//! message's headers however long that is stored.

mod collector;

use std::collections::HashMap;
use std::time::Duration;

use foldhash::HashSet;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status, TracerProvider};
use opentelemetry::{Context, KeyValue};
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::resource::{EnvResourceDetector, ResourceDetector};
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};

pub use collector::Collector;

use crate::message::{Facts, Key, Message, Op, Value};
use crate::rules::{Answer, Entry, Outcome, Row, State, Write};
use crate::target::Request;

/// A native sidecar may have only two seconds between SIGTERM and SIGKILL.
const LAST_EXPORT: Duration = Duration::from_millis(1500);
/// Of a producer's text, in bytes.
const LONGEST_VALUE: usize = 512;

/// Spans wait in a bounded queue for a thread that exports them, and are dropped when it is full.
#[derive(Debug)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

/// The spans of the changes in one request.
pub struct Sending(Vec<Span>);

impl Traces {
    /// The SDK reads the variables for headers, compression, sampling, batches and the resource.
    pub fn start(collector: Collector) -> anyhow::Result<Self> {
        let exporter = SpanExporter::builder()
            .with_http()
            .with_endpoint(collector.url())
            .with_http_client(collector)
            .build()?;
        let named = std::env::var("OTEL_SERVICE_NAME").is_ok_and(|name| !name.is_empty())
            || (EnvResourceDetector::new().detect().iter())
                .any(|(key, _)| key.as_str() == "service.name");
        let mut resource = Resource::builder();
        if !named {
            resource = resource.with_service_name(env!("CARGO_PKG_NAME"));
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(exporter)
            .build();
        let tracer = provider.tracer(env!("CARGO_PKG_NAME"));
        Ok(Self { provider, tracer })
    }

    /// Starts a span for each change, and has the request carry the context of the first.
    pub fn sending(&self, request: &mut Request) -> Sending {
        let spans = request.changes.iter().map(|change| {
            let mut span = self.span(&change.key, &change.facts, request.op, &change.message);
            let attempt = i64::from(request.attempt);
            span.set_attribute(KeyValue::new("kinrelay.attempt", attempt));
            span
        });
        let spans = Vec::from_iter(spans);
        request.traceparent = spans.first().map(Span::span_context).map(|own| {
            let (trace, span, flags) = (own.trace_id(), own.span_id(), own.trace_flags());
            format!("00-{trace}-{span}-{flags:02x}")
        });
        Sending(spans)
    }

    /// Spans without a duration for the changes that a committed write has parked, skipped or
    /// buried. `unsent` are the deliveries that it settles, but for one that the service took.
    pub fn committed<'a>(&self, write: &Write, unsent: impl Iterator<Item = &'a Entry>) {
        let mut stored = HashSet::default();
        for row in &write.rows {
            let (Row::Insert(_, entry) | Row::Update(entry) | Row::Delete(entry)) = row;
            stored.insert(entry.id);
            let outcome = match (row, entry.hold.state) {
                (Row::Delete(_), _) => continue,
                (Row::Insert(..), State::Orphan) => Outcome::Parked,
                (_, State::Skipped) => Outcome::Skipped,
                (_, State::Dead) => Outcome::Dead,
                _ => continue,
            };
            self.mark(&write.key, entry, outcome, entry.hold.reason.as_str());
        }
        // Only an exact repeat leaves no row.
        for entry in unsent.filter(|entry| !stored.contains(&entry.id)) {
            self.mark(&write.key, entry, Outcome::Skipped, "repeat");
        }
    }

    /// Exports what waits. It blocks, briefly.
    pub fn finish(&self) {
        // The collector logs its own failures.
        _ = self.provider.shutdown_with_timeout(LAST_EXPORT);
    }

    fn mark(&self, key: &Key, entry: &Entry, outcome: Outcome, reason: &'static str) {
        let Some(message) = &entry.message else {
            return;
        };
        let mut span = self.span(key, &entry.facts, entry.facts.op, message);
        span.set_attribute(KeyValue::new("kinrelay.outcome", outcome.as_str()));
        span.set_attribute(KeyValue::new("kinrelay.reason", reason));
        if let Some(parent) = &entry.hold.awaits {
            span.set_attribute(text("kinrelay.waits_for", parent.as_str().as_bytes()));
        }
        if outcome == Outcome::Dead {
            span.set_status(Status::error(reason));
        }
    }

    /// It ends when it is dropped.
    fn span(&self, key: &Key, facts: &Facts, op: Op, message: &Message) -> Span {
        let envelope = message.envelope();
        let carried = ["traceparent", "tracestate"]
            .into_iter()
            .filter_map(|name| {
                let value = envelope.header(name).and_then(Value::text)?;
                Some((name.to_owned(), clipped(&value)))
            });
        let carried: HashMap<_, _> = carried.collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carried);
        let kind = if key.is_event() { "event" } else { key.kind() };
        let mut span = SpanBuilder::from_name(format!("process {kind}"))
            .with_kind(SpanKind::Consumer)
            .start_with_context(&self.tracer, &parent);
        if !span.is_recording() {
            return span;
        }
        span.set_attributes([
            KeyValue::new("messaging.system", "rabbitmq"),
            KeyValue::new("messaging.operation.type", "process"),
            text("messaging.destination.name", &envelope.queue),
            text(
                "messaging.rabbitmq.destination.routing_key",
                &envelope.routing_key,
            ),
        ]);
        let message_id = envelope.properties.message_id.as_ref();
        span.set_attributes(message_id.map(|id| text("messaging.message.id", id)));
        if !key.is_event() {
            span.set_attributes([
                text("kinrelay.kind", kind.as_bytes()),
                text("kinrelay.id", key.id().as_bytes()),
                KeyValue::new("kinrelay.op", op.as_str()),
            ]);
        }
        let version = facts.version.as_ref().map(|it| it.as_str().as_bytes());
        span.set_attributes(version.map(|version| text("kinrelay.version", version)));
        span
    }
}

impl Sending {
    /// The body of an answer stays out, as it does of logs.
    pub fn end(self, answer: &Answer) {
        let (outcome, failure) = match answer {
            Answer::Accepted | Answer::Absent(_) => ("accepted", None),
            Answer::Rejected(reply) => ("rejected", Some(reply)),
            Answer::Unwell { reply, .. } | Answer::Unreachable(reply) => ("unwell", Some(reply)),
            Answer::Failed(reply) => ("failed", Some(reply)),
            Answer::Unanswered(reply) => ("unanswered", Some(reply)),
        };
        let status = failure.and_then(|reply| reply.status).map(i64::from);
        for mut span in self.0 {
            span.set_attribute(KeyValue::new("kinrelay.outcome", outcome));
            span.set_attributes(status.map(|it| KeyValue::new("http.response.status_code", it)));
            if failure.is_some() {
                span.set_status(Status::error(outcome));
            }
        }
    }
}

fn text(name: &'static str, value: &[u8]) -> KeyValue {
    KeyValue::new(name, clipped(value))
}

fn clipped(value: &[u8]) -> String {
    String::from_utf8_lossy(&value[..value.len().min(LONGEST_VALUE)]).into_owned()
}
