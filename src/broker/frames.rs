//! AMQP frames: cutting a stream into them, and telling those that carry a message from the rest.

use std::io;

use bytes::{BufMut, Bytes};
use lapin::BasicProperties;
use lapin::types::{AMQPValue, FieldTable};

const METHOD: u8 = 1;
const HEADER: u8 = 2;
const BODY: u8 = 3;
const BEAT: u8 = 8;
const END: u8 = 0xCE;
pub(super) const HEARTBEAT: [u8; 8] = [BEAT, 0, 0, 0, 0, 0, 0, END];

const CONNECTION_START: [u8; 4] = [0, 10, 0, 10];
const BASIC_RETURN: [u8; 4] = [0, 60, 0, 50];
const BASIC_DELIVER: [u8; 4] = [0, 60, 0, 60];

/// Type, channel and length.
const FRAME_PREFIX: usize = 7;
/// Class, weight and body size, before the properties.
const HEADER_PREFIX: usize = 12;
/// What [`wrap`] puts before the properties: flags, table length, a one-letter name, type, length.
const WRAPPER: usize = 2 + 4 + 2 + 1 + 4;
/// What a header frame needs besides the properties.
pub(super) const HEADER_OVERHEAD: usize = FRAME_PREFIX + HEADER_PREFIX + WRAPPER + 1;
/// The most that RabbitMQ can be set to accept.
const MAX_BODY: u64 = 512 << 20;

#[derive(Debug, Clone, Copy)]
pub(super) struct Frame<'a> {
    kind: u8,
    channel: u16,
    payload: &'a [u8],
    pub(super) whole: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The frame at the start of `input`, once all of it is there.
    pub(super) fn first(input: &'a [u8]) -> io::Result<Option<Self>> {
        let Some(&[kind, c0, c1, l0, l1, l2, l3]) = input.first_chunk() else {
            return Ok(None);
        };
        if ![METHOD, HEADER, BODY, BEAT].contains(&kind) {
            return Err(not_amqp());
        }
        let end = FRAME_PREFIX + u32::from_be_bytes([l0, l1, l2, l3]) as usize;
        match input.get(end) {
            None => Ok(None),
            Some(&END) => Ok(Some(Self {
                kind,
                channel: u16::from_be_bytes([c0, c1]),
                payload: &input[FRAME_PREFIX..end],
                whole: &input[..=end],
            })),
            Some(_) => Err(not_amqp()),
        }
    }

    /// The arguments of the broker's `connection.start`, if this is it.
    pub(super) fn greeting(self) -> Option<&'a [u8]> {
        let arguments = self.payload.strip_prefix(&CONNECTION_START);
        arguments.filter(|_| self.kind == METHOD)
    }

    /// Appends this frame as the broker must get it: with what [`wrap`] hid as the properties.
    pub(super) fn unwrap_into(self, output: &mut Vec<u8>) {
        match self.payload.get(HEADER_PREFIX + WRAPPER..) {
            Some(properties) if self.kind == HEADER => {
                output.put_u8(HEADER);
                output.put_u16(self.channel);
                output.put_u32((HEADER_PREFIX + properties.len()) as u32);
                output.put_slice(&self.payload[..HEADER_PREFIX]);
                output.put_slice(properties);
                output.put_u8(END);
            }
            _ => output.put_slice(self.whole),
        }
    }
}

/// Hides encoded properties in a header, where lapin passes any bytes.
pub(super) fn wrap(properties: Vec<u8>) -> BasicProperties {
    let mut headers = FieldTable::default();
    headers.insert("p".into(), AMQPValue::ByteArray(properties.into()));
    BasicProperties::default().with_headers(headers)
}

fn not_amqp() -> io::Error {
    io::Error::other("the answer is not AMQP; check the port, and amqp:// against amqps://")
}

/// A delivered or returned message, still encoded. The parts share one allocation.
#[derive(Debug, PartialEq)]
pub(super) struct Content {
    pub(super) channel: u16,
    /// The arguments of `basic.deliver` or `basic.return`.
    pub(super) arguments: Bytes,
    pub(super) properties: Bytes,
    pub(super) body: Bytes,
}

#[derive(Debug, PartialEq)]
pub(super) enum Sorted {
    /// The frame is no part of a message.
    Control,
    Part,
    Whole(Content),
}

/// Puts messages together. The frames of different channels may be interleaved.
#[derive(Debug, Default)]
pub(super) struct Assembler(Vec<Partial>);

#[derive(Debug, Default)]
struct Partial {
    channel: u16,
    /// Empty between messages.
    arguments: Vec<u8>,
    bytes: Vec<u8>,
    body_start: usize,
    size: usize,
}

impl Assembler {
    pub(super) fn sort(&mut self, frame: Frame) -> io::Result<Sorted> {
        let busy = |partial: &Partial| !partial.arguments.is_empty();
        match (frame.kind, frame.payload.split_first_chunk()) {
            (METHOD, Some((&BASIC_DELIVER | &BASIC_RETURN, arguments))) => {
                let idle = self.0.iter().position(|partial| !busy(partial));
                let idle = idle.unwrap_or_else(|| {
                    self.0.push(Partial::default());
                    self.0.len() - 1
                });
                self.0[idle].channel = frame.channel;
                self.0[idle].arguments.put_slice(arguments);
                Ok(Sorted::Part)
            }
            (HEADER | BODY, _) => {
                let mut partials = self.0.iter_mut();
                let begun = partials.find(|p| busy(p) && p.channel == frame.channel);
                begun.and_then(|p| p.add(frame)).ok_or_else(not_amqp)
            }
            _ => Ok(Sorted::Control),
        }
    }
}

impl Partial {
    fn add(&mut self, frame: Frame) -> Option<Sorted> {
        if (frame.kind == HEADER) != self.bytes.is_empty() {
            return None;
        }
        if frame.kind == HEADER {
            let (prefix, properties) = frame.payload.split_at_checked(HEADER_PREFIX)?;
            let body = u64::from_be_bytes(*prefix.last_chunk()?).min(MAX_BODY);
            self.body_start = self.arguments.len() + properties.len();
            self.size = self.body_start + body as usize;
            self.bytes.reserve_exact(self.size);
            self.bytes.put_slice(&self.arguments);
            self.bytes.put_slice(properties);
        } else {
            self.bytes.put_slice(frame.payload);
        }
        if self.bytes.len() < self.size {
            return Some(Sorted::Part);
        }
        let mut arguments = Bytes::from(std::mem::take(&mut self.bytes));
        let body = arguments.split_off(self.body_start);
        let properties = arguments.split_off(self.arguments.len());
        self.arguments.clear();
        Some(Sorted::Whole(Content {
            channel: self.channel,
            arguments,
            properties,
            body,
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(kind: u8, channel: u8, parts: &[&[u8]]) -> Vec<u8> {
        let payload = parts.concat();
        let length = (payload.len() as u32).to_be_bytes();
        [&[kind, 0, channel][..], &length, &payload, &[END]].concat()
    }

    fn header(channel: u8, size: u64, properties: &[u8]) -> Vec<u8> {
        let parts = [&[0, 60, 0, 0][..], &size.to_be_bytes(), properties];
        frame(HEADER, channel, &parts)
    }

    #[test]
    fn interleaved_messages_come_out_whole() {
        let whole = |channel, arguments: &'static str, properties: &'static str, body| {
            Sorted::Whole(Content {
                channel,
                arguments: arguments.into(),
                properties: properties.into(),
                body: Bytes::from_static(body),
            })
        };
        let mut assembler = Assembler::default();
        for (bytes, expected) in [
            (frame(METHOD, 1, &[&BASIC_DELIVER, b"one"]), Sorted::Part),
            (header(1, 4, b"p"), Sorted::Part),
            (frame(METHOD, 2, &[&BASIC_DELIVER, b"two"]), Sorted::Part),
            (frame(BODY, 1, &[b"ab"]), Sorted::Part),
            (HEARTBEAT.to_vec(), Sorted::Control),
            (header(2, 0, b"q"), whole(2, "two", "q", b"")),
            (frame(METHOD, 2, &[&[0, 60, 0, 31]]), Sorted::Control),
            (frame(BODY, 1, &[b"cd"]), whole(1, "one", "p", b"abcd")),
        ] {
            assert!(Frame::first(&bytes[..bytes.len() - 1]).unwrap().is_none());
            let frame = Frame::first(&bytes).unwrap().unwrap();
            assert_eq!(assembler.sort(frame).unwrap(), expected);
        }
    }

    #[test]
    fn another_protocol_is_an_error() {
        assert!(Frame::first(b"HTTP/1.1 400 Bad Request").is_err());
        let stray = frame(BODY, 1, &[b"ab"]);
        let stray = Frame::first(&stray).unwrap().unwrap();
        assert!(Assembler::default().sort(stray).is_err());
    }
}
