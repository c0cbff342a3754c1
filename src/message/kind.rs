//! The facts of one change, each read by the flags of its kind. Causes name the flag, and hold
//! nothing of the message.

use std::borrow::Cow;

use super::budget::Budget;
use super::found::Found;
use super::json::Json;
use super::payload::Payload;
use super::scope::{Scope, first};
use super::selector::{Source, Term};
use super::{Key, Kind, Op, Order, Parents, Selector, Version, tuple};

const MAX_PARENTS: usize = 256;

/// Above it, a whole number is taken for a time or a position in a log.
const MAX_COUNTER: i128 = 999_999_999;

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

    pub(super) fn version(
        &self,
        scope: &Scope,
        op: Op,
    ) -> Result<Option<(Version, Order)>, String> {
        let Some(from) = &self.version_from else {
            return Ok(None);
        };
        let fail = |problem: &str| cause("--version-from", &from.selector, problem);
        let found = scope.find(&from.selector).map_err(fail)?;
        let text = found.as_ref().map(version_text).transpose().map_err(fail)?;
        let version = match text.filter(|text| !text.is_empty()) {
            Some(text) => {
                Version::checked(&text).map_err(|it| fail(&format!("the version {it}")))?
            }
            None if from.optional || op == Op::Delete => return Ok(None),
            None if scope.item.is_some() => {
                return Err(fail(
                    "the item has no version; root:/pointer reads the envelope's",
                ));
            }
            None => return Err(fail("no version is there")),
        };
        let order = match (self.order, version.whole()) {
            (Some(Order::Strict), None) => return Err(fail("--order strict needs a whole number")),
            (Some(order), _) => order,
            (None, Some(..=MAX_COUNTER)) => Order::Counter,
            (None, _) => Order::Clock,
        };
        Ok(Some((version, order)))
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
            let Some(found) = scope.find(selector).map_err(fail)? else {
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

    /// As in SQL, a key of several columns refers to nothing if one of them is empty.
    fn means_no_parent(&self, found: &Found) -> bool {
        let text = found.text();
        text.is_empty()
            || self.root_values.iter().any(|value| *value == text)
            || matches!(found, Found::Tuple(parts) if parts.iter().any(|it| it.text().is_empty()))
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
