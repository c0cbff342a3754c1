//! The encoding of a message's properties and headers, in which any string may be any bytes.
//!
//! Nothing is copied: what is read is a slice of what came.

use bytes::{Buf, BufMut, Bytes};

use super::frames::Content;
use crate::message::{Envelope, Properties, Value};

/// Tables and arrays below this depth stay encoded, so that no walk of them can run out of stack.
const MAX_DEPTH: usize = 32;

/// What `basic.deliver` says besides the message.
#[derive(Debug)]
pub(super) struct Deliver {
    pub(super) consumer: Bytes,
    pub(super) tag: u64,
    pub(super) redelivered: bool,
}

/// The envelope lacks its queue, which the broker does not name.
pub(super) fn delivery(content: Content) -> Option<(Deliver, Envelope)> {
    let input = &mut { content.arguments };
    let deliver = Deliver {
        consumer: short(input)?,
        tag: input.try_get_u64().ok()?,
        redelivered: input.try_get_u8().ok()? & 1 == 1,
    };
    let mut envelope = Envelope {
        exchange: short(input)?,
        routing_key: short(input)?,
        body: content.body,
        ..Envelope::default()
    };
    // The broker has read them before us. Were they cut short, the rest is still a message.
    let _ = read_properties(content.properties, &mut envelope);
    Some((deliver, envelope))
}

/// The major and minor version in the arguments of `connection.start`.
pub(super) fn broker_version(arguments: &[u8]) -> Option<(u32, u32)> {
    let mut input = Bytes::copy_from_slice(arguments.get(2..)?);
    let properties = table(long(&mut input)?, 0);
    let (_, Value::Text(text)) = properties.iter().find(|(name, _)| name == "version")? else {
        return None;
    };
    let mut numbers = str::from_utf8(text).ok()?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The memory that headers take beyond their bytes.
pub(super) fn footprint(table: &Vec<(Bytes, Value)>) -> usize {
    fn within(value: &Value) -> usize {
        match value {
            Value::Table(table) => footprint(table),
            Value::Array(values) => {
                values.capacity() * size_of::<Value>() + values.iter().map(within).sum::<usize>()
            }
            _ => 0,
        }
    }
    let nested: usize = table.iter().map(|(_, value)| within(value)).sum();
    table.capacity() * size_of::<(Bytes, Value)>() + nested
}

fn read_properties(mut input: Bytes, envelope: &mut Envelope) -> Option<()> {
    let input = &mut input;
    let flags = input.try_get_u16().ok()?;
    let has = |position: u16| flags & (0x8000 >> position) != 0;
    let text = |position, input: &mut Bytes| has(position).then(|| short(input))?;
    let byte = |position, input: &mut Bytes| has(position).then(|| input.try_get_u8().ok())?;
    let properties = &mut envelope.properties;
    properties.content_type = text(0, input);
    properties.content_encoding = text(1, input);
    if has(2) {
        envelope.headers = table(long(input)?, 0);
    }
    properties.delivery_mode = byte(3, input);
    properties.priority = byte(4, input);
    properties.correlation_id = text(5, input);
    properties.reply_to = text(6, input);
    properties.expiration = text(7, input);
    properties.message_id = text(8, input);
    if has(9) {
        properties.timestamp = input.try_get_u64().ok();
    }
    properties.kind = text(10, input);
    properties.user_id = text(11, input);
    properties.app_id = text(12, input);
    Some(())
}

fn take(input: &mut Bytes, length: usize) -> Option<Bytes> {
    (length <= input.len()).then(|| input.split_to(length))
}

fn short(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u8().ok()?;
    take(input, length.into())
}

fn long(input: &mut Bytes) -> Option<Bytes> {
    let length = input.try_get_u32().ok()?;
    take(input, length as usize)
}

fn table(mut input: Bytes, depth: usize) -> Vec<(Bytes, Value)> {
    std::iter::from_fn(|| Some((short(&mut input)?, value(&mut input, depth)))).collect()
}

fn array(mut input: Bytes, depth: usize) -> Vec<Value> {
    std::iter::from_fn(|| (!input.is_empty()).then(|| value(&mut input, depth))).collect()
}

/// A value of an unknown type has no known length, so it takes all that follows it.
fn value(input: &mut Bytes, depth: usize) -> Value {
    let from = input.clone();
    known_value(input, &from, depth).unwrap_or_else(|| {
        input.clear();
        Value::Opaque(from)
    })
}

/// The type marks are RabbitMQ's, which differ from the specification's.
fn known_value(input: &mut Bytes, from: &Bytes, depth: usize) -> Option<Value> {
    Some(match input.try_get_u8().ok()? {
        b'V' => Value::Void,
        b't' => Value::Bool(input.try_get_u8().ok()? != 0),
        b'b' => Value::I8(input.try_get_i8().ok()?),
        b'B' => Value::U8(input.try_get_u8().ok()?),
        b's' => Value::I16(input.try_get_i16().ok()?),
        b'u' => Value::U16(input.try_get_u16().ok()?),
        b'I' => Value::I32(input.try_get_i32().ok()?),
        b'i' => Value::U32(input.try_get_u32().ok()?),
        b'l' | b'L' => Value::I64(input.try_get_i64().ok()?),
        b'f' => Value::F32(input.try_get_f32().ok()?),
        b'd' => Value::F64(input.try_get_f64().ok()?),
        b'D' => Value::Decimal {
            scale: input.try_get_u8().ok()?,
            value: input.try_get_u32().ok()?,
        },
        b'T' => Value::Timestamp(input.try_get_u64().ok()?),
        b'S' => Value::Text(long(input)?),
        b'x' => Value::Binary(long(input)?),
        b'A' | b'F' if depth >= MAX_DEPTH => {
            long(input)?;
            Value::Opaque(from.slice(..from.len() - input.len()))
        }
        b'A' => Value::Array(array(long(input)?, depth + 1)),
        b'F' => Value::Table(table(long(input)?, depth + 1)),
        _ => return None,
    })
}

/// `None` if a property or a header's name is longer than AMQP's 255 bytes.
pub(super) fn encode(properties: &Properties, headers: &[(Bytes, Value)]) -> Option<Vec<u8>> {
    enum Field<'a> {
        Text(&'a Bytes),
        Byte(u8),
        Time(u64),
        Headers,
    }
    let fields = [
        properties.content_type.as_ref().map(Field::Text),
        properties.content_encoding.as_ref().map(Field::Text),
        (!headers.is_empty()).then_some(Field::Headers),
        properties.delivery_mode.map(Field::Byte),
        properties.priority.map(Field::Byte),
        properties.correlation_id.as_ref().map(Field::Text),
        properties.reply_to.as_ref().map(Field::Text),
        properties.expiration.as_ref().map(Field::Text),
        properties.message_id.as_ref().map(Field::Text),
        properties.timestamp.map(Field::Time),
        properties.kind.as_ref().map(Field::Text),
        properties.user_id.as_ref().map(Field::Text),
        properties.app_id.as_ref().map(Field::Text),
    ];
    let present = (0..).zip(&fields).filter(|(_, field)| field.is_some());
    let mut output = Vec::with_capacity(128);
    output.put_u16(present.map(|(position, _)| 0x8000 >> position).sum());
    for field in fields.into_iter().flatten() {
        match field {
            Field::Text(text) => put_short(&mut output, text)?,
            Field::Byte(byte) => output.put_u8(byte),
            Field::Time(time) => output.put_u64(time),
            Field::Headers => put_table(&mut output, headers)?,
        }
    }
    Some(output)
}

fn put_short(output: &mut Vec<u8>, text: &[u8]) -> Option<()> {
    output.put_u8(text.len().try_into().ok()?);
    output.put_slice(text);
    Some(())
}

/// Writes what `fill` writes, behind its length.
fn put_long(output: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>) -> Option<()>) -> Option<()> {
    output.put_u32(0);
    let start = output.len();
    fill(output)?;
    let length = u32::try_from(output.len() - start).ok()?;
    output[start - 4..start].copy_from_slice(&length.to_be_bytes());
    Some(())
}

fn put_table(output: &mut Vec<u8>, table: &[(Bytes, Value)]) -> Option<()> {
    put_long(output, |output| {
        table.iter().try_for_each(|(name, value)| {
            put_short(output, name)?;
            put_value(output, value)
        })
    })
}

fn put_value(output: &mut Vec<u8>, value: &Value) -> Option<()> {
    let mut put = |parts: &[&[u8]]| parts.iter().for_each(|part| output.put_slice(part));
    let length = |bytes: &Bytes| u32::try_from(bytes.len()).ok().map(u32::to_be_bytes);
    match value {
        Value::Void => put(&[b"V"]),
        Value::Bool(value) => put(&[b"t", &[u8::from(*value)]]),
        Value::I8(value) => put(&[b"b", &value.to_be_bytes()]),
        Value::U8(value) => put(&[b"B", &value.to_be_bytes()]),
        Value::I16(value) => put(&[b"s", &value.to_be_bytes()]),
        Value::U16(value) => put(&[b"u", &value.to_be_bytes()]),
        Value::I32(value) => put(&[b"I", &value.to_be_bytes()]),
        Value::U32(value) => put(&[b"i", &value.to_be_bytes()]),
        Value::I64(value) => put(&[b"l", &value.to_be_bytes()]),
        Value::F32(value) => put(&[b"f", &value.to_be_bytes()]),
        Value::F64(value) => put(&[b"d", &value.to_be_bytes()]),
        Value::Decimal { scale, value } => put(&[b"D", &[*scale], &value.to_be_bytes()]),
        Value::Timestamp(value) => put(&[b"T", &value.to_be_bytes()]),
        Value::Text(bytes) => put(&[b"S", &length(bytes)?, bytes]),
        Value::Binary(bytes) => put(&[b"x", &length(bytes)?, bytes]),
        Value::Opaque(bytes) => put(&[bytes]),
        Value::Array(values) => {
            output.put_u8(b'A');
            put_long(output, |output| {
                values.iter().try_for_each(|value| put_value(output, value))
            })?;
        }
        Value::Table(table) => {
            output.put_u8(b'F');
            put_table(output, table)?;
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(encoded: &[u8]) -> Envelope {
        let mut envelope = Envelope::default();
        let _ = read_properties(Bytes::copy_from_slice(encoded), &mut envelope);
        envelope
    }

    fn sample() -> Envelope {
        let text = |mark: u8| Some(Bytes::from(vec![0xff, 0, mark]));
        let values = vec![
            Value::Void,
            Value::Bool(true),
            Value::I8(-1),
            Value::U8(2),
            Value::I16(-3),
            Value::U16(4),
            Value::I32(-5),
            Value::U32(6),
            Value::I64(-7),
            Value::F32(0.5),
            Value::F64(0.25),
            Value::Decimal { scale: 2, value: 8 },
            Value::Timestamp(9),
            Value::Text(text(10).unwrap()),
            Value::Binary(text(11).unwrap()),
        ];
        let inner = vec![(text(12).unwrap(), Value::Array(values))];
        Envelope {
            properties: Properties {
                content_type: text(0),
                content_encoding: text(1),
                delivery_mode: Some(2),
                priority: Some(3),
                correlation_id: text(4),
                reply_to: text(5),
                expiration: text(6),
                message_id: text(7),
                timestamp: Some(8),
                kind: text(9),
                user_id: text(10),
                app_id: text(11),
            },
            headers: vec![("z".into(), Value::Table(inner)), ("a".into(), Value::Void)],
            ..Envelope::default()
        }
    }

    fn encoded(envelope: &Envelope) -> Vec<u8> {
        encode(&envelope.properties, &envelope.headers).unwrap()
    }

    #[test]
    fn the_version_is_read_from_the_greeting() {
        let mut arguments = vec![0, 9];
        let version = [("version".into(), Value::Text("4.10.1-rc.2".into()))];
        put_table(&mut arguments, &version).unwrap();
        assert_eq!(broker_version(&arguments), Some((4, 10)));
    }

    #[test]
    fn every_property_and_type_survives() {
        assert_eq!(decode(&encoded(&sample())), sample());
    }

    #[test]
    fn deep_and_unknown_values_are_written_back_as_they_came() {
        let levels = 20_000;
        let mut deep = Vec::new();
        for level in (0..levels).rev() {
            deep.put_u8(b'A');
            deep.put_u32(level * 5);
        }
        for odd in [deep, b"?unknown".to_vec()] {
            let mut envelope = sample();
            envelope.headers[0].1 = Value::Opaque(odd.into());
            let bytes = encoded(&envelope);
            let decoded = decode(&bytes);
            assert_eq!(decoded.properties, envelope.properties);
            assert_eq!(encoded(&decoded), bytes);
        }
    }

    #[test]
    fn whatever_is_read_from_damaged_bytes_can_be_written() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..5_000 {
            let mut bytes = encoded(&sample());
            for _ in 0..3 {
                let at = random.usize(..bytes.len());
                bytes[at] = random.u8(..);
            }
            bytes.truncate(random.usize(..bytes.len() * 2));
            let envelope = decode(&bytes);
            assert!(encode(&envelope.properties, &envelope.headers).is_some());
        }
    }
}
