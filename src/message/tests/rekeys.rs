//! Updates of a row's key, under Canal and Maxwell.

use super::*;

const CANAL: &str = r#"{"table":"sku","type":"UPDATE","id":7,"es":9,
    "data":[{"id":"9","n":"1"},{"id":"4","n":"2"},{"id":"3","n":"3"},{"id":"8","n":"4"}],
    "old":[{"n":"0"},{"id":"3","n":null},{"id":"2"},{"id":"8","n":"0"}]}"#;
const MAXWELL: &str = r#"{"table":"sku","type":"update","ts":9,"xid":5,"commit":true,"data":{"id":41,"n":1},"old":{"id":4}}"#;

fn changes(flags: &str, body: &str) -> Vec<Change> {
    reader(&format!("--kind sku --preset {flags}")).read(message("", body))
}

fn alone(change: &Change) -> String {
    text(stored(&change.message).standalone().body)
}

#[test]
fn canal_rows_become_deletes_and_inserts_in_their_order() {
    let changes = changes("canal --batch together", CANAL);
    assert_eq!(
        summaries(&changes),
        "update sku:9 v9; delete sku:3 v9; create sku:4 v9; delete sku:2 v9; create sku:3 v9; update sku:8 v9"
    );
    let message = |op, data, old| {
        format!(r#"{{"table":"sku","type":"{op}","id":7,"es":9,"data":[{data}],"old":{old}}}"#)
    };
    assert_eq!(
        Vec::from_iter(changes[..3].iter().map(alone)),
        [
            message("UPDATE", r#"{"id":"9","n":"1"}"#, r#"[{"n":"0"}]"#),
            message("DELETE", r#"{"id":"3","n":null}"#, "null"),
            message("INSERT", r#"{"id":"4","n":"2"}"#, "null"),
        ]
    );
    assert!(!changes[0].message.shares_envelope(&changes[5].message));
}

#[test]
fn a_maxwell_row_becomes_a_delete_and_an_insert() {
    for flags in ["maxwell", "maxwell --id-from /data/id"] {
        let changes = changes(flags, MAXWELL);
        assert_eq!(summaries(&changes), "delete sku:4 v9; create sku:41 v9");
        assert_eq!(
            alone(&changes[0]),
            r#"{"table":"sku","type":"delete","ts":9,"xid":5,"commit":true,"data":{"id":4,"n":1}}"#
        );
    }
}

#[test]
fn the_key_is_the_kinds_own() {
    for (flags, expected) in [
        ("maxwell --id-from /n", "update sku:1 v9"),
        (
            "maxwell --id-from /n,/id",
            "delete sku:1,4 v9; create sku:1,41 v9",
        ),
        ("maxwell --op-from none", "update sku:41 v9"),
    ] {
        assert_eq!(summaries(&changes(flags, MAXWELL)), expected);
    }
    assert_eq!(read("--preset maxwell", "", MAXWELL), "event");
}

#[test]
fn each_has_an_identity_of_its_own_that_a_second_reading_finds_again() {
    for (flags, body) in [
        ("canal", CANAL),
        ("canal --dedupe-key root:/id", CANAL),
        ("maxwell", MAXWELL),
        ("maxwell --dedupe-key root:/xid", MAXWELL),
    ] {
        let reader = reader(&format!("--kind sku --preset {flags}"));
        let changes = reader.read(message("", body).with_id("m"));
        for (n, change) in changes.iter().enumerate() {
            let identity = change.facts.identity;
            assert!(
                changes[..n].iter().all(|it| it.facts.identity != identity),
                "{flags}"
            );
            let [again] = reader.reread(&stored(&change.message)).try_into().unwrap();
            assert_eq!(again.facts, change.facts, "{flags}");
        }
    }
}
