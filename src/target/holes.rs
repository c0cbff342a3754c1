//! What fills the `{…}` of routes and headers.

use std::borrow::Cow;

use super::Request;
use crate::message::{Change, Kind, Op, Origin, Piece, Selector, Template};

#[derive(Debug, Clone, PartialEq)]
pub enum Name {
    Kind,
    Id,
    Version,
    Op,
    Parent {
        kind: String,
        /// For each kind of child, where its messages name such a parent.
        places: Vec<(String, Selector)>,
    },
}

/// Reads templates, knowing the kinds.
#[derive(Clone, Copy)]
pub struct Names<'a> {
    pub declared: &'a [&'a str],
    pub kinds: &'a [Kind],
}

impl Names<'_> {
    pub(super) fn parse(self, text: &str) -> Result<Template<Name>, String> {
        Template::parse(text, |hole| {
            Ok(Some(match (hole, hole.strip_prefix("parent.")) {
                ("kind", _) => Name::Kind,
                ("id", _) => Name::Id,
                ("version", _) => Name::Version,
                ("op", _) => Name::Op,
                (_, Some(kind)) => self.parent(kind)?,
                (_, None) => return Ok(None),
            }))
        })
    }

    fn parent(self, kind: &str) -> Result<Name, String> {
        if !self.declared.contains(&kind) {
            return Err(format!(
                "{{parent.KIND}} names {kind:?}, which is no --kind"
            ));
        }
        let places = self.kinds.iter().flat_map(|child| {
            let parents = child.parents.iter().filter(|(parent, _)| parent == kind);
            parents.map(|(_, selector)| (child.name.clone(), selector.clone()))
        });
        let (kind, places) = (kind.to_owned(), places.collect());
        Ok(Name::Parent { kind, places })
    }
}

/// The text of one piece. An error is the cause of a dead letter.
pub fn fill<'a>(piece: &'a Piece<Name>, request: &'a Request) -> Result<Cow<'a, str>, String> {
    let value = request.shared(|change| match piece {
        Piece::Text(text) => Ok(Some(text.into())),
        Piece::Named(name) => named(name, change, request.op),
        Piece::Selected(selector) => selected(selector, change),
    });
    let problem = match value {
        Some(Ok(Some(value))) => return Ok(value),
        Some(Ok(None)) => "the message has none".to_owned(),
        Some(Err(problem)) => problem,
        None => "the items of the batch differ in it".to_owned(),
    };
    let hole = match piece {
        Piece::Text(_) => String::new(),
        Piece::Selected(selector) => selector.to_string(),
        Piece::Named(Name::Kind) => "kind".to_owned(),
        Piece::Named(Name::Id) => "id".to_owned(),
        Piece::Named(Name::Version) => "version".to_owned(),
        Piece::Named(Name::Op) => "op".to_owned(),
        Piece::Named(Name::Parent { kind, .. }) => format!("parent.{kind}"),
    };
    Err(format!("cannot fill {{{hole}}}: {problem}"))
}

type Value<'a> = Result<Option<Cow<'a, str>>, String>;

fn named<'a>(name: &Name, change: &'a Change, op: Op) -> Value<'a> {
    let Change { key, facts, .. } = change;
    Ok(match name {
        _ if key.is_event() => None,
        Name::Kind => Some(key.kind().into()),
        Name::Id => Some(key.id().into()),
        Name::Version => facts.version.as_ref().map(|it| it.as_str().into()),
        Name::Op => Some(op.as_str().into()),
        Name::Parent { kind, places } => return parent(kind, places, change),
    })
}

fn parent<'a>(kind: &str, places: &[(String, Selector)], change: &'a Change) -> Value<'a> {
    if let Origin::Listed { master } = &change.facts.origin
        && master.kind() == kind
    {
        return Ok(Some(master.id().into()));
    }
    let mut places = places.iter().filter(|(it, _)| it == change.key.kind());
    let known = change.facts.parents.iter().find(|it| it.kind() == kind);
    match (places.next(), places.next(), known) {
        (_, Some(_), _) => Err("there are several such parents; use a selector".to_owned()),
        (_, None, Some(parent)) => Ok(Some(parent.id().into())),
        // The rules do not read a delete's parents, but its URL may need one.
        (Some((_, selector)), None, None) => selected(selector, change),
        (None, None, None) => Ok(None),
    }
}

fn selected(selector: &Selector, change: &Change) -> Value<'static> {
    let view = change.message.view();
    Ok(view.text(selector)?.map(|text| text.into_owned().into()))
}
