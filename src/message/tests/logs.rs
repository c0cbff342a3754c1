//! What the presets for captured changes make of positions, sources and the relay's own rows.

use super::*;

/// As `Position b.1,4`.
fn ordered(flags: &str, body: &str) -> String {
    let facts = only(&format!("--kind sku {flags}"), message("sku", body)).facts;
    assert_eq!(facts.origin, Origin::Message, "{body}");
    let version = facts.version.as_ref().map_or("-", Version::as_str);
    format!("{:?} {version}", facts.order)
}

fn event(op: &str, source: &str) -> String {
    let row = if op == "d" { "before" } else { "after" };
    format!(
        r#"{{"{row}":{{"id":1,"v":0,"odd":{{}}}},"source":{{"table":"sku",{source}}},"op":"{op}"}}"#
    )
}

fn flat(op: &str, fields: &str) -> String {
    format!(r#"{{"id":1,"v":0,"__op":"{op}",{fields}}}"#)
}

fn maxwell(op: &str, fields: &str) -> String {
    format!(r#"{{"table":"sku","type":"{op}",{fields},"data":{{"id":1,"v":3}}}}"#)
}

const CANAL: &str = r#"{"table":"sku","type":"UPDATE","es":9,"data":[{"id":"1","v":"3"}]}"#;

#[test]
fn a_position_is_the_version_under_any_number_of_consumers() {
    let lsn = "00000025:0000019a:0003";
    let changed = format!(r#""commit_lsn":"{lsn}","change_lsn":"{lsn}","event_serial_no":2"#);
    let read_out = format!(r#""commit_lsn":"{lsn}","change_lsn":null,"event_serial_no":null"#);
    for (body, expected) in [
        (event("u", r#""lsn":5,"ts_ms":9"#), "Position 5"),
        (event("r", r#""lsn":5"#), "Snapshot 5"),
        (
            event("r", r#""lsn":null,"sequence":"[\"4\",\"5\"]""#),
            "Snapshot 5",
        ),
        (
            event("d", r#""connector":"mariadb","file":"b.1","pos":4,"row":2"#),
            "Position b.1,4",
        ),
        (event("u", &changed), &format!("Position {lsn},{lsn},2")),
        (event("r", &read_out), &format!("Snapshot {lsn}")),
        (
            event("c", r#""connector":"oracle","scn":"70","commit_scn":"75""#),
            "Position 70",
        ),
        (flat("u", r#""__source_lsn":5"#), "Position 5"),
        (flat("u", r#""__file":"b.1","__pos":4"#), "Position b.1,4"),
        (
            flat("u", r#""__source_file":"b.1","__source_pos":4"#),
            "Position b.1,4",
        ),
    ] {
        for consumers in ["one", "many"] {
            let flags = format!("--preset debezium --consumers {consumers}");
            assert_eq!(ordered(&flags, &body), expected, "{body}");
        }
    }
    let body = maxwell("update", r#""ts":9,"position":"b.000001:4""#);
    assert_eq!(
        ordered("--preset maxwell --consumers many", &body),
        "Position b.000001:4"
    );
}

#[test]
fn without_a_position_one_consumer_follows_the_queue() {
    let both = r#""__lsn":5,"__source_ts_ms":9"#;
    let db2 = r#""connector":"db2","commit_lsn":"00000025:0000019a:0003""#;
    for (preset, body, one, many) in [
        ("canal", CANAL.to_owned(), "Queue 9", "Clock 9"),
        (
            "maxwell",
            maxwell("update", r#""ts":9"#),
            "Queue 9",
            "Clock 9",
        ),
        (
            "maxwell",
            maxwell("bootstrap-insert", r#""ts":9"#),
            "Queue 9",
            "Snapshot 9",
        ),
        (
            "debezium",
            flat("u", r#""__source_ts_ms":9"#),
            "Queue 9",
            "Clock 9",
        ),
        ("debezium", flat("u", both), "Position 5", "Clock 9"),
        (
            "debezium",
            flat("u", r#""source":{"lsn":5}"#),
            "Queue -",
            "Clock -",
        ),
        (
            "debezium",
            event("u", r#""connector":"mongodb","ord":1"#),
            "Queue -",
            "Clock -",
        ),
        ("debezium", event("u", db2), "Queue -", "Clock -"),
        (
            "debezium",
            event("u", r#""scn":{},"file":"","pos":0"#),
            "Queue -",
            "Clock -",
        ),
    ] {
        let flags = format!("--preset {preset}");
        assert_eq!(ordered(&flags, &body), one, "{body}");
        assert_eq!(
            ordered(&format!("{flags} --consumers many"), &body),
            many,
            "{body}"
        );
    }
}

#[test]
fn order_queue_needs_no_version_and_passes_one_on() {
    let flags = "--order queue --consumers one --version-from /v";
    assert_eq!(ordered(flags, r#"{"id":1,"v":3}"#), "Queue 3");
    assert_eq!(ordered(flags, r#"{"id":1,"v":{}}"#), "Queue -");
    assert_eq!(ordered(flags, r#"{"id":1}"#), "Queue -");
    let snapshot = event("r", r#""lsn":5"#);
    assert_eq!(
        ordered("--preset debezium --order queue", &snapshot),
        "Queue 5"
    );
}

#[test]
fn a_captured_change_has_its_source_unless_its_version_counts() {
    let source = |flags: &str, body: &str| {
        let change = only(
            &format!("--kind sku --preset {flags}"),
            message("sku", body),
        );
        change.facts.source.map(|it| (it.server, it.time))
    };
    let logged = event("u", r#""server_id":7,"ts_ms":9,"ts_us":9001"#);
    for (flags, body, expected) in [
        ("debezium", logged.clone(), (Some(7), Some(9001))),
        (
            "debezium --version-from /v",
            logged.clone(),
            (Some(7), Some(9001)),
        ),
        (
            "debezium",
            event("r", r#""server_id":0,"ts_ms":9,"file":"bin.1","pos":4"#),
            (None, Some(9000)),
        ),
        // In the queue's order, when a row was read out says nothing of the log.
        (
            "debezium",
            event("r", r#""server_id":0,"ts_ms":9"#),
            (None, None),
        ),
        (
            "debezium",
            flat("u", r#""__source_ts_ms":9,"__server_id":7"#),
            (Some(7), Some(9000)),
        ),
        ("debezium", flat("u", r#""__ts_ms":9"#), (None, None)),
        (
            "maxwell",
            maxwell("update", r#""ts":9,"server_id":7"#),
            (Some(7), Some(9_000_000)),
        ),
        ("canal", CANAL.into(), (None, Some(9000))),
    ] {
        assert_eq!(source(flags, &body), Some(expected), "{flags} {body}");
    }
    assert_eq!(
        source("debezium --version-from /v --order counter", &logged),
        None
    );
    assert_eq!(
        ordered("--preset canal --version-from /v", CANAL),
        "Clock 3"
    );
}

#[test]
fn a_column_of_a_debezium_delete_is_only_a_floor() {
    let (update, delete) = (event("u", r#""lsn":5"#), event("d", r#""lsn":5"#));
    for (flags, body, expected) in [
        ("/v", &update, "Clock 0"),
        ("/v", &delete, "Floor 0"),
        ("/v", &flat("d", r#""__lsn":5"#), "Floor 0"),
        ("/v --order strict", &delete, "Floor 0"),
        ("/v --order queue", &delete, "Queue 0"),
        ("/odd", &delete, "Clock -"),
        ("connect:/source/lsn", &delete, "Clock 5"),
        ("/v --delete-when /v==0", &update, "Clock 0"),
    ] {
        let flags = format!("--preset debezium --version-from {flags}");
        assert_eq!(ordered(&flags, body), expected, "{flags} {body}");
    }
}

#[test]
fn rows_of_the_store_yield_nothing_and_one_warning() {
    let table = "kinrelay_messages";
    let enveloped = format!(r#"{{"after":{{"id":1}},"source":{{"table":"{table}"}},"op":"c"}}"#);
    let ddl = format!(r#"{{"source":{{"table":"{table}"}},"ddl":"CREATE TABLE"}}"#);
    let marked = format!(r#"{{"id":1,"__table":"{table}"}}"#);
    let other = |op: &str| format!(r#"{{"table":"{table}","type":"{op}","data":[{{"id":1}}]}}"#);
    for (preset, key, body) in [
        ("debezium", "shop", enveloped),
        ("debezium", "shop", ddl),
        ("debezium", "shop", marked),
        (
            "debezium",
            "shop.public.kinrelay_ledger",
            r#"{"id":1,"a":2}"#.into(),
        ),
        ("canal", "shop", other("INSERT")),
        ("maxwell", "shop", other("table-create")),
    ] {
        for flags in [
            "",
            "--kind all=*",
            "--kind a --unmatched skip",
            "--max-body 10",
        ] {
            let reader = reader(&format!("--preset {preset} {flags}"));
            for _ in 0..2 {
                assert_eq!(
                    summaries(&reader.read(message(key, &body))),
                    "",
                    "{flags} {body}"
                );
            }
            assert_eq!(reader.warnings().len(), 1);
        }
    }
    assert_eq!(
        read("--preset debezium", "kinrelay_in", r#"{"id":1}"#),
        "event"
    );
    assert_eq!(read("", "kinrelay_ledger", &other("INSERT")), "event");
}

/// Receipts and ledgers hold digests that were made under these flags.
#[test]
fn digests_are_those_that_stores_hold() {
    let debezium = "--record-from connect:/after|connect:/before|connect:/ --payload item \
        --op-from connect:/__op|connect:/op --snapshot-when connect:/__op|connect:/op==r \
        --version-from connect:/source/lsn|(connect:/source/file,connect:/source/pos,connect:/source/row)|connect:/__source_ts_ms|connect:/__lsn|none";
    let keyed =
        "--dedupe-key connect:/source/lsn|connect:/source/pos,connect:/source,connect:/op,item";
    let keyed = format!("{debezium} {keyed}");
    let bootstrap = "--record-from /data --payload item --op-from root:/type \
        --version-from root:/position|root:/ts --snapshot-when root:/type==bootstrap-insert \
        --dedupe-key root:/xid,root:/xoffset|root:/commit,root:/ts,root:/table,item";
    let binlog = r#""file":"b.1","pos":4,"row":0"#;
    for (preset, flags, body) in [
        ("debezium", &keyed[..], event("d", binlog)),
        ("debezium", &keyed, event("r", r#""lsn":5"#)),
        (
            "debezium",
            &keyed,
            flat("r", r#""__lsn":5,"__source_ts_ms":9"#),
        ),
        ("debezium", &keyed, flat("r", r#""__source_ts_ms":9"#)),
        ("debezium --dedupe-key none", debezium, event("r", binlog)),
        (
            "maxwell",
            bootstrap,
            maxwell("bootstrap-insert", r#""ts":9"#),
        ),
        (
            "maxwell",
            bootstrap,
            maxwell("update", r#""ts":9,"xid":2,"commit":true"#),
        ),
    ] {
        let [now, then] = [&format!("--preset {preset}"), flags].map(|flags| {
            let facts = only(&format!("--kind sku {flags}"), message("sku", &body)).facts;
            (facts.content, facts.identity.unwrap())
        });
        assert_eq!(now, then, "{body}");
    }
}

#[test]
fn a_partial_update_says_which_parents_it_leaves_unnamed() {
    let unnamed = |flags: &str, key, body: &str| {
        let flags = format!("--kind sku --kind a --parent sku=a:{flags}");
        let facts = only(&flags, message(key, body)).facts;
        assert_eq!(
            (&facts.origin, facts.parents.len()),
            (&Origin::Message, 0),
            "{body}"
        );
        facts.unnamed_parents == ["a"]
    };
    for (selector, fields, expected) in [
        ("/p", "", true),
        ("/p", r#","p":null"#, false),
        ("/p", r#","p":"""#, false),
        ("/p", r#","p":"__debezium_unavailable_value""#, true),
        ("/p", r#","p":["__debezium_unavailable_value"]"#, true),
        ("/p/id", r#","p":null"#, false),
        ("/p/id", r#","p":{}"#, true),
        ("/id,/p", "", true),
        ("/q|/p", r#","p":null"#, false),
        ("header:p", "", false),
    ] {
        let (flags, body) = (
            format!("{selector} --deliver every"),
            format!(r#"{{"id":1{fields}}}"#),
        );
        assert_eq!(
            unnamed(&flags, "sku.updated", &body),
            expected,
            "{selector} {body}"
        );
    }
    assert!(!unnamed("/p --deliver every", "sku.created", r#"{"id":1}"#));
    assert!(!unnamed("/p", "sku.updated", r#"{"id":1}"#));
}
