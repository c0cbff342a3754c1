//! Seeded mutation of the samples and of their flags. `FUZZ_ROUNDS` makes a run longer, and
//! `FUZZ_SEED` makes it another.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use kinrelay::message::{
    Change, Condition, Envelope, Key, Message, Op, Origin, Piece, Reader, Selector, Template, Value,
};
use serde_json::value::RawValue;

use super::samples::{producers, reader};

const JSON: &[&str] = &[
    "{",
    "}",
    "[",
    "]",
    "\"",
    "\\",
    ",",
    ":",
    " ",
    "null",
    "true",
    "0",
    "-1e999",
    "[]",
    "{}",
    "\"\"",
    "\\ud800",
    "\\u0000",
    "é",
    "\u{feff}",
    "\"[1]\"",
    "\"{\\\"id\\\":1}\"",
    "[[1,null],{\"id\":2}]",
    "\"2026-01-02 03:04\"",
    "\"Fri, 02 Jan\"",
    "{\"id\":1,\"rows\":[{\"id\":2}]}",
];

const SYNTAX: &[&str] = &[
    "/",
    "|",
    ",",
    "#",
    "(",
    ")",
    "\\",
    "~",
    "~1",
    "==",
    "!=",
    "!",
    "*",
    "'",
    "\"",
    "{",
    "}",
    "é",
    "-1",
    "0",
    "-2147483648",
    "item",
    "body",
    "key",
    "key:",
    "master",
    "none",
    "root:/",
    "ce:data",
    "connect:/",
    "header:id",
    "prop:type",
    "/id",
    "/data",
    "/rows",
    "/after",
];

const MORE_FLAGS: &[&str] = &[
    "--items /data",
    "--items body",
    "--items root:/rows|/0",
    "--items-beside /old",
    "--items-beside /data/0",
    "--items-beside body",
    "--batch together",
    "--payload /data",
    "--payload body",
    "--payload key",
    "--record-from /data",
    "--dedupe-key /id,body",
    "--ignore-when /id==1*",
    "--charset gbk",
    "--charset utf-16",
    "--unmatched dead",
    "--kind row --kind all=* --children all=row:/rows|/data --children row=row:/rows",
];

const NESTED: (&str, &str) = (
    "--kind all=* --kind row --items /data --items-beside /old --version-from /v|none \
     --children all=row:/rows --children row=row:/rows --parent row=all:/up",
    r#"{"data":[{"id":1,"v":[1,"a"],"rows":[{"id":2,"up":[3],"rows":"[{\"id\":4}]"}]},{"id":5}],"old":[1,2]}"#,
);

fn rounds(check: impl Fn(&mut Rng)) {
    let number = |name| {
        std::env::var(name)
            .ok()
            .map(|it| it.parse::<u64>().unwrap())
    };
    let first = number("FUZZ_SEED").unwrap_or(0);
    for seed in first..first + number("FUZZ_ROUNDS").unwrap_or(2_000) {
        let outcome = catch_unwind(AssertUnwindSafe(|| check(&mut Rng::with_seed(seed))));
        assert!(
            outcome.is_ok(),
            "to repeat it: FUZZ_SEED={seed} FUZZ_ROUNDS=1"
        );
    }
}

fn mutate(rng: &mut Rng, bytes: &[u8], tokens: &[&str]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.usize(..3) {
        let token = rng.choice(tokens).unwrap().as_bytes().to_vec();
        let start = rng.usize(..=bytes.len());
        let end = rng.usize(start..=bytes.len().min(start + 20));
        let after = |from: usize, marks: &[u8]| {
            let found = bytes[from..].iter().position(|byte| marks.contains(byte));
            found.map_or(bytes.len(), |at| from + at)
        };
        let (range, new) = match rng.u8(..8) {
            0 => (start..end, Vec::new()),
            1 => (start..start, bytes[start..end].to_vec()),
            2 => (start..start, vec![rng.u8(..)]),
            3 => (start..start, token),
            // Most of the rest keep JSON valid, and so get past the parser.
            _ => {
                let value = (after(start, b": ") + 1).min(bytes.len());
                (value..after(value, b",} "), token)
            }
        };
        bytes.splice(range, new);
    }
    bytes
}

#[test]
fn no_text_upsets_the_parsers() {
    let samples = producers().into_iter().flat_map(|it| it.samples);
    let messages = Vec::from_iter(samples.map(|it| Message::whole(it.envelope())));
    rounds(|rng| {
        let text = String::from_iter((0..rng.usize(..7)).map(|_| *rng.choice(SYNTAX).unwrap()));
        let text = String::from_utf8_lossy(&mutate(rng, text.as_bytes(), SYNTAX)).into_owned();
        let view = rng.choice(&messages).unwrap().view();
        if let Ok(selector) = Selector::parse(&text) {
            assert_eq!(
                Selector::parse(&selector.to_string()).as_ref(),
                Ok(&selector)
            );
            let present = view.text(&selector).map(|found| found.is_some());
            let condition = Condition::parse(&text);
            assert!(condition.is_err() || view.holds(&condition.unwrap()) == present);
        }
        if let Ok(condition) = Condition::parse(&text) {
            assert_eq!(
                Condition::parse(&condition.to_string()).as_ref(),
                Ok(&condition)
            );
            let _ = view.holds(&condition);
        }
        let parse = |text: &str| Template::<()>::parse(text, |_| Ok(None));
        let _ = parse(&text);
        let escaped = parse(&format!("x{}", text.replace('{', "{{").replace('}', "}}")));
        assert_eq!(escaped.unwrap().pieces(), [Piece::Text(format!("x{text}"))]);
    });
}

#[test]
fn no_message_upsets_the_reader() {
    let mut seeds = Vec::new();
    for producer in producers() {
        let nested = Envelope {
            routing_key: "a".into(),
            body: NESTED.1.into(),
            ..Envelope::default()
        };
        seeds.push((NESTED.0.to_owned(), nested));
        seeds.extend(
            producer
                .samples
                .iter()
                .map(|it| (producer.flags.clone(), it.envelope())),
        );
    }
    rounds(|rng| {
        let (flags, envelope) = rng.choice(&seeds).unwrap();
        let other = match rng.u8(..4) {
            0 => String::from_utf8_lossy(&mutate(rng, flags.as_bytes(), SYNTAX)).into_owned(),
            1 => rng.choice(&seeds).unwrap().0.clone(),
            _ => flags.clone(),
        };
        let more = Vec::from_iter((0..rng.usize(..3)).map(|_| *rng.choice(MORE_FLAGS).unwrap()));
        let reader = reader(&format!("{other} {}", more.join(" ")))
            .or_else(|| reader(flags))
            .unwrap();
        for _ in 0..4 {
            let changes = reader.read(mutated(rng, envelope.clone()));
            changes.iter().for_each(|change| check(&reader, change));
        }
    });
}

fn mutated(rng: &mut Rng, mut envelope: Envelope) -> Envelope {
    envelope.body = mutate(rng, &envelope.body, JSON).into();
    match rng.u8(..12) {
        0 => envelope.routing_key = mutate(rng, &envelope.routing_key, &["."]).into(),
        1 => {
            let encoding = rng.choice(["gzip", "deflate", "utf-16be", "latin1"]);
            envelope.properties.content_encoding = encoding.map(Into::into);
        }
        2 => {
            envelope.body = serde_json::to_vec(&String::from_utf8_lossy(&envelope.body))
                .unwrap()
                .into()
        }
        3 => {
            for (_, value) in &mut envelope.headers {
                *value = Value::Text(mutate(rng, &value.text().unwrap_or_default(), JSON).into());
            }
        }
        _ => {}
    }
    envelope
}

fn check(reader: &Reader, change: &Change) {
    let Change {
        key,
        facts,
        message,
    } = change;
    assert!(key.id().len() <= Key::MAX_ID && !facts.parents.contains(key));
    assert!(facts.op != Op::Delete || facts.parents.is_empty() && message.child_lists().is_empty());
    if let Some(version) = &facts.version {
        assert!(version.compare(version).is_some_and(|order| order.is_eq()));
    }
    let stored = Message::decode(&message.encode()).unwrap();
    assert_eq!(stored.encode(), message.encode());
    assert_eq!(stored.payload(), message.payload());
    if facts.origin == Origin::Batch {
        serde_json::from_slice::<&RawValue>(&Message::together(&[&stored, message])).unwrap();
    }
    for parent in &facts.parents {
        serde_json::from_slice::<&RawValue>(&reader.placeholder(parent, &stored).message.payload())
            .unwrap();
    }
    for row in stored.child_lists().iter().flat_map(|list| &list.rows) {
        check(reader, row);
        check(reader, &reader.removal(&row.key, key, &stored));
    }
    if !matches!(facts.origin, Origin::Listed { .. }) {
        assert_eq!(reader.reread(&stored).len(), 1, "{facts:?}");
    }
}
