//! CloudEvents, structured or binary.

use crate::message::found::Found;
use crate::message::kind::version_of;
use crate::message::scope::Scope;
use crate::message::selector::{Source, Term};
use crate::message::{Order, Version};

pub const DESCRIPTION: &[&str] = &[
    "The version is `sequence`, else `time`, and the order is clock.",
    "Sequences compare within one `source`. Between sources, `time` decides.",
];

/// Under an `order` that promises one count for each entity, the source has no say.
pub fn version(scope: &Scope, order: Option<Order>) -> Result<Option<Version>, String> {
    let attribute = |name: &str| {
        let found = scope.term(&Term::Source(Source::CloudEvent(format!("/{name}"))));
        found.map_err(|problem| format!("--preset: ce:{name}: {problem}"))
    };
    let read = |name| {
        let version = attribute(name)?.as_ref().map(version_of).transpose();
        let version = version.map_err(|problem| format!("--preset: ce:{name}: {problem}"))?;
        Ok::<_, String>(version.flatten())
    };
    let Some(sequence) = read("sequence")? else {
        return Ok(read("time")?.map(Version::of_event_time));
    };
    if matches!(order, Some(Order::Counter | Order::Strict)) {
        return Ok(Some(sequence));
    }
    let source = attribute("source")?.as_ref().map(Found::text);
    let time = read("time").ok().flatten();
    Ok(Some(Version::of_event_sequence(
        &sequence,
        &source.unwrap_or_default(),
        time.as_ref(),
    )))
}
