//! MassTransit's messages: in its envelope, or raw JSON with the types in a header.

use std::borrow::Cow;

use super::ignored;
use crate::message::json::Json;
use crate::message::scope::Scope;
use crate::message::selector::{Source, Term};
use crate::message::{Op, Origin};

pub const DESCRIPTION: &[&str] = &[
    "A type that ends in Deleted is a delete, and one that ends in Created a create, \
     also with Event, IntegrationEvent, DomainEvent or Message after it.",
    "Faults are skipped.",
];

const SUFFIXES: [&str; 5] = ["", "Event", "IntegrationEvent", "DomainEvent", "Message"];

/// A fault's type holds that of the message that failed, and would match its kind.
pub fn screen(scope: &Scope) -> Option<Origin> {
    let is_fault = |name: &str| name.starts_with("urn:message:MassTransit:Fault");
    let faulty = match envelope_types(scope) {
        Some(types) if types.is_string() => is_fault(&types.text()),
        Some(types) => types.members().ok()?.any(|it| is_fault(&it.text())),
        None => header_types(scope)?.split(';').any(is_fault),
    };
    faulty.then(|| ignored("a fault"))?
}

pub fn implies(op: Op, scope: &Scope) -> bool {
    let word = match op {
        Op::Create => "Created",
        Op::Delete => "Deleted",
        Op::Update => return false,
    };
    let names_op = |name: &str| {
        let mut stems = SUFFIXES.iter().filter_map(|it| name.strip_suffix(it));
        stems.any(|stem| stem.ends_with(word))
    };
    let first = envelope_types(scope).and_then(|types| types.field("0"));
    let types = first.map(Json::text).or_else(|| header_types(scope));
    types.is_some_and(|types| types.split(';').any(names_op))
}

fn envelope_types<'s>(scope: &Scope<'s, '_>) -> Option<Json<'s>> {
    scope.root()?.field("messageType")
}

fn header_types<'s>(scope: &Scope<'s, '_>) -> Option<Cow<'s, str>> {
    let header = Term::Source(Source::Header("MT-MessageType".into()));
    Some(scope.term(&header).ok()??.text())
}
