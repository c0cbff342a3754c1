//! `--exists-sql` against the key columns that services have.

use kinrelay::message::Key;

use super::adapters;
use crate::support::*;

on_every_engine!(
    ids_are_found_whatever_the_type_of_the_key,
    a_query_cannot_write
);

const UUID: &str = "7c1e4a52-93bd-4f06-8a11-000000000001";

async fn exists(database: &Database, query: &str, ids: &[&str]) -> Result<Vec<bool>, String> {
    let query = format!("--exists-sql=product={query}");
    let (_, lookups) = adapters(&["--to=http://unused", &query, "--exists-db", database.url()]);
    let mut found = Vec::new();
    for id in ids {
        found.push(lookups.exists(&Key::new("product", id)).await?);
    }
    Ok(found)
}

async fn ids_are_found_whatever_the_type_of_the_key(engine: Engine) {
    let database = Database::create(engine).await;
    let (uuid, loose) = match engine {
        Engine::Sqlite => ("text", ""),
        Engine::Postgres => ("uuid", "numeric"),
        Engine::MySql => ("char(36)", "decimal(20)"),
    };
    let sql = format!(
        "CREATE TABLE p (big bigint PRIMARY KEY, small int, loose {loose}, uid {uuid}, \
           code varchar(9), fixed char(3));
         INSERT INTO p VALUES (12, 12, 12, '{UUID}', '007', 'abc'), (0, 0, 0, NULL, 'a,b', NULL),
           (9007199254740992, 1, 1, NULL, 'it''s', NULL)"
    );
    database.execute(&sql).await;

    let not_numbers = [
        "13",
        "12abc",
        "abc",
        "12.4",
        "99999999999999999999",
        "1 OR 1=1",
        "\0",
    ];
    let cases: [(&str, &[&str], &[&str]); 12] = [
        ("1 FROM p WHERE big = ?", &["12", "0"], &not_numbers),
        (
            "1 FROM p WHERE big = ?",
            &["9007199254740992"],
            &["9007199254740993"],
        ),
        ("* FROM p WHERE small = $1", &["12", "0"], &not_numbers),
        ("1 FROM p WHERE loose = ?", &["12"], &not_numbers),
        (
            "uid FROM p WHERE uid = {id}",
            &[UUID],
            &["12", &UUID.replace('1', "2")],
        ),
        (
            "1 FROM p WHERE code = ?;",
            &["007", "a,b", "it's"],
            &["7", "0", "' OR ''='"],
        ),
        ("1 FROM p WHERE fixed = ?", &["abc"], &["abcd", "a"]),
        (
            "1 FROM p WHERE big = ? AND code = ?",
            &["12,007", r"0,a\,b"],
            &["12,7", "x,007"],
        ),
        (
            "1 FROM p WHERE code = $2 AND big = $1",
            &["12,007"],
            &["0,007"],
        ),
        ("small FROM p WHERE small = ?", &["12", "0"], &["13"]),
        (
            "count(*) FROM p WHERE big = ? AND small > 0",
            &["12"],
            &["13", "0", "12abc"],
        ),
        (
            "EXISTS (SELECT 1 FROM p WHERE big = ?)",
            &["12", "0"],
            &["13"],
        ),
    ];
    for (query, there, absent) in cases {
        let query = format!("SELECT {query}");
        let found = exists(&database, &query, &[there, absent].concat()).await;
        let expected = [vec![true; there.len()], vec![false; absent.len()]].concat();
        assert_eq!(found, Ok(expected), "{query}: {there:?} {absent:?}");
    }
    let error = exists(&database, "SELECT 1 FROM nowhere WHERE id = ?", &["1"]).await;
    assert!(error.unwrap_err().contains("nowhere"));
}

async fn a_query_cannot_write(engine: Engine) {
    let database = Database::create(engine).await;
    (database.execute("CREATE TABLE p (id int); INSERT INTO p VALUES (1)")).await;
    let query = match engine {
        Engine::Sqlite => "WITH x AS (SELECT 1) DELETE FROM p WHERE id = ?",
        Engine::Postgres => "WITH x AS (DELETE FROM p WHERE id = ? RETURNING 1) SELECT * FROM x",
        Engine::MySql => "SELECT 1 FROM p WHERE id = ? FOR UPDATE",
    };
    let error = exists(&database, query, &["1"]).await.unwrap_err();
    assert!(error.to_lowercase().contains("read"), "{error}");
    assert_eq!(database.count("p").await, 1);
}
