//! Undoing what a producer did to a body for transport: compression and length-prefixed batches.

use std::io::Read;

use bytes::{Buf, Bytes};
use flate2::bufread::{DeflateDecoder, MultiGzDecoder, ZlibDecoder};

use super::budget::Budget;
use super::payload::Frame;
use super::{Envelope, Value};

/// `compression` is Celery's.
const COMPRESSION_HEADERS: [&[u8]; 2] = [b"compression", b"content-encoding"];

/// Inflates a body that is labelled as compressed, and takes the labels off. After an error the
/// envelope is as it was.
pub(super) fn inflate(envelope: &mut Envelope, max_body: usize) -> Result<(), String> {
    if envelope.body.len() > max_body {
        return Err(format!(
            "the body is longer than --max-body ({max_body} bytes)"
        ));
    }
    let encoding = envelope.properties.content_encoding.as_deref();
    let in_property = codings(encoding.unwrap_or_default()).any(is_compression);
    let labelled = in_property || envelope.headers.iter().any(labels_compression);
    if !labelled {
        return Ok(());
    }

    // Celery calls zlib gzip, and "deflate" comes with and without zlib's wrapper.
    let packed = &envelope.body[..];
    let decoder: Box<dyn Read> = match *packed {
        [] => Box::new(packed),
        [0x1f, 0x8b, ..] => Box::new(MultiGzDecoder::new(packed)),
        [a, b, ..] if a & 0x0f == 8 && u16::from_be_bytes([a, b]) % 31 == 0 => {
            Box::new(ZlibDecoder::new(packed))
        }
        _ => Box::new(DeflateDecoder::new(packed)),
    };
    let mut body = Vec::new();
    let mut limited = decoder.take(max_body as u64);
    let beyond = (limited.read_to_end(&mut body)).and_then(|_| limited.into_inner().read(&mut [0]));
    match beyond {
        Ok(0) => {}
        Ok(_) => {
            return Err(format!(
                "the body inflates to more than --max-body ({max_body} bytes)"
            ));
        }
        Err(error) => {
            return Err(format!(
                "the body is labelled as compressed but does not inflate ({error})"
            ));
        }
    }

    // Spring keeps the charset behind the compression: `gzip, UTF-8`.
    let others = codings(encoding.unwrap_or_default()).filter(|it| !is_compression(it));
    let others = others.collect::<Vec<_>>().join(&b", "[..]);
    envelope.properties.content_encoding = (!others.is_empty()).then(|| others.into());
    (envelope.headers).retain(|it| !labels_compression(it) && it.0 != "springAutoDecompress");
    envelope.body = body.into_boxed_slice().into();
    Ok(())
}

fn codings(label: &[u8]) -> impl Iterator<Item = &[u8]> {
    let codings = label.split(|byte| b",: ".contains(byte));
    codings.filter(|coding| !coding.is_empty())
}

fn is_compression(coding: &[u8]) -> bool {
    let coding = coding.strip_prefix(b"application/").unwrap_or(coding);
    let names = ["gzip", "x-gzip", "deflate", "zlib"];
    names
        .iter()
        .any(|name| coding.eq_ignore_ascii_case(name.as_bytes()))
}

fn labels_compression((name, value): &(Bytes, Value)) -> bool {
    COMPRESSION_HEADERS
        .iter()
        .any(|it| name.eq_ignore_ascii_case(it))
        && value.text().is_some_and(|text| is_compression(&text))
}

/// The messages of a batch from Spring's `SimpleBatchingStrategy`, or `None` for anything else.
pub(super) fn split(batch: &Frame, budget: &Budget) -> Result<Option<Vec<Frame>>, &'static str> {
    let format = batch.envelope.header("springBatchFormat");
    if format.and_then(Value::text).as_deref() != Some(b"lengthHeader4") {
        return Ok(None);
    }
    let mut shared = batch.clone();
    let mut rest = std::mem::take(&mut shared.envelope.body);
    let headers = &mut shared.envelope.headers;
    headers.retain(|(name, _)| name != "springBatchFormat" && name != "amqp_batchSize");

    let (size, mut bodies) = (shared.size(), Vec::new());
    while !rest.is_empty() {
        let length = rest.try_get_u32().map(|length| length as usize).ok();
        let length = length.filter(|&length| length <= rest.len());
        budget.changes(1, size)?;
        bodies.push(rest.split_to(length.ok_or("the length-prefixed batch is cut short")?));
    }
    let frame = |(body, position)| {
        let mut frame = shared.clone();
        frame.envelope.body = body;
        frame.position = Some(position);
        frame
    };
    Ok(Some(bodies.into_iter().zip(0..).map(frame).collect()))
}
