//! Reading messages, under real flags.

mod batches;
mod bodies;
mod changes;
mod lists;
mod logs;
mod presets;
mod rekeys;
mod selectors;
mod versions;

use bytes::Bytes;

use super::*;
use crate::cli::flags::reading::ReadingFlags;
use crate::cli::flags::testing::{checked, parsed};

pub(crate) fn reader(flags: &str) -> Reader {
    checked(parsed(flags), ReadingFlags::check).unwrap()
}

fn bytes(text: impl AsRef<[u8]>) -> Bytes {
    Bytes::copy_from_slice(text.as_ref())
}

fn message(key: &str, body: impl AsRef<[u8]>) -> Envelope {
    Envelope {
        queue: bytes("shop"),
        routing_key: bytes(key),
        body: bytes(body),
        ..Envelope::default()
    }
}

impl Envelope {
    fn with_id(mut self, id: &str) -> Self {
        self.properties.message_id = Some(bytes(id));
        self
    }

    fn with_type(mut self, content_type: &str) -> Self {
        self.properties.content_type = Some(bytes(content_type));
        self
    }

    fn with_encoding(mut self, encoding: &str) -> Self {
        self.properties.content_encoding = Some(bytes(encoding));
        self
    }

    fn with_header(mut self, name: &str, text: &str) -> Self {
        self.headers.push((bytes(name), Value::Text(bytes(text))));
        self
    }
}

/// As `update sku:7 v2 <product:1`, `event`, `skip: CAUSE` or `dead sku:7: CAUSE`.
fn summary(change: &Change) -> String {
    let Change { key, facts, .. } = change;
    let name = match key.is_event() {
        true => String::new(),
        false => format!(" {}", key.as_str()),
    };
    match &facts.origin {
        Origin::Ignored(cause) => format!("skip{name}: {cause}"),
        Origin::Noise(cause) => format!("noise{name}: {cause}"),
        Origin::Unreadable(cause) => format!("dead{name}: {cause}"),
        _ if key.is_event() => "event".into(),
        _ => {
            let version = facts.version.iter().map(|it| format!(" v{}", it.as_str()));
            let parents = facts.parents.iter().map(|it| format!(" <{}", it.as_str()));
            let rest: String = version.chain(parents).collect();
            format!("{}{name}{rest}", facts.op.as_str())
        }
    }
}

fn summaries(changes: &[Change]) -> String {
    changes.iter().map(summary).collect::<Vec<_>>().join("; ")
}

fn read(flags: &str, key: &str, body: &str) -> String {
    summaries(&reader(flags).read(message(key, body)))
}

fn only(flags: &str, envelope: Envelope) -> Change {
    let [change] = reader(flags).read(envelope).try_into().unwrap();
    change
}

fn text(bytes: impl AsRef<[u8]>) -> String {
    String::from_utf8(bytes.as_ref().to_vec()).unwrap()
}

fn stored(message: &Message) -> Message {
    Message::decode(&message.encode()).unwrap()
}

fn select(message: &Message, selector: &str) -> Option<String> {
    let view = message.view();
    view.text(&Selector::parse(selector).unwrap())
        .unwrap()
        .map(String::from)
}
