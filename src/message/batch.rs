//! A message that carries an array of items.

use std::sync::Arc;

use bytes::Bytes;

use super::budget::Budget;
use super::json::Json;
use super::kind::cause;
use super::payload::{Focus, Frame};
use super::scope::Scope;
use super::{Origin, Selector};

pub(super) struct Batch<'s> {
    /// The message with its arrays emptied.
    pub frame: Arc<Frame>,
    pub items: Vec<Json<'s>>,
    /// Arrays whose members go with the items. One of another length cannot be shared out.
    beside: Vec<Option<Vec<Json<'s>>>>,
}

impl<'s> Batch<'s> {
    /// `None` where `selector` names the body and that is an object: a message of its own, from a
    /// producer that sends one or many. The error is what becomes of the whole message.
    pub fn find(
        scope: &Scope<'s, '_>,
        frame: &Frame,
        selector: &Selector,
        beside: &[Selector],
        budget: &Budget,
    ) -> Result<Option<Self>, Origin> {
        let fail = |problem: &str| Origin::Unreadable(cause("--items", selector, problem));
        let place = scope.place(selector, |_| true).map_err(fail)?;
        let (place, root) = (place.zip(scope.body.json().map_err(fail)?))
            .ok_or_else(|| fail("no array is there"))?;
        match place.json {
            json if json.is_array() => {}
            json if json.is_null() => {
                return Err(Origin::Ignored(cause("--items", selector, "it is null")));
            }
            json if json.is_object() && place.pointer == scope.record => return Ok(None),
            _ => return Err(fail("it is not an array")),
        }
        let items: Vec<_> = place.json.members().map_err(fail)?.collect();

        let (mut arrays, mut others) = (vec![place.pointer], Vec::new());
        for selector in beside {
            let place = scope
                .place(selector, |json| json.is_array())
                .map_err(fail)?;
            if let Some(place) = place.filter(|place| !place.json.is_null()) {
                let members = place.json.members().map_err(fail)?;
                others.push((members.len() == items.len()).then(|| members.collect()));
                arrays.push(place.pointer);
            }
        }
        let mut frame = frame.without(root, &arrays);
        frame.arrays = arrays;
        budget.changes(items.len(), frame.size()).map_err(fail)?;
        Ok(Some(Self {
            frame: Arc::new(frame),
            items,
            beside: others,
        }))
    }

    /// Item `n`, which its producer sent `offset` places further on.
    pub fn focus(&self, n: usize, offset: u32, whole: &Scope) -> Focus {
        let member = |array: &Option<Vec<Json>>| match array {
            Some(members) => whole.body.share(members[n].raw()),
            None => Bytes::from_static(b"null"),
        };
        Focus::Item {
            json: whole.body.share(self.items[n].raw()),
            position: offset.saturating_add(n as u32),
            beside: self.beside.iter().map(member).collect(),
        }
    }
}
