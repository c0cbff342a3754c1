//! `import`.

use super::{assert_fails, object};
use crate::support::catalogue::{CATALOGUE, product, sku};
use crate::support::*;

on_every_engine!(imported_parents_release_their_orphans_and_suppress_no_real_change);

async fn imported_parents_release_their_orphans_and_suppress_no_real_change(scene: Scene) {
    let _relay = scene.relay(CATALOGUE);
    scene
        .queue
        .publish_all([sku(1, 0, 1), sku(2, 4999, 1), sku(3, 5000, 1)])
        .await;
    scene.wait_for_list("orphans", 3).await;

    let rows: String = (0..5000).map(|id| format!("{id},3\n")).collect();
    let file = format!("id,version\n{rows}7,3\n");
    for said in [
        "Imported 5000 ids; 1 known already.\n",
        "Imported 0 ids; 5001 known already.\n",
    ] {
        assert_eq!(
            run(&mut scene.store_command("import product"), &file)
                .await
                .success(),
            said
        );
    }
    scene.service.wait_for_accepted(2).await;
    assert_eq!(
        summary(&scene.wait_for_list("orphans", 1).await),
        ["sku 3 missing-parent"]
    );

    scene.command("import category --id 9").await.success();
    scene
        .queue
        .publish_all([product(1, 9, 2), product(2, 9, 3)])
        .await;
    scene.service.wait_for("product 2 v3").await;
    assert_eq!(
        summary(&scene.wait_for_list("skipped", 1).await),
        ["product 1 stale"]
    );
}

#[tokio::test]
async fn a_short_file_with_a_mistake_records_nothing() {
    let scene = Scene::new().await;
    let output = run(
        &mut scene.store_command("import product"),
        "id\n1\n1.87E+18\n",
    )
    .await;
    assert_fails(&output, 1, "line 3: the id \"1.87E+18\" has been rounded");
    assert_eq!(object(&scene, "why product 1").await["standing"], "unknown");
}

#[tokio::test]
async fn a_second_import_corrects_versions_of_the_wrong_sort() {
    let scene = Scene::new().await;
    for file in ["id,version\n1,46082\n", "id,version\n1,2026-03-01\n"] {
        run(&mut scene.store_command("import product"), file)
            .await
            .success();
    }
    assert_eq!(
        object(&scene, "why product 1").await["version"],
        "2026-03-01"
    );
}

async fn dry_run(flags: &str, file: impl AsRef<[u8]>) -> Output {
    let mut command = kinrelay();
    run(
        command
            .args(["import", "product", "--dry-run"])
            .args(flags.split_whitespace()),
        file,
    )
    .await
}

/// Each record as `id` or `id@version`.
async fn read(flags: &str, file: impl AsRef<[u8]>) -> String {
    let records = dry_run(flags, file).await.json_lines();
    let texts = records.iter().map(|record| {
        Vec::from_iter(
            ["id", "version"]
                .iter()
                .filter_map(|field| record[field].as_str()),
        )
        .join("@")
    });
    Vec::from_iter(texts).join(" ")
}

#[tokio::test]
async fn tables_read_alike_however_they_were_saved() {
    for file in [
        "id,version\n007,3\n12,\n",
        "\u{feff}ID;Name;Version\r\n007;\"a;\r\nb\";3\r\n;;\r\n12;b,c;NULL",
        "id,version\n007,3\n12,undefined\n",
        "sep=;\rProducts, all;;\r\rversion;Product ID;\r3;=\"007\";\r;12;\r",
        "id\tversion\n007\t3\nid\tversion\n12\t\\N\n",
        "\"id\", \"version\"\n \"007\" , 3\n12\n",
        " id  | version \n-----+---------\n 007 |       3\n 12  | \n(2 rows)\n\n",
        "+-----+---------+\n| id  | version |\n+-----+---------+\n| 007 | 3 |\n| 12  | NULL |\n+-----+---------+\n2 rows in set (0.00 sec)\n",
    ] {
        assert_eq!(read("", file).await, "007@3 12", "{file:?}");
    }
    let utf16 = "\u{feff}id\tversion\r\né\t3\r\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes);
    assert_eq!(read("", Vec::from_iter(utf16)).await, "é@3");
    assert_eq!(read("", b"id,name\n1,caf\xe9\n").await, "1");
}

#[tokio::test]
async fn lists_and_chosen_columns() {
    for (flags, file, expected) in [
        ("", &b"id\n"[..], ""),
        ("", b"```csv\nid\n1\n```\n", "1"),
        ("", b"1\n\n 2 \r\n9007199254740993", "1 2 9007199254740993"),
        ("", b"product_id\n1e5\n", "1e5"),
        ("", b"red\ngreen\n", "red green"),
        ("--id-column code", b"Code\nA1\n", "A1"),
        ("--id-column 1 --version-column 2", b"1;3\n2;4\n", "1@3 2@4"),
        (
            "--id-column order,line --version-column none",
            b"line,order,version\n2,\"a,b\",3\n",
            "a\\,b,2",
        ),
        (
            "--verbatim",
            b"auth0|1\n1.010\n\n\"x\n",
            "auth0|1 1.010 \"x",
        ),
        ("--charset latin1", b"id\ncaf\xe9\n", "café"),
    ] {
        assert_eq!(read(flags, file).await, expected, "{flags}");
    }
}

#[tokio::test]
async fn what_is_damaged_or_ambiguous_is_refused_with_its_cause() {
    for (file, cause) in [
        (
            &b"id;n\r\n1;a\r\n\r\n1,87E+18;b\r\n"[..],
            "line 4: the id \"1,87E+18\" has been rounded",
        ),
        (b"id\n1010.0\n", "decimal"),
        (b"id\n\"1,010\"\n", "thousands"),
        (b"id\n#N/A\n", "spreadsheet's error"),
        (b"id\ncaf\xe9\n", "--charset"),
        (b"1,3\n2,4\n", "--id-column 1 --version-column 2"),
        (b"Artikel\n1\n2\n", "is a heading"),
        (b"id,product_id\n1,2\n", "more than one column"),
        (b"id,name\n1,\"a\n2,b\n", "line 2: a quote is not closed"),
        (b"id,name,version\n1,a,b,3\n", "line 2: it has more cells"),
        (b"id,name\n,a\n", "line 2: the id is empty"),
        (b"id,version\n1,01/02/2024\n", "ISO 8601"),
        (b"id,version\n1,3\n2,x\n", "cannot be compared"),
        (b"PK\x03\x04\0\0", "save a workbook as CSV"),
        (b"[1, 2]", "JSON"),
        (b"\n", "the input is empty"),
    ] {
        assert_fails(&dry_run("", file).await, 1, cause);
    }
    assert_fails(
        &dry_run("", "7".repeat(3000)).await,
        1,
        "longer than 2048 bytes",
    );
}
