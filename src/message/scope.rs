//! Selectors at work: finding their values in one message, item or row.

use std::borrow::Cow;

use super::body::Body;
use super::fields::text_or_hex;
use super::found::Found;
use super::json::Json;
use super::selector::{Source, Term};
use super::{Condition, Selector, Value};

/// What stands before the names of a binary CloudEvent's attributes: the AMQP binding's two
/// spellings, those carried over from HTTP and Kafka, and Knative's none.
const CLOUD_EVENT_PREFIXES: [&str; 5] = ["cloudEvents_", "cloudEvents:", "ce-", "ce_", ""];

/// The value, or why the place where it should be cannot be read.
pub(super) type Lookup<'s, T> = Result<Option<T>, &'s str>;

#[derive(Clone, Copy)]
pub(super) struct Scope<'s, 'a> {
    pub body: &'s Body<'a>,
    /// Where in the body plain pointers start, unless there is an item.
    pub record: &'s str,
    /// An item of a batch, or a row of a list.
    pub item: Option<Json<'s>>,
    pub master: Option<&'s str>,
    pub status: Option<u16>,
}

pub(super) struct Place<'s> {
    /// From the root of the body. It means nothing for a place inside an item.
    pub pointer: String,
    pub json: Json<'s>,
}

impl<'s, 'a> Scope<'s, 'a> {
    pub fn new(body: &'s Body<'a>) -> Self {
        Self {
            body,
            record: "",
            item: None,
            master: None,
            status: None,
        }
    }

    pub fn find(&self, selector: &Selector) -> Lookup<'s, Found<'s>> {
        self.term(&selector.term)
    }

    pub fn holds(&self, condition: &Condition) -> Result<bool, &'s str> {
        Ok(condition.holds_for(self.find(&condition.selector)?.as_ref()))
    }

    /// One that cannot be tested does not hide one that holds, so their order never matters.
    pub fn first_holding<'c>(&self, conditions: &'c [Condition]) -> Lookup<'s, &'c Condition> {
        let holding = |condition| Ok(self.holds(condition)?.then_some(condition));
        first(conditions.iter().map(holding))
    }

    /// The first place of `selector` that holds something and is `wanted`. Failing that, a null.
    pub fn place(&self, selector: &Selector, wanted: fn(Json) -> bool) -> Lookup<'s, Place<'s>> {
        let first_that = |wanted: &dyn Fn(Json) -> bool| {
            first(selector.term.alternatives().iter().map(|term| {
                let Term::Source(source) = term else {
                    return Ok(None);
                };
                let json = self.json(source)?.map(Json::opened);
                let Some(json) = json.filter(|json| wanted(*json)) else {
                    return Ok(None);
                };
                let path = self.body.json()?.and_then(|root| self.path(source, root));
                let pointer = path.unwrap_or_default().concat();
                Ok(Some(Place { pointer, json }))
            }))
        };
        match first_that(&|json| !json.is_null() && wanted(json))? {
            None => first_that(&|json| json.is_null()),
            found => Ok(found),
        }
    }

    /// Where `--record-from` has plain pointers start. If there is no record they lead nowhere,
    /// rather than to the envelope's fields of the same names.
    pub fn record_pointer(&self, selector: &Selector) -> String {
        let place = self.place(selector, |json| json.is_object() || json.is_array());
        if let Ok(Some(place)) = place {
            return place.pointer;
        }
        match (selector.term.alternatives(), self.body.json()) {
            ([Term::Source(first), ..], Ok(Some(root))) => {
                self.path(first, root).unwrap_or_default().concat()
            }
            _ => String::new(),
        }
    }

    /// The body, if it is JSON.
    pub fn root(&self) -> Option<Json<'s>> {
        self.body.json().ok()?
    }

    /// Whether the body lacks a field that `selector` reads, and has a null in none of them.
    pub fn leaves_out(&self, selector: &Selector) -> bool {
        let absent = |source: &Source| source.is_in_body() && matches!(self.json(source), Ok(None));
        selector.term.any(&absent) && !selector.term.any(&|source| self.meets_null(source))
    }

    /// Whether `source` names a null, or something within one.
    fn meets_null(&self, source: &Source) -> bool {
        let start = match (source, self.item) {
            (Source::Pointer(pointer), Some(item)) => Some((item, pointer.clone())),
            _ => (self.root()).and_then(|root| Some((root, self.path(source, root)?.concat()))),
        };
        start.is_some_and(|(json, pointer)| {
            let ends = pointer.match_indices('/').map(|(at, _)| at);
            let mut values = ends
                .chain([pointer.len()])
                .map(|end| json.at(&pointer[..end]));
            values.any(|value| matches!(value, Ok(Some(it)) if it.is_null()))
        })
    }

    /// The scope of the message that this item came in.
    pub fn without_item(&self) -> Self {
        Self {
            item: None,
            ..*self
        }
    }

    pub fn term(&self, term: &Term) -> Lookup<'s, Found<'s>> {
        match term {
            Term::Source(source) => self.source(source),
            Term::Word(term, n) => {
                let found = self.term(term)?.and_then(|found| match found.text() {
                    Cow::Borrowed(text) => word(text, *n).map(Cow::from),
                    Cow::Owned(text) => word(&text, *n).map(|word| word.to_owned().into()),
                });
                Ok(found.map(Found::Text))
            }
            // An opaque body does not hide a header that comes later in the list.
            Term::First(terms) => first(terms.iter().map(|term| self.term(term))),
            Term::Tuple(terms) => {
                let parts = terms.iter().map(|term| self.term(term));
                let parts: Lookup<Vec<_>> = parts.collect();
                Ok(parts?.map(Found::Tuple))
            }
        }
    }

    fn source(&self, source: &Source) -> Lookup<'s, Found<'s>> {
        let envelope = self.body.envelope;
        let text = |bytes: Cow<'s, [u8]>| Found::Text(text_or_hex(bytes));
        if let Source::CloudEvent(pointer) = source
            && let Some(prefix) = self.cloud_event_prefix()
            && let Some(name) = pointer.strip_prefix('/').filter(|name| *name != "data")
        {
            return Ok(match self.header_value(prefix, name) {
                Some(Value::Timestamp(count)) => Some(Found::Time(*count)),
                _ => self.header(prefix, name),
            });
        }
        Ok(match source {
            Source::Header(name) => self.header("", name),
            Source::Property(name) => envelope.properties.text(name).map(text),
            Source::Key => Some(text(envelope.routing_key[..].into())),
            Source::Exchange => Some(text(envelope.exchange[..].into())),
            Source::Queue => Some(text(envelope.queue[..].into())),
            Source::Master => self.master.map(|id| Found::Text(id.into())),
            Source::Status => self.status.map(|it| Found::Text(it.to_string().into())),
            Source::Body => match self.body.text().map(str::trim_ascii) {
                Ok("") => None,
                Ok(body) => Some(Found::Text(body.into())),
                Err(_) => Some(text(envelope.body[..].into())),
            },
            json => self.json(json)?.filter(|it| !it.is_null()).map(Found::Json),
        })
    }

    /// The JSON that `source` names, null included.
    pub fn json(&self, source: &Source) -> Lookup<'s, Json<'s>> {
        if let (Source::Pointer(pointer), Some(item)) = (source, self.item) {
            return item.at(pointer);
        }
        let Some(root) = self.body.json()? else {
            return Ok(None);
        };
        let Some([start, rest]) = self.path(source, root) else {
            return Ok(None);
        };
        match root.at(start)? {
            Some(start) => start.at(rest),
            // Finding nothing would let a child go before its parent.
            None if start == "/data" && root.at("/data_base64")?.is_some() => {
                Err("the event has data_base64, which is not decoded; send JSON as data")
            }
            None => Ok(None),
        }
    }

    /// The pointer from the body's `root` to what `source` names, in two pieces.
    fn path<'p>(&self, source: &'p Source, root: Json<'_>) -> Option<[&'p str; 2]>
    where
        's: 'p,
    {
        let has = |pointer: &str| matches!(root.at(pointer), Ok(Some(_)));
        Some(match source {
            Source::Pointer(pointer) if self.spells_out(pointer, root) => ["", pointer],
            Source::Pointer(pointer) => [self.record, pointer],
            Source::Root(pointer) => ["", pointer],
            Source::Body => ["", ""],
            Source::Connect(pointer) => {
                let two = root.members().is_ok_and(|members| members.len() == 2);
                let wrapped = two && has("/schema") && has("/payload");
                [if wrapped { "/payload" } else { "" }, pointer]
            }
            Source::CloudEvent(pointer) => match self.cloud_event_prefix() {
                Some(_) if pointer == "/data" => ["", ""],
                Some(_) => return None,
                None => ["", pointer],
            },
            _ => return None,
        })
    }

    /// Whether `pointer` starts at the body though there is a record, as `/after/id` does. One
    /// of a single step never does: an envelope's `/id` must not stand in for its record's.
    fn spells_out(&self, pointer: &str, root: Json<'_>) -> bool {
        if self.record.is_empty() {
            return false;
        }
        let Some((end, _)) = pointer.match_indices('/').nth(1) else {
            return false;
        };
        let record = root.at(self.record).ok().flatten();
        record.is_some_and(|record| matches!(record.at(&pointer[..end]), Ok(None)))
    }

    /// `None` for a structured event.
    fn cloud_event_prefix(&self) -> Option<&'static str> {
        let content_type = self.body.envelope.properties.content_type.as_deref();
        if content_type.is_some_and(|it| it.starts_with(b"application/cloudevents")) {
            return None;
        }
        let mut prefixes = CLOUD_EVENT_PREFIXES.into_iter();
        prefixes.find(|prefix| self.header(prefix, "specversion").is_some())
    }

    /// The header of that very name, else one that differs only in case.
    fn header_value(&self, prefix: &str, name: &str) -> Option<&'s Value> {
        let find = |same: fn(&[u8], &[u8]) -> bool| {
            self.body.envelope.headers.iter().find(|(key, _)| {
                key.split_at_checked(prefix.len())
                    .is_some_and(|(a, b)| same(a, prefix.as_bytes()) && same(b, name.as_bytes()))
            })
        };
        let (_, value) = find(<[u8]>::eq).or_else(|| find(<[u8]>::eq_ignore_ascii_case))?;
        Some(value)
    }

    fn header(&self, prefix: &str, name: &str) -> Option<Found<'s>> {
        let text = |value: &'s Value| value.text().map(text_or_hex).map(Found::Text);
        match self.header_value(prefix, name)? {
            Value::Array(values) => Some(Found::List(values.iter().filter_map(text).collect())),
            value => text(value),
        }
    }
}

/// The first that is found. Failures count only if there is none.
pub(super) fn first<'s, T>(lookups: impl Iterator<Item = Lookup<'s, T>>) -> Lookup<'s, T> {
    let mut outcome = Ok(None);
    for lookup in lookups {
        match lookup {
            Ok(None) => {}
            Err(cause) => outcome = Err(cause),
            found => return found,
        }
    }
    outcome
}

fn word(text: &str, n: i32) -> Option<&str> {
    match usize::try_from(n) {
        _ if text.is_empty() => None,
        Ok(n) => text.split('.').nth(n),
        Err(_) => text.rsplit('.').nth(!n as usize),
    }
}
