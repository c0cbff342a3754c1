//! Selectors and conditions applied to a message that was read earlier, or to an HTTP answer.

use std::borrow::Cow;

use bytes::Bytes;

use super::body::Body;
use super::json::Document;
use super::payload::Focus;
use super::scope::Scope;
use super::{Condition, Envelope, Message, Properties, Selector};

/// Parses nothing until a selector needs it, and then once for all of them. Not `Sync`, so drop
/// it before an `await`. Errors hold no text of the body.
pub struct View<'a> {
    body: Body<'a>,
    record: &'a str,
    item: Option<Document<'a>>,
    master: Option<&'a str>,
}

impl Message {
    pub fn view(&self) -> View<'_> {
        let (record, json, master) = match &self.parts.focus {
            Focus::Whole { record } => (&record[..], None, None),
            Focus::Item { json, .. } => ("", Some(json), None),
            Focus::Row { json, master } => ("", Some(json), Some(master.id())),
        };
        let json = json.and_then(|json| str::from_utf8(json).ok());
        View {
            body: self.parts.frame.body(),
            record,
            item: json.map(Document::part),
            master,
        }
    }
}

impl<'a> View<'a> {
    /// `None` where the value is absent or null. A string comes without its quotes, an object
    /// or array as its JSON, a tuple as `1,2`, and bytes that are not UTF-8 in hexadecimal.
    pub fn text(&self, selector: &Selector) -> Result<Option<Cow<'_, str>>, &str> {
        Ok(self.scope().find(selector)?.map(|found| found.written()))
    }

    pub fn holds(&self, condition: &Condition) -> Result<bool, &str> {
        self.scope().holds(condition)
    }

    fn scope(&self) -> Scope<'_, 'a> {
        Scope {
            record: self.record,
            item: self.item.as_ref().map(Document::root),
            master: self.master,
            ..Scope::new(&self.body)
        }
    }
}

impl Condition {
    /// Whether one of `conditions` holds for an HTTP answer. It is an error, which holds no text
    /// of the body, if none does and one needs JSON that the answer is not.
    pub fn any_holds_for_answer(
        conditions: &[Self],
        status: u16,
        content_type: Option<&[u8]>,
        body: &Bytes,
    ) -> Result<bool, String> {
        let envelope = Envelope {
            properties: Properties {
                content_type: content_type.map(Bytes::copy_from_slice),
                ..Properties::default()
            },
            body: body.clone(),
            ..Envelope::default()
        };
        let body = Body::new(&envelope, encoding_rs::UTF_8);
        let scope = Scope {
            status: Some(status),
            ..Scope::new(&body)
        };
        Ok(scope.first_holding(conditions)?.is_some())
    }
}
