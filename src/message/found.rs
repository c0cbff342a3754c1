//! The value that a selector finds.

use std::borrow::Cow;

use super::json::Json;
use super::tuple;
use super::version::native_time;

/// Never null.
#[derive(Clone)]
pub(super) enum Found<'a> {
    Json(Json<'a>),
    Text(Cow<'a, str>),
    /// An attribute of a CloudEvent that came as an AMQP timestamp.
    Time(u64),
    /// A header's array.
    List(Vec<Found<'a>>),
    Tuple(Vec<Found<'a>>),
}

impl<'a> Found<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        match self {
            Found::Json(json) => json.text(),
            Found::Text(text) => text.clone(),
            Found::Time(count) => count.to_string().into(),
            Found::List(parts) | Found::Tuple(parts) => {
                tuple::join(parts.iter().map(Found::text)).into()
            }
        }
    }

    /// As [`Found::text`], which goes into digests, but with a time in RFC 3339.
    pub fn written(&self) -> Cow<'a, str> {
        let time = match self {
            Found::Time(count) => native_time((*count).into()),
            _ => None,
        };
        time.map_or_else(|| self.text(), |time| time.to_string().into())
    }

    /// Whether it is text or a number.
    pub fn is_scalar(&self) -> bool {
        match self {
            Found::Json(json) => json.is_scalar(),
            Found::Text(_) | Found::Time(_) => true,
            Found::List(_) | Found::Tuple(_) => false,
        }
    }

    /// The members, less the nulls, if it is an array.
    pub fn members(&self) -> Option<Result<Vec<Found<'a>>, &'static str>> {
        match self {
            Found::Json(json) if json.is_array() => Some(json.members().map(|members| {
                members
                    .filter(|it| !it.is_null())
                    .map(Found::Json)
                    .collect()
            })),
            Found::List(list) => Some(Ok(list.clone())),
            _ => None,
        }
    }

    /// The first answer that `test` gives for a member of an array, else for the value itself.
    pub fn find_map<T>(&self, test: impl Fn(&str) -> Option<T>) -> Option<T> {
        let members = self.members().and_then(Result::ok).unwrap_or_default();
        let mut values = members.iter().chain([self]);
        values.find_map(|value| test(&value.text()))
    }
}
