//! A store in memory. It keeps bytes, so a rule that leaned on anything unsaved would fail here.

use std::collections::BTreeMap;

use crate::message::{Digest, Key, Message};
use crate::rules::*;
use crate::store::Record;

#[derive(Default)]
pub struct Tables {
    ledgers: BTreeMap<Key, Vec<u8>>,
    rows: BTreeMap<EntryId, (Key, Vec<u8>, Message)>,
    receipts: BTreeMap<(Key, Digest), (u32, usize)>,
    /// How many receipts have been written, which dates each.
    written: usize,
    /// Decides when the relay dies while it waits to hear of a parent.
    pub crashes: Option<fastrand::Rng>,
}

impl Tables {
    fn ledger(&self, key: &Key) -> Ledger {
        self.ledgers
            .get(key)
            .map(|bytes| Record::decode(bytes).unwrap())
            .unwrap_or_default()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&Key, Entry)> {
        self.rows
            .values()
            .map(|(key, bytes, _)| (key, Record::decode(bytes).unwrap()))
    }

    pub fn entity(&self, key: &Key) -> Entity {
        let own = self.rows.values().filter(|(of, ..)| of == key);
        let own = own.map(|(_, bytes, _)| Entry::decode(bytes).unwrap());
        Entity::new(
            key.clone(),
            self.ledger(key),
            own.filter(|entry| entry.hold.state.is_held()).collect(),
        )
    }

    pub fn ids(&self) -> Vec<EntryId> {
        self.rows.keys().copied().collect()
    }

    pub fn message(&self, id: EntryId) -> Message {
        self.rows[&id].2.clone()
    }

    pub fn has(&self, key: &Key) -> bool {
        self.ledger(key).standing.is_present()
    }

    pub fn receipt(&self, key: &Key, entry: &Entry) -> Option<u32> {
        let receipt = self.receipts.get(&(key.clone(), entry.receipt()?));
        receipt.map(|(epoch, _)| *epoch)
    }

    /// Lets all receipts expire but the `newest`.
    pub fn expire_receipts(&mut self, newest: usize) {
        self.receipts
            .retain(|_, (_, age)| *age + newest > self.written);
    }

    pub fn commit(&mut self, write: Write) {
        let Write {
            key,
            ledger,
            rows,
            receipts,
            forget,
            ..
        } = write;
        if let Some(ledger) = ledger {
            assert_eq!(ledger.revision, self.ledger(&key).revision + 1);
            self.ledgers
                .insert(key.clone(), ledger.encode(Vec::new()).unwrap());
        }
        for row in rows {
            match row {
                Row::Insert(key, entry) => {
                    let row = (
                        key,
                        entry.encode(Vec::new()).unwrap(),
                        entry.message.unwrap(),
                    );
                    assert!(self.rows.insert(entry.id, row).is_none());
                }
                Row::Update(entry) => {
                    self.rows.get_mut(&entry.id).unwrap().1 = entry.encode(Vec::new()).unwrap()
                }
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
    }
}

impl Surroundings for Tables {
    fn is_present(&mut self, parent: &Key, _: &Entry) -> Option<bool> {
        let dies = self.crashes.as_mut().is_some_and(|luck| luck.u8(..4) == 0);
        (!dies).then(|| self.has(parent))
    }

    fn stand_in(&mut self, _: &Key, _: &Entry) -> Option<Next> {
        None
    }

    fn any_held(&mut self, spans: &[(EntryId, EntryId)]) -> Option<bool> {
        let within = |entry: &Entry| {
            spans
                .iter()
                .any(|(first, last)| (first..=last).contains(&&entry.id))
        };
        Some(
            self.entries()
                .any(|(_, entry)| entry.hold.state.is_held() && within(&entry)),
        )
    }
}
