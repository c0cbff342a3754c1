//! [`Facts`](message::Facts) in the stored format. Fields never change, and variants are only
//! added at the end.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::message::{self, Digest, Key, Parents, Version};

/// Declares the stored twin of an enum without fields. The order of the variants is the format.
macro_rules! stored_enum {
    ($name:ident for $live:ty: $($variant:ident),+ $(,)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        enum $name { $($variant),+ }

        impl From<$live> for $name {
            fn from(live: $live) -> Self {
                type Live = $live;
                match live { $(Live::$variant => Self::$variant),+ }
            }
        }

        impl From<$name> for $live {
            fn from(stored: $name) -> Self {
                match stored { $($name::$variant => Self::$variant),+ }
            }
        }
    };
}
pub(crate) use stored_enum;

stored_enum!(Op for message::Op: Create, Update, Delete);
stored_enum!(Order for message::Order: Counter, Clock, Strict, Snapshot, Queue, Position, Floor);

/// As format 1 has them.
#[derive(Serialize, Deserialize)]
pub(crate) struct Facts1 {
    op: Op,
    version: Option<Version>,
    order: Order,
    content: Digest,
    identity: Option<(Digest, bool)>,
    parents: Parents,
    origin: Origin,
}

/// What format 2 adds.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Facts2 {
    source: Option<Source>,
    unnamed_parents: Vec<SmolStr>,
    restores: bool,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Source {
    server: Option<u64>,
    time: Option<i64>,
}

#[derive(Serialize, Deserialize)]
enum Origin {
    Message,
    Batch,
    Listed { master: Key },
    Placeholder,
    Ignored(String),
    Unreadable(String),
    Noise(String),
}

impl Facts1 {
    pub fn split(facts: &message::Facts) -> (Self, Facts2) {
        let message::Facts {
            op,
            version,
            order,
            content,
            identity,
            parents,
            origin,
            source,
            unnamed_parents,
            restores,
        } = facts.clone();
        let first = Self {
            op: op.into(),
            version,
            order: order.into(),
            content,
            identity: identity.map(|it| (it.digest, it.trusted)),
            parents,
            origin: origin.into(),
        };
        let second = Facts2 {
            source: source.map(Source::from),
            unnamed_parents,
            restores,
        };
        (first, second)
    }

    pub fn join(self, second: Facts2) -> message::Facts {
        message::Facts {
            op: self.op.into(),
            version: self.version,
            order: self.order.into(),
            content: self.content,
            identity: (self.identity)
                .map(|(digest, trusted)| message::Identity { digest, trusted }),
            parents: self.parents,
            origin: self.origin.into(),
            source: second.source.map(Source::into),
            unnamed_parents: second.unnamed_parents,
            restores: second.restores,
        }
    }
}

impl From<message::Source> for Source {
    fn from(message::Source { server, time }: message::Source) -> Self {
        Self { server, time }
    }
}

impl From<Source> for message::Source {
    fn from(Source { server, time }: Source) -> Self {
        Self { server, time }
    }
}

impl From<message::Origin> for Origin {
    fn from(origin: message::Origin) -> Self {
        match origin {
            message::Origin::Message => Self::Message,
            message::Origin::Batch => Self::Batch,
            message::Origin::Listed { master } => Self::Listed { master },
            message::Origin::Placeholder => Self::Placeholder,
            message::Origin::Ignored(cause) => Self::Ignored(cause),
            message::Origin::Unreadable(cause) => Self::Unreadable(cause),
            message::Origin::Noise(cause) => Self::Noise(cause),
        }
    }
}

impl From<Origin> for message::Origin {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Message => Self::Message,
            Origin::Batch => Self::Batch,
            Origin::Listed { master } => Self::Listed { master },
            Origin::Placeholder => Self::Placeholder,
            Origin::Ignored(cause) => Self::Ignored(cause),
            Origin::Unreadable(cause) => Self::Unreadable(cause),
            Origin::Noise(cause) => Self::Noise(cause),
        }
    }
}
