//! Canal and Maxwell report a change of a row's key as an update. It is rewritten as the delete
//! and the insert that they would have sent, so all that follows sees true messages.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::Preset;
use crate::message::budget::Budget;
use crate::message::json::{Json, quote, steps};
use crate::message::payload::Frame;
use crate::message::scope::Scope;
use crate::message::selector::Source;
use crate::message::warnings::Warnings;
use crate::message::{Key, Kind, Op, Schema};

/// An update of one or more rows.
pub struct Update<'s> {
    schema: &'s Schema,
    /// Canal's, which has arrays where Maxwell's has one row.
    batched: bool,
    root: Json<'s>,
    /// Each row as it is now, and the old values of the columns that changed.
    rows: Vec<(Json<'s>, Json<'s>)>,
}

impl<'s> Update<'s> {
    pub fn of(schema: &'s Schema, scope: &Scope<'s, '_>) -> Option<Self> {
        let (batched, word) = match schema.preset? {
            Preset::Canal => (true, "UPDATE"),
            Preset::Maxwell => (false, "update"),
            _ => return None,
        };
        let root = scope.root().filter(|root| root.says("type", word))?;
        let (data, old) = (root.field("data")?.opened(), root.field("old")?.opened());
        let rows = match batched {
            true if data.is_array() && old.is_array() => {
                let (data, old) = (data.members().ok()?, old.members().ok()?);
                (data.len() == old.len()).then(|| data.zip(old).collect())?
            }
            true => return None,
            false => vec![(data, old)],
        };
        Some(Self {
            schema,
            batched,
            root,
            rows,
        })
    }

    /// The messages that take the place of `frame`, in the order of its rows. `None` if every row
    /// keeps its id.
    pub fn rewrite(
        &self,
        frame: &Frame,
        kind: &Kind,
        warnings: &Warnings,
    ) -> Result<Option<Vec<Frame>>, &'static str> {
        if !self.rows.iter().any(|row| may_change_id(kind, row)) {
            return Ok(None);
        }
        let (blank, budget) = (frame.without(self.root, &[]).bodiless(), Budget::default());
        let message = |op, data: &str, old: &str| {
            let mut message = blank.clone();
            message.envelope.body = self.body(op, data, old).into();
            budget.bytes(message.size()).map(|()| message)
        };
        let update = |rows: &[(Json, Json)]| {
            let (data, old): (Vec<_>, Vec<_>) =
                rows.iter().map(|it| (it.0.raw(), it.1.raw())).unzip();
            (!rows.is_empty()).then(|| message(Op::Update, &data.join(","), &old.join(",")))
        };

        let (mut messages, mut done) = (Vec::new(), 0);
        for (n, row) in self.rows.iter().enumerate() {
            if !may_change_id(kind, row) {
                continue;
            }
            let delete = message(Op::Delete, &former_row(row), "")?;
            let insert = message(Op::Create, row.0.raw(), "")?;
            // Under flags that would not read it as a delete, the old row would be written again.
            if let Some((old, Op::Delete)) = self.read(&delete, kind, warnings)
                && self
                    .read(&insert, kind, warnings)
                    .is_some_and(|(new, _)| new != old)
            {
                messages.extend(update(&self.rows[done..n]).transpose()?);
                messages.extend([delete, insert]);
                done = n + 1;
            }
        }
        if messages.is_empty() {
            return Ok(None);
        }
        messages.extend(update(&self.rows[done..]).transpose()?);
        // The last keeps the original's identity, by which a store may know it.
        for (message, n) in messages.iter_mut().rev().skip(1).zip(0..) {
            message.mark_derived(n);
        }
        Ok(Some(messages))
    }

    fn body(&self, op: Op, data: &str, old: &str) -> String {
        let word = match op {
            Op::Create => "insert",
            op => op.as_str(),
        };
        let fields = self.root.fields().filter_map(|(name, value)| {
            let value: Cow<str> = match (&*name, self.batched) {
                ("type", true) => quote(&word.to_ascii_uppercase()).into(),
                ("type", false) => quote(word).into(),
                ("data", true) => format!("[{data}]").into(),
                ("data", false) => data.into(),
                ("old", true) if op == Op::Update => format!("[{old}]").into(),
                ("old", true) => "null".into(),
                ("old", false) => return None,
                // Maxwell's copy of the key has the new values.
                ("primary_key", false) if op == Op::Delete => return None,
                _ => value.raw().into(),
            };
            Some((name, value))
        });
        object(fields)
    }

    /// The entity and the op of a message of one row.
    fn read(&self, message: &Frame, kind: &Kind, warnings: &Warnings) -> Option<(Key, Op)> {
        let body = message.body();
        let whole = Scope::new(&body);
        let item = || whole.root()?.field("data")?.field("0");
        let scope = Scope {
            record: &self.schema.record_pointer(&whole),
            item: (self.batched && kind.items.is_some()).then(item).flatten(),
            ..whole
        };
        let op = kind.verb(&scope, self.schema, warnings).ok()?.op();
        Some((kind.key(&scope).ok()?, op))
    }
}

/// Whether a column has changed that `--id-from` mentions. This spares most updates a rewrite.
fn may_change_id(kind: &Kind, (row, old): &(Json, Json)) -> bool {
    let changed = |name: Cow<str>| {
        let former = old.field(&name).map(Json::raw);
        former.is_some() && former != row.field(&name).map(Json::raw)
    };
    kind.id_from.term.any(&|source| match source {
        Source::Pointer(pointer) | Source::Root(pointer) => steps(pointer).any(changed),
        _ => false,
    })
}

fn former_row((row, old): &(Json, Json)) -> String {
    let former = HashMap::from_iter(old.fields());
    let mut seen = HashSet::default();
    let columns = row.fields().chain(old.fields());
    let columns = columns.filter(|(name, _)| seen.insert(name.clone()));
    object(columns.map(|(name, now)| {
        let value = former.get(&name).unwrap_or(&now).raw();
        (name, value.into())
    }))
}

fn object<'a>(fields: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> String {
    let fields = fields.map(|(name, value)| format!("{}:{value}", quote(&name)));
    format!("{{{}}}", Vec::from_iter(fields).join(","))
}
