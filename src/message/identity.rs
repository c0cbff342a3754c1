//! What tells one change from another. The digests are stored, so their inputs never change.

use std::borrow::Cow;

use foldhash::HashMap;

use super::kind::cause;
use super::payload::{Focus, Parts};
use super::scope::Scope;
use super::selector::Source;
use super::{Change, Digest, Identity, Key, Op, Selector, Version};

/// A whole UUID.
const MAX_LABEL_PREFIX: usize = 36;

/// The value of `--dedupe-key`.
#[derive(Clone)]
pub(super) struct DedupeKey<'s> {
    text: Cow<'s, str>,
    /// A key that an item or a message of a batch carries itself holds in any batch.
    own_to_item: bool,
    own_to_message: bool,
}

impl<'s> DedupeKey<'s> {
    pub fn read(
        scope: &Scope<'s, '_>,
        selector: Option<&Selector>,
    ) -> Result<Option<Self>, String> {
        let Some(selector) = selector else {
            return Ok(None);
        };
        let found = scope.find(selector);
        let found = found.map_err(|problem| cause("--dedupe-key", selector, problem))?;
        let text = found.map(|it| it.text()).filter(|text| !text.is_empty());
        let in_item = |source: &Source| matches!(source, Source::Pointer(_));
        Ok(text.map(|text| Self {
            text,
            own_to_item: scope.item.is_some() && selector.reads_only(in_item),
            own_to_message: selector.reads_only(Source::is_in_body),
        }))
    }

    /// For use with each item of a batch, at a cost that does not grow with the key.
    pub fn shortened(mut self) -> Self {
        if self.text.len() > Key::MAX_ID {
            self.text = Digest::of(&[self.text.as_bytes()]).to_string().into();
        }
        self
    }
}

pub(super) fn content(parts: &Parts, op: Op) -> Digest {
    let routing_key = &parts.frame.envelope.routing_key;
    Digest::of(&[parts.payload(), routing_key, op.as_str().as_bytes()])
}

/// The identity, and the text that it comes from.
fn identify<'k>(
    parts: &'k Parts,
    key: Option<&'k DedupeKey>,
    content: Digest,
    queue: &[u8],
) -> Option<(Identity, &'k [u8])> {
    let item = match parts.focus {
        Focus::Item { position, .. } => Some(position),
        _ => None,
    };
    let own_key = key.is_some_and(|key| key.own_to_message) && !parts.frame.is_derived();
    let message = parts.frame.position.filter(|_| !own_key);
    let item = item.filter(|_| !key.is_some_and(|key| key.own_to_item));
    let [message, item] =
        [message, item].map(|at| at.map_or(0, |at| at.wrapping_add(1)).to_le_bytes());
    let (text, content) = match key {
        Some(key) => (key.text.as_bytes(), &[][..]),
        None => {
            let id = parts.frame.envelope.properties.message_id.as_deref();
            (id.filter(|id| !id.is_empty())?, &content.0[..])
        }
    };
    let identity = Identity {
        digest: Digest::of(&[text, content, &message, &item, queue]),
        trusted: key.is_some(),
    };
    Some((identity, text))
}

pub(super) fn of_entity(
    parts: &Parts,
    key: Option<&DedupeKey>,
    content: Digest,
) -> Option<Identity> {
    identify(parts, key, content, b"").map(|(identity, _)| identity)
}

/// The ledger does not keep a snapshot's version, so a receipt must tell a repeat.
pub(super) fn of_snapshot(version: &Version, content: Digest) -> Identity {
    Identity {
        digest: Digest::of(&[version.as_str().as_bytes(), &content.0]),
        trusted: false,
    }
}

/// A plain event's identity holds for one queue. Its label starts as its id does, so that ids
/// that rise fill an index from one end, and an operator can tell which event it is.
pub(super) fn of_event(
    parts: &Parts,
    key: Option<&DedupeKey>,
    content: Digest,
) -> (Key, Option<Identity>) {
    let Some((identity, text)) = identify(parts, key, content, &parts.frame.envelope.queue) else {
        return (Key::anonymous(), None);
    };
    let plain = |byte: &&u8| byte.is_ascii_alphanumeric() || b"-_.".contains(byte);
    let prefix = text.iter().take(MAX_LABEL_PREFIX).take_while(plain);
    let mut label = String::with_capacity(MAX_LABEL_PREFIX + 33);
    label.extend(prefix.map(|&byte| char::from(byte)));
    label.push('~');
    label.push_str(const_hex::Buffer::<16>::new().format(&identity.digest.0));
    (Key::event(&label), Some(identity))
}

/// Makes an item that only repeats the one before it for its entity a copy of that one.
pub(super) fn merge_repeats(changes: &mut [Change]) {
    let mut last = HashMap::<Key, usize>::default();
    for n in 0..changes.len() {
        if changes[n].key.is_event() {
            continue;
        }
        let Some(before) = last.insert(changes[n].key.clone(), n) else {
            continue;
        };
        let (former, this) = (&changes[before].facts, &changes[n].facts);
        if former.content == this.content
            && former.version == this.version
            && former.parents == this.parents
        {
            changes[n].facts.identity = former.identity;
        }
    }
}
