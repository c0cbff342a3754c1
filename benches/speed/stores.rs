//! Stores for the trials, filled through the library with the rows that a relay would have written.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, ensure};
use kinrelay::cli::flags::reading::ReadingFlags;
use kinrelay::cli::flags::store::StoreFlags;
use kinrelay::message::{Envelope, Key, Properties, Reader};
use kinrelay::rules::{
    Answer, Context, Cost, Entity, Entry, EntryId, Ids, Ledger, NEVER, Next, Policy, Reply,
    Settlement, Surroundings, Write,
};

use crate::streams::{Stream, Work, sku_row};
use crate::support::{Database, Engine, Message, parse_flags, unique};

/// The ids of a full store's orphans, and of the products that they wait for, four to each.
pub const FIRST_ORPHAN: u64 = 8_000_000_000;
pub const FIRST_MISSING: u64 = 9_000_000_000;
const COMMIT: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Contents {
    Empty,
    /// The catalogue of this length that [`Work::Duplicates`] repeats.
    Catalogue(u64),
    /// This many entities, and orphans besides.
    Full(u64),
}

pub fn orphans_of(ledger: u64) -> u64 {
    ledger / 5
}

/// Keeps those that have contents, so that each is filled once.
#[derive(Default)]
pub struct Stores(HashMap<(Engine, Contents), Rc<Store>>);

impl Stores {
    pub async fn with(&mut self, engine: Engine, contents: Contents) -> Result<Rc<Store>> {
        if let Some(store) = self.0.get(&(engine, contents)) {
            return Ok(store.clone());
        }
        let store = Rc::new(Store {
            database: Database::create(engine).await,
            name: unique("bench"),
        });
        match contents {
            Contents::Empty => return Ok(store),
            Contents::Catalogue(size) => {
                let catalogue = Stream::of(Work::Ordered, size, 0).messages;
                store.fill(catalogue, Some(Answer::Accepted)).await?;
            }
            Contents::Full(size) => store.fill_up(size).await?,
        }
        self.0.insert((engine, contents), store.clone());
        Ok(store)
    }
}

pub struct Store {
    pub database: Database,
    name: String,
}

impl Store {
    pub fn flags(&self) -> String {
        format!("--store {} --name {}", self.database.url(), self.name)
    }

    pub async fn add_dead(&self, ids: Range<u64>) -> Result<()> {
        let refusal = Answer::Rejected(Reply {
            status: Some(422),
            text: "no such colour".to_owned(),
        });
        self.fill(ids.map(|id| sku(id, 0)), Some(refusal)).await
    }

    async fn fill_up(&self, size: u64) -> Result<()> {
        eprint!("(filling the store) ");
        // Each row is that of one real SKU under another key, which spares reading millions.
        let model = Author::new().write(sku(0, 0), Some(Answer::Accepted));
        let live = (0..size).map(|id| Write {
            key: Key::new("sku", &id.to_string()),
            ..model.clone()
        });
        self.commit(live).await?;
        let orphans = (0..orphans_of(size)).map(|n| sku(FIRST_ORPHAN + n, FIRST_MISSING + n / 4));
        self.fill(orphans, None).await
    }

    /// With no answer, the messages are orphans.
    async fn fill(
        &self,
        messages: impl IntoIterator<Item = Message>,
        answer: Option<Answer>,
    ) -> Result<()> {
        let mut author = Author::new();
        let write = |message| author.write(message, answer.clone());
        self.commit(messages.into_iter().map(write)).await
    }

    async fn commit(&self, mut writes: impl Iterator<Item = Write>) -> Result<()> {
        let settings = parse_flags(&self.flags(), StoreFlags::check);
        let mut store = kinrelay::store::Store::open(settings).await?;
        loop {
            let writes = Vec::from_iter(writes.by_ref().take(COMMIT));
            if writes.is_empty() {
                store.close().await;
                return Ok(());
            }
            let held = store.commit(&writes, NEVER).await?;
            ensure!(!held.contains(&false), "an entity was in the store already");
        }
    }
}

fn sku(id: u64, product: u64) -> Message {
    Message::new("sku.created", sku_row(0, id, product)).content_type("application/json")
}

/// Takes the first change of an entity through the rules.
struct Author {
    reader: Reader,
    ids: Ids,
}

impl Author {
    fn new() -> Self {
        Self {
            reader: parse_flags(&Stream::default().flags, ReadingFlags::check),
            ids: Ids::new(fastrand::u64(..)),
        }
    }

    fn write(&mut self, message: Message, answer: Option<Answer>) -> Write {
        let envelope = Envelope {
            routing_key: message.key.into(),
            body: message.body.into(),
            properties: Properties {
                content_type: Some("application/json".into()),
                delivery_mode: Some(2),
                ..Properties::default()
            },
            ..Envelope::default()
        };
        let now = jiff::Timestamp::now().as_microsecond();
        let (key, entry) = Entry::of(self.reader.read(envelope).remove(0), self.ids.next(now));
        let cx = &mut Context {
            suspicion: Default::default(),
            now,
            policy: &Policy {
                retry_delay: Duration::ZERO,
                max_attempts: 1,
                orphan_timeout: None,
                journal: false,
                remember: Duration::ZERO,
            },
            ids: &mut self.ids,
            reader: &self.reader,
        };
        let mut entity = Entity::new(key, Ledger::default(), Vec::new());
        entity.admit(Box::new(entry), None, cx);
        let next = entity.next(&mut ParentsPresent(answer.is_some()), cx);
        if let (Next::Send(op), Some(answer)) = (next, answer) {
            let settlement = Settlement::Answered {
                unended: None,
                answer,
                cost: Cost::Attempt,
                jitter: 0,
                well_at: 0,
            };
            entity.answered(op, &settlement, cx);
        }
        entity.save()
    }
}

struct ParentsPresent(bool);

impl Surroundings for ParentsPresent {
    fn is_present(&mut self, _: &Key, _: &Entry) -> Option<bool> {
        Some(self.0)
    }

    fn stand_in(&mut self, _: &Key, _: &Entry) -> Option<Next> {
        None
    }

    fn any_held(&mut self, _: &[(EntryId, EntryId)]) -> Option<bool> {
        Some(false)
    }
}
