//! The messages in `tests/samples`, and the flags that the manual gives for them.

use std::fs;
use std::path::Path;

use base64::prelude::*;
use bytes::Bytes;
use kinrelay::cli::flags::reading::ReadingFlags;
use kinrelay::message::{self, Envelope, Properties, Reader};
use lapin::types::{AMQPValue, FieldTable};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::support::{Message, check_flags};

pub struct Producer {
    pub file: String,
    /// The reading flags, none of which holds a space.
    pub flags: String,
    pub samples: Vec<Sample>,
}

#[derive(Deserialize)]
pub struct Sample {
    routing_key: String,
    properties: Map<String, Value>,
    headers: Map<String, Value>,
    body: Box<RawValue>,
    body_encoding: String,
    expect: Value,
    pub note: String,
}

/// What a sample must yield.
#[derive(Debug, PartialEq)]
pub enum Expected {
    Ignored,
    Event,
    Changes(Vec<Expectation>),
}

#[derive(Debug, PartialEq)]
pub struct Expectation {
    pub kind: String,
    pub id: String,
    /// Empty if there is none.
    pub version: String,
    pub delete: bool,
    pub parent: Option<String>,
}

pub fn producers() -> Vec<Producer> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let manual = fs::read_to_string(root.join("docs/producers.md")).unwrap();
    let producer = |block: &str| {
        let (file, command) = block.split_once('\n').unwrap();
        let command = command.split("```").next().unwrap().replace(" \\\n", " ");
        let (_, flags) = command.split_once("/events").unwrap();
        let lines = fs::read_to_string(root.join("tests/samples").join(file)).unwrap();
        Producer {
            file: file.to_owned(),
            flags: flags.replace('\'', ""),
            samples: lines
                .lines()
                .map(|line| serde_json::from_str(line).unwrap())
                .collect(),
        }
    };
    let producers = Vec::from_iter(manual.split("# tests/samples/").skip(1).map(producer));
    let files = fs::read_dir(root.join("tests/samples")).unwrap().count();
    assert_eq!(
        producers.len(),
        files,
        "the manual leaves out a file of samples"
    );
    producers
}

/// `None` if the flags have a mistake.
pub fn reader(flags: &str) -> Option<Reader> {
    check_flags(flags.split_whitespace(), ReadingFlags::check).ok()
}

impl Sample {
    pub fn expected(&self) -> Expected {
        let change = |change: &Value| Expectation {
            kind: text(&change["kind"]),
            id: text(&change["id"]),
            version: text(&change["version"]),
            delete: change["op"] == "delete",
            parent: change["parent"].as_str().map(str::to_owned),
        };
        match &self.expect {
            Value::Array(changes) => Expected::Changes(changes.iter().map(change).collect()),
            other if other == "ignore" => Expected::Ignored,
            _ => Expected::Event,
        }
    }

    pub fn body(&self) -> Vec<u8> {
        let string = || serde_json::from_str::<String>(self.body.get()).unwrap();
        match &self.body_encoding[..] {
            "json" => self.body.get().into(),
            "text" => string().into(),
            _ => BASE64_STANDARD.decode(string()).unwrap(),
        }
    }

    fn property(&self, name: &str) -> Option<&str> {
        self.properties.get(name)?.as_str()
    }

    pub fn envelope(&self) -> Envelope {
        fn header((name, json): (&String, &Value)) -> (Bytes, message::Value) {
            (name.clone().into(), value(json))
        }
        fn value(json: &Value) -> message::Value {
            match json {
                Value::Null => message::Value::Void,
                Value::Bool(it) => message::Value::Bool(*it),
                Value::Number(it) => message::Value::I64(it.as_i64().unwrap()),
                Value::String(it) => message::Value::Text(it.clone().into()),
                Value::Array(it) => message::Value::Array(it.iter().map(value).collect()),
                Value::Object(it) => message::Value::Table(it.iter().map(header).collect()),
            }
        }
        let property = |name| self.property(name).map(|it| it.to_owned().into());
        Envelope {
            routing_key: self.routing_key.clone().into(),
            properties: Properties {
                content_type: property("content_type"),
                content_encoding: property("content_encoding"),
                message_id: property("message_id"),
                ..Properties::default()
            },
            headers: self.headers.iter().map(header).collect(),
            body: self.body().into(),
            ..Envelope::default()
        }
    }

    pub fn message(&self) -> Message {
        fn table(json: &Map<String, Value>) -> FieldTable {
            let mut table = FieldTable::default();
            for (name, json) in json {
                table.insert(name.as_str().into(), value(json));
            }
            table
        }
        fn value(json: &Value) -> AMQPValue {
            match json {
                Value::Null => AMQPValue::Void,
                Value::Bool(it) => AMQPValue::Boolean(*it),
                Value::Number(it) => AMQPValue::LongLongInt(it.as_i64().unwrap()),
                Value::String(it) => AMQPValue::LongString(it.as_str().into()),
                Value::Array(it) => {
                    AMQPValue::FieldArray(Vec::from_iter(it.iter().map(value)).into())
                }
                Value::Object(it) => AMQPValue::FieldTable(table(it)),
            }
        }
        let message = Message::new(&self.routing_key, self.body());
        let message = message.with(|it| it.with_headers(table(&self.headers)));
        self.properties
            .iter()
            .fold(message, |message, (name, json)| {
                let (text, number) = (text(json).into(), json.as_u64().unwrap_or_default());
                message.with(|it| match &name[..] {
                    "content_type" => it.with_content_type(text),
                    "content_encoding" => it.with_content_encoding(text),
                    "message_id" => it.with_message_id(text),
                    "correlation_id" => it.with_correlation_id(text),
                    "type" => it.with_type(text),
                    "timestamp" => it.with_timestamp(number),
                    "priority" => it.with_priority(number as u8),
                    "delivery_mode" => it.with_delivery_mode(number as u8),
                    other => panic!("a sample has the property {other}"),
                })
            })
    }
}

fn text(json: &Value) -> String {
    match json {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(parts) => Vec::from_iter(parts.iter().map(text)).join(","),
        other => other.to_string(),
    }
}
