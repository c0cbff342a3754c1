use super::*;

fn compare(a: &str, b: &str) -> Option<Ordering> {
    Version::parse(a).compare(&Version::parse(b))
}

/// Each sort in rising order; versions that are equal are joined by ` = `.
const SORTS: &[&[&str]] = &[
    &[
        "-1e3",
        "-10",
        "-9.5",
        "0 = -0 = 0.00 = 0e9",
        "0.05 = 5e-2",
        "0.5",
        "1.10 = 1.1",
        "1.9",
        "9",
        "10 = 010 = 1E1 = +10.0",
        "9007199254740992",
        "9007199254740993",
        "340282366920938463463374607431768211456",
        "1e400",
    ],
    &[
        "0000-00-00 00:00:00",
        "1969-12-31",
        "2026-01-02 = 2026-01-02T08:00+08:00",
        "2026-01-02T03:03:31Z = 2026-01-02 03:03:31 = 2026-01-02T11:03:31+0800 = 2026/01/02 03:03:31 = 2026-01-02 03:03:31 UTC \
           = 2026-01-02 11:03:31 +0800 CST = Fri, 02 Jan 2026 03:03:31 GMT",
        "2026-01-02T03:03:31.000000001Z",
        "2026-01-02T03:03:31.05Z = 20260102T110331.05+0800",
        "2026-01-02T03:03:31.1Z",
        "2026-01-01T23:00:00-05:00",
        "9999-12-31 23:59:59",
    ],
    &[
        "1.2.9",
        "1.2.10",
        "binlog.000042:999",
        "binlog.000042:10044",
        "binlog.000043:4",
        "v",
        "v9 = v09",
        "v9a",
        "v10",
    ],
    &[
        "b.41,99871203,0",
        "b.42,412,0 = b.42, 412, 0",
        "b.42,412,1",
        "b.42,1000,0",
    ],
    &[
        "2026-01-02T03:03:31,9",
        "2026-01-02T03:03:31,10",
        "2026-01-02T03:03:32,1",
    ],
];

#[test]
fn versions_compare_within_their_sort() {
    let ranked = |(sort, steps): (usize, &&'static [&'static str])| {
        let ranks = steps.iter().enumerate();
        ranks.flat_map(move |(rank, equal)| equal.split(" = ").map(move |text| (sort, rank, text)))
    };
    let all: Vec<_> = SORTS.iter().enumerate().flat_map(ranked).collect();
    for (sort, rank, a) in &all {
        assert!(Version::checked(a).is_ok(), "{a}");
        for (other_sort, other_rank, b) in &all {
            if sort == other_sort {
                assert_eq!(compare(a, b), Some(rank.cmp(other_rank)), "{a} against {b}");
            } else if ![a, b].iter().any(|it| is_log_position(it) || is_tuple(it)) {
                assert_eq!(compare(a, b), None, "{a} against {b}");
            }
        }
    }
}

#[test]
fn codes_compare_by_their_value() {
    for rising in [
        "0x00000000000007D9 0x00000000000007da 0x00000000000007E0",
        "AAAAAAAAB9k= AAAAAAAAB+A= AAAAAAAAB/A= AAAAAAAACAA=",
        "0/16B3799 0/16B37A0 0/FFFFFFF8 1/28",
        "00000025:00000199:0003 00000025:0000019a:0002 00000026:00000010:0001",
        "65a0f0c9e4b0a1b2c3d4e5f6 65a0f0cae4b0a1b2c3d4e5f6 65a0f100e4b0a1b2c3d4e5f6",
        "01KDY9ZZZZQ4T7W0A1B2C3D4E5 01KDYA0019Q4T7W0A1B2C3D4E5 01KDYA001AQ4T7W0A1B2C3D4E5",
        "019b7c99-0dec-7000-8000-00000000000f 019b7c9a-0000-7000-8000-000000000000",
    ] {
        let codes = Vec::from_iter(rising.split(' ').map(|it| Version::checked(it).unwrap()));
        for pair in codes.windows(2) {
            assert_eq!(pair[0].compare(&pair[1]), Some(Ordering::Less), "{pair:?}");
        }
    }
}

#[test]
fn a_log_position_follows_the_time_of_a_bootstrap() {
    assert_eq!(
        compare("1767323003", "binlog.000042:4"),
        Some(Ordering::Less)
    );
    assert_eq!(
        compare("binlog.000042:4", "1767323003"),
        Some(Ordering::Greater)
    );
}

#[test]
fn dates_that_would_sort_wrongly_are_refused() {
    for text in [
        "01/02/2026",
        "2.1.2026 03:04",
        "02-01-2026",
        "02.01.2026",
        "Jan 2, 2026 3:04:05 AM",
        "Fri Jan 02 03:04:05 CST 2026",
        "2026-01-02 1:05 PM",
        "1/2/2026,7",
        "1/2/26",
        "31.12.1999",
        "02.01.26 03:04",
        "1 Mar 2026",
        "01-Mar-2026",
        "01-MAR-26 03.04.05.000000",
        "2026-Mar-01",
        "01/Mar/2026:03:04:05 +0000",
        "Sunday, 1st March 2026",
        "2026-01-02 01:05:00 pm +08:00",
        "2026-01-02 1:05PM",
    ] {
        assert!(Version::checked(text).is_err(), "{text}");
    }
    for text in [
        "1.2.2048",
        "1.2.10",
        "may-bin.000003:4",
        "Market 5",
        "1 Mar 2026 03:04 GMT",
    ] {
        assert!(Version::checked(text).is_ok(), "{text}");
    }
}

#[test]
fn whole_numbers_are_known_however_they_are_written() {
    let whole = |text| Version::parse(text).whole();
    assert_eq!(
        ["019", "19.0", "1.9e1", "-19"].map(whole),
        [19, 19, 19, -19].map(Some)
    );
    assert_eq!(["1.5", "1e400", "v1", "1,2"].map(whole), [None; 4]);
}

#[test]
fn the_order_is_consistent() {
    let pieces = [
        "0",
        "1",
        "9",
        "10",
        ".",
        "-",
        "e",
        "a",
        ",",
        "\\",
        "2026-01-02",
        "T03:04",
    ];
    let mut rng = fastrand::Rng::with_seed(3);
    let mut text = || String::from_iter((0..rng.usize(1..5)).map(|_| rng.choice(pieces).unwrap()));
    for _ in 0..20_000 {
        let [a, b, c] = [text(), text(), text()];
        assert_eq!(compare(&a, &a), Some(Ordering::Equal), "{a}");
        assert_eq!(
            compare(&a, &b),
            compare(&b, &a).map(Ordering::reverse),
            "{a} {b}"
        );
        if let (Some(first), Some(second)) = (compare(&a, &b), compare(&b, &c))
            && (first == second || first.is_eq())
        {
            assert_eq!(compare(&a, &c), Some(second), "{a} {b} {c}");
        }
    }
}

#[test]
fn decimals_compare_as_their_values() {
    let mut rng = fastrand::Rng::with_seed(4);
    let mut number = || {
        let (digits, fraction, exponent) = (rng.i64(-120..120), rng.u32(..3), rng.i32(-2..3));
        let (sign, size) = (if digits < 0 { "-" } else { "" }, digits.abs());
        let (unit, width) = (10i64.pow(fraction), fraction as usize);
        let text = format!("{sign}{}.{:0width$}e{exponent}", size / unit, size % unit);
        (text, digits * 10i64.pow((4 + exponent) as u32 - fraction))
    };
    for _ in 0..10_000 {
        let ((a, x), (b, y)) = (number(), number());
        assert_eq!(compare(&a, &b), Some(x.cmp(&y)), "{a} {b}");
        assert_eq!(
            Version::parse(&a).whole(),
            (x % 10_000 == 0).then_some(i128::from(x) / 10_000),
            "{a}"
        );
    }
}
