use super::*;
use crate::cli::flags::testing::{checked, parsed};

fn mistakes(flags: &str) -> String {
    checked(parsed(flags), ReadingFlags::check).unwrap_err()
}

#[test]
fn each_mistake_names_its_flag_and_the_fix() {
    for (flags, message) in [
        (
            "--preset kafka",
            "--preset: \"kafka\" is not one of debezium, canal",
        ),
        ("--kind a,b", "repeat the flag for each kind"),
        ("--kind a:b", "--kind: \"a:b\" is not a name"),
        ("--kind a=", "has an empty value"),
        ("--kind a=x --kind b=x", "\"x\" stands for both a and b"),
        ("--kind a --id-from id", "for a JSON field write /id"),
        ("--kind a --id-from $.data.id", "write /data/id"),
        (
            "--kind a --id-from b=/id",
            "--id-from: \"b\" is not a declared kind; add --kind b",
        ),
        (
            "--kind a --id-from /x --id-from /y",
            "given twice without a kind",
        ),
        (
            "--kind a --parent a=/x",
            "write it like sku=product:/product_id",
        ),
        (
            "--kind a --parent a:/x",
            "write it like sku=product:/product_id",
        ),
        ("--kind a --parent a=b:/x", "add --kind b"),
        ("--kind a --order a=strict", "add --version-from a=SEL"),
        ("--kind a --order strict", "add --version-from a=SEL"),
        (
            "--kind a --version-from /v --version-from a=none --order a=strict",
            "add --version-from a=SEL",
        ),
        ("--kind a --order random", "one of counter, clock, strict"),
        ("--kind a --order queue", "needs --consumers one"),
        (
            "--preset canal --kind a --order a=queue --consumers many",
            "needs --consumers one",
        ),
        ("--kind a --batch together", "add --items SEL"),
        (
            "--kind a --kind b --items b=/x --batch a=together",
            "add --items a=SEL",
        ),
        ("--items header:ids", "is no place in a JSON body"),
        (
            "--kind a --children a=a:/x --children a=a:/y",
            "two lists of a",
        ),
        ("--ignore-when /a=1", "write SEL==a,b"),
        ("--version-from /v", "add --kind NAME"),
        (
            "--charset klingon",
            "--charset: \"klingon\" is not a known charset",
        ),
        ("--max-body 0", "write it like 65536"),
        ("--max-body 1GiB", "up to 512MiB"),
    ] {
        let found = mistakes(flags);
        assert!(found.contains(message), "{flags}: {found}");
        assert_eq!(found.lines().count(), 1, "{flags}: {found}");
    }
}

#[test]
fn all_mistakes_are_reported_at_once() {
    let found = mistakes("--kind a --kind-from x --id-from b=y --unmatched drop --max-body big");
    assert_eq!(found.lines().count(), 5, "{found}");
}

#[test]
fn sizes_are_read_as_people_write_them() {
    let sizes = ["65536", "64KiB", "64 k", "16mib", "16M", "2MB"].map(|text| size(text).unwrap());
    assert_eq!(sizes, [65536, 65536, 65536, 16 << 20, 16 << 20, 2_000_000]);
}

#[test]
fn own_flags_override_a_preset_and_conditions_add_to_it() {
    let own = "--kind a --kind-from key --version-from /v --payload a=body --ignore-when /x";
    let added = parsed::<ReadingFlags>(&format!("--preset maxwell {own}")).preset_flags();
    let added: Vec<_> = added.iter().map(|&(flag, _)| flag).collect();
    let expected = "--record-from --payload --op-from --dedupe-key --deliver --consumers";
    assert_eq!(added.join(" "), expected);
}
