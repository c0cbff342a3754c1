//! The search, which answers as `kinrelay why` does.

use maud::{Markup, html};

use super::page::{entity, failure, grouped, tone};
use crate::message::Key;
use crate::observe::report::{Cause, Link, Row, Why, shell_word};
use crate::store::StoreError;

/// Of a long chain, so many links are shown at each end.
const ENDS: usize = 12;

/// A link gives a `key`, which is exact. The form gives a `kind` and an `id` as it was pasted.
pub fn sought(query: &str) -> Option<Key> {
    let field = |name| {
        let mut fields = url::form_urlencoded::parse(query.as_bytes());
        fields.find_map(|(key, value)| (key == name).then_some(value))
    };
    let key = match field("key") {
        Some(key) => Key::parse(&key)?,
        None => Key::new(&field("kind")?, field("id")?.trim()),
    };
    (!key.is_event() && !key.id().is_empty()).then_some(key)
}

pub fn form(kinds: &[String], sought: Option<&Key>) -> Markup {
    html! {
        @if !kinds.is_empty() {
            form role="search" action="." {
                select name="kind" aria-label="Kind" {
                    @for kind in kinds {
                        option selected[sought.is_some_and(|key| key.kind() == kind)] { (kind) }
                    }
                }
                input name="id" aria-label="Id" placeholder="id" required
                    maxlength=(Key::MAX_ID) value=[sought.map(Key::id)];
                button { "Why?" }
            }
        }
    }
}

pub fn answer(why: Result<Why, StoreError>) -> Markup {
    let why = match why {
        Ok(why) => why,
        Err(error) => return failure(&error),
    };
    let hidden = ENDS..why.chain.len().saturating_sub(ENDS);
    html! {
        section.card #why {
            h2 { "Why " bdi { (why.name) } }
            ol.chain {
                @for (index, Link { name, cause, summary, .. }) in why.chain.iter().enumerate() {
                    @if !hidden.contains(&index) {
                        li class=(tone(*cause)) { (entity(name)) " " bdi { (summary) } }
                    } @else if index == hidden.start {
                        li.skipped.note { (hidden.len()) " more" }
                    }
                }
            }
            @if why.cause == Cause::Cycle { p { "This is a cycle, so none of them can go first." } }
            @if let Some(Row { status, detail: Some(detail), .. }) = why.stuck() {
                p.note { @if status.is_some() { "The service answered" } @else { "The cause" } }
                pre { (detail) }
            }
            @for parent in &why.also_missing { p { (entity(parent)) " is missing too" } }
            @for mend in &why.mends {
                p.note { (mend.purpose) ", with the relay's --store and --name" }
                pre.command {
                    "kinrelay" @for word in &mend.arguments { " " (shell_word(word)) }
                }
            }
            p.note {
                "Ledger: " (why.standing)
                @if let Some(version) = &why.version { ", version " bdi { (version) } }
                @if why.accepted > 0 { ", " (grouped(why.accepted)) " accepted" }
                @if why.held_count > 0 { ", " (why.held_count) " held" }
            }
            @if !why.held.is_empty() || !why.history.is_empty() {
                (changes(why.held.iter().chain(&why.history)))
            }
        }
    }
}

fn changes<'a>(rows: impl Iterator<Item = &'a Row>) -> Markup {
    html! {
        table {
            tr { @for title in ["Arrived", "Op", "Version", "List", "Reason", "Detail"] { th { (title) } } }
            @for row in rows {
                tr {
                    td { (format!("{:.0}", row.arrived)) }
                    td { (row.op.unwrap_or_default()) }
                    td { (row.version.as_deref().unwrap_or_default()) }
                    td { (row.state) }
                    td { (row.reason) }
                    td.detail { (row.explanation()) }
                }
            }
        }
    }
}
