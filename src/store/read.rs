//! All that a batch of changes needs to be judged, in one round trip, or two after a hunch.

use std::iter::repeat;
use std::mem::take;

use foldhash::{HashMap, HashSet};

use super::commit::PART;
use super::layout::Column;
use super::sql::{Script, Sql};
use super::table::Cells;
use super::{Cursor, Result, Store, Stored, damage, layout};
use crate::message::{Digest, Key, Message};
use crate::rules::{Entity, Entry, EntryId, Ledger, Note, Standing, State, Time, Topic};

/// Values in one `IN`, and so in one [`Chunk`]. At the longest key it stays within any packet limit.
pub(super) const LIST: usize = 512;

/// Far more than a name has, with those that have just died.
const MAX_PEERS: usize = 4096;

#[derive(Debug, Default)]
pub struct Query {
    /// Ledger rows and held entries.
    pub entities: Vec<Key>,
    /// Standings alone.
    pub parents: Vec<Key>,
    pub receipts: Vec<(Key, Digest)>,
    pub messages: Vec<EntryId>,
    /// The first and last of runs of ids.
    pub spans: Vec<(EntryId, EntryId)>,
    pub pages: Vec<Page>,
    /// The notes of the name's relays.
    pub peers: bool,
}

/// Stored entries that may have become ready.
#[derive(Debug)]
pub struct Page {
    pub rows: Rows,
    pub limit: usize,
}

#[derive(Debug)]
pub enum Rows {
    Due {
        state: State,
        until: Time,
        after: Option<Cursor>,
    },
    /// `after` is for going on through the orphans of one parent.
    Orphans {
        parents: Vec<Key>,
        after: Option<Cursor>,
    },
}

impl Rows {
    pub fn state(&self) -> State {
        match self {
            Self::Due { state, .. } => *state,
            Self::Orphans { .. } => State::Orphan,
        }
    }
}

/// What there is of a [`Query`]. What it lacks does not exist.
#[derive(Debug, Default)]
pub struct Found {
    ledgers: HashMap<Key, Ledger>,
    held: HashMap<Key, Vec<Entry>>,
    standings: HashMap<Key, Standing>,
    epochs: HashMap<Column, u32>,
    /// For each of the query's, its epoch.
    pub receipts: Vec<Option<u32>>,
    pub messages: HashMap<EntryId, Message>,
    /// The spans, by their first id, that still have a held entry.
    pub occupied: HashSet<EntryId>,
    /// For each of the query's.
    pub pages: Vec<Vec<Stored>>,
    pub peers: Vec<Note>,
    /// The first parts of long messages.
    unfinished: Vec<(EntryId, Vec<u8>)>,
    /// The entities that have a damaged row, and when that was noted.
    damaged: HashMap<Key, Option<Time>>,
    /// Parents whose `standing` column is malformed. Their records have a copy.
    unsure: Vec<Key>,
}

impl Found {
    #[cfg(test)]
    pub(crate) fn of(
        entities: impl Iterator<Item = (Key, Ledger, Vec<Entry>)>,
        parents: impl Iterator<Item = (Key, Standing)>,
    ) -> Self {
        let mut found = Self {
            standings: parents.collect(),
            ..Self::default()
        };
        for (key, ledger, held) in entities {
            found.ledgers.insert(key.clone(), ledger);
            found.held.insert(key, held);
        }
        found
    }

    pub fn take_entity(&mut self, key: &Key) -> Entity {
        let ledger = self.ledgers.remove(key).unwrap_or_default();
        let held = self.held.remove(key).unwrap_or_default();
        let mut entity = Entity::new(key.clone(), ledger, held);
        if let Some(&Some(at)) = self.damaged.get(key) {
            entity.damage_was_noted(at);
        }
        entity
    }

    pub fn standing(&self, parent: &Key) -> Standing {
        self.standings.get(parent).copied().unwrap_or_default()
    }

    /// The first column says which statement a row is from.
    fn add(&mut self, row: &dyn Cells) -> Result<()> {
        let first = row.bytes(1)?;
        match row.int(0)? {
            0 => {
                let (key, ledger) = (layout::entity_from(&first)?, damage::ledger(row, 2)?);
                if ledger.damaged.is_some() {
                    self.damaged.insert(key.clone(), None);
                }
                self.ledgers.insert(key, ledger);
            }
            1 => {
                let (key, entry) = (layout::place_from(&first)?, damage::entry(row, 2)?);
                if entry.is_damaged() {
                    self.damaged.insert(key.clone(), None);
                }
                self.held.entry(key).or_default().push(entry);
            }
            2 => match (layout::entity_from(&first)?, damage::standing(row, 2)) {
                (key, Some(standing)) => _ = self.standings.insert(key, standing),
                (key, None) => self.unsure.push(key),
            },
            3 => {
                _ = self
                    .epochs
                    .insert(Column::from_slice(&first), row.int(2)? as u32)
            }
            4 => match (layout::id_from(&first)?, row.bytes(2)?) {
                (id, body) if body.len() < PART => {
                    _ = self.messages.insert(id, damage::message(&body))
                }
                (id, start) => self.unfinished.push((id, start.into_owned())),
            },
            _ => _ = self.occupied.insert(layout::id_from(&first)?),
        }
        Ok(())
    }
}

/// As much of a [`Query`] as is asked at once.
#[derive(Default, PartialEq)]
struct Chunk<'a> {
    entities: &'a [Key],
    parents: &'a [Key],
    receipts: &'a [(Key, Digest)],
    messages: &'a [EntryId],
    spans: &'a [(EntryId, EntryId)],
}

impl Query {
    fn chunks(&self) -> impl Iterator<Item = Chunk<'_>> {
        fn part<T>(all: &[T], number: usize) -> &[T] {
            all.chunks(LIST).nth(number).unwrap_or_default()
        }
        let chunk = |number| Chunk {
            entities: part(&self.entities, number),
            parents: part(&self.parents, number),
            receipts: part(&self.receipts, number),
            messages: part(&self.messages, number),
            spans: part(&self.spans, number),
        };
        (0..).map(chunk).take_while(|chunk| !chunk.is_empty())
    }
}

impl Chunk<'_> {
    fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Store {
    pub async fn read(&mut self, query: &Query) -> Result<Found> {
        let mut found = Found::default();
        found.standings.reserve(query.parents.len());
        for mut chunk in query.chunks() {
            let confirmed = self.confirm(chunk.entities, chunk.parents).await?;
            if confirmed.new {
                chunk.entities = &[];
            }
            if confirmed.live {
                let parents = take(&mut chunk.parents).iter().cloned();
                found.standings.extend(parents.zip(repeat(Standing::Live)));
            }
            if !chunk.is_empty() {
                let sql = self.select(&chunk);
                self.connection.run(sql, &mut |row| found.add(row)).await?;
            }
        }
        let receipt = |(key, identity): &(Key, Digest)| self.scope.receipt(key, identity);
        found.receipts = query
            .receipts
            .iter()
            .map(|wanted| {
                Some(&found.epochs)
                    .filter(|it| !it.is_empty())?
                    .get(&receipt(wanted))
                    .copied()
            })
            .collect();
        for (id, mut body) in take(&mut found.unfinished) {
            if self.read_parts(id, &mut body).await? {
                found.messages.insert(id, damage::message(&body));
            }
        }
        for (key, noted) in &mut found.damaged {
            *noted = self.damage_noted(key).await?;
        }
        for key in take(&mut found.unsure) {
            let standing = self.recorded_standing(&key).await?;
            found.standings.insert(key, standing);
        }
        for Page { rows, limit } in &query.pages {
            found.pages.push(match rows {
                Rows::Due {
                    state,
                    until,
                    after,
                } => {
                    self.page_until(*state, *until, after.as_ref(), *limit)
                        .await?
                }
                Rows::Orphans { parents, after } => {
                    self.orphans_of(parents, after.as_ref(), *limit).await?
                }
            });
        }
        if query.peers {
            found.peers = self.notes(Topic::Relay, MAX_PEERS).await?;
        }
        Ok(found)
    }

    /// The ledger goes first: entries that are newer than their revision only cost a lost race.
    fn select(&self, chunk: &Chunk) -> Script {
        let (scope, mut sql) = (self.scope, Sql::queries(self.dialect()));
        let entities = chunk.entities.iter().filter(|key| !key.is_event());
        sql.push("SELECT 0, entity, record, revision, standing FROM kinrelay_ledger WHERE entity");
        sql.is_each(entities.map(|key| scope.entity(key)));
        sql.push("SELECT 1, place, entry, turn, awaits")
            .messages_by("place")
            .push("place");
        sql.is_each(chunk.entities.iter().map(|key| scope.place(key, true)));
        sql.push("SELECT 2, entity, standing FROM kinrelay_ledger WHERE entity");
        sql.is_each(chunk.parents.iter().map(|key| scope.entity(key)));
        sql.push("SELECT 3, receipt, epoch FROM kinrelay_receipts WHERE receipt");
        sql.is_each(
            chunk
                .receipts
                .iter()
                .map(|(key, identity)| scope.receipt(key, identity)),
        );
        sql.push("SELECT 4, id, message FROM kinrelay_messages WHERE id");
        sql.is_each(chunk.messages.iter().map(|&id| layout::id(id)));
        for &(first, last) in chunk.spans {
            sql.push("SELECT 5, ")
                .bytes(&layout::id(first))
                .push(" FROM (SELECT place FROM kinrelay_messages");
            sql.push(" WHERE id BETWEEN ")
                .bytes(&layout::id(first))
                .push(" AND ")
                .bytes(&layout::id(last));
            // The LIMIT keeps the planner from searching by place instead.
            sql.push(" LIMIT ")
                .int(i64::from(i32::MAX))
                .push(") AS span WHERE ");
            sql.between("place", &scope.held_places()).limit(1);
        }
        sql.take()
    }

    /// Appends the rest of a long message. `false` if the message has gone meanwhile.
    async fn read_parts(&mut self, id: EntryId, body: &mut Vec<u8>) -> Result<bool> {
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT message FROM kinrelay_parts WHERE id = ")
            .bytes(&layout::id(id))
            .push(" ORDER BY part");
        let mut any = false;
        self.connection
            .run(sql.take(), &mut |row| {
                row.bytes(0)
                    .map(|part| _ = (any = true, body.extend_from_slice(&part)))
            })
            .await?;
        // Parts go with their row, so a row that is still there is damaged.
        let mut sql = Sql::queries(self.dialect());
        sql.push("SELECT 1 FROM kinrelay_messages WHERE id = ")
            .bytes(&layout::id(id));
        Ok(any || self.connection.number(sql.take()).await? == 1)
    }

    /// Each entity as it is now, for an operator's command to look at or change.
    pub async fn entities(&mut self, keys: Vec<Key>) -> Result<Vec<Entity>> {
        let query = Query {
            entities: keys,
            ..Query::default()
        };
        let mut found = self.read(&query).await?;
        Ok(query
            .entities
            .iter()
            .map(|key| found.take_entity(key))
            .collect())
    }
}
