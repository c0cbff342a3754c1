//! The value that a selector finds.

use std::borrow::Cow;

use super::json::Json;
use super::tuple;

/// Never null.
#[derive(Clone)]
pub(super) enum Found<'a> {
    Json(Json<'a>),
    Text(Cow<'a, str>),
    /// A header's array.
    List(Vec<Found<'a>>),
    Tuple(Vec<Found<'a>>),
}

impl<'a> Found<'a> {
    pub fn text(&self) -> Cow<'a, str> {
        match self {
            Found::Json(json) => json.text(),
            Found::Text(text) => text.clone(),
            Found::List(parts) | Found::Tuple(parts) => {
                tuple::join(parts.iter().map(Found::text)).into()
            }
        }
    }

    /// The members of an array, less its nulls. Anything else has none.
    pub fn members(&self) -> impl Iterator<Item = Found<'a>> {
        let (array, list) = match self {
            Found::Json(json) if json.is_array() => (json.members().ok(), &[][..]),
            Found::List(list) => (None, &list[..]),
            _ => (None, &[][..]),
        };
        let array = array.into_iter().flatten().filter(|it| !it.is_null());
        array.map(Found::Json).chain(list.iter().cloned())
    }
}
