//! What is sent for one change, and kept while it is held.

use std::sync::Arc;

use bytes::Bytes;

use super::{Change, Envelope};

/// Cheap to clone.
#[derive(Debug, Clone)]
pub struct Message(Arc<Envelope>);

/// The rows that a master lists for one kind of child, each id once.
#[derive(Debug, Clone)]
pub struct ChildList {
    pub kind: String,
    /// Unversioned updates, of [`Origin::Listed`](super::Origin), whose content is their row's alone.
    pub rows: Vec<Change>,
}

impl Message {
    /// A message that is sent as it came.
    pub fn whole(envelope: Envelope) -> Self {
        Self(Arc::new(envelope))
    }

    /// The route, properties and headers. Its body need not be this change's.
    pub fn envelope(&self) -> &Envelope {
        &self.0
    }

    /// The request's body.
    pub fn payload(&self) -> Bytes {
        self.0.body.clone()
    }

    /// The body of one request for items of one batch: their envelope with the array cut down.
    pub fn together(items: &[&Message]) -> Bytes {
        todo!("{items:?}")
    }

    /// This change alone, in the shape that its producer would give it.
    pub fn standalone(&self) -> Envelope {
        (*self.0).clone()
    }

    /// The lists that are present. An absent list is not among them.
    pub fn child_lists(&self) -> &[ChildList] {
        &[]
    }

    /// About the length of [`Message::encode`], cheaply.
    pub fn size(&self) -> usize {
        self.0.body.len()
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(&self.0).unwrap_or_default()
    }

    pub fn decode(stored: &[u8]) -> Result<Self, postcard::Error> {
        postcard::from_bytes(stored).map(Self)
    }
}
