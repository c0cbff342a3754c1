//! One entity: its state, its history, and the chain that blocks it.

use std::cmp::Reverse;

use foldhash::HashSet;
use serde::Serialize;

use super::{Cause, Link, Moment, Name, Row};
use crate::message::Key;
use crate::rules::{Entity, Reason, Standing, State};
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

/// A command that deals with the root cause.
#[derive(Debug, Clone, Serialize)]
pub struct Mend {
    /// When it is the right one.
    pub purpose: &'static str,
    /// Unquoted, and without the program's name, `--store` and `--name`.
    pub arguments: Vec<String>,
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
    mends.extend(undo_skip(root, &history(store, root.key()).await?, cause));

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

fn mend(purpose: &'static str, parts: &[&[&str]]) -> Mend {
    let arguments = parts.concat().into_iter().map(str::to_owned).collect();
    Mend { purpose, arguments }
}

/// `child` is the link that waits for `root`.
fn mends(root: &Entity, cause: Cause, child: Option<&Link>) -> Vec<Mend> {
    let (key, ledger) = (root.key(), root.ledger());
    let import = mend(
        "If the service has it already",
        &[&["import", key.kind(), "--id", key.id()]],
    );
    let its_rows = ["--kind", key.kind(), "--id", key.id()];
    let its_orphans = ["--waits-for", key.as_str()];
    let release = mend(
        "To send its orphans without it",
        &[&["release"], &its_orphans],
    );
    match (cause, child) {
        (Cause::Dead, _) => {
            let dead = || root.held().filter(|entry| entry.hold.state == State::Dead);
            let mut versions = dead()
                .filter_map(|entry| entry.facts.version.as_ref().zip(ledger.version.as_ref()));
            let forget = versions
                .any(|(own, known)| own.compare(known).is_none())
                .then(|| {
                    mend(
                        "If its versions are of a new sort, before the replay",
                        &[&["forget", key.kind(), key.id()]],
                    )
                });
            let passed = dead().all(|entry| root.would_overwrite(entry));
            let force: &[&str] = if passed { &["--force"] } else { &[] };
            let replay = mend(
                "Once the cause is mended",
                &[&["replay", "dead"], &its_rows, force],
            );
            forget.into_iter().chain([replay]).collect()
        }
        (Cause::Missing, Some(Link { name, .. })) => {
            let reread = mend(
                "If the parent was misread, once the relay's flags are mended",
                &[&["replay", "orphans", "--kind", &name.kind, "--id", &name.id]],
            );
            vec![import, release, reread]
        }
        (Cause::Deleted, Some(_)) => {
            vec![
                mend(
                    "To drop its orphans",
                    &[&["discard", "orphans"], &its_orphans],
                ),
                release,
            ]
        }
        (Cause::Gap, _) => {
            let release = mend(
                "To go on without what is missing",
                &[&["release"], &its_rows],
            );
            let import = (ledger.standing == Standing::Unknown).then_some(import);
            import.into_iter().chain([release]).collect()
        }
        (Cause::Cycle, _) => {
            vec![mend(
                "To break the cycle, by sending one before its parent",
                &[&["release"], &its_rows],
            )]
        }
        _ => Vec::new(),
    }
}

/// A conflict may be a real change, and then it is what the service lacks.
fn undo_skip(root: &Entity, history: &[Stored], cause: Cause) -> Option<Mend> {
    let settled = matches!(cause, Cause::Present | Cause::Deleted | Cause::Missing);
    let mut entries = history.iter().map(|stored| &stored.entry);
    let conflict = entries.find(|entry| settled && entry.hold.reason == Reason::Conflict)?;
    let (key, row) = (root.key(), super::row::row_id(conflict.id));
    let replay = [
        "replay",
        "skipped",
        "--kind",
        key.kind(),
        "--id",
        key.id(),
        "--row",
        &row,
    ];
    let (purpose, force): (_, &[&str]) = match root.would_overwrite(conflict) {
        true => (
            "If the change that was skipped as a conflict is its newest state",
            &["--force"],
        ),
        false => ("If the change that was skipped as a conflict is real", &[]),
    };
    Some(mend(purpose, &[&replay, force]))
}
