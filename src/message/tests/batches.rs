//! Messages with many items.

use super::*;

const ITEMS: &str = "--kind sku --items /items";

#[test]
fn each_item_is_a_change_and_a_bad_one_spoils_only_itself() {
    let flags = format!("{ITEMS} --version-from root:/at --op-from /op --ignore-when /draft==true");
    let body =
        r#"{"at":5,"op":"c","items":[{"id":1},{"key":2},{"id":3,"op":"d"},{"id":4,"draft":true}]}"#;
    let changes = reader(&flags).read(message("sku", body).with_id("m"));
    let expected = "create sku:1 v5; dead: --id-from /id: no id is there (kind sku); delete sku:3 v5; skip: --ignore-when /draft==true";
    assert_eq!(summaries(&changes), expected);
    assert_eq!(changes[0].message.payload(), r#"{"id":1}"#);

    let mended = reader(&format!("{flags} --id-from /id|/key"));
    let again = mended.reread(&stored(&changes[1].message));
    assert_eq!(summaries(&again), "create sku:2 v5");
    assert_eq!(
        again[0].facts,
        mended.read(message("sku", body).with_id("m"))[1].facts
    );
}

#[test]
fn the_array_may_be_anywhere_or_missing() {
    for (flags, body, expected) in [
        (ITEMS, r#"{"items":[]}"#, ""),
        (
            ITEMS,
            r#"{"items":null}"#,
            "skip: --items /items: it is null",
        ),
        (
            ITEMS,
            r#"{"id":1}"#,
            "dead: --items /items: no array is there (kind sku)",
        ),
        (
            ITEMS,
            r#"{"items":{"id":1}}"#,
            "dead: --items /items: it is not an array (kind sku)",
        ),
        (ITEMS, r#"{"items":"[{\"id\":1}]"}"#, "update sku:1"),
        (
            "--kind sku --items body --id-from item",
            r#"[1,"1",2]"#,
            "update sku:1; update sku:1; update sku:2",
        ),
        (
            "--kind sku --items /items|body",
            r#"{"id":1}"#,
            "update sku:1",
        ),
        (
            "--kind sku --items /items --items sku=none",
            r#"{"id":1}"#,
            "update sku:1",
        ),
        ("--kind other --items /items", r#"{"items":[1,2]}"#, "event"),
        ("--items /items", r#"{"items":[1,2]}"#, "event; event"),
    ] {
        assert_eq!(read(flags, "sku", body), expected, "{flags} {body}");
    }
}

#[test]
fn the_kind_comes_from_the_item_or_the_envelope() {
    let flags = "--kind a --kind b --kind-from /t --items /x";
    for (body, expected) in [
        (
            r#"{"t":"a","x":[{"id":1},{"id":2,"t":"b"},{"t":"c"}]}"#,
            "update a:1; update b:2; event",
        ),
        (r#"{"t":"batch","x":[{"id":1,"t":"a"}]}"#, "update a:1"),
        (r#"{"x":[{"id":1,"t":"b"}]}"#, "update b:1"),
        (r#"{"t":"c","x":[{"id":1},{"id":2}]}"#, "event"),
        (r#"{"t":"c"}"#, "event"),
    ] {
        assert_eq!(read(flags, "", body), expected, "{body}");
    }
    let own = "--kind a --kind-from /t --items a=/x";
    assert_eq!(
        read(own, "", r#"{"t":"a","x":[{"id":1,"t":"red"}]}"#),
        "update a:1"
    );
}

#[test]
fn a_condition_is_tested_where_its_value_is() {
    let flags = format!("{ITEMS} --ignore-when /state!=live");
    let skip = "skip: --ignore-when /state!=live";
    for (body, expected) in [
        (
            r#"{"state":"test","items":[{"id":1},{"id":2}]}"#,
            skip.into(),
        ),
        (
            r#"{"state":"live","items":[{"id":1}]}"#,
            "update sku:1".into(),
        ),
        (
            r#"{"items":[{"id":1,"state":"live"},{"id":2}]}"#,
            format!("update sku:1; {skip}"),
        ),
        ("{}", skip.into()),
    ] {
        assert_eq!(read(&flags, "sku", body), expected);
    }
}

#[test]
fn items_go_together_in_their_envelope() {
    let flags = format!("{ITEMS} --items-beside /old --batch together");
    for (body, cut) in [
        (
            r#"{"n": 1.10, "items": [{"id":1}, {"id":2}, {"id": 3}], "old": [1, 2, 3]}"#,
            r#"{"n": 1.10, "items": [{"id":1},{"id": 3}], "old": [1,3]}"#,
        ),
        (
            r#"{"old":[1],"items":[{"id":1},{"id":2},{"id":3}]}"#,
            r#"{"old":[null,null],"items":[{"id":1},{"id":3}]}"#,
        ),
        (
            r#""{\"items\":[{\"id\":1},{\"id\":2},{\"id\":3}],\"old\":null}""#,
            r#""{\"items\":[{\"id\":1},{\"id\":3}],\"old\":null}""#,
        ),
    ] {
        let changes = reader(&flags).read(message("sku", body));
        assert!(changes.iter().all(|it| it.facts.origin == Origin::Batch));
        let [first, last] = [0, 2].map(|n| stored(&changes[n].message));
        assert_eq!(Message::together(&[&first, &last]), cut);
    }
}

#[test]
fn an_item_is_stored_without_the_others() {
    let items = Vec::from_iter((0..10_000).map(|id| format!(r#"{{"id":{id}}}"#)));
    let body = format!(r#"{{"shop":"x","items":[{}]}}"#, items.join(","));
    let changes = reader(ITEMS).read(message("sku", &body));
    assert!(
        changes
            .iter()
            .all(|it| it.message.encode().len() < 100 && it.message.size() < 200)
    );
    let last = stored(&changes[9_999].message);
    assert_eq!(select(&last, "root:/shop,/id").unwrap(), "x,9999");
    assert_eq!(
        last.standalone().body,
        r#"{"shop":"x","items":[{"id":9999}]}"#
    );
    assert_eq!(
        Message::together(&Vec::from_iter(changes.iter().map(|it| &it.message))),
        body
    );

    let enveloped = only(&format!("{ITEMS} --payload body"), last.standalone());
    assert_eq!(enveloped.message.payload(), last.standalone().body);
}

#[test]
fn batches_have_limits() {
    let batch = |padding: usize, count: usize| {
        let body = format!(
            r#"{{"x":"{}","items":{:?}}}"#,
            "x".repeat(padding),
            vec![1; count]
        );
        read("--items /items", "", &body)
    };
    assert!(batch(0, 100_001).ends_with("more than 100000 members"));
    assert!(batch(1 << 20, 128).ends_with("more than 128 MiB"));
    assert!(batch(1 << 20, 127).ends_with("event"));
}

#[test]
fn only_a_plain_repeat_shares_an_identity() {
    let body = r#"{"items":[{"id":1},{"id":2},{"id":1},{"id":1,"n":2},{"id":1}]}"#;
    for flags in [
        ITEMS.into(),
        format!("{ITEMS} --dedupe-key prop:message_id"),
    ] {
        let changes = reader(&flags).read(message("sku", body).with_id("m"));
        let identities = Vec::from_iter(changes.iter().map(|it| it.facts.identity.unwrap()));
        let firsts = identities
            .iter()
            .map(|a| identities.iter().position(|b| a == b).unwrap());
        assert_eq!(Vec::from_iter(firsts), [0, 1, 0, 3, 4]);
    }
}

#[test]
fn an_items_own_key_holds_in_any_batch_and_the_bodys_in_none_but_its_own() {
    let last = |flags, body| reader(flags).read(message("", body)).pop().unwrap().key;
    let own = "--items /x --dedupe-key /e";
    assert_eq!(
        last(own, r#"{"x":[{"e":1},{"e":2}]}"#),
        last(own, r#"{"x":[{"e":2}]}"#)
    );
    let whole = "--items /x --dedupe-key body";
    assert_ne!(last(whole, r#"{"x":[1]}"#), last(whole, r#"{"x":[2]}"#));
}
