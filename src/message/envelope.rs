//! A message as the broker delivered it. Part of the stored format.
//!
//! AMQP does not make its strings UTF-8, so they are bytes here.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Envelope {
    pub queue: Bytes,
    pub exchange: Bytes,
    pub routing_key: Bytes,
    pub properties: Properties,
    pub headers: Vec<(Bytes, Value)>,
    pub body: Bytes,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Properties {
    pub content_type: Option<Bytes>,
    pub content_encoding: Option<Bytes>,
    pub delivery_mode: Option<u8>,
    pub priority: Option<u8>,
    pub correlation_id: Option<Bytes>,
    pub reply_to: Option<Bytes>,
    pub expiration: Option<Bytes>,
    pub message_id: Option<Bytes>,
    pub timestamp: Option<u64>,
    /// The property that AMQP calls `type`.
    pub kind: Option<Bytes>,
    pub user_id: Option<Bytes>,
    pub app_id: Option<Bytes>,
}

/// A header's value. Widths are kept, so that a republished header has the type it came with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Value {
    Void,
    Bool(bool),
    I8(i8),
    U8(u8),
    I16(i16),
    U16(u16),
    I32(i32),
    U32(u32),
    I64(i64),
    F32(f32),
    F64(f64),
    Decimal {
        scale: u8,
        value: u32,
    },
    Timestamp(u64),
    Text(Bytes),
    Binary(Bytes),
    Array(Vec<Value>),
    Table(Vec<(Bytes, Value)>),
    /// Nested too deep, or of an unknown type: the value as it was encoded, type mark included.
    Opaque(Bytes),
}

impl Envelope {
    pub fn header(&self, name: &str) -> Option<&Value> {
        let found = self.headers.iter().find(|(key, _)| key == name.as_bytes());
        found.map(|(_, value)| value)
    }
}
