//! Columns that only an earlier change of a row holds, carried into a later one.

use foldhash::HashMap;

use super::found::Found;
use super::guard::guarded;
use super::json::{Document, Json, quote};
use super::payload::{Focus, Frame};
use super::presets::debezium;
use super::scope::Scope;
use super::{Change, Key, Message, Reader};

impl Reader {
    /// `later` as its producer would have written it with the columns that it lacks and `earlier`
    /// has. `None` if there are none, or if either is no JSON object. An error is a panic's cause.
    pub fn carry(
        &self,
        key: &Key,
        earlier: &Message,
        later: &Message,
    ) -> Result<Option<Message>, String> {
        guarded(|| self.merged(key, earlier, later))
    }

    fn merged(&self, key: &Key, earlier: &Message, later: &Message) -> Option<Message> {
        let earlier = self.with_row(key, earlier, |json, row| {
            Some(json.at(row).ok()??.opened().raw().to_owned())
        })?;
        let earlier = Document::part(&earlier);
        let merged = self.with_row(key, later, |json, row| {
            let merged = merge(earlier.root(), json.at(row).ok()??.opened())?;
            Some(json.replacing(row, &merged))
        })?;
        let mut parts = (*later.parts).clone();
        match &mut parts.focus {
            Focus::Item { json, .. } => *json = merged.into(),
            _ => {
                let frame: Frame = parts.frame.without(Document::part(&merged).root(), &[]);
                parts.frame = frame.into();
            }
        }
        let is_it = |change: &Change| change.key == *key && change.facts.origin.is_sendable();
        let mut changes = self.reread_unguarded(&parts.into()).into_iter();
        changes.find(is_it).map(|change| change.message)
    }

    /// Gives `then` the item or else the body, and the pointer to the row in that.
    fn with_row(
        &self,
        key: &Key,
        message: &Message,
        then: impl FnOnce(Json, &str) -> Option<String>,
    ) -> Option<String> {
        let record = match &message.parts.focus {
            Focus::Whole { record } => record,
            Focus::Item { json, .. } => {
                return then(Document::part(str::from_utf8(json).ok()?).root(), "");
            }
            Focus::Row { .. } => return None,
        };
        let body = message.parts.frame.body();
        let scope = Scope {
            record,
            ..Scope::new(&body)
        };
        // Without --record-from, it is --payload that tells a row from its envelope.
        let payload = self.schema.kind(key.kind())?.payload.as_ref();
        let payload = payload.filter(|_| record.is_empty());
        let place = payload.and_then(|it| scope.place(it, |json| json.is_object()).ok()?);
        then(
            body.json().ok()??,
            place.as_ref().map_or(record, |it| &it.pointer),
        )
    }
}

fn merge(earlier: Json, later: Json) -> Option<String> {
    let is_unavailable = |value| debezium::is_unavailable(&Found::Json(value));
    let mut columns = Vec::from_iter(later.is_object().then(|| later.fields())?);
    let places: HashMap<_, _> = (columns.iter().map(|(name, _)| name.clone()))
        .zip(0..)
        .collect();
    let mut carried = false;
    for (name, value) in earlier.fields().filter(|(_, it)| !is_unavailable(*it)) {
        match places.get(&name) {
            Some(&place) if is_unavailable(columns[place].1) => columns[place].1 = value,
            Some(_) => continue,
            None => columns.push((name, value)),
        }
        carried = true;
    }
    let members = columns
        .iter()
        .map(|(name, it)| format!("{}:{}", quote(name), it.raw()));
    carried.then(|| format!("{{{}}}", Vec::from_iter(members).join(",")))
}
