//! Shapes that `tests/samples` does not have.

use super::*;

fn preset(name: &str) -> String {
    format!("--preset {name} --kind sku --kind product --parent sku=product:/p")
}

fn wrapped(body: &str) -> String {
    format!(r#"{{"schema":{{"type":"struct"}},"payload":{body}}}"#)
}

#[test]
fn debezium_events_are_read_with_and_without_the_wrapper() {
    for (body, expected, row) in [
        (
            r#"{"before":{"id":1,"p":2},"after":{"id":1,"p":3},"source":{"table":"sku","lsn":5},"op":"u"}"#,
            "update sku:1 v5 <product:3",
            r#"{"id":1,"p":3}"#,
        ),
        (
            r#"{"before":{"id":1},"after":null,"source":{"table":"sku","file":"b.01","pos":4,"row":0},"op":"d"}"#,
            "delete sku:1 vb.01,4",
            r#"{"id":1}"#,
        ),
        (
            r#"{"after":{"id":1},"source":{"table":"sku","lsn":null,"ts_ms":9,"snapshot":"incremental"},"op":"r"}"#,
            "update sku:1",
            r#"{"id":1}"#,
        ),
        (
            r#"{"id":1,"__op":"c","__table":"sku","__lsn":5}"#,
            "create sku:1 v5",
            "",
        ),
        (r#"{"id":1,"__deleted":"true"}"#, "delete sku:1", ""),
        (
            r#"{"ts_ms":1,"id":1,"before":"x","payload":"{}","source":"web"}"#,
            "update sku:1",
            "",
        ),
    ] {
        for shape in [body.to_owned(), wrapped(body)] {
            let change = only(&preset("debezium"), message("shop.public.sku", shape));
            assert_eq!(summary(&change), expected);
            assert_eq!(
                change.message.payload(),
                if row.is_empty() { body } else { row }
            );
        }
    }
}

#[test]
fn control_messages_are_skipped() {
    let debezium = [
        r#"{"ts_ms":1767323000377}"#,
        r#"{"status":"BEGIN","id":"571:53195829","event_count":null,"data_collections":null,"ts_ms":1}"#,
        r#"{"source":{"table":"sku","pos":4},"databaseName":"shop","ddl":"ALTER TABLE sku","tableChanges":[]}"#,
        r#"{"before":null,"after":null,"source":{"table":"sku","lsn":5},"op":"t"}"#,
        r#"{"source":{"table":"","lsn":5},"op":"m","message":{"prefix":"a","content":"Yg=="}}"#,
        "null",
    ];
    let debezium = debezium
        .into_iter()
        .flat_map(|body| [body.to_owned(), wrapped(body)]);
    let others = [
        ("debezium", "default"),
        ("debezium", ""),
        (
            "canal",
            r#"{"data":null,"id":3,"isDdl":false,"table":"","type":"QUERY"}"#,
        ),
        (
            "canal",
            r#"{"data":null,"id":3,"isDdl":true,"table":"sku","type":"TRUNCATE"}"#,
        ),
        (
            "maxwell",
            r#"{"table":"sku","type":"bootstrap-complete","ts":1,"data":{}}"#,
        ),
        (
            "maxwell",
            r#"{"table":"sku","type":"table-alter","ts":1,"def":{}}"#,
        ),
        (
            "maxwell",
            r#"{"database":"shop","type":"database-create","ts":1}"#,
        ),
        (
            "masstransit",
            r#"{"messageType":["urn:message:MassTransit:Fault[[Shop:SkuChanged]]"],"message":{}}"#,
        ),
    ];
    let others = others.map(|(name, body)| (name, body.to_owned()));
    for (name, body) in debezium.map(|body| ("debezium", body)).chain(others) {
        let found = read(&preset(name), "sku", &body);
        let kept = ["ddl", r#""op""#, "TRUNCATE", "table-", "database-", "Fault"];
        let expected = match kept.iter().any(|it| body.contains(it)) {
            true => "skip: --preset",
            false => "noise: --preset",
        };
        assert!(found.starts_with(expected), "{body}: {found}");
        let change = only(&preset(name), message("sku", &body).with_id("m"));
        assert_eq!(change.key.is_anonymous(), found.starts_with("noise"));
    }
}

#[test]
fn a_repeat_has_the_identity_of_its_original_and_no_other_change_has() {
    let debezium = |table, id, pos, sent| {
        format!(
            r#"{{"after":{{"id":{id}}},"source":{{"table":"{table}","file":"b","pos":{pos},"row":0}},"op":"r","ts_ms":{sent}}}"#
        )
    };
    let identity = |name, body| {
        only(&preset(name), message("", body))
            .facts
            .identity
            .unwrap()
    };
    for table in ["sku", "undeclared"] {
        let first = identity("debezium", debezium(table, 1, 4, 0));
        assert_eq!(first, identity("debezium", debezium(table, 1, 4, 1)));
        assert_ne!(first, identity("debezium", debezium(table, 2, 4, 0)));
        assert_ne!(first, identity("debezium", debezium(table, 1, 5, 0)));
    }
    let maxwell = |place| {
        format!(r#"{{"table":"sku","type":"update","ts":1,"xid":2,{place},"data":{{"id":1}}}}"#)
    };
    let [a, b, c] = [r#""xoffset":0"#, r#""xoffset":2"#, r#""commit":true"#]
        .map(|it| identity("maxwell", maxwell(it)));
    assert!(a != b && b != c && a != c);
}

#[test]
fn a_plain_event_keeps_its_envelope() {
    for (name, body) in [
        (
            "maxwell",
            r#"{"table":"t","type":"delete","data":{"id":1}}"#,
        ),
        (
            "canal",
            r#"{"table":"t","type":"DELETE","data":[{"id":1},{"id":2}]}"#,
        ),
    ] {
        for flags in [preset(name), format!("--preset {name}")] {
            assert_eq!(only(&flags, message("", body)).message.payload(), body);
        }
    }
}

#[test]
fn a_column_may_be_named_by_its_whole_path() {
    let body = r#"{"id":9,"table":"sku","type":"insert","ts":1,"data":{"key":1,"p":2}}"#;
    let flags = "--preset maxwell --kind sku --parent sku=sku:/data/p";
    assert_eq!(
        read(&format!("{flags} --id-from /key"), "", body),
        "create sku:1 v1 <sku:2"
    );
    assert_eq!(
        read(flags, "", body),
        "dead: --id-from /id: no id is there (kind sku)"
    );
}

#[test]
fn binary_cloudevents_are_read_in_every_spelling() {
    for prefix in [
        "cloudEvents_",
        "cloudEvents:",
        "cloudevents_",
        "ce-",
        "Ce-",
        "ce_",
        "",
    ] {
        let mut envelope = message(
            "",
            r#"{"id":1,"p":2,"type":"a.b.c","subject":"x","sequence":5}"#,
        );
        for (name, value) in [
            ("specversion", "1.0"),
            ("id", "e"),
            ("source", "/s"),
            ("type", "com.sku.created"),
        ] {
            envelope = envelope.with_header(&format!("{prefix}{name}"), value);
        }
        let change = only(&preset("cloudevents"), envelope);
        assert_eq!(summary(&change), "create sku:1 <product:2", "{prefix}");
        assert!(change.facts.identity.unwrap().trusted);
    }
}

#[test]
fn a_cloudevents_own_id_is_never_the_entitys() {
    let body = r#"{"specversion":"1.0","id":"e","source":"/s","type":"sku.deleted"}"#;
    assert_eq!(
        read(&preset("cloudevents"), "", body),
        "dead: --id-from ce:subject|/id: no id is there (kind sku)"
    );
}

#[test]
fn masstransit_is_read_with_and_without_its_envelope() {
    let flags = "--preset masstransit --kind sku=*:Sku*";
    let body = r#"{"messageType":["urn:message:Shop:IEvent","urn:message:Shop:SkuChanged"],"message":{"id":1},"sentTime":"2026-01-02T03:03:28Z"}"#;
    assert_eq!(read(flags, "", body), "update sku:1 v2026-01-02T03:03:28Z");
    let raw = message("", r#"{"id":1,"message":"hello"}"#).with_header(
        "MT-MessageType",
        "urn:message:Shop:SkuDeleted;urn:message:Shop:IEvent",
    );
    assert_eq!(summary(&only(flags, raw)), "delete sku:1");
    let fault = message("", r#"{"id":1}"#).with_header(
        "MT-MessageType",
        "urn:message:MassTransit:Fault[[Shop:SkuDeleted]];urn:message:MassTransit:Fault",
    );
    assert_eq!(summary(&only(flags, fault)), "skip: --preset: a fault");
}

#[test]
fn masstransit_types_tell_the_op() {
    for (name, op) in [
        ("SkuDeletedEvent", "delete"),
        ("ISkuDeletedIntegrationEvent", "delete"),
        ("SkuCreated", "create"),
        ("SkuCreatedEvent", "create"),
        ("SkuDeletedFlagCleared", "update"),
    ] {
        let body = format!(r#"{{"messageType":["urn:message:Shop:{name}"],"message":{{"id":1}}}}"#);
        let found = read("--preset masstransit --kind sku=*Sku*", "", &body);
        assert_eq!(found, format!("{op} sku:1"));
        let own = "--preset masstransit --kind sku=*Sku* --delete-when none --create-when sku=none";
        assert_eq!(read(own, "", &body), "update sku:1");
    }
}

#[test]
fn a_flattened_row_is_no_control_message_whatever_its_columns() {
    for columns in [
        r#""source":"web","ddl":"x""#,
        r#""source":{"a":1},"ddl":"x","op":"t""#,
        r#""ts_ms":1"#,
        r#""status":1,"event_count":1,"data_collections":1"#,
    ] {
        for mark in [r#""__op":"u""#, r#""__table":"sku""#] {
            let body = format!(r#"{{{columns},"key":1,{mark}}}"#);
            let flags = "--preset debezium --kind sku --id-from /key";
            assert_eq!(read(flags, "sku", &body), "update sku:1", "{body}");
        }
    }
}

#[test]
fn data_in_base64_is_named_where_a_field_of_it_is_needed() {
    let body =
        r#"{"id":"e","source":"/s","type":"sku.updated","subject":"1","data_base64":"e30="}"#;
    let found = read(&preset("cloudevents"), "", body);
    assert!(
        found.starts_with("dead sku:1") && found.contains("data_base64"),
        "{found}"
    );
    assert_eq!(
        read("--preset cloudevents --kind sku", "", body),
        "update sku:1"
    );
}
