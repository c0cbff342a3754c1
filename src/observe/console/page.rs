//! The frame of the page, and the pieces that its parts share. maud escapes all text.

use maud::{DOCTYPE, Markup, html};
use url::form_urlencoded::byte_serialize;

use crate::observe::report::{Cause, Name};
use crate::store::StoreError;

pub fn document(title: &str, head: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) }
                link rel="stylesheet" href="style.css";
                (head)
            }
            (body)
        }
    }
}

pub fn home(name: &str, form: Markup, answer: Option<Markup>, held: Markup) -> Markup {
    let body = html! {
        body.home {
            header {
                h1 { a href="." { "kinrelay" } " " span { (name) } }
                (form)
            }
            main {
                @if let Some(answer) = answer { (answer) }
                iframe.card src="flow" title="Live flow" {}
                (held)
            }
        }
    };
    document(&format!("{name} · kinrelay"), html! {}, body)
}

/// A link that asks why.
pub fn entity(Name { kind, id }: &Name) -> Markup {
    let key = String::from_iter(byte_serialize(format!("{kind}:{id}").as_bytes()));
    html! { a.entity href={ "?key=" (key) } { span { (kind) } " " bdi { (id) } } }
}

/// The class that gives a cause its colour.
pub fn tone(cause: Cause) -> &'static str {
    match cause {
        Cause::Present => "accepted",
        Cause::Deleted | Cause::Queued => "skipped",
        Cause::Orphan | Cause::Gap | Cause::Missing => "parked",
        Cause::Retrying => "retried",
        Cause::Dead | Cause::Cycle | Cause::Damaged => "dead",
    }
}

pub fn failure(error: &StoreError) -> Markup {
    html! { section.card { h2 { "The store did not answer" } p { (error) } } }
}

/// With commas between the thousands.
pub fn grouped(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}
