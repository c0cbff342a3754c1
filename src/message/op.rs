//! Whether a change is a create, an update or a delete.

use std::borrow::Cow;

use super::kind::cause;
use super::scope::Scope;
use super::selector::{Source, Term};
use super::warnings::Warnings;
use super::{Kind, Op, OpFrom, Schema, Selector};

/// What is in the words that producers have for an op. They are only grounds for a warning.
const STEMS: [(Op, &[&str]); 2] = [
    (
        Op::Delete,
        &[
            "delete", "deletion", "remov", "destroy", "purge", "erase", "dropped",
        ],
    ),
    (Op::Create, &["create", "creation", "insert", "added"]),
];

/// What a message says was done.
#[derive(Clone, Copy)]
pub(super) enum Verb {
    Plain(Op),
    /// A create that undoes a delete.
    Restore {
        /// What the conditions alone make of it. Stored digests were made with that.
        otherwise: Op,
    },
}

impl Verb {
    pub fn op(self) -> Op {
        match self {
            Verb::Plain(op) => op,
            Verb::Restore { .. } => Op::Create,
        }
    }

    pub fn digested(self) -> Op {
        match self {
            Verb::Plain(op) | Verb::Restore { otherwise: op } => op,
        }
    }
}

impl Kind {
    pub(super) fn verb(
        &self,
        scope: &Scope,
        schema: &Schema,
        warnings: &Warnings,
    ) -> Result<Verb, String> {
        let implied = |op| {
            self.preset_ops.contains(&op) && schema.preset.is_some_and(|it| it.implies(op, scope))
        };
        if implied(Op::Delete) || self.is_deleted(scope)? {
            return Ok(Verb::Plain(Op::Delete));
        }
        let word = self.op_word(scope, &schema.kind_from)?;
        let text = word.as_deref().unwrap_or_default();
        let among = |words: &[&str]| words.iter().any(|it| it.eq_ignore_ascii_case(text));
        if among(&["delete", "deleted", "d"]) {
            return Ok(Verb::Plain(Op::Delete));
        }
        let created = implied(Op::Create)
            || (scope.first_holding(&self.create_when))
                .map_err(|problem| format!("--create-when: {problem}"))?
                .is_some();
        if among(&["restore", "restored", "undelete", "undeleted"]) {
            let otherwise = if created { Op::Create } else { Op::Update };
            return Ok(Verb::Restore { otherwise });
        }
        if created || among(&["create", "created", "insert", "c"]) {
            return Ok(Verb::Plain(Op::Create));
        }
        if !among(&["update", "updated", "u"]) {
            self.doubt_update(word.as_deref(), scope, schema, warnings);
        }
        Ok(Verb::Plain(Op::Update))
    }

    /// Without an op's `word`, what the message calls its kind may tell the op.
    fn doubt_update(
        &self,
        word: Option<&str>,
        scope: &Scope,
        schema: &Schema,
        warnings: &Warnings,
    ) {
        let doubt = |value: &str, condition: &dyn Fn() -> String| {
            let op = resembled(value)?;
            if !schema.is_snapshot(scope) {
                warnings.note_op(&self.name, value, op, condition);
            }
            Some(())
        };
        let has_many_names =
            || self.wires.len() > 1 || self.wires.iter().any(|it| it.as_str().contains('*'));
        match (&self.op_from, word) {
            (OpFrom::Key, Some(word)) => doubt(word, &|| format!("key==*.{word},*.{word}.*")),
            (OpFrom::Selector(from), Some(word)) => doubt(word, &|| format!("{from}=={word}")),
            (OpFrom::Key, None) if has_many_names() => {
                let from = &schema.kind_from;
                let found = scope.find(from).ok().flatten();
                found.and_then(|it| it.find_map(|name| doubt(name, &|| format!("{from}=={name}"))))
            }
            _ => None,
        };
    }

    fn op_word<'s>(
        &self,
        scope: &Scope<'s, '_>,
        kind_from: &Selector,
    ) -> Result<Option<Cow<'s, str>>, String> {
        Ok(match &self.op_from {
            OpFrom::Nowhere => None,
            OpFrom::Key => self.word_after_kind(scope, kind_from),
            OpFrom::Selector(selector) => {
                // Missing a batch's op would send its deletes as updates.
                let found = match scope.find(selector) {
                    Ok(None) if scope.item.is_some() => scope.without_item().find(selector),
                    found => found,
                };
                let found = found.map_err(|problem| cause("--op-from", selector, problem))?;
                found.map(|found| found.text())
            }
        })
    }

    pub(super) fn is_deleted(&self, scope: &Scope) -> Result<bool, String> {
        match scope.first_holding(&self.delete_when) {
            Ok(condition) => Ok(condition.is_some()),
            Err(problem) => Err(format!("--delete-when: {problem}")),
        }
    }

    fn word_after_kind<'s>(
        &self,
        scope: &Scope<'s, '_>,
        kind_from: &Selector,
    ) -> Option<Cow<'s, str>> {
        let key = str::from_utf8(&scope.body.envelope.routing_key).ok()?;
        let mut words = key.split('.');
        match &kind_from.term {
            Term::Word(term, n) if **term == Term::Source(Source::Key) => {
                let count = || key.split('.').count();
                let n = usize::try_from(*n)
                    .ok()
                    .or_else(|| count().checked_add_signed(*n as isize));
                words.nth(n?)?
            }
            _ => words.find(|&word| {
                word == self.name || self.wires.iter().any(|wire| wire.as_str() == word)
            })?,
        };
        words.next().map(Cow::from)
    }
}

fn resembled(value: &str) -> Option<Op> {
    let has = |stem: &&str| {
        let mut windows = value.as_bytes().windows(stem.len());
        windows.any(|window| window.eq_ignore_ascii_case(stem.as_bytes()))
    };
    let found = STEMS.iter().find(|(_, stems)| stems.iter().any(has));
    found.map(|(op, _)| *op)
}
