//! Kinds, ids, ops, versions and parents.

use super::*;

const SHOP: &str = "--kind product --kind sku --version-from /v --parent sku=product:/p";

#[test]
fn a_change_has_an_id_a_version_an_op_and_parents() {
    for (key, body, expected) in [
        (
            "sku.created",
            r#"{"id":7,"v":1,"p":"3"}"#,
            "create sku:7 v1 <product:3",
        ),
        (
            "sku.INSERT.eu",
            r#"{"id":"007","v":"1","p":""}"#,
            "create sku:007 v1",
        ),
        (
            "sku",
            r#"{"id":7,"v":[null,2],"p":[3,4,3,null]}"#,
            "update sku:7 v0,2 <product:3 <product:4",
        ),
        ("sku.deleted", r#"{"id":7,"p":{}}"#, "delete sku:7"),
        ("order.created", "not JSON", "event"),
        (
            "sku.u",
            r#"{"v":1}"#,
            "dead: --id-from /id: no id is there (kind sku)",
        ),
        (
            "sku.u",
            r#"{"id":"","v":1}"#,
            "dead: --id-from /id: the id is empty (kind sku)",
        ),
        (
            "sku.u",
            r#"{"id":[1],"v":1}"#,
            "dead: --id-from /id: the id is neither text nor a number (kind sku)",
        ),
        (
            "sku.u",
            r#"{"id":7}"#,
            "dead sku:7: --version-from /v: no version is there",
        ),
        (
            "sku.u",
            r#"{"id":7,"v":1,"p":true}"#,
            "dead sku:7: --parent sku=product:/p: the id is neither text nor a number",
        ),
        (
            "sku.u",
            r#"{"id":7,"v":1} x"#,
            "dead: --id-from /id: the body is not JSON (trailing characters at line 1 column 16) (kind sku)",
        ),
    ] {
        assert_eq!(read(SHOP, key, body), expected);
    }
}

#[test]
fn ids_and_versions_have_limits() {
    let body = |id: usize, v: usize, p: usize| {
        let [id, v, p] = [id, v, p].map(|length| "1".repeat(length));
        read(SHOP, "sku", &format!(r#"{{"id":{id},"v":{v},"p":{p}}}"#))
    };
    assert!(body(2048, 256, 2048).starts_with("update"));
    assert!(body(2049, 1, 1).contains("the id is longer than 2048 bytes"));
    assert!(body(1, 257, 1).ends_with("the version is longer than 256 bytes"));
    assert!(body(1, 1, 2049).contains("the id is longer than 2048 bytes"));
    let parents = format!(r#"{{"id":1,"v":1,"p":{:?}}}"#, Vec::from_iter(0..257));
    assert!(read(SHOP, "sku", &parents).ends_with("more than 256 parents"));
}

#[test]
fn tuples_are_unambiguous() {
    let flags = "--kind stock --id-from /a,/b";
    assert_eq!(
        read(flags, "stock", r#"{"a":"1,2","b":3}"#),
        r"update stock:1\,2,3"
    );
    assert_eq!(
        read(flags, "stock", r#"{"a":1,"b":"2,3"}"#),
        r"update stock:1,2\,3"
    );
}

#[test]
fn a_root_has_no_parent() {
    let flags = "--kind c --parent c=c:/p --root-value 0 --root-value c=-1";
    for parent in ["0", r#""0""#, "-1", "null", "7"] {
        assert_eq!(
            read(flags, "c", &format!(r#"{{"id":7,"p":{parent}}}"#)),
            "update c:7"
        );
    }
}

#[test]
fn the_op_follows_the_kind_in_the_key() {
    let body = r#"{"id":1,"t":"sku","op":"C","gone":1}"#;
    for (flags, key, op) in [
        ("--kind-from key:1", "shop.sku.d", "delete"),
        ("--kind-from key:-2", "a.b.sku.created", "create"),
        ("--kind-from key:-1", "d.sku", "update"),
        ("--kind-from /t", "shop.sku.deleted", "delete"),
        ("--kind-from /t", "shop.deleted", "update"),
        ("--op-from none", "sku.deleted", "update"),
        ("--op-from /op", "sku.deleted", "create"),
        (
            "--delete-when /gone==1 --delete-when sku=/x",
            "sku.created",
            "delete",
        ),
        (
            "--delete-when /gone==1 --delete-when sku=none",
            "sku.created",
            "create",
        ),
    ] {
        assert_eq!(
            read(&format!("--kind sku {flags}"), key, body),
            format!("{op} sku:1"),
            "{flags}"
        );
    }
}

#[test]
fn the_most_specific_kind_wins_in_any_order() {
    for flags in [
        "--kind a=* --kind b=pro* --kind c=pro",
        "--kind c=pro --kind b=pro* --kind a=*",
    ] {
        let kinds = ["x", "prod", "pro"].map(|key| read(flags, key, r#"{"id":1}"#));
        assert_eq!(kinds, ["update a:1", "update b:1", "update c:1"]);
    }
}

#[test]
fn the_order_comes_from_the_flag_or_the_version() {
    let change = |flags: &str, version: &str| {
        only(
            &format!("{SHOP} {flags}"),
            message("sku", format!(r#"{{"id":1,"v":{version}}}"#)),
        )
    };
    for (flags, version, order) in [
        ("", "999999999", Order::Counter),
        ("", "1000000000", Order::Clock),
        ("", "1.5", Order::Clock),
        ("--order clock", "1", Order::Clock),
        ("--order clock --order sku=strict", "1", Order::Strict),
    ] {
        assert_eq!(change(flags, version).facts.order, order);
    }
    assert!(summary(&change("--order strict", "1.5")).ends_with("needs a whole number"));
}

#[test]
fn what_is_left_out_can_be_read_again() {
    let envelope = message("sku.created", r#"{"key":1,"test":true}"#);
    for (flags, expected) in [
        (
            "--kind sku --ignore-when /x --ignore-when /test==true",
            "skip: --ignore-when /test==true",
        ),
        (
            "--kind a --unmatched skip",
            "skip: --kind-from key:0: no --kind matches",
        ),
        (
            "--kind a --unmatched dead",
            "dead: --kind-from key:0: no --kind matches",
        ),
        (
            "--kind sku --max-body 5",
            "dead: the body is longer than --max-body (5 bytes) (kind sku)",
        ),
        (
            "--kind sku --id-from /key --payload /test --parent sku=sku:item",
            "dead sku:1: --parent sku=sku:item: the id is neither text nor a number",
        ),
    ] {
        let change = only(flags, envelope.clone());
        assert_eq!(summary(&change), expected);
        let again = reader("--kind sku --id-from /key").reread(&stored(&change.message));
        assert_eq!(summaries(&again), "create sku:1");
        assert_eq!(again[0].message.payload(), envelope.body);
    }
}

#[test]
fn a_message_id_identifies_together_with_the_content_and_an_events_queue() {
    let key = |envelope| only("", envelope).key;
    let first = message("k", "a").with_id("order-17 !");
    assert!(key(first.clone()).id().starts_with("order-17~"));
    assert_eq!(key(first.clone()), key(first.clone()));
    assert_ne!(
        key(first.clone()),
        key(Envelope {
            body: bytes("b"),
            ..first.clone()
        })
    );
    assert_ne!(
        key(first.clone()),
        key(Envelope {
            queue: bytes("q"),
            ..first
        })
    );
    assert!(key(message("k", "a").with_id("")).is_anonymous());

    let entity = message("sku", r#"{"id":1}"#).with_id("m");
    let elsewhere = Envelope {
        queue: bytes("q"),
        ..entity.clone()
    };
    let [a, b] = [entity, elsewhere].map(|it| only("--kind sku", it).facts.identity.unwrap());
    assert!(a == b && !a.trusted);
}

#[test]
fn a_dedupe_key_identifies_alone() {
    let identity = |body| {
        only("--dedupe-key /e", message("k", body).with_id("m"))
            .facts
            .identity
            .unwrap()
    };
    assert_eq!(identity(r#"{"e":1,"n":1}"#), identity(r#"{"e":"1","n":2}"#));
    assert!(identity(r#"{"e":1}"#).trusted);
    assert!(!identity(r#"{"e":""}"#).trusted);
    assert!(
        read("--dedupe-key /e", "k", "{")
            .starts_with("dead: --dedupe-key /e: the body is not JSON")
    );
}

#[test]
fn only_the_payload_is_sent_and_compared() {
    let change = |body| {
        only(
            "--kind sku --id-from /d/id --payload /d",
            message("sku", body).with_type("text/plain"),
        )
    };
    let (a, b) = (
        change(r#"{"at":1,"d":{"id": 1.50}}"#),
        change(r#"{"at":2,"d":"{\"id\": 1.50}"}"#),
    );
    assert_eq!(a.facts.content, b.facts.content);
    let message = stored(&b.message);
    assert_eq!(message.payload(), r#"{"id": 1.50}"#);
    assert_eq!(text(message.content_type().unwrap()), "application/json");
    assert_eq!(
        read("--kind s --payload /d", "s", r#"{"id":1}"#),
        "dead s:1: --payload /d: nothing is there"
    );
    assert_eq!(
        read("--kind s --payload /d", "s.deleted", r#"{"id":1}"#),
        "delete s:1"
    );
}

#[test]
fn a_placeholder_holds_only_the_id() {
    let child = Message::whole(
        message("sku.created", "x")
            .with_id("m")
            .with_encoding("GBK"),
    );
    for (flags, id, body) in [
        ("", "1874302219876543211", r#"{"id":1874302219876543211}"#),
        ("", "007", r#"{"id":"007"}"#),
        ("--id-from header:id", "a\"", r#"{"id":"a\""}"#),
        ("--id-from /data/key|/key", "7", r#"{"data":{"key":7}}"#),
        ("--id-from /data/key --payload /data", "7", r#"{"key":7}"#),
        (
            "--id-from /k/b,/k/a",
            r"1,x\,y",
            r#"{"k":{"a":"x,y","b":1}}"#,
        ),
    ] {
        let change = reader(&format!("--kind p {flags}")).placeholder(&Key::new("p", id), &child);
        assert_eq!(change.message.payload(), body);
        assert_eq!((change.facts.op, change.facts.identity), (Op::Create, None));
        let properties = &change.message.envelope().properties;
        assert_eq!(
            (&properties.message_id, &properties.content_encoding),
            (&None, &None)
        );
    }
}

/// Stores hold these for good. A change here orphans every receipt and held message.
#[test]
fn digests_and_the_stored_form_are_fixed() {
    let flags = "--kind o --kind l --items /x --items-beside /y --children o=l:/l";
    let body = r#"{"x":[{"id":1,"l":[{"id":2}]}],"y":[3]}"#;
    let change = only(flags, message("o", body).with_id("m").with_header("h", "v"));
    assert_eq!(
        change.facts.content.to_string(),
        "d985f2e1aeb9498604d91dbdf8c9380d"
    );
    assert_eq!(
        change.facts.identity.unwrap().digest.to_string(),
        "0e349eb1a7d251e04a70d60363ea5bae"
    );
    let form = "\
        000473686f7000016f0000000000000001016d000000000101680d01760f7b2278223a5b5d2c2279223a5b5d\
        7d055554462d380002022f78022f79010473686f7000016f0000000000000000000000000101680d01760f7b\
        2278223a5b5d2c2279223a5b5d7d055554462d38000001177b226964223a312c226c223a5b7b226964223a32\
        7d5d7d000101330001016c01036c3a320100017cb566a17631e57a51d1163ba2bbe1b5000002036f3a310208\
        7b226964223a327d036f3a310000";
    assert_eq!(const_hex::encode(change.message.encode()), form);
    let message = Message::decode(&const_hex::decode(form).unwrap()).unwrap();
    assert_eq!(message.standalone().body, body);
    assert_eq!(summaries(&message.child_lists()[0].rows), "update l:2");
}

#[test]
fn an_update_that_looks_like_another_op_is_warned_of_once_with_a_flag_that_mends_it() {
    for (flags, key, name, op) in [
        ("--kind sku", "sku.removed", "", "delete"),
        ("--kind sku --op-from /type", "sku", "SkuDeleted", "delete"),
        ("--kind sku --op-from /type", "sku", "SkuCreated", "create"),
        (
            "--kind sku=Sku* --kind-from /type",
            "",
            "SkuRemoved",
            "delete",
        ),
    ] {
        let body = format!(r#"{{"id":1,"type":"{name}"}}"#);
        let reader = reader(flags);
        for _ in 0..2 {
            assert_eq!(summaries(&reader.read(message(key, &body))), "update sku:1");
        }
        reader.read(message("sku.changed", r#"{"id":1,"type":"SkuChanged"}"#));
        let [warning] = reader.warnings().try_into().unwrap();
        let mend = warning.split_once("add ").unwrap().1.replace('"', "");
        assert_eq!(
            read(&format!("{flags} {mend}"), key, &body),
            format!("{op} sku:1")
        );
    }
}

#[test]
fn gzip_without_a_label_is_named() {
    let found = summary(&only("--kind sku", message("sku", b"\x1f\x8b\x08\0")));
    assert!(
        found.contains("gzip") && found.ends_with("(kind sku)"),
        "{found}"
    );
}
