//! What the reading flags say, checked.

use std::collections::BTreeMap;
use std::fmt;

use encoding_rs::Encoding;

use super::scope::Scope;
use super::{Condition, Op, Order, Pattern, Preset, Selector};

#[derive(Debug)]
pub struct Schema {
    pub preset: Option<Preset>,
    pub kinds: Vec<Kind>,
    pub kind_from: Selector,
    pub record_from: Option<Selector>,
    pub ignore_when: Vec<Condition>,
    pub snapshot_when: Vec<Condition>,
    pub dedupe_key: Option<Selector>,
    pub unmatched: Unmatched,
    /// For kinds without their own, and for plain events where no kind is declared.
    pub items: Option<Selector>,
    pub items_beside: Vec<Selector>,
    /// For plain events where no kind is declared, as is `payload`.
    pub together: bool,
    pub payload: Option<Selector>,
    pub charset: &'static Encoding,
    pub max_body: usize,
    pub consumers: Consumers,
}

/// How many replicas consume a queue at once.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Consumers {
    /// They take turns, so changes arrive in the queue's order.
    One,
    #[default]
    Many,
}

/// Which of an entity's held changes the service gets.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Deliver {
    /// All, as an update may hold only a part of a row.
    Every,
    /// A later change may stand in for those before it.
    #[default]
    Newer,
}

#[derive(Debug)]
pub struct Kind {
    pub name: String,
    pub wires: Vec<Pattern>,
    pub id_from: Selector,
    pub version_from: Option<VersionFrom>,
    /// Without one, each version says.
    pub order: Option<Order>,
    pub deliver: Deliver,
    pub op_from: OpFrom,
    pub create_when: Vec<Condition>,
    pub delete_when: Vec<Condition>,
    /// The ops that the preset may tell from a message's type.
    pub preset_ops: Vec<Op>,
    /// Each with the parent's kind.
    pub parents: Vec<(String, Selector)>,
    pub root_values: Vec<String>,
    pub payload: Option<Selector>,
    /// For its rows in a master's list, which have no envelope for the default to take off.
    pub row_payload: Option<Selector>,
    pub items: Option<Selector>,
    pub together: bool,
    /// Each with the child's kind.
    pub children: Vec<(String, Selector)>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum VersionFrom {
    Selector {
        selector: Selector,
        /// Whether a create or an update may lack one.
        optional: bool,
    },
    /// Wherever the preset's producer puts it.
    Preset,
}

impl fmt::Display for VersionFrom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Selector { selector, .. } => selector.fmt(f),
            Self::Preset => f.write_str("(the preset's)"),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum OpFrom {
    /// The routing key's word after the kind's.
    Key,
    Selector(Selector),
    Nowhere,
}

/// What becomes of a message that matches none of the declared kinds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unmatched {
    Send,
    Skip,
    Dead,
}

impl Schema {
    /// Where each kind whose versions are compared takes them from. The store keeps this text.
    pub fn version_sources(&self) -> BTreeMap<String, String> {
        let compared = self
            .kinds
            .iter()
            .filter(|it| it.order != Some(Order::Queue));
        let source = |kind: &Kind| {
            let text = match (kind.version_from.as_ref()?, self.preset) {
                (VersionFrom::Preset, Some(preset)) => {
                    format!("--preset {preset:?}").to_lowercase()
                }
                (selector, _) => selector.to_string(),
            };
            Some((kind.name.clone(), text))
        };
        compared.filter_map(source).collect()
    }

    /// Whether the preset or `--snapshot-when` says so.
    pub(super) fn is_snapshot(&self, scope: &Scope) -> bool {
        let holds = |condition| scope.holds(condition) == Ok(true);
        self.preset.is_some_and(|it| it.is_snapshot(scope)) || self.snapshot_when.iter().any(holds)
    }

    /// Where plain pointers start in the message of `scope`.
    pub(super) fn record_pointer(&self, scope: &Scope) -> String {
        let record = self.record_from.as_ref();
        record.map_or_else(String::new, |it| scope.record_pointer(it))
    }

    pub(super) fn kind(&self, name: &str) -> Option<&Kind> {
        self.kinds.iter().find(|kind| kind.name == name)
    }

    /// Of several that match, the one whose pattern spells out the most, so that the order of
    /// the flags does not matter.
    pub(super) fn kind_on_wire(&self, value: &str) -> Option<&Kind> {
        let wires = self.kinds.iter().flat_map(|kind| {
            let matching = kind.wires.iter().filter(|wire| wire.matches(value));
            matching.map(move |wire| (kind, wire.as_str()))
        });
        let best = wires.max_by_key(|&(_, wire)| {
            let stars = wire.bytes().filter(|&byte| byte == b'*').count();
            (stars == 0, wire.len() - stars, wire)
        });
        best.map(|(kind, _)| kind)
    }
}
