//! Compression, charsets and opaque bodies.

use std::io::Read;

use flate2::Compression;
use flate2::read::{DeflateEncoder, GzEncoder, ZlibEncoder};

use super::*;

const BODY: &[u8] = br#"{"id":7}"#;

fn all(mut source: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).unwrap();
    bytes
}

fn gzip(body: &[u8]) -> Vec<u8> {
    all(GzEncoder::new(body, Compression::fast()))
}

#[test]
fn compressed_bodies_are_read_compared_and_sent_inflated() {
    let zlib = all(ZlibEncoder::new(BODY, Compression::fast()));
    let deflate = all(DeflateEncoder::new(BODY, Compression::fast()));
    let plain = only("--kind sku", message("sku", BODY));
    for (envelope, encoding) in [
        (message("sku", gzip(BODY)).with_encoding("GZIP"), None),
        (
            message("sku", gzip(BODY)).with_encoding("gzip:UTF-8"),
            Some(&b"UTF-8"[..]),
        ),
        (
            message("sku", [gzip(&BODY[..3]), gzip(&BODY[3..])].concat()).with_encoding("gzip"),
            None,
        ),
        (message("sku", &zlib).with_encoding("deflate"), None),
        (message("sku", deflate).with_encoding("deflate"), None),
        (
            message("sku", zlib).with_header("compression", "application/x-gzip"),
            None,
        ),
    ] {
        let change = only("--kind sku", envelope);
        assert_eq!((&change.key, &change.facts), (&plain.key, &plain.facts));
        assert_eq!(change.message.payload(), BODY);
        assert_eq!(change.message.content_encoding(), encoding);
        assert_eq!(change.message.envelope().headers, []);
    }
}

#[test]
fn a_body_that_does_not_inflate_is_kept_as_it_came() {
    let large = gzip(&[b' '; 5000]);
    let flags = "--kind sku --id-from header:id --max-body 4999";
    for (body, cause) in [
        (&large[..], "inflates to more than --max-body"),
        (&large[..20], "does not inflate"),
        (BODY, "does not inflate"),
    ] {
        let envelope = message("sku", body)
            .with_encoding("gzip")
            .with_header("id", "7");
        let change = only(flags, envelope.clone());
        assert!(
            summary(&change).starts_with("dead sku:7") && summary(&change).contains(cause),
            "{}",
            summary(&change)
        );
        assert_eq!(change.message.standalone(), envelope);
    }
    assert_eq!(
        summary(&only(
            "--max-body 5000",
            message("", large).with_encoding("gzip")
        )),
        "event"
    );
}

#[test]
fn text_is_decoded_by_its_charset_and_forwarded_as_it_came() {
    // The second byte of this character in GBK is a backslash.
    let gbk = b"{\"id\":\"\xe5\\\"}";
    let utf16: Vec<_> = "\u{feff}{\"id\":\"錦\"}"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    for (flags, envelope, content_type) in [
        (
            "",
            message("sku", gbk).with_type("text/plain; Charset=\"gbk\""),
            "text/plain; Charset=\"gbk\"",
        ),
        (
            "",
            message("sku", gbk)
                .with_type("application/json")
                .with_encoding("GBK"),
            "application/json; charset=GBK",
        ),
        (
            "--charset gbk",
            message("sku", gbk),
            "application/json; charset=GBK",
        ),
        (
            "--charset gbk",
            message("sku", "{\"id\":\"錦\"}")
                .with_type("a/b")
                .with_encoding("utf-8"),
            "a/b",
        ),
        (
            "",
            message("sku", "\u{feff}{\"id\":\"錦\"}").with_type("a/b"),
            "a/b",
        ),
        ("", message("sku", utf16).with_type("a/b"), "a/b"),
    ] {
        let change = only(&format!("--kind sku {flags}"), envelope.clone());
        assert_eq!(summary(&change), "update sku:錦");
        let message = stored(&change.message);
        assert_eq!(message.payload(), envelope.body);
        assert_eq!(text(message.content_type().unwrap()), content_type);
        assert_eq!(select(&message, "/id").unwrap(), "錦");
    }
    let undeclared = only("--kind sku", message("sku", gbk));
    assert!(summary(&undeclared).contains("the body is not UTF-8 text (see --charset)"));
    assert_eq!(
        summaries(&reader("--kind sku --charset gbk").reread(&undeclared.message)),
        "update sku:錦"
    );
}

#[test]
fn parts_are_sent_as_utf8() {
    let envelope =
        message("sku", b"{\"n\":\"\xe9\",\"x\":[{\"id\":\"\xe8\"}]}").with_encoding("ISO-8859-1");
    let reader = reader("--kind sku --items /x --charset gbk");
    let item = stored(&reader.read(envelope)[0].message);
    assert_eq!(
        (text(item.payload()), item.content_encoding()),
        (r#"{"id":"è"}"#.into(), None)
    );
    assert_eq!(Message::together(&[&item]), r#"{"n":"é","x":[{"id":"è"}]}"#);
    assert_eq!(summaries(&reader.reread(&item)), "update sku:è");
}

#[test]
fn an_opaque_body_is_not_parsed() {
    let envelope = message("sku", [0xff, 0x00]).with_header("id", "7");
    let change = only(
        "--kind sku --id-from /id|header:id --ignore-when !/x",
        envelope,
    );
    assert_eq!(summary(&change), "update sku:7");
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |depth: usize| {
        format!(
            r#"{{"id":1,"x":{}{}}}"#,
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    assert_eq!(read("--kind a", "a", &nested(128)), "update a:1");
    for depth in [129, 1_000_000] {
        assert!(
            read("--kind a", "a", &nested(depth)).ends_with("nested more than 128 deep (kind a)")
        );
    }
    let brackets = format!(r#"{{"id":1,"x":"\"{}"}}"#, "[".repeat(500));
    assert_eq!(read("--kind a", "a", &brackets), "update a:1");
}

#[test]
fn layers_of_quoting_and_nested_versions_cost_no_more_than_their_text() {
    let quoted = |layers| (0..layers).fold(text(BODY), |json, _| json::quote(&json));
    assert_eq!(read("--kind a", "a", &quoted(4)), "update a:7");
    assert!(read("--kind a", "a", &quoted(5)).starts_with("dead"));
    let version = format!(
        r#"{{"id":1,"v":{}1,2{}}}"#,
        "[".repeat(100),
        "]".repeat(100)
    );
    assert_eq!(
        read("--kind a --version-from /v", "a", &version),
        "update a:1 v1,2"
    );
}

#[test]
fn a_spring_batch_is_whole_messages() {
    let framed = |body: &str| [&(body.len() as u32).to_be_bytes(), body.as_bytes()].concat();
    let body = [r#"{"id":1}"#, "{", r#"{"id":2}"#].map(framed).concat();
    let batch = |body| {
        message("sku", body)
            .with_id("m")
            .with_header("springBatchFormat", "lengthHeader4")
    };
    let reader = reader("--kind sku");

    let changes = reader.read(batch(gzip(&body)).with_encoding("gzip"));
    let names = Vec::from_iter(changes.iter().map(|it| summary(it)[..5].to_owned()));
    assert_eq!(names, ["updat", "dead:", "updat"]);
    assert_eq!(
        changes[2].message.standalone(),
        message("sku", r#"{"id":2}"#).with_id("m")
    );
    assert_eq!(
        reader.reread(&stored(&changes[2].message))[0].facts,
        changes[2].facts
    );

    let cut = reader.read(batch(body[..body.len() - 1].to_vec()));
    assert_eq!(
        summaries(&cut),
        "dead: the length-prefixed batch is cut short (kind sku)"
    );

    let equal_events = super::reader("").read(batch([framed("a"), framed("a")].concat()));
    assert_ne!(equal_events[0].key, equal_events[1].key);
}
