//! The headers that tell a service about a change and its message.

use std::borrow::Cow;
use std::sync::Once;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_encode};
use serde::de::IgnoredAny;

use super::Request;
use crate::message::{Envelope, Message, Origin, Properties, Value};

/// What common servers take by default, less a margin for a mesh proxy's own headers: Tomcat and
/// Jetty stop at 8 KiB, Apache, gunicorn and hyper at 100 headers.
const MAX_HEAD_BYTES: usize = 7 << 10;
const MAX_HEADERS: usize = 80;

const fn name(name: &'static str) -> HeaderName {
    HeaderName::from_static(name)
}

static IDEMPOTENCY_KEY: HeaderName = name("idempotency-key");
static KIND: HeaderName = name("kinrelay-kind");
static ID: HeaderName = name("kinrelay-id");
static VERSION: HeaderName = name("kinrelay-version");
static OP: HeaderName = name("kinrelay-op");
static PLACEHOLDER: HeaderName = name("kinrelay-placeholder");
static REPAIR: HeaderName = name("kinrelay-repair");
static ATTEMPT: HeaderName = name("kinrelay-attempt");
static OMITTED: HeaderName = name("kinrelay-omitted-headers");
static ROUTING_KEY: HeaderName = name("amqp-routing-key");
static EXCHANGE: HeaderName = name("amqp-exchange");
static TRACEPARENT: HeaderName = name("traceparent");

/// In the order of [`Properties::NAMES`].
static PROPERTIES: [HeaderName; Properties::NAMES.len()] = [
    name("amqp-content-type"),
    name("amqp-content-encoding"),
    name("amqp-delivery-mode"),
    name("amqp-priority"),
    name("amqp-correlation-id"),
    name("amqp-reply-to"),
    name("amqp-expiration"),
    name("amqp-message-id"),
    name("amqp-timestamp"),
    name("amqp-type"),
    name("amqp-user-id"),
    name("amqp-app-id"),
];

/// With `%` among them, one decoding gives back every value.
const IN_VALUE: &AsciiSet = &CONTROLS.add(b'%');
const IN_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// What the request's changes have in common.
pub fn describe(request: &Request) -> impl Iterator<Item = (&'static HeaderName, &str)> {
    let first = request.first();
    let version = request.shared(|it| Some(it.facts.version.as_ref()?.as_str()));
    let placeholder = first.facts.origin == Origin::Placeholder;
    let all = [
        (&KIND, request.shared(|it| it.key.kind())),
        (&ID, request.shared(|it| &it.key).map(|key| key.id())),
        (&VERSION, version.flatten()),
        (
            &OP,
            request
                .shared(|it| it.facts.op)
                .map(|_| request.op.as_str()),
        ),
        (&PLACEHOLDER, placeholder.then_some("true")),
        (&REPAIR, request.is_repair.then_some("true")),
    ];
    let all = all.into_iter().filter(|_| !first.key.is_event());
    all.filter_map(|(name, value)| Some((name, value?)))
}

/// All but the content type and the producer's own headers.
pub fn add_standard(headers: &mut HeaderMap, request: &Request) {
    let message = &request.first().message;
    let envelope = message.envelope();
    if let Some(key) = request.idempotency_key {
        let mut hex = const_hex::Buffer::<16>::new();
        headers.insert(&IDEMPOTENCY_KEY, value(hex.format(&key.0).as_bytes()));
    }
    for (name, text) in describe(request) {
        headers.insert(name, value(text.as_bytes()));
    }
    headers.insert(&ATTEMPT, request.attempt.into());
    headers.insert(&ROUTING_KEY, value(&envelope.routing_key));
    headers.insert(&EXCHANGE, value(&envelope.exchange));
    for (name, property) in PROPERTIES.iter().zip(Properties::NAMES) {
        let text = match property {
            "content_encoding" => message.content_encoding().map(Cow::from),
            _ => envelope.properties.text(property),
        };
        if let Some(text) = text {
            headers.insert(name, value(&text));
        }
    }
    let own = request.traceparent.as_ref().map(|it| it.as_bytes().into());
    let traceparent = own.or_else(|| envelope.header("traceparent").and_then(Value::text));
    if let Some(text) = traceparent.filter(|text| text.len() <= u8::MAX.into()) {
        headers.insert(&TRACEPARENT, value(&text));
    }
}

/// Producers often label JSON as text, as bytes or not at all, and services refuse it then.
pub fn add_content_type(headers: &mut HeaderMap, message: &Message, body: &[u8]) {
    let declared = message.content_type().unwrap_or_default();
    let end = declared.iter().position(|&byte| byte == b';');
    let (media, parameters) = declared.split_at(end.unwrap_or(declared.len()));
    let is_json = || {
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        matches!(text.trim_ascii_start(), [b'{' | b'[', ..])
            && serde_json::from_slice::<IgnoredAny>(text).is_ok()
    };
    let content_type = match media.trim_ascii() {
        [] if body.is_empty() => return,
        b"application/json" if parameters.is_empty() => {
            HeaderValue::from_static("application/json")
        }
        media if media.starts_with(b"application/") && media.ends_with(b"json") => value(&declared),
        _ if is_json() => value(&[b"application/json", parameters].concat()),
        media if media.contains(&b'/') => value(&declared),
        _ => HeaderValue::from_static("application/octet-stream"),
    };
    headers.insert(CONTENT_TYPE, content_type);
}

/// Adds the producer's headers last, as they get the room that is left. A service would refuse
/// the whole message for a stack trace in a header that it never reads.
pub fn add_producers(headers: &mut HeaderMap, envelope: &Envelope, url_length: usize) {
    if envelope.headers.is_empty() {
        return;
    }
    let size = |name: &HeaderName, value: &HeaderValue| name.as_str().len() + value.len() + 4;
    let converted = envelope.headers.iter().filter_map(|(key, text)| {
        let mut name = String::with_capacity(16 + key.len());
        name.extend(
            ["amqp-header-"]
                .into_iter()
                .chain(percent_encode(key, IN_NAME)),
        );
        let name = HeaderName::try_from(name).ok();
        Some((
            name.filter(|it| !headers.contains_key(it))?,
            value(&text.text()?),
        ))
    });
    let mut converted: Vec<_> = converted.collect();
    converted.sort_by_key(|(name, value)| size(name, value));

    let mut used = url_length + headers.iter().map(|(n, v)| size(n, v)).sum::<usize>();
    let mut omitted = 0_usize;
    for (name, value) in converted {
        used += size(&name, &value);
        match used <= MAX_HEAD_BYTES && headers.len() < MAX_HEADERS {
            true => drop(headers.append(name, value)),
            false => omitted += 1,
        }
    }
    if omitted > 0 {
        headers.insert(&OMITTED, omitted.into());
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            tracing::warn!(
                "a message has more headers than common servers take; such requests go without \
                 the largest, and carry Kinrelay-Omitted-Headers"
            );
        });
    }
}

pub fn escape(bytes: &[u8]) -> Cow<'_, str> {
    let text = Cow::from(percent_encode(bytes, IN_VALUE));
    // HTTP would drop the spaces at either end.
    match text.starts_with(' ') || text.ends_with(' ') {
        true => text.replace(' ', "%20").into(),
        false => text,
    }
}

fn value(bytes: &[u8]) -> HeaderValue {
    // What `escape` leaves is printable.
    HeaderValue::from_str(&escape(bytes)).unwrap_or(HeaderValue::from_static(""))
}

#[cfg(test)]
mod tests {
    use percent_encoding::percent_decode;

    use super::*;

    #[test]
    fn every_value_survives_http_and_one_decoding() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let length = random.usize(..6);
            let bytes = (0..length).filter_map(|_| random.choice(*b"a %41\t\r\n\0\x7f\xc3\xa9"));
            let bytes: Vec<_> = bytes.collect();
            let sent = value(&bytes);
            let decoded: Vec<_> = percent_decode(sent.as_bytes().trim_ascii()).collect();
            assert_eq!(decoded, bytes);
        }
        assert_eq!(value(b"a b/c"), "a b/c");
    }

    #[test]
    fn each_property_has_the_header_of_its_name() {
        for (header, property) in PROPERTIES.iter().zip(Properties::NAMES) {
            assert_eq!(
                header.as_str(),
                format!("amqp-{}", property.replace('_', "-"))
            );
        }
    }

    #[test]
    fn json_is_sent_as_json_whatever_its_label() {
        for (label, body, expected) in [
            (None, "{}", Some("application/json")),
            (Some("text/plain"), " [1]", Some("application/json")),
            (Some("json"), "{}", Some("application/json")),
            (
                Some("text/plain;charset=latin1"),
                "{}",
                Some("application/json;charset=latin1"),
            ),
            (
                Some("application/ld+json"),
                "{}",
                Some("application/ld+json"),
            ),
            (Some("text/plain"), "[INFO] up", Some("text/plain")),
            (
                Some("application/x-protobuf"),
                "\x08\x01",
                Some("application/x-protobuf"),
            ),
            (None, "\x08\x01", Some("application/octet-stream")),
            (None, "", None),
        ] {
            let mut envelope = Envelope::default();
            envelope.properties.content_type = label.map(Into::into);
            let mut headers = HeaderMap::new();
            add_content_type(&mut headers, &Message::whole(envelope), body.as_bytes());
            let sent = headers.get(CONTENT_TYPE).map(|it| it.to_str().unwrap());
            assert_eq!(sent, expected, "{label:?} {body:?}");
        }
    }
}
