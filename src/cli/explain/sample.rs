//! The sample message.

use std::fs::File;
use std::io::{IsTerminal, Read, stdin};
use std::path::{Path, PathBuf};

use anyhow::anyhow;
use bytes::Bytes;

use crate::cli::flags::{Mistakes, values};
use crate::message::{Envelope, Properties, Value};

#[derive(clap::Args)]
#[command(next_help_heading = "The sample")]
pub struct SampleFlags {
    /// The file that holds its body [default: standard input]
    file: Option<PathBuf>,

    /// Its routing key
    #[arg(long, visible_alias = "key", value_name = "KEY")]
    routing_key: Option<String>,

    /// The exchange that it came through
    #[arg(long, value_name = "NAME")]
    exchange: Option<String>,

    /// One of its headers; repeats
    #[arg(long, value_name = "NAME=VALUE")]
    amqp_header: Vec<String>,

    /// One of its properties, as in message_id=41 or content_encoding=gzip; repeats
    #[arg(long, value_name = "NAME=VALUE")]
    property: Vec<String>,
}

impl SampleFlags {
    /// All but the body.
    pub fn check(&self, queue: &str, mistakes: &mut Mistakes) -> Envelope {
        let mut envelope = Envelope {
            queue: bytes(queue),
            exchange: bytes(self.exchange.as_deref().unwrap_or_default()),
            routing_key: bytes(self.routing_key.as_deref().unwrap_or_default()),
            ..Envelope::default()
        };
        let header =
            |text: &str| pair(text).map(|(name, it)| (bytes(name), Value::Text(bytes(it))));
        envelope.headers = mistakes.each("--amqp-header", &self.amqp_header, header);
        for text in &self.property {
            let set = pair(text).and_then(|(name, it)| set(&mut envelope.properties, name, it));
            mistakes.check("--property", set);
        }
        envelope
    }

    /// Up to a byte more than `limit`, so that the reader refuses it. `None` without a sample.
    pub fn body(&self, limit: usize) -> anyhow::Result<Option<Vec<u8>>> {
        let (mut body, limit) = (Vec::new(), limit as u64 + 1);
        match &self.file {
            Some(path) if path != Path::new("-") => {
                let read = File::open(path).and_then(|it| it.take(limit).read_to_end(&mut body));
                read.map_err(|error| anyhow!("cannot read {path:?}: {error}"))?;
            }
            None if stdin().is_terminal() => {}
            _ => drop(stdin().take(limit).read_to_end(&mut body)?),
        }
        let described = self.file.is_some()
            || self.routing_key.is_some()
            || !self.amqp_header.is_empty()
            || !self.property.is_empty();
        Ok((described || !body.is_empty()).then_some(body))
    }
}

fn bytes(text: &str) -> Bytes {
    Bytes::copy_from_slice(text.as_bytes())
}

fn pair(text: &str) -> Result<(&str, &str), String> {
    let pair = text.split_once('=').map(|(name, it)| (name.trim(), it));
    pair.ok_or_else(|| "write it like NAME=VALUE".to_owned())
}

fn set(properties: &mut Properties, name: &str, value: &str) -> Result<(), String> {
    let text = Some(bytes(value));
    match &name.replace('-', "_").to_ascii_lowercase()[..] {
        "content_type" => properties.content_type = text,
        "content_encoding" => properties.content_encoding = text,
        "delivery_mode" => properties.delivery_mode = Some(values::number(value, 1..=2)?),
        "priority" => properties.priority = Some(values::number(value, 0..=u8::MAX)?),
        "correlation_id" => properties.correlation_id = text,
        "reply_to" => properties.reply_to = text,
        "expiration" => properties.expiration = text,
        "message_id" => properties.message_id = text,
        "timestamp" => properties.timestamp = Some(values::number(value, 0..=u64::MAX)?),
        "type" => properties.kind = text,
        "user_id" => properties.user_id = text,
        "app_id" => properties.app_id = text,
        _ => {
            return Err(format!(
                "the properties are {}",
                Properties::NAMES.join(", ")
            ));
        }
    }
    Ok(())
}
