//! Selectors, conditions and patterns.

use super::*;

fn sample() -> Message {
    let body = r#" {"id":9007199254740993,"s":"a\u00e9\"","null":null,"a/b":{"~":1},"list":[1,"x",null],
        "twice":1,"twice":2,"e\u0073caped":3,"inner":"{\"n\":[4]}","note":"[sale] now","a,b":5,"no":false} "#;
    let mut envelope = message("shop.sku.created", body)
        .with_id("m1")
        .with_header(r"App\Stamp", "s");
    envelope.properties.timestamp = Some(17);
    envelope.headers.extend([
        (bytes("n"), Value::I64(-7)),
        (bytes("void"), Value::Void),
        (
            bytes("price"),
            Value::Decimal {
                scale: 3,
                value: 50,
            },
        ),
        (bytes("uuid"), Value::Binary(bytes([0xff, 0x01]))),
        (
            bytes("tags"),
            Value::Array(vec![Value::Text(bytes("a")), Value::U8(2)]),
        ),
        (
            bytes("table"),
            Value::Table(vec![(bytes("k"), Value::Bool(true))]),
        ),
    ]);
    stored(&Message::whole(envelope))
}

#[test]
fn selectors_find_exact_text() {
    let message = sample();
    for (selector, expected) in [
        ("/id", "9007199254740993"),
        ("root:/s", "aé\""),
        ("/a~1b/~0", "1"),
        ("/list/1", "x"),
        ("/list", r#"[1,"x",null]"#),
        ("/twice", "2"),
        ("/escaped", "3"),
        ("/inner/n/0", "4"),
        ("/note", "[sale] now"),
        (r"/a\,b", "5"),
        ("/null | /absent | /no", "false"),
        ("/absent|/twice, key:1", "2,sku"),
        ("(/absent,/id)|(/twice,/escaped)", "2,3"),
        ("key:-1", "created"),
        ("key#-3", "shop"),
        ("queue", "shop"),
        ("prop:messageId", "m1"),
        ("prop:timestamp", "17"),
        (r"header:app\stamp", "s"),
        ("header:n", "-7"),
        ("header:price", "0.050"),
        ("header:uuid", "ff01"),
        ("header:tags", "a,2"),
        ("header:table", r#"{"k":true}"#),
    ] {
        assert_eq!(
            select(&message, selector).as_deref(),
            Some(expected),
            "{selector}"
        );
    }
    for selector in [
        "/null",
        "/list/3",
        "/id/x",
        "/s/x",
        "key:3",
        "key:-4",
        "header:void",
        "/id,/null",
        "master",
    ] {
        assert_eq!(select(&message, selector), None, "{selector}");
    }
}

#[test]
fn malformed_selectors_are_refused() {
    let deep = format!("{}/a{}", "(".repeat(10_000), ")".repeat(10_000));
    for text in [
        "",
        "id",
        "/a|",
        ",/a",
        "(/a",
        "/a#x",
        "key:",
        "header:",
        "prop:colour",
        "root:a",
        "/a~",
        "/a/",
        "/a=1",
        "status",
        &deep,
    ] {
        assert!(Selector::parse(text).is_err(), "{text}");
    }
}

#[test]
fn conditions_compare_text() {
    let message = sample();
    let holds = |text| {
        message
            .view()
            .holds(&Condition::parse(text).unwrap())
            .unwrap()
    };
    for text in [
        "/no",
        "!/null",
        "/twice==1,2",
        "/twice == '2'",
        "/absent!=1",
        "/null==null",
        "key==shop.*.c*d",
        "/list==x",
        "header:tags==2",
        r#"/twice,/escaped=="2,3""#,
    ] {
        assert!(holds(text), "{text}");
    }
    for text in [
        "/null",
        "!/no",
        "/twice!=1,2",
        "/absent==*",
        "/id==9007199254740992",
        "key==shop.*.shop",
        "/list!=x",
    ] {
        assert!(!holds(text), "{text}");
    }
    for text in [
        "/a=1",
        "/a>1",
        "/a>=1",
        "/a===1",
        "!/a==1",
        "==1",
        "/a=='1",
        "/a==1 && /b==2",
    ] {
        assert!(Condition::parse(text).is_err(), "{text}");
    }
}

#[test]
fn conditions_test_answers() {
    let holds = |texts: &[&str], status, body: &str| {
        let conditions: Vec<_> = texts
            .iter()
            .map(|it| Condition::parse_for_answer(it).unwrap())
            .collect();
        Condition::any_holds_for_answer(&conditions, status, None, &bytes(body))
    };
    assert_eq!(holds(&["/code==0"], 200, r#"{"code":0}"#), Ok(true));
    assert_eq!(holds(&["/code==0"], 204, ""), Ok(false));
    assert_eq!(holds(&["/code==0", "status==2*"], 201, "<html>"), Ok(true));
    assert!(holds(&["!/error"], 200, "<html>").is_err());
    assert!(Condition::parse_for_answer("key==a").is_err());
}

#[test]
fn patterns_agree_with_a_plain_matcher() {
    fn plain(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|n| plain(rest, &text[n..])),
            [first, rest @ ..] => text.first() == Some(first) && plain(rest, &text[1..]),
        }
    }
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..5_000 {
        let [pattern, text] = ["ab*", "ab"].map(|letters| word(&mut rng, letters));
        let found = Pattern::list(&pattern).unwrap()[0].matches(&text);
        assert_eq!(
            found,
            plain(pattern.as_bytes(), text.as_bytes()),
            "{pattern} {text}"
        );
    }
}

#[test]
fn tuples_come_apart_as_they_were_joined() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..5_000 {
        let parts: Vec<_> = (0..rng.usize(1..4))
            .map(|_| word(&mut rng, r"1,\"))
            .collect();
        assert_eq!(tuple::split(&tuple::join(&parts)), parts);
    }
}

fn word(rng: &mut fastrand::Rng, letters: &str) -> String {
    (0..rng.usize(..7))
        .map(|_| char::from(rng.choice(letters.bytes()).unwrap()))
        .collect()
}

#[test]
fn templates_are_text_names_and_selectors() {
    let parse = |text| Template::parse(text, |name| Ok((name == "id").then_some(())));
    let pieces = [
        Piece::Text("a{".into()),
        Piece::Named(()),
        Piece::Text("}/".into()),
        Piece::Selected(Selector::parse("/x|key").unwrap()),
    ];
    assert_eq!(parse("a{{{id}}}/{/x|key}").unwrap().pieces(), pieces);
    for text in [
        "secret{",
        "secret}",
        "secret{}",
        "secret{a{id}",
        "secret{colour}",
    ] {
        assert!(!parse(text).unwrap_err().contains("secret"), "{text}");
    }
}
