//! A body as text and as JSON, each made only when a selector asks.

use std::borrow::Cow;
use std::cell::OnceCell;

use bytes::Bytes;
use encoding_rs::Encoding;

use super::json::{Document, Json};
use super::{Envelope, Properties};

pub(super) struct Body<'a> {
    pub envelope: &'a Envelope,
    /// Where the message declares none.
    charset: &'static Encoding,
    text: OnceCell<Result<Cow<'a, str>, String>>,
    json: OnceCell<Result<Option<Document<'a>>, String>>,
}

impl<'a> Body<'a> {
    pub fn new(envelope: &'a Envelope, charset: &'static Encoding) -> Self {
        Self {
            envelope,
            charset,
            text: OnceCell::new(),
            json: OnceCell::new(),
        }
    }

    pub fn text(&self) -> Result<&str, &str> {
        let text = self.text.get_or_init(|| self.decode());
        text.as_deref().map_err(String::as_str)
    }

    /// A blank body holds nothing, and is no mistake: a delete often has one.
    pub fn json(&self) -> Result<Option<Json<'_>>, &str> {
        let parsed = self.json.get_or_init(|| match self.decode()? {
            text if text.trim_ascii_start().is_empty() => Ok(None),
            text => Document::parse(text).map(Some),
        });
        match parsed {
            Ok(document) => Ok(document.as_ref().map(Document::root)),
            Err(cause) => Err(cause),
        }
    }

    /// `part` as bytes, without a copy where it lies in the body.
    pub fn share(&self, part: &str) -> Bytes {
        let body = &self.envelope.body;
        match body.as_ptr_range().contains(&part.as_ptr()) {
            true => body.slice_ref(part.as_bytes()),
            false => Bytes::copy_from_slice(part.as_bytes()),
        }
    }

    /// Replacement characters would merge ids and spoil payloads, so they are refused.
    fn decode(&self) -> Result<Cow<'a, str>, String> {
        let charset = declared_charset(&self.envelope.properties).unwrap_or(self.charset);
        match charset.decode(&self.envelope.body) {
            (text, _, false) => Ok(text),
            _ if self.envelope.body.starts_with(&[0x1f, 0x8b]) => {
                Err("the body is gzip, but its content encoding does not say so".into())
            }
            (_, charset, true) => Err(format!(
                "the body is not {} text (see --charset)",
                charset.name()
            )),
        }
    }
}

/// The content type's, else the one that Spring and Celery put in the content encoding.
pub(super) fn declared_charset(properties: &Properties) -> Option<&'static Encoding> {
    let parameter = properties.content_type.as_deref().and_then(charset_label);
    let label = parameter.or(properties.content_encoding.as_deref())?;
    Encoding::for_label_no_replacement(label)
}

pub(super) fn charset_label(content_type: &[u8]) -> Option<&[u8]> {
    let mut parameters = content_type.split(|&byte| byte == b';').skip(1);
    parameters.find_map(|parameter| {
        let (name, value) = parameter.trim_ascii().split_at_checked("charset=".len())?;
        let unquoted = value
            .strip_prefix(b"\"")
            .and_then(|it| it.strip_suffix(b"\""));
        name.eq_ignore_ascii_case(b"charset=")
            .then(|| unquoted.unwrap_or(value))
    })
}
