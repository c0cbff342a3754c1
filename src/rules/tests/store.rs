//! A store in memory. It keeps only what survives encoding, so a rule that leaned on anything unsaved would fail here.

use std::collections::BTreeMap;

use crate::message::{Digest, Key, Message};
use crate::rules::*;
use crate::store::{Found, Page, Query, Record, Rows, Stored};

#[derive(Default)]
pub struct Tables {
    ledgers: BTreeMap<Key, Ledger>,
    rows: BTreeMap<EntryId, (Key, Entry, Message)>,
    receipts: BTreeMap<(Key, Digest), (u32, usize)>,
    /// How many receipts have been written, which dates each.
    written: usize,
    pub commits: usize,
    /// The note of the one relay that others are to know of, and whether that is now writing.
    pub peer: Option<Note>,
    pub takes_peer: bool,
    /// Decides when the relay dies while it waits for a read.
    pub crashes: Option<fastrand::Rng>,
}

impl Tables {
    fn ledger(&self, key: &Key) -> Ledger {
        self.ledgers.get(key).cloned().unwrap_or_default()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Key, &Entry)> {
        self.rows.values().map(|(key, entry, _)| (key, entry))
    }

    pub fn entity(&self, key: &Key) -> Entity {
        Entity::new(key.clone(), self.ledger(key), self.held(key))
    }

    fn held(&self, key: &Key) -> Vec<Entry> {
        let own = self
            .entries()
            .filter(|(of, entry)| *of == key && entry.hold.state.is_held());
        own.map(|(_, entry)| entry.clone()).collect()
    }

    pub fn ids(&self) -> Vec<EntryId> {
        self.rows.keys().copied().collect()
    }

    pub fn message(&self, id: EntryId) -> Message {
        self.rows[&id].2.clone()
    }

    pub fn has(&self, key: &Key) -> bool {
        self.ledgers
            .get(key)
            .is_some_and(|it| it.standing.is_present())
    }

    pub fn crashes(&mut self) -> bool {
        self.crashes.as_mut().is_some_and(|luck| luck.u8(..4) == 0)
    }

    pub fn read(&self, query: &Query) -> Found {
        let entities = query
            .entities
            .iter()
            .map(|key| (key.clone(), self.ledger(key), self.held(key)));
        let parents = query
            .parents
            .iter()
            .map(|key| (key.clone(), self.ledger(key).standing));
        let mut found = Found::of(entities, parents);
        let epoch = |receipt| self.receipts.get(receipt).map(|(epoch, _)| *epoch);
        found.receipts = query.receipts.iter().map(epoch).collect();
        let message = |id: &EntryId| Some((*id, self.rows.get(id)?.2.clone()));
        found.messages = query.messages.iter().filter_map(message).collect();
        for &(first, last) in &query.spans {
            let within = |id: EntryId| id.writer == first.writer && (first..=last).contains(&id);
            if self
                .entries()
                .any(|(_, it)| it.hold.state.is_held() && within(it.id))
            {
                found.occupied.insert(first);
            }
        }
        found.pages = query.pages.iter().map(|page| self.page(page)).collect();
        found.peers = Vec::from_iter(self.peer.clone());
        found
    }

    fn page(&self, Page { rows, limit }: &Page) -> Vec<Stored> {
        let (Rows::Due { after, .. } | Rows::Orphans { after, .. }) = rows;
        let wanted = self.entries().filter(|(_, Entry { hold, .. })| match rows {
            Rows::Due { state, until, .. } => hold.state == *state && hold.at <= *until,
            Rows::Orphans { parents, .. } => {
                hold.awaits.as_ref().is_some_and(|it| parents.contains(it))
            }
        });
        let wanted = wanted.map(|(key, entry)| Stored {
            key: key.clone(),
            entry: entry.clone(),
        });
        let mut page = Vec::from_iter(wanted.filter(|it| Some(it.cursor()) > *after));
        let by_parent = matches!(rows, Rows::Orphans { .. });
        page.sort_by_key(|it| {
            (
                it.entry.hold.awaits.clone().filter(|_| by_parent),
                it.cursor(),
            )
        });
        page.truncate(*limit);
        page
    }

    /// Lets all receipts expire but the `newest`.
    pub fn expire_receipts(&mut self, newest: usize) {
        self.receipts
            .retain(|_, (_, age)| *age + newest > self.written);
    }

    /// Says whether the write held.
    pub fn commit(&mut self, write: Write) -> bool {
        if write.key.is_anonymous() {
            self.peer = write
                .notes
                .last()
                .filter(|_| self.takes_peer)
                .cloned()
                .or(self.peer.take());
            return true;
        }
        if (write.ledger.as_ref())
            .is_some_and(|it| it.revision != self.ledger(&write.key).revision + 1)
        {
            return false;
        }
        self.commits += usize::from(!write.is_empty());
        let Write {
            key,
            ledger,
            rows,
            receipts,
            forget,
            ..
        } = write;
        if let Some(ledger) = ledger {
            self.ledgers.insert(key.clone(), as_stored(&ledger));
        }
        for row in rows {
            match row {
                Row::Insert(key, entry) => {
                    let row = (key, as_stored(&*entry), entry.message.unwrap());
                    assert!(self.rows.insert(entry.id, row).is_none());
                }
                Row::Update(entry) => self.rows.get_mut(&entry.id).unwrap().1 = as_stored(&*entry),
                Row::Delete(entry) => assert!(self.rows.remove(&entry.id).is_some()),
            }
        }
        self.receipts.retain(|(of, _), _| !forget || *of != key);
        for Receipt { identity, epoch } in receipts {
            self.written += 1;
            self.receipts
                .insert((key.clone(), identity), (epoch, self.written));
        }

        // A relay that dies here must leave something that calls the next one to the line.
        if let Some(front) = self.entity(&key).front() {
            let called = match front.hold.state {
                State::Retry => front.hold.at != NEVER,
                _ => front.hold.awaits.is_some() || front.hold.reason == Reason::Gap,
            };
            assert!(called, "stranded: {front:?}");
        }
        true
    }
}

fn as_stored<T: Record>(record: &T) -> T {
    T::decode(&record.encode(Vec::new()).unwrap()).unwrap()
}
