//! `--cloudevents`: the `ce-*` headers of the binary mode.

use std::sync::LazyLock;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use super::{Request, path};
use crate::message::{Origin, Selector};

/// What the HTTP binding has escaped.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%');

/// What is kept of a message that is a CloudEvent already, and where that is.
static KEPT: LazyLock<Vec<(&str, Selector)>> = LazyLock::new(|| {
    let names = [
        "ce-specversion",
        "ce-id",
        "ce-source",
        "ce-type",
        "ce-subject",
        "ce-time",
        "ce-dataschema",
    ];
    let place = |name: &'static str| Some((name, Selector::parse(&name.replace('-', ":")).ok()?));
    names.into_iter().filter_map(place).collect()
});

pub fn add(headers: &mut HeaderMap, request: &Request) {
    // An event that is sent in the structured mode would be misread beside these headers.
    let content_type = headers.get(CONTENT_TYPE).map(HeaderValue::as_bytes);
    if content_type.is_some_and(|it| it.starts_with(b"application/cloudevents")) {
        return;
    }
    let mut set = |name: &'static str, text: &[u8]| {
        if let Ok(value) = HeaderValue::try_from(percent_encode(text, ESCAPED).to_string()) {
            headers.insert(name, value);
        }
    };
    derive(&mut set, request);

    let change = request.first();
    if matches!(
        change.facts.origin,
        Origin::Placeholder | Origin::Listed { .. }
    ) {
        return;
    }
    let view = change.message.view();
    for (name, place) in KEPT.iter() {
        match (*name, view.text(place).ok().flatten()) {
            ("ce-specversion", None) => return,
            // The parts of one event must not look like copies of each other.
            ("ce-id", _) if change.message.is_part() => {}
            (_, Some(text)) if !text.is_empty() => set(name, text.as_bytes()),
            _ => {}
        }
    }
}

fn derive(set: &mut impl FnMut(&'static str, &[u8]), request: &Request) {
    let key = &request.first().key;
    let envelope = request.first().message.envelope();
    let id = request.idempotency_key.map(|key| key.0);
    let id = id.unwrap_or_else(|| fastrand::u128(..).to_be_bytes());
    let queue = percent_encode(&envelope.queue, path::VALUE);
    set("ce-specversion", b"1.0");
    set("ce-id", const_hex::encode(id).as_bytes());
    set("ce-source", format!("/queues/{queue}").as_bytes());

    if key.is_event() {
        let declared = envelope.properties.kind.iter();
        let mut names = declared.chain([&envelope.routing_key]);
        let name = names.find(|name| !name.is_empty());
        set("ce-type", name.map_or(b"message", |name| name));
    } else {
        let name = format!("{}.{}", key.kind(), request.op.as_str());
        set("ce-type", name.as_bytes());
        if request.shared(|it| &it.key).is_some() {
            set("ce-subject", key.id().as_bytes());
        }
    }
    let seconds = envelope.properties.timestamp;
    let seconds = seconds.and_then(|it| i64::try_from(it).ok());
    if let Some(time) = seconds.and_then(|it| Timestamp::from_second(it).ok()) {
        set("ce-time", time.to_string().as_bytes());
    }
}
