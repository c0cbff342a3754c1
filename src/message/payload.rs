//! What is sent for one change, and kept while it is held.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use serde::{Deserialize, Serialize};

use super::body::{Body, charset_label, declared_charset};
use super::json::{Document, Json};
use super::{Change, Envelope, Key};

pub(super) const JSON: &[u8] = b"application/json";

/// Marks the position of a frame that the relay made from another.
const DERIVED: u32 = 1 << 31;

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Message {
    pub(super) parts: Arc<Parts>,
    size: usize,
}

/// The rows that a master lists for one kind of child, each id once.
#[derive(Debug, Clone)]
pub struct ChildList {
    pub kind: String,
    /// Unversioned updates, of [`Origin::Listed`](super::Origin), whose content is their row's alone.
    pub rows: Vec<Change>,
}

#[derive(Debug, Clone)]
pub(super) struct Parts {
    pub frame: Arc<Frame>,
    pub focus: Focus,
    pub payload: Payload,
    /// The frame of the rows that this change lists or removes, where it is not its own.
    pub rows_frame: Option<Arc<Frame>>,
    pub lists: Vec<ChildList>,
}

/// What the changes of one message share. Part of the stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Frame {
    /// Inflated. Around items and rows, its body is UTF-8 and their arrays are empty.
    pub envelope: Envelope,
    /// Of a body that declares none.
    #[serde(with = "super::stored::charset")]
    pub charset: &'static Encoding,
    /// Its place in a length-prefixed batch, or among the messages that one was rewritten as.
    pub position: Option<u32>,
    /// The pointers to the array of items and then to those that run beside it.
    pub arrays: Vec<String>,
}

/// The part of a frame that a change is about. Part of the stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Focus {
    Whole {
        /// The pointer at which plain pointers start.
        record: String,
    },
    Item {
        json: Bytes,
        position: u32,
        /// Its members of the arrays that run beside the items.
        beside: Vec<Bytes>,
    },
    Row {
        json: Bytes,
        master: Key,
    },
}

/// Part of the stored format.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) enum Payload {
    /// The body, item or row as it is.
    Focus,
    Json(Bytes),
    Text(Bytes),
}

impl Frame {
    pub fn new(envelope: Envelope) -> Self {
        Self {
            envelope,
            charset: UTF_8,
            position: None,
            arrays: Vec::new(),
        }
    }

    pub fn body(&self) -> Body<'_> {
        Body::new(&self.envelope, self.charset)
    }

    /// This frame with the arrays at `pointers` emptied. `root` is its body.
    pub fn without(&self, root: Json<'_>, pointers: &[String]) -> Self {
        let mut body = Cow::from(root.raw());
        for pointer in pointers {
            body = Document::part(&body).root().replacing(pointer, "[]").into();
        }
        let mut frame = self.clone();
        frame.envelope.body = body.into_owned().into();
        frame.charset = UTF_8;
        let properties = &mut frame.envelope.properties;
        if declared_charset(properties).unwrap_or(self.charset) != UTF_8 {
            let declared = properties.content_type.as_deref().unwrap_or(JSON);
            let media = declared.split(|&byte| byte == b';').next().unwrap_or(JSON);
            properties.content_type = Some([media, b"; charset=utf-8"].concat().into());
            properties.content_encoding = None;
        }
        frame
    }

    /// Makes it the `n`th of the messages that the one at its position was rewritten as. They have
    /// the original's keys, so only this tells their identities apart.
    pub fn mark_derived(&mut self, n: u32) {
        let original = self.position.map_or(0, |it| it.wrapping_add(1));
        self.position = Some(DERIVED | original.wrapping_mul(1_000_003).wrapping_add(n));
    }

    pub fn is_derived(&self) -> bool {
        self.position.is_some_and(|it| it & DERIVED != 0)
    }

    pub fn bodiless(&self) -> Self {
        let mut frame = self.clone();
        frame.envelope.body = Bytes::new();
        frame
    }

    /// For what the relay derives from a message, which a service must not take for a copy of it.
    pub fn anonymous(mut self) -> Self {
        self.envelope.properties.message_id = None;
        self.arrays.clear();
        self
    }

    pub fn size(&self) -> usize {
        let Envelope { headers, body, .. } = &self.envelope;
        let text = |value: &super::Value| value.text().map_or(0, |text| text.len());
        let headers = headers.iter().map(|(name, it)| name.len() + text(it));
        body.len() + headers.sum::<usize>() + 128
    }
}

impl Parts {
    pub fn new(frame: Arc<Frame>, focus: Focus) -> Self {
        Self {
            frame,
            focus,
            payload: Payload::Focus,
            rows_frame: None,
            lists: Vec::new(),
        }
    }

    pub fn payload(&self) -> &Bytes {
        match (&self.payload, &self.focus) {
            (Payload::Json(part) | Payload::Text(part), _) => part,
            (Payload::Focus, Focus::Whole { .. }) => &self.frame.envelope.body,
            (Payload::Focus, Focus::Item { json, .. } | Focus::Row { json, .. }) => json,
        }
    }

    fn is_whole_body(&self) -> bool {
        matches!(
            (&self.payload, &self.focus),
            (Payload::Focus, Focus::Whole { .. })
        )
    }

    /// Without the frames.
    fn size(&self) -> usize {
        let focus = match &self.focus {
            Focus::Whole { .. } => 0,
            Focus::Item { json, beside, .. } => beside.iter().chain([json]).map(Bytes::len).sum(),
            Focus::Row { json, .. } => json.len(),
        };
        let payload = match &self.payload {
            Payload::Focus => 0,
            Payload::Json(part) | Payload::Text(part) => part.len(),
        };
        let rows = self.lists.iter().flat_map(|list| &list.rows);
        focus + payload + rows.map(|row| row.message.parts.size() + 64).sum::<usize>()
    }
}

impl From<Parts> for Message {
    fn from(parts: Parts) -> Self {
        let rows_frame = parts.rows_frame.as_deref().map_or(0, Frame::size);
        let size = parts.frame.size() + rows_frame + parts.size();
        let parts = Arc::new(parts);
        Self { parts, size }
    }
}

impl Message {
    /// A message that is sent as it came.
    pub fn whole(envelope: Envelope) -> Self {
        let record = String::new();
        Parts::new(Arc::new(Frame::new(envelope)), Focus::Whole { record }).into()
    }

    /// Stands for a stored message that cannot be decoded, and is never sent.
    pub fn damaged() -> Self {
        Self {
            size: 0,
            ..Self::whole(Envelope::default())
        }
    }

    pub fn is_damaged(&self) -> bool {
        // Every other message counts its frame.
        self.size == 0
    }

    /// The route, properties and headers. Its body need not be this change's, so what describes
    /// the payload is [`Message::content_type`] and [`Message::content_encoding`].
    pub fn envelope(&self) -> &Envelope {
        &self.parts.frame.envelope
    }

    /// Whether it is one of several that came in one delivery.
    pub fn is_part(&self) -> bool {
        self.parts.frame.position.is_some() || !matches!(self.parts.focus, Focus::Whole { .. })
    }

    /// Whether the two were read from one message, and so may go in one request.
    pub fn shares_envelope(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.parts.frame, &other.parts.frame)
    }

    /// The request's body.
    pub fn payload(&self) -> Bytes {
        self.parts.payload().clone()
    }

    /// Of the payload, and of [`Message::together`]. It names any charset but UTF-8.
    pub fn content_type(&self) -> Option<Cow<'_, [u8]>> {
        match self.parts.payload {
            Payload::Text(_) => return Some(b"text/plain; charset=utf-8".into()),
            _ if !self.parts.is_whole_body() => return Some(JSON.into()),
            _ => {}
        }
        let properties = &self.envelope().properties;
        let declared = properties.content_type.as_deref();
        let charset = declared_charset(properties).unwrap_or(self.parts.frame.charset);
        let media = declared.unwrap_or(JSON);
        let textual =
            || media.starts_with(b"text/") || media.ends_with(b"json") || media.ends_with(b"xml");
        match charset != UTF_8 && charset_label(media).is_none() && textual() {
            true => Some(
                [media, b"; charset=", charset.name().as_bytes()]
                    .concat()
                    .into(),
            ),
            false => declared.map(Cow::from),
        }
    }

    /// The AMQP property, as far as it is true of the payload. Producers put charsets in it.
    pub fn content_encoding(&self) -> Option<&[u8]> {
        let declared = self.envelope().properties.content_encoding.as_deref();
        declared.filter(|_| self.parts.is_whole_body())
    }

    /// The body of one request for items of one batch: their envelope with the array cut down.
    pub fn together(items: &[&Message]) -> Bytes {
        let Some(first) = items.first() else {
            return Bytes::new();
        };
        let frame = &first.parts.frame;
        if frame.arrays.is_empty() {
            return first.payload();
        }
        let mut body = String::from_utf8_lossy(&frame.envelope.body);
        for (n, pointer) in frame.arrays.iter().enumerate() {
            let members = items.iter().filter_map(|item| match &item.parts.focus {
                Focus::Item { json, beside, .. } => [json].into_iter().chain(beside).nth(n),
                _ => None,
            });
            let members: Vec<_> = members.map(|it| String::from_utf8_lossy(it)).collect();
            let array = ["[", &members.join(","), "]"].concat();
            body = Document::part(&body)
                .root()
                .replacing(pointer, &array)
                .into();
        }
        body.into_owned().into()
    }

    /// This change alone, in the shape that its producer would give it. A row goes without its
    /// master, whose list would otherwise say that the other rows are gone.
    pub fn standalone(&self) -> Envelope {
        let mut envelope = self.envelope().clone();
        match &self.parts.focus {
            Focus::Whole { .. } => {}
            Focus::Item { .. } => envelope.body = Self::together(&[self]),
            Focus::Row { json, .. } => {
                envelope.body = json.clone();
                envelope.properties.content_type = Some(JSON.into());
            }
        }
        envelope
    }

    /// The lists that are present. An absent list is not among them.
    pub fn child_lists(&self) -> &[ChildList] {
        &self.parts.lists
    }

    /// About the length of [`Message::encode`].
    pub fn size(&self) -> usize {
        self.size
    }
}
