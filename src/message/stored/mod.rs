//! A message as the store keeps it. Held messages never expire, so every format that was ever
//! written stays readable: a new one is a new variant of [`Stored`].

mod facts;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use facts::{Facts1, Facts2, Source, stored_enum};

use super::payload::{Focus, Frame, Parts, Payload};
use super::{Change, ChildList, Key, Message};

#[derive(Serialize, Deserialize)]
enum Stored {
    First {
        frame: Arc<Frame>,
        /// Written once, however many rows share it.
        rows_frame: Option<Arc<Frame>>,
        part: Part,
    },
}

#[derive(Serialize, Deserialize)]
struct Part {
    focus: Focus,
    payload: Payload,
    lists: Vec<(String, Vec<Row>)>,
}

#[derive(Serialize, Deserialize)]
struct Row {
    key: Key,
    /// A row has nothing that format 2 adds.
    facts: Facts1,
    part: Part,
}

impl Message {
    pub fn encode(&self) -> Vec<u8> {
        let stored = Stored::First {
            frame: self.parts.frame.clone(),
            rows_frame: self.parts.rows_frame.clone(),
            part: Part::of(self),
        };
        postcard::to_extend(&stored, Vec::with_capacity(self.size()))
            .expect("every length is known, and a vector takes any")
    }

    pub fn decode(stored: &[u8]) -> Result<Self, postcard::Error> {
        let Stored::First {
            frame,
            rows_frame,
            part,
        } = postcard::from_bytes(stored)?;
        Ok(part.into_message(frame, rows_frame))
    }
}

impl Part {
    fn of(message: &Message) -> Self {
        let row = |row: &Change| Row {
            key: row.key.clone(),
            facts: Facts1::split(&row.facts).0,
            part: Self::of(&row.message),
        };
        let list = |list: &ChildList| (list.kind.clone(), list.rows.iter().map(row).collect());
        Self {
            focus: message.parts.focus.clone(),
            payload: message.parts.payload.clone(),
            lists: message.parts.lists.iter().map(list).collect(),
        }
    }

    fn into_message(self, frame: Arc<Frame>, rows_frame: Option<Arc<Frame>>) -> Message {
        let shared = rows_frame.as_ref().unwrap_or(&frame);
        let row = |Row { key, facts, part }| Change {
            key,
            facts: facts.join(Facts2::default()),
            message: part.into_message(shared.clone(), None),
        };
        let list = |(kind, rows): (String, Vec<Row>)| ChildList {
            kind,
            rows: rows.into_iter().map(row).collect(),
        };
        Message::from(Parts {
            lists: self.lists.into_iter().map(list).collect(),
            focus: self.focus,
            payload: self.payload,
            frame,
            rows_frame,
        })
    }
}

/// A charset, kept by its name.
pub(super) mod charset {
    use encoding_rs::Encoding;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(charset: &'static Encoding, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(charset.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<&'static Encoding, D::Error> {
        let name = <&str>::deserialize(from)?;
        Encoding::for_label(name.as_bytes()).ok_or_else(|| Error::custom("unknown charset"))
    }
}
