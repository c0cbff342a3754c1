//! What a database's own log has of statements that fail.

use kinrelay::message::Value;
use kinrelay::rules::Reply;

use super::*;
use crate::support::{Server, ServerKind, on_every_engine};

on_every_engine!(servers: no_body_header_or_answer_reaches_the_log);

const SECRET: &str = "hunter2";

/// A dead letter with the secret in its header, in its answer and in each part of its body.
fn secret(id: Time, revision: i64, length: usize) -> (Write, Write) {
    let key = sku(1);
    let hold = Hold::new(State::Dead, Reason::Rejected, 1);
    let Some(Row::Insert(_, mut entry)) = holding(&key, id, hold, vec![]).rows.pop() else {
        unreachable!()
    };
    entry.message = Some(Message::whole(Envelope {
        headers: vec![("authorization".into(), Value::Text(SECRET.into()))],
        body: SECRET.repeat(length).into(),
        ..Envelope::default()
    }));
    let reply = Reply {
        status: Some(422),
        text: SECRET.to_owned(),
    };
    entry.tries.failure = Some((Reason::Rejected, reply));
    let write = |row| Write {
        rows: vec![row],
        ..revising(&key, revision, Standing::Live)
    };
    let insert = write(Row::Insert(key.clone(), entry.clone()));
    (insert, write(Row::Update(entry)))
}

async fn no_body_header_or_answer_reaches_the_log(engine: Engine) {
    let postgres = engine == Engine::Postgres;
    let kind = if postgres {
        ServerKind::Postgres
    } else {
        ServerKind::MySql
    };
    let server = Server::start(kind).await;
    let database = Database::create_on(engine, server.url()).await;
    let mut store = open(&database, "shop").await;
    for revision in [1, 2] {
        let (insert, update) = secret(revision, revision, 1);
        for (write, held) in [(insert.clone(), true), (insert, false), (update, false)] {
            assert_eq!(store.commit(&[write], LATER).await.unwrap(), [held]);
        }
    }

    let faults: &[&str] = match postgres {
        true => &[
            "RAISE disk_full",
            "RAISE deadlock_detected",
            "PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(20)",
            "PERFORM pg_terminate_backend(pg_backend_pid()), pg_sleep(20)",
        ],
        false => &[
            "SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1114",
            "SIGNAL SQLSTATE '40001' SET MYSQL_ERRNO = 1213",
            "KILL CONNECTION_ID()",
        ],
    };
    let statements = [
        ("INSERT ON kinrelay_messages", secret(3, 3, 1).0),
        ("UPDATE ON kinrelay_messages", secret(1, 3, 1).1),
        ("INSERT ON kinrelay_parts", secret(3, 3, 160_000).0),
    ];
    for fault in faults {
        for (event, write) in &statements {
            let trigger = format!("CREATE TRIGGER fail BEFORE {event} FOR EACH ROW");
            let (create, drop) = match postgres {
                true => (
                    format!(
                        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN {fault}; END $$;
                         {trigger} EXECUTE FUNCTION fail()"
                    ),
                    "DROP FUNCTION fail CASCADE",
                ),
                false => (format!("{trigger} {fault}"), "DROP TRIGGER fail"),
            };
            database.execute(&create).await;
            let outcome = store.commit(std::slice::from_ref(write), LATER).await;
            assert!(outcome.is_err(), "{fault} at {event}");
            database.execute(drop).await;
        }
    }

    server.stop().await;
    let log = std::fs::read(server.folder().join("server.log")).unwrap();
    let log = String::from_utf8_lossy(&log).to_lowercase();
    assert!(log.contains("ready "), "this is not the server's log");
    for statement in [
        "into kinrelay_ledger",
        "into kinrelay_messages",
        "update kinrelay_messages",
        "into kinrelay_parts",
    ] {
        assert_eq!(log.contains(statement), postgres, "{statement}");
    }
    assert!(!log.contains(SECRET) && !log.contains(&const_hex::encode(SECRET)));
}
