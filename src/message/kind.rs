//! The facts of one change, each read by the flags of its kind. Causes name the flag, and hold
//! nothing of the message.

use std::borrow::Cow;

use smol_str::SmolStr;

use super::budget::Budget;
use super::found::Found;
use super::json::Json;
use super::payload::Payload;
use super::presets::debezium;
use super::scope::{Scope, first};
use super::selector::{Source, Term};
use super::{Key, Kind, Parents, Selector, Version, tuple};

const MAX_PARENTS: usize = 256;

/// `problem`, with the flag that met it.
pub(super) fn cause(flag: &str, selector: &Selector, problem: &str) -> String {
    format!("{flag} {selector}: {problem}")
}

impl Kind {
    pub(super) fn key(&self, scope: &Scope) -> Result<Key, String> {
        let id = match scope.find(&self.id_from) {
            Ok(Some(found)) => id(&found),
            Ok(None) => Err("no id is there"),
            Err(problem) => Err(problem),
        };
        let id = id.map_err(|problem| cause("--id-from", &self.id_from, problem))?;
        Ok(Key::new(&self.name, &id))
    }

    /// The kinds of parent of which a partial row says nothing.
    pub(super) fn unnamed_parents(&self, scope: &Scope) -> Vec<SmolStr> {
        let mut kinds = Vec::<SmolStr>::new();
        for (kind, selector) in &self.parents {
            let unnamed = match scope.find(selector) {
                Ok(Some(found)) => debezium::is_unavailable(&found),
                _ => scope.leaves_out(selector),
            };
            if unnamed && !kinds.iter().any(|it| it == kind) {
                kinds.push(kind.into());
            }
        }
        kinds
    }

    /// An array names several parents.
    pub(super) fn parents(
        &self,
        scope: &Scope,
        own: &Key,
        budget: &Budget,
    ) -> Result<Parents, String> {
        let mut parents = Parents::new();
        for (kind, selector) in &self.parents {
            let fail =
                |problem: &str| format!("--parent {}={kind}:{selector}: {problem}", self.name);
            let found = scope.find(selector).map_err(fail)?;
            let Some(found) = found.filter(|it| !debezium::is_unavailable(it)) else {
                continue;
            };
            let mut add = |found: &Found| {
                if self.means_no_parent(found) {
                    return Ok(());
                }
                let parent = Key::new(kind, &id(found)?);
                if parent == *own || parents.contains(&parent) {
                    return Ok(());
                }
                if parents.len() == MAX_PARENTS {
                    return Err("there are more than 256 parents");
                }
                budget.bytes(parent.as_str().len() + 64)?;
                parents.push(parent);
                Ok(())
            };
            match found.members() {
                Some(Ok(members)) => members.iter().try_for_each(add),
                Some(Err(problem)) => Err(problem),
                None => add(&found),
            }
            .map_err(fail)?;
        }
        Ok(parents)
    }

    /// As in SQL, a key of several columns refers to nothing if one of them is empty. Its last
    /// is the parent's own id, after those of a tenant or a database.
    fn means_no_parent(&self, found: &Found) -> bool {
        let is_root = |found: &Found| {
            let text = found.text();
            text.is_empty() || self.root_values.iter().any(|value| *value == text)
        };
        is_root(found)
            || matches!(found, Found::Tuple(parts)
                if parts.last().is_some_and(is_root) || parts.iter().any(|it| it.text().is_empty()))
    }
}

fn id<'s>(found: &Found<'s>) -> Result<Cow<'s, str>, &'static str> {
    let scalars = match found {
        Found::Tuple(parts) => parts.iter().all(Found::is_scalar),
        found => found.is_scalar(),
    };
    match found.text() {
        _ if !scalars => Err("the id is neither text nor a number"),
        id if id.is_empty() => Err("the id is empty"),
        id if id.len() > Key::MAX_ID => Err("the id is longer than 2048 bytes"),
        id => Ok(id),
    }
}

/// From the first alternative of `selector` that holds one. The error does not name the flag.
pub(super) fn version(scope: &Scope, selector: &Selector) -> Result<Option<Version>, String> {
    let mut outcome = Ok(None);
    for term in selector.term.alternatives() {
        match scope.term(term) {
            Ok(None) => {}
            Ok(Some(found)) => match version_of(&found)? {
                None => {}
                version => return Ok(version),
            },
            Err(problem) => outcome = Err(problem.to_owned()),
        }
    }
    outcome
}

pub(super) fn version_of(found: &Found) -> Result<Option<Version>, String> {
    if let Found::Time(_) = found {
        let time = Version::parse(&found.written());
        return Ok(Some(Version::of_event_time(time)));
    }
    Version::read(&version_text(found)?).map_err(|problem| format!("the version {problem}"))
}

fn version_text<'s>(found: &Found<'s>) -> Result<Cow<'s, str>, &'static str> {
    let mut parts = Vec::new();
    match found {
        Found::Json(json) if json.opened().is_array() => {}
        found if found.is_scalar() => return Ok(found.text()),
        _ => {}
    }
    version_parts(found, &mut parts)?;
    Ok(tuple::join(parts).into())
}

/// An array is a tuple, in which a null is 0: so Debezium writes its `sequence`.
fn version_parts<'s>(found: &Found<'s>, parts: &mut Vec<Cow<'s, str>>) -> Result<(), &'static str> {
    match found {
        _ if parts.len() > Version::MAX_LEN => {}
        Found::Tuple(members) | Found::List(members) => {
            members
                .iter()
                .try_for_each(|member| version_parts(member, parts))?;
        }
        Found::Json(json) if json.opened().is_array() => {
            let mut members = json.opened().members()?;
            members.try_for_each(|member| version_parts(&Found::Json(member), parts))?;
        }
        Found::Json(json) if json.is_null() => parts.push("0".into()),
        found if found.is_scalar() => parts.push(found.text()),
        _ => return Err("the version is neither text, a number nor an array of them"),
    }
    Ok(())
}

pub(super) fn payload(scope: &Scope, selector: &Selector) -> Result<Option<Payload>, String> {
    let fail = |problem| cause("--payload", selector, problem);
    // `body` finds text, but as a payload it is the bytes that came.
    let payload = |term: &Term| match term {
        Term::Source(Source::Body) => Ok(Some(Payload::Focus)),
        term => Ok(scope.term(term)?.map(|found| match found {
            Found::Json(json) => json_payload(scope, json),
            other => Payload::Text(scope.body.share(&other.text())),
        })),
    };
    first(selector.term.alternatives().iter().map(payload)).map_err(fail)
}

/// A string that holds JSON is sent as that JSON.
pub(super) fn json_payload(scope: &Scope, json: Json) -> Payload {
    match json.opened().raw() {
        raw if scope.item.is_some_and(|item| std::ptr::eq(item.raw(), raw)) => Payload::Focus,
        raw => Payload::Json(scope.body.share(raw)),
    }
}
