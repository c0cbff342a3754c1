//! Reading flags that are each right, and wrong together.

use super::ReadingFlags;
use crate::cli::flags::Mistakes;
use crate::cli::flags::per_kind::split_kind;
use crate::message::{Consumers, Kind, Order};

impl ReadingFlags {
    /// Flags that would do nothing, where the user counts on them.
    pub(super) fn check_combinations(
        &self,
        kinds: &[Kind],
        consumers: Option<Consumers>,
        mistakes: &mut Mistakes,
    ) {
        // A value that did not check has had its own mistake noted.
        let lacks = |texts: &[String], kind: &Kind| {
            let given = |name| {
                texts
                    .iter()
                    .map(|it| split_kind(it))
                    .find(|it| it.0 == name)
            };
            let value = given(Some(&kind.name[..])).or_else(|| given(None));
            value.is_none_or(|(_, value)| value == "none")
        };
        let own = |texts: &[String], kind: &Kind| {
            texts.iter().any(|it| split_kind(it).0 == Some(&kind.name))
        };
        for kind in kinds {
            let name = &kind.name;
            let strict = kind.order == Some(Order::Strict);
            if strict
                && kind.version_from.is_none()
                && lacks(&self.version_from, kind)
                && (own(&self.order, kind) || self.version_from.is_empty())
            {
                mistakes.add(
                    "--order",
                    format!("strict needs a version; add --version-from {name}=SEL"),
                );
            }
            if kind.together
                && own(&self.batch, kind)
                && !self.items.is_empty()
                && lacks(&self.items, kind)
            {
                mistakes.add(
                    "--batch",
                    format!("{name} has no batches; add --items {name}=SEL"),
                );
            }
            for (n, (child, _)) in kind.children.iter().enumerate() {
                if kind.children[..n].iter().any(|(it, _)| it == child) {
                    mistakes.add(
                        "--children",
                        format!("{name} has two lists of {child}; keep one"),
                    );
                }
            }
        }
        if consumers == Some(Consumers::Many)
            && kinds.iter().any(|it| it.order == Some(Order::Queue))
        {
            let problem =
                "competing consumers do not keep a queue's order; queue needs --consumers one";
            mistakes.add("--order", problem);
        }
        let needs_items = [
            ("--batch", &self.batch),
            ("--items-beside", &self.items_beside),
        ];
        for (flag, texts) in needs_items {
            if self.items.is_empty() && texts.iter().any(|it| split_kind(it).1 != "each") {
                mistakes.add(flag, "there are no batches; add --items SEL");
            }
        }
        if !self.kind.is_empty() || self.preset.is_some() {
            return;
        }
        let needs_kind = [
            ("--kind-from", self.kind_from.as_slice()),
            ("--id-from", &self.id_from),
            ("--version-from", &self.version_from),
            ("--order", &self.order),
            ("--snapshot-when", &self.snapshot_when),
            ("--op-from", &self.op_from),
            ("--delete-when", &self.delete_when),
            ("--create-when", &self.create_when),
        ];
        for (flag, texts) in needs_kind {
            if texts.iter().any(|text| split_kind(text).0.is_none()) {
                mistakes.add(flag, "without a kind every message is a plain event; add --kind NAME, or --kind 'NAME=*' for all messages");
            }
        }
    }
}
