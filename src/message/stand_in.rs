//! Changes that no producer sent: placeholders for parents, and deletes of rows no longer listed.

use std::borrow::Cow;
use std::sync::Arc;

use bytes::Bytes;

use super::json::{quote, steps};
use super::payload::{Focus, Frame, JSON, Parts};
use super::selector::{Source, Term};
use super::{Change, Facts, Key, Message, Op, Origin, Reader, Selector, identity, tuple};

impl Reader {
    /// The id-only create that stands in for `parent`, which `child` names.
    pub fn placeholder(&self, parent: &Key, child: &Message) -> Change {
        let kind = self.schema.kind(parent.kind());
        let sent = kind.and_then(|kind| kind.payload.as_ref());
        let mut envelope = child.parts.frame.bodiless().anonymous().envelope;
        envelope.body = id_only(parent.id(), kind.map(|kind| &kind.id_from), sent);
        envelope.properties.content_type = Some(JSON.into());
        envelope.properties.content_encoding = None;
        let record = String::new();
        let parts = Parts::new(Arc::new(Frame::new(envelope)), Focus::Whole { record });
        change(parent, Op::Create, Origin::Placeholder, parts)
    }

    /// The delete of `child`, which the `master` that came in `message` no longer lists.
    pub fn removal(&self, child: &Key, master: &Key, message: &Message) -> Change {
        let frame = match (&message.parts.rows_frame, &message.parts.focus) {
            (Some(frame), _) => frame.clone(),
            (None, Focus::Row { .. }) => message.parts.frame.clone(),
            (None, _) => Arc::new(message.parts.frame.bodiless().anonymous()),
        };
        let kind = self.schema.kind(child.kind());
        let sent = kind.and_then(|kind| kind.row_payload.as_ref());
        let focus = Focus::Row {
            json: id_only(child.id(), kind.map(|kind| &kind.id_from), sent),
            master: master.clone(),
        };
        let origin = Origin::Listed {
            master: master.clone(),
        };
        change(child, Op::Delete, origin, Parts::new(frame, focus))
    }
}

fn change(key: &Key, op: Op, origin: Origin, parts: Parts) -> Change {
    Change {
        key: key.clone(),
        facts: Facts::plain(op, identity::content(&parts, op), origin),
        message: parts.into(),
    }
}

/// The JSON in which `id_from` would find `id`, or the part of it that `payload` would send.
fn id_only(id: &str, id_from: Option<&Selector>, payload: Option<&Selector>) -> Bytes {
    let columns: Vec<(&Term, Cow<str>)> = match id_from.map(|it| &it.term) {
        Some(Term::Tuple(terms)) => terms
            .iter()
            .zip(tuple::split(id).into_iter().map(Cow::from))
            .collect(),
        term => term.map(|term| (term, id.into())).into_iter().collect(),
    };
    let outside: Vec<_> = steps(payload.and_then(|it| pointer(&it.term)).unwrap_or("")).collect();
    let mut fields = Vec::new();
    for (term, value) in columns {
        if let Some(path) = pointer(term).map(|pointer| steps(pointer).collect::<Vec<_>>()) {
            let inside = path.strip_prefix(&outside[..]).unwrap_or(&path);
            fields.push((inside.to_vec(), scalar(&value)));
        }
    }
    if fields.is_empty() {
        fields.push((vec!["id".into()], scalar(id)));
    }
    fields.sort();
    nest(&fields, 0).into()
}

fn pointer(term: &Term) -> Option<&str> {
    term.alternatives().iter().find_map(|term| match term {
        Term::Source(Source::Pointer(pointer)) => Some(&pointer[..]),
        _ => None,
    })
}

fn scalar(text: &str) -> String {
    match text.parse::<i128>() {
        Ok(number) if number.to_string() == text => text.into(),
        _ => quote(text),
    }
}

/// `fields` are sorted, and their paths agree in the first `depth` steps.
fn nest(fields: &[(Vec<Cow<str>>, String)], depth: usize) -> String {
    if let Some((_, value)) = fields.iter().find(|(path, _)| path.len() == depth) {
        return value.clone();
    }
    let groups = fields.chunk_by(|(a, _), (b, _)| a[depth] == b[depth]);
    let members = groups.map(|it| format!("{}:{}", quote(&it[0].0[depth]), nest(it, depth + 1)));
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}
