//! Versions of CloudEvents, and texts that are no version.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::*;

const FLAGS: &str = "--preset cloudevents --kind sku";
const NOON: u64 = 1_798_891_200;

fn event(source: &str) -> Envelope {
    let attributes = [
        ("specversion", "1.0"),
        ("type", "sku.updated"),
        ("subject", "1"),
        ("source", source),
    ];
    let add = |it: Envelope, (name, value)| it.with_header(name, value);
    attributes.into_iter().fold(message("", ""), add)
}

fn version(source: &str, sequence: &str, hour: &str) -> Version {
    let time = if hour.is_empty() {
        String::new()
    } else {
        format!("2027-01-02T{hour}:00:00Z")
    };
    let event = event(source)
        .with_header("sequence", sequence)
        .with_header("time", &time);
    let facts = only(FLAGS, event).facts;
    assert_eq!(facts.order, Order::Clock);
    facts.version.unwrap()
}

#[test]
fn a_sequence_compares_within_its_source_and_time_between_sources() {
    assert_eq!(version("/a", "005", "10").as_str(), "005");
    for (a, b, expected) in [
        (version("/a", "9", "11"), version("/a", "10", "10"), Less),
        (
            version("/a", "x9", "10"),
            version("/a", "x10", "11"),
            Greater,
        ),
        (version("/a", "005", "10"), version("/b", "003", "11"), Less),
        (version("/a", "5", ""), version("/b", "3", "11"), Equal),
        (version("/a", "5", "10"), version("/a", "", "11"), Less),
        (version("/a", "5", "10"), Version::parse("004"), Greater),
        (
            version("/a", "5", "10"),
            Version::parse("2027-01-02T11:00:00Z"),
            Less,
        ),
        (
            version("/a", "", "10"),
            Version::parse("2027-01-02T11:00:00+01:00"),
            Equal,
        ),
        (
            version("/a", "5", "10"),
            Version::parse("undefined"),
            Greater,
        ),
    ] {
        assert_eq!(a.compare(&b), Some(expected), "{a:?} {b:?}");
        assert_eq!(b.compare(&a), Some(expected.reverse()), "{a:?} {b:?}");
    }
}

#[test]
fn a_native_timestamp_is_written_out_and_compares_with_its_number() {
    for count in [NOON, NOON * 1000] {
        for flags in [FLAGS, &format!("{FLAGS} --version-from ce:time")] {
            let mut event = event("/a");
            event.headers.push((bytes("time"), Value::Timestamp(count)));
            let change = only(flags, event);
            let native = change.facts.version.unwrap();
            assert_eq!(native.as_str(), "2027-01-02T12:00:00Z");
            assert_eq!(select(&change.message, "ce:time").unwrap(), native.as_str());
            assert_eq!(native.compare(&version("/b", "", "13")), Some(Less));
            for (held, order) in [(count - 1, Greater), (count, Equal), (count + 1, Less)] {
                assert_eq!(
                    native.compare(&Version::parse(&held.to_string())),
                    Some(order)
                );
            }
        }
    }
}

#[test]
fn what_programs_print_for_nothing_is_no_version() {
    for word in ["null", "NULL", "NaN", "undefined", "", " "] {
        let body = format!(r#"{{"id":1,"v":"{word}","w":2}}"#);
        let read = |from| read(&format!("--kind a --version-from {from}"), "a", &body);
        assert_eq!(read("/v|none"), "update a:1");
        assert_eq!(read("/v|/w"), "update a:1 v2");
        assert_eq!(
            read("/v"),
            "dead a:1: --version-from /v: no version is there"
        );
        for real in ["-1", "2026-01-02", "a", "0x01", "b.1,4"] {
            assert_eq!(
                Version::parse(real).compare(&Version::parse(word)),
                Some(Greater)
            );
        }
    }
}

#[test]
fn of_two_tuples_that_start_alike_the_shorter_is_first() {
    let rising = ["1", "1,0", "1,2", "1,2,0", "1,10", "2"].map(Version::parse);
    for pair in rising.windows(2) {
        assert_eq!(pair[0].compare(&pair[1]), Some(Less), "{pair:?}");
    }
}

#[test]
fn a_restore_is_a_create_with_the_digest_that_stores_hold_for_it() {
    for key in ["lamp.restored", "lamp.Undeleted"] {
        let facts = |flags| only(flags, message(key, r#"{"id":1}"#).with_id("m")).facts;
        let (restore, update) = (facts("--kind lamp"), facts("--kind lamp --op-from none"));
        assert_eq!((restore.op, restore.restores), (Op::Create, true));
        assert_eq!(
            (restore.content, restore.identity),
            (update.content, update.identity)
        );
    }
    assert!(
        !only("--kind lamp", message("lamp.created", r#"{"id":1}"#))
            .facts
            .restores
    );
}

#[test]
fn a_root_value_at_the_end_of_a_tuple_means_no_parent() {
    let flags = "--kind m --id-from /db,/id --parent m=m:/db,/up --root-value 0";
    assert_eq!(
        read(flags, "m", r#"{"db":"n","id":1,"up":0}"#),
        "update m:n,1"
    );
    assert_eq!(
        read(flags, "m", r#"{"db":0,"id":1,"up":2}"#),
        "update m:0,1 <m:0,2"
    );
}
