//! One conformance suite for every database.

mod commits;
mod reads;
mod server_logs;
mod tls;
mod upgrade;
mod upkeep;

use std::time::Duration;

use kinrelay::message::{Change, Digest, Envelope, Facts, Key, Message, Op, Origin};
use kinrelay::rules::{
    Entry, Hold, Ids, Ledger, Reason, Receipt, Row, Standing, State, Time, Write,
};
use kinrelay::store::{Claim, LeaseKind, Query, Settings, Store, Stored};

use crate::support::{Database, Engine, eventually};

const ENGINES: [Engine; 3] = [Engine::Sqlite, Engine::Postgres, Engine::MySql];
const LATER: Time = 1 << 60;

async fn open(database: &Database, name: &str) -> Store {
    let settings = Settings {
        location: database.url().parse().unwrap(),
        name: name.to_owned(),
    };
    Store::open(settings).await.unwrap()
}

async fn on_each_engine(test: impl AsyncFn(&Database, &mut Store)) {
    for engine in ENGINES {
        println!("on {engine:?}");
        let database = Database::create(engine).await;
        test(&database, &mut open(&database, "shop").await).await;
    }
}

fn receipt(identity: [u8; 16]) -> Receipt {
    Receipt {
        identity: Digest(identity),
        epoch: 3,
    }
}

fn sku(id: impl ToString) -> Key {
    Key::new("sku", &id.to_string())
}

/// Stores an entry under `hold`, with `id` as its time of arrival.
fn holding(key: &Key, id: Time, hold: Hold, body: Vec<u8>) -> Write {
    let content = Digest::of(&[&body]);
    let facts = Facts::plain(Op::Create, content, Origin::Message);
    let message = Message::whole(Envelope {
        body: body.into(),
        ..Envelope::default()
    });
    let (_, mut entry) = Entry::of(
        Change {
            key: key.clone(),
            facts,
            message,
        },
        Ids::new(7).next(id),
    );
    entry.hold = hold;
    Write {
        rows: vec![Row::Insert(key.clone(), Box::new(entry))],
        ..Write::deferring(key, [], 0)
    }
}

fn revising(key: &Key, revision: i64, standing: Standing) -> Write {
    Write {
        ledger: Some(Ledger {
            revision,
            standing,
            ..Ledger::default()
        }),
        ..Write::deferring(key, [], 0)
    }
}

fn orphan(of: &Key, since: Time) -> Hold {
    Hold {
        awaits: Some(of.clone()),
        ..Hold::new(State::Orphan, Reason::MissingParent, since)
    }
}

fn arrivals(page: &[Stored]) -> Vec<Time> {
    page.iter().map(|stored| stored.entry.id.arrived).collect()
}

async fn standings(store: &mut Store, keys: &[Key]) -> Vec<Standing> {
    let found = store
        .read(&Query {
            parents: keys.to_vec(),
            ..Query::default()
        })
        .await
        .unwrap();
    keys.iter().map(|key| found.standing(key)).collect()
}
