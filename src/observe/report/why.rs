//! One entity: its state, its history, and the chain that blocks it.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Serialize;

use super::mends::{mends, repeat_delete, undo_skip};
use super::{Cause, Link, Mend, Moment, Name, Row};
use crate::message::Key;
use crate::rules::Entity;
use crate::store::{Query, Result, Store, Stored};

/// Of the held rows, and of the history.
const SHOWN: usize = 20;

#[derive(Debug, Clone, Serialize)]
pub struct Why {
    #[serde(flatten)]
    pub name: Name,
    /// What the ledger says: unknown, assumed, placeholder, live or deleted.
    pub standing: &'static str,
    pub version: Option<String>,
    /// How many changes the service has accepted.
    pub accepted: u64,
    pub updated: Option<Moment>,
    /// From the entity itself down to the root cause, so never empty.
    pub chain: Vec<Link>,
    /// The last link's, unless the chain is a cycle.
    pub cause: Cause,
    /// Further parents that links of the chain lack, and will wait for next.
    pub also_missing: Vec<Name>,
    pub mends: Vec<Mend>,
    /// The first of its held changes, in the order in which they go.
    pub held: Vec<Row>,
    pub held_count: usize,
    /// The last of its skipped and delivered changes, the latest first.
    pub history: Vec<Row>,
}

impl Why {
    /// The change at the end of the chain.
    pub fn stuck(&self) -> Option<&Row> {
        self.chain.last()?.row.as_ref()
    }
}

pub async fn why(store: &mut Store, key: &Key) -> Result<Why> {
    let subject = entity(store, key).await?;
    let (mut chain, mut seen) = (vec![Link::of(&subject)], HashSet::from_iter([key.clone()]));
    let (mut root, mut others, mut cause) = (None, Vec::new(), chain[0].cause);
    while let Some(parent) = chain.last().and_then(Link::parent) {
        let child: &Entity = root.as_ref().unwrap_or(&subject);
        let parents = child
            .front()
            .into_iter()
            .flat_map(|front| &front.facts.parents);
        others.extend(parents.filter(|other| **other != parent).cloned());
        let entity = root.insert(entity(store, &parent).await?);
        let link = Link::of_parent(entity);
        // An entity that the service has can wait on a chain that ends in itself without a deadlock.
        if !seen.insert(parent) && link.cause == Cause::Orphan {
            cause = Cause::Cycle;
            break;
        }
        cause = link.cause;
        chain.push(link);
    }
    let root = root.as_ref().unwrap_or(&subject);
    let mut mends = mends(root, cause, chain.iter().rev().nth(1));
    let past = history(store, root.key()).await?;
    mends.extend(undo_skip(root, &past, cause));
    mends.extend(repeat_delete(root, &past, cause));

    others.retain(|other| seen.insert(other.clone()));
    let query = Query {
        parents: others,
        ..Query::default()
    };
    let found = store.read(&query).await?;
    let missing = query
        .parents
        .iter()
        .filter(|parent| !found.standing(parent).is_present());

    let ledger = subject.ledger();
    let row = |entry| Row::of(key, entry, Some(ledger));
    let history = history(store, key).await?;
    Ok(Why {
        name: key.into(),
        standing: ledger.standing.as_str(),
        version: ledger
            .version
            .as_ref()
            .map(|version| version.as_str().to_owned()),
        accepted: ledger.accepted,
        updated: (ledger.updated > 0).then_some(Moment(ledger.updated)),
        chain,
        cause,
        also_missing: missing.map(Name::from).collect(),
        mends,
        held: subject.held().take(SHOWN).map(row).collect(),
        held_count: subject.held().count(),
        history: history.iter().map(|stored| row(&stored.entry)).collect(),
    })
}

pub(super) async fn entity(store: &mut Store, key: &Key) -> Result<Entity> {
    let query = Query {
        entities: vec![key.clone()],
        ..Query::default()
    };
    Ok(store.read(&query).await?.take_entity(key))
}

async fn history(store: &mut Store, key: &Key) -> Result<Vec<Stored>> {
    let mut history = store.entries_of(std::slice::from_ref(key), false).await?;
    history.sort_unstable_by_key(|stored| Reverse((stored.entry.hold.at, stored.entry.id)));
    history.truncate(SHOWN);
    Ok(history)
}
