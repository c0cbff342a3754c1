//! One message, or one item of a batch, to one change.

use std::sync::Arc;

use super::budget::Budget;
use super::identity::{self, DedupeKey};
use super::kind::{self, cause};
use super::op::Verb;
use super::payload::{Focus, Frame, Parts, Payload};
use super::scope::Scope;
use super::selector::Source;
use super::warnings::Warnings;
use super::{
    Change, Condition, Deliver, Digest, Facts, Key, Kind, Message, Op, Origin, Schema, Selector,
    Version,
};

pub(super) struct Unit<'s, 'a> {
    pub schema: &'s Schema,
    pub budget: &'s Budget,
    pub warnings: &'s Warnings,
    pub scope: Scope<'s, 'a>,
    pub parts: Parts,
    pub dedupe_key: Result<Option<DedupeKey<'s>>, String>,
    /// For an item, what the rows that it may list share with those of the other items.
    pub rows_frame: Option<&'s Arc<Frame>>,
}

impl Unit<'_, '_> {
    pub fn entity(mut self, kind: &Kind) -> Change {
        let key = match kind.key(&self.scope) {
            Ok(key) => key,
            Err(cause) => return self.nameless(kind, &cause),
        };
        let mut facts = Facts::plain(Op::Update, Digest([0; 16]), self.origin(kind.together));
        let verb = kind.verb(&self.scope, self.schema, self.warnings);
        let digested = verb.as_ref().map_or(Op::Update, |verb| verb.digested());
        if let Err(cause) = verb.and_then(|verb| self.read(kind, &key, verb, &mut facts)) {
            facts.origin = Origin::Unreadable(cause);
            facts.parents.clear();
        }
        let label = self.snapshot_label(kind, &facts);
        self.finish(key, facts, digested, label)
    }

    fn read(
        &mut self,
        kind: &Kind,
        key: &Key,
        verb: Verb,
        facts: &mut Facts,
    ) -> Result<(), String> {
        facts.op = verb.op();
        facts.restores = matches!(verb, Verb::Restore { .. });
        self.read_order(kind, facts)?;
        if facts.op != Op::Delete {
            facts.parents = kind.parents(&self.scope, key, self.budget)?;
        }
        if facts.op == Op::Update && kind.deliver == Deliver::Every {
            facts.unnamed_parents = kind.unnamed_parents(&self.scope);
        }
        self.select_payload(kind.payload.as_ref(), facts.op)?;
        self.dedupe_key.as_ref()?;
        self.read_lists(kind, key, facts.op)
    }

    /// The change of an entity that is known to be unreadable.
    pub fn spoiled(self, key: Key, cause: String) -> Change {
        let facts = Facts::plain(Op::Update, Digest([0; 16]), Origin::Unreadable(cause));
        self.finish(key, facts, Op::Update, None)
    }

    /// An unreadable change without an id. It has no entity, so only its cause can name its kind.
    pub fn nameless(self, kind: &Kind, cause: &str) -> Change {
        self.aside(Origin::Unreadable(format!("{cause} (kind {})", kind.name)))
    }

    fn finish(self, key: Key, mut facts: Facts, digested: Op, snapshot: Option<Version>) -> Change {
        facts.content = identity::content(&self.parts, digested);
        let identity = identity::of_entity(&self.parts, self.dedupe_key(), facts.content);
        facts.identity =
            identity.or_else(|| Some(identity::of_snapshot(&snapshot?, facts.content)));
        Change {
            key,
            facts,
            message: self.parts.into(),
        }
    }

    /// A plain event. Where kinds are declared, the flags that shape a request are about those.
    pub fn event(mut self) -> Change {
        let shaped = self.schema.kinds.is_empty();
        let payload = self.schema.payload.as_ref().filter(|_| shaped);
        let read = self.select_payload(payload, Op::Update).err();
        let origin = match read.or_else(|| self.dedupe_key.as_ref().err().cloned()) {
            Some(cause) => Origin::Unreadable(cause),
            None => self.origin(shaped && self.schema.together),
        };
        self.aside(origin)
    }

    pub fn ignored(self, condition: &Condition) -> Change {
        self.aside(Origin::Ignored(format!("--ignore-when {condition}")))
    }

    /// A change of no entity.
    pub fn aside(self, origin: Origin) -> Change {
        let content = identity::content(&self.parts, Op::Update);
        let (key, identity) = match origin {
            Origin::Noise(_) => (Key::anonymous(), None),
            _ => identity::of_event(&self.parts, self.dedupe_key(), content),
        };
        Change {
            key,
            facts: Facts {
                identity,
                ..Facts::plain(Op::Update, content, origin)
            },
            message: self.parts.into(),
        }
    }

    fn dedupe_key(&self) -> Option<&DedupeKey<'_>> {
        self.dedupe_key.as_ref().ok()?.as_ref()
    }

    fn is_item(&self) -> bool {
        matches!(self.parts.focus, Focus::Item { .. })
    }

    fn origin(&self, together: bool) -> Origin {
        match together && self.is_item() {
            true => Origin::Batch,
            false => Origin::Message,
        }
    }

    /// A delete that lacks the part goes whole.
    fn select_payload(&mut self, selector: Option<&Selector>, op: Op) -> Result<(), String> {
        self.parts.payload = match selector {
            None => self
                .scope
                .item
                .map_or(Payload::Focus, |item| kind::json_payload(&self.scope, item)),
            Some(selector) if selector.is(&Source::Body) && self.is_item() => {
                Payload::Json(Message::together(&[&self.parts.clone().into()]))
            }
            Some(selector) => match kind::payload(&self.scope, selector)? {
                Some(payload) => payload,
                None if op == Op::Delete => Payload::Focus,
                None => return Err(cause("--payload", selector, "nothing is there")),
            },
        };
        Ok(())
    }
}
