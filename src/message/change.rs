//! What a message says about one entity.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use smol_str::SmolStr;

use super::{Message, Version};

/// One change to one entity, or one plain event.
#[derive(Debug, Clone)]
pub struct Change {
    pub key: Key,
    pub facts: Facts,
    pub message: Message,
}

/// Most changes have one at most.
pub type Parents = SmallVec<[Key; 1]>;

/// All that the rules need to know of a change.
#[derive(Debug, Clone, PartialEq)]
pub struct Facts {
    pub op: Op,
    pub version: Option<Version>,
    /// Only [`Order::Queue`] means anything without a version.
    pub order: Order,
    /// Digest of the payload, the routing key and the op.
    pub content: Digest,
    pub identity: Option<Identity>,
    /// Without repeats and without the entity itself; empty for a delete.
    pub parents: Parents,
    pub origin: Origin,
    /// There for a change that was captured from a database's log.
    pub source: Option<Source>,
    /// The kinds of parent whose column the row leaves out, as a partial update does. A null is
    /// not left out.
    pub unnamed_parents: Vec<SmolStr>,
    /// A create that undoes a delete, and so is no copy of an earlier create.
    pub restores: bool,
}

/// Where and when a captured change was made.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Source {
    /// The server whose log has it. A row of a snapshot has none.
    pub server: Option<u64>,
    /// In microseconds since 1970, by that server's clock.
    pub time: Option<i64>,
}

impl Facts {
    /// Without a version, an identity or parents.
    pub fn plain(op: Op, content: Digest, origin: Origin) -> Self {
        Self {
            op,
            version: None,
            order: Order::Clock,
            content,
            identity: None,
            parents: Parents::new(),
            origin,
            source: None,
            unnamed_parents: Vec::new(),
            restores: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Op {
    Create,
    Update,
    Delete,
}

impl Op {
    pub fn as_str(self) -> &'static str {
        match self {
            Op::Create => "create",
            Op::Update => "update",
            Op::Delete => "delete",
        }
    }
}

/// What the versions of a kind promise.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    /// No two real changes share a version.
    Counter,
    /// Two real changes may share a version.
    Clock,
    /// A counter without gaps, each step of which must be delivered. The version is whole.
    Strict,
    /// A row of a snapshot, whose version is when it was read out. It has every change below that
    /// which came before it, but one that comes later may be below it and still be newer.
    Snapshot,
    /// The queue's order is the truth. A version is only passed on.
    Queue,
    /// A position in a database's log. The changes of one transaction may share it, and a failover
    /// or a restore may set it back.
    Position,
    /// A clock that may be a dummy: the change is at this version or at a later one.
    Floor,
}

/// What tells a message, and a position in its batch, from every other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity {
    pub digest: Digest,
    /// From `--dedupe-key`, so it holds whatever the content and version are.
    pub trusted: bool,
}

/// How a change came to be.
#[derive(Debug, Clone, PartialEq)]
pub enum Origin {
    /// A message, or an item of one that is sent alone.
    Message,
    /// An item that is sent together with the others of its message.
    Batch,
    /// A row of a master's child list, or its absence from the list.
    Listed { master: Key },
    /// An id-only stand-in for a missing parent.
    Placeholder,
    /// A message that flags say to skip, with the cause.
    Ignored(String),
    /// A message or item that cannot be read, with the cause.
    Unreadable(String),
    /// A message that says nothing of any row, such as a heartbeat, with what it is. It is counted
    /// and not kept, as keeping it in a captured database would make another.
    Noise(String),
}

impl Origin {
    pub fn is_sendable(&self) -> bool {
        !matches!(
            self,
            Self::Ignored(_) | Self::Noise(_) | Self::Unreadable(_)
        )
    }
}

/// An entity, written `kind:id`. A plain event has the empty kind.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key(SmolStr);

impl Key {
    /// In bytes. With [`Key::MAX_KIND`] it fits the index entries of every database.
    pub const MAX_ID: usize = 2048;
    pub const MAX_KIND: usize = 128;

    /// `kind` holds no colon.
    pub fn new(kind: &str, id: &str) -> Self {
        Self(SmolStr::from_iter([kind, ":", id]))
    }

    /// A plain event. Copies of one event have one label, and no other event has it.
    pub fn event(label: &str) -> Self {
        Self::new("", label)
    }

    /// A plain event that nothing tells from another. The relay gives it a label.
    pub fn anonymous() -> Self {
        Self::event("")
    }

    /// The reverse of [`Key::as_str`].
    pub fn parse(text: &str) -> Option<Self> {
        text.contains(':').then(|| Self(text.into()))
    }

    pub fn kind(&self) -> &str {
        self.split().0
    }

    pub fn id(&self) -> &str {
        self.split().1
    }

    /// Kinds are short, so a plain scan beats the search that `split_once` sets up.
    fn split(&self) -> (&str, &str) {
        let colon = self.0.bytes().position(|byte| byte == b':');
        colon.map_or(("", ""), |at| (&self.0[..at], &self.0[at + 1..]))
    }

    pub fn is_event(&self) -> bool {
        self.0.starts_with(':')
    }

    pub fn is_anonymous(&self) -> bool {
        &*self.0 == ":"
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Escapes control characters, since an id is a producer's text and ends up on terminals.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.escape_debug().fmt(f)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// The first 128 bits of a BLAKE3 hash. Stored, so what goes into one must never change.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    /// Each part goes in behind its length, so no two lists of parts hash alike.
    pub fn of(parts: &[&[u8]]) -> Self {
        let mut hasher = blake3::Hasher::new();
        for part in parts {
            hasher.update(&(part.len() as u32).to_le_bytes());
            hasher.update(part);
        }
        let mut digest = [0; 16];
        digest.copy_from_slice(&hasher.finalize().as_bytes()[..16]);
        Self(digest)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(const_hex::Buffer::<16>::new().format(&self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
