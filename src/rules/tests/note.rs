//! Changes that are written down as facts, and pass through no reader.

use crate::message::{
    Change, Digest, Envelope, Facts, Identity, Key, Message, Op, Order, Origin, Version,
};

/// A change as its producer means it.
#[derive(Debug, Clone, PartialEq)]
pub struct Note {
    pub key: &'static str,
    pub op: Op,
    pub body: String,
    pub version: Option<(Order, u64)>,
    pub message_id: Option<usize>,
    pub parents: Vec<&'static str>,
}

pub fn note(op: Op, body: &str) -> Note {
    Note {
        key: "sku:1",
        op,
        body: body.to_owned(),
        version: None,
        message_id: None,
        parents: Vec::new(),
    }
}

impl Note {
    pub fn of(self, key: &'static str) -> Self {
        Self { key, ..self }
    }

    pub fn at(self, order: Order, version: u64) -> Self {
        Self {
            version: Some((order, version)),
            ..self
        }
    }

    pub fn id(self, id: usize) -> Self {
        Self {
            message_id: Some(id),
            ..self
        }
    }

    pub fn under(mut self, parent: &'static str) -> Self {
        self.parents.push(parent);
        self
    }

    pub fn change(&self) -> Change {
        let content = Digest::of(&[
            self.body.as_bytes(),
            self.op.as_str().as_bytes(),
            self.parents.concat().as_bytes(),
        ]);
        let version = self.version.map(|(_, version)| version.to_string());
        // A body holds its version, so equal contents have equal versions.
        let content = Digest::of(&[&content.0, version.as_deref().unwrap_or("").as_bytes()]);
        let identity = |id: usize| Identity {
            digest: Digest::of(&[&id.to_le_bytes(), &content.0]),
            trusted: false,
        };
        let facts = Facts {
            version: version.as_deref().map(Version::parse),
            order: self.version.map_or(Order::Clock, |(order, _)| order),
            identity: self.message_id.map(identity),
            parents: self
                .parents
                .iter()
                .filter(|_| self.op != Op::Delete)
                .map(|parent| key(parent))
                .collect(),
            ..Facts::plain(self.op, content, Origin::Message)
        };
        let message = Message::whole(Envelope {
            body: self.body.clone().into(),
            ..Envelope::default()
        });
        Change {
            key: key(self.key),
            facts,
            message,
        }
    }
}

pub fn key(text: &str) -> Key {
    Key::parse(text).unwrap()
}
