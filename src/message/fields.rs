//! Properties and headers as text.

use std::borrow::Cow;

use bytes::Bytes;

use super::json::quote;
use super::{Properties, Value};

impl Properties {
    pub const NAMES: [&str; 12] = [
        "content_type",
        "content_encoding",
        "delivery_mode",
        "priority",
        "correlation_id",
        "reply_to",
        "expiration",
        "message_id",
        "timestamp",
        "type",
        "user_id",
        "app_id",
    ];

    /// One of [`Properties::NAMES`], with numbers in decimal. It need not be UTF-8.
    pub fn text(&self, name: &str) -> Option<Cow<'_, [u8]>> {
        let bytes: &Option<Bytes> = match name {
            "delivery_mode" => return self.delivery_mode.map(decimal),
            "priority" => return self.priority.map(decimal),
            "timestamp" => return self.timestamp.map(decimal),
            "content_type" => &self.content_type,
            "content_encoding" => &self.content_encoding,
            "correlation_id" => &self.correlation_id,
            "reply_to" => &self.reply_to,
            "expiration" => &self.expiration,
            "message_id" => &self.message_id,
            "type" => &self.kind,
            "user_id" => &self.user_id,
            "app_id" => &self.app_id,
            _ => &None,
        };
        bytes.as_deref().map(Cow::Borrowed)
    }
}

impl Value {
    /// Strings as they came, which need not be UTF-8; numbers in decimal; arrays and tables as
    /// JSON. A void has no text.
    pub fn text(&self) -> Option<Cow<'_, [u8]>> {
        match self {
            Value::Void => None,
            Value::Text(bytes) | Value::Binary(bytes) | Value::Opaque(bytes) => {
                Some(Cow::Borrowed(bytes))
            }
            other => Some(other.json().into_bytes().into()),
        }
    }

    fn json(&self) -> String {
        match self {
            Value::Bool(value) => value.to_string(),
            Value::I8(n) => n.to_string(),
            Value::U8(n) => n.to_string(),
            Value::I16(n) => n.to_string(),
            Value::U16(n) => n.to_string(),
            Value::I32(n) => n.to_string(),
            Value::U32(n) => n.to_string(),
            Value::I64(n) => n.to_string(),
            Value::Timestamp(n) => n.to_string(),
            Value::F32(n) if n.is_finite() => n.to_string(),
            Value::F64(n) if n.is_finite() => n.to_string(),
            Value::Void | Value::F32(_) | Value::F64(_) => "null".into(),
            Value::Decimal { scale: 0, value } => value.to_string(),
            Value::Decimal { scale, value } => {
                let scale = usize::from(*scale);
                let mut digits = format!("{value:0width$}", width = scale + 1);
                digits.insert(digits.len() - scale, '.');
                digits
            }
            Value::Text(bytes) | Value::Binary(bytes) | Value::Opaque(bytes) => {
                quote(&text_or_hex(bytes[..].into()))
            }
            Value::Array(values) => {
                let values: Vec<_> = values.iter().map(Value::json).collect();
                format!("[{}]", values.join(","))
            }
            Value::Table(entries) => {
                let entry = |(name, value): &(Bytes, Value)| {
                    format!("{}:{}", quote(&text_or_hex(name[..].into())), value.json())
                };
                let entries: Vec<_> = entries.iter().map(entry).collect();
                format!("{{{}}}", entries.join(","))
            }
        }
    }
}

fn decimal<'a>(number: impl Into<u64>) -> Cow<'a, [u8]> {
    match number.into() {
        digit @ ..10 => b"0123456789"[digit as usize..][..1].into(),
        number => number.to_string().into_bytes().into(),
    }
}

/// What is not UTF-8 is written in hexadecimal, so that two binary ids stay two.
pub(super) fn text_or_hex(bytes: Cow<'_, [u8]>) -> Cow<'_, str> {
    let text = match bytes {
        Cow::Borrowed(bytes) => str::from_utf8(bytes).map(Cow::from).or(Err(bytes.into())),
        Cow::Owned(bytes) => String::from_utf8(bytes)
            .map(Cow::from)
            .map_err(|error| Cow::<[u8]>::from(error.into_bytes())),
    };
    text.unwrap_or_else(|bytes| const_hex::encode(bytes).into())
}
