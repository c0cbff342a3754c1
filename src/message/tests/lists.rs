//! Child lists.

use super::*;

const ORDERS: &str = "--kind order --kind line --kind tax --kind sku --version-from /v \
    --children order=line:/lines --children line=tax:/taxes --id-from tax=master,/code \
    --parent line=order:root:/id --parent line=sku:/sku --delete-when line=/gone";

fn order(key: &str, rest: &str) -> Change {
    only(
        ORDERS,
        message(key, format!(r#"{{"id":1,"v":1{rest}}}"#)).with_id("m"),
    )
}

#[test]
fn rows_are_read_with_their_master_and_stored_with_it() {
    let master = order(
        "order",
        r#","lines":[{"id":7,"n":1},{"id":8,"sku":3,"taxes":[{"code":"a"}]},{"id":7},{"id":9,"gone":1}]"#,
    );
    for message in [stored(&master.message), master.message] {
        let [lines] = message.child_lists() else {
            panic!()
        };
        assert_eq!(
            summaries(&lines.rows),
            "update line:7; update line:8 <sku:3"
        );
        let line = &lines.rows[0];
        assert_eq!(
            line.facts.origin,
            Origin::Listed {
                master: master.key.clone()
            }
        );
        assert_eq!(
            (
                line.facts.identity,
                &line.message.envelope().properties.message_id
            ),
            (None, &None)
        );
        assert_eq!(line.message.payload(), r#"{"id":7}"#);
        assert_eq!(line.message.standalone().body, r#"{"id":7}"#);
        assert_eq!(
            select(&stored(&line.message), "root:/lines,master,/id").unwrap(),
            "[],1,7"
        );
        assert_eq!(
            summaries(&stored(&lines.rows[1].message).child_lists()[0].rows),
            "update tax:8,a"
        );
    }
}

#[test]
fn a_rows_content_is_its_own() {
    let content = |key, rest| {
        order(key, rest).message.child_lists()[0].rows[0]
            .facts
            .content
    };
    let first = content("order.created", r#","lines":[{"id":7}]"#);
    assert_eq!(
        first,
        content("order.updated", r#","x":1,"lines":[{"id":7},{"id":8}]"#)
    );
    assert_ne!(
        first,
        content("order.created", r#","lines":[{"id":7,"taxes":[]}]"#)
    );
}

#[test]
fn an_absent_list_is_no_list_and_an_empty_one_has_no_rows() {
    let lengths = |key, rest| {
        Vec::from_iter(
            order(key, rest)
                .message
                .child_lists()
                .iter()
                .map(|it| it.rows.len()),
        )
    };
    assert_eq!(lengths("order", r#","lines":[]"#), [0]);
    assert!(lengths("order", "").is_empty());
    assert!(lengths("order", r#","lines":null"#).is_empty());
    assert!(lengths("order.deleted", r#","lines":[{"id":7},{}]"#).is_empty());
}

#[test]
fn a_bad_list_spoils_its_master() {
    for (rest, problem) in [
        (r#","lines":{}"#, "it is not an array"),
        (
            r#","lines":[{"id":7},{}]"#,
            "row 1: --id-from /id: no id is there",
        ),
        (
            r#","lines":[{"id":7,"taxes":1}]"#,
            "row 0: --children line=tax:/taxes: it is not an array",
        ),
    ] {
        let master = order("order", rest);
        assert_eq!(
            summary(&master),
            format!("dead order:1: --children order=line:/lines: {problem}")
        );
        assert!(master.message.child_lists().is_empty());
    }
}

#[test]
fn a_kind_may_list_itself_to_a_limit() {
    let tree = |depth| {
        let wrap = |inner, id| format!(r#"{{"id":{id},"c":[{inner}]}}"#);
        read(
            "--kind c --children c=c:/c",
            "c",
            &(0..=depth).rev().fold(String::new(), wrap),
        )
    };
    assert_eq!(tree(16), "update c:0");
    assert!(tree(17).ends_with("nested more than 16 deep"));
    assert!(
        read(
            "--kind c --children c=c:/c",
            "c",
            r#"{"id":1,"c":[{"id":1}]}"#
        )
        .ends_with("the master itself")
    );
}

#[test]
fn a_removal_holds_the_id_and_sees_its_masters_envelope() {
    let master = order("order.deleted", r#","lines":[{"id":8}]"#);
    let removal = reader(ORDERS).removal(
        &Key::new("line", "7"),
        &master.key,
        &stored(&master.message),
    );
    assert_eq!(summary(&removal), "delete line:7");
    let message = stored(&removal.message);
    assert_eq!(message.payload(), r#"{"id":7}"#);
    assert_eq!(select(&message, "root:/id,root:/lines").unwrap(), "1,[]");
    assert_eq!(select(&message, "prop:message_id"), None);
}

#[test]
fn items_of_a_batch_have_lists_too() {
    let flags = "--kind o --kind l --items o=body --children o=l:/l --id-from l=master,item";
    let changes = reader(flags).read(message("o", r#"[{"id":1,"l":[1]},{"id":2,"l":[1,2]}]"#));
    assert_eq!(
        summaries(&stored(&changes[1].message).child_lists()[0].rows),
        "update l:2,1; update l:2,2"
    );
}
