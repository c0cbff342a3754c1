//! One name's store at a glance.

use std::cmp::Reverse;

use foldhash::HashMap;
use serde::Serialize;

use super::blocked::blocked;
use super::damage::damaged;
use super::row::last_status;
use super::versions::versions;
use super::{Blocked, Damaged, Moment, Row, Versions};
use crate::rules::{State, Time};
use crate::store::{Cursor, Result, Store, Stored};

const PAGE: usize = 1024;
/// Causes are in no index, so they are counted among this many rows of a state at most.
const EXAMINED: u64 = 50 * PAGE as u64;
const CAUSES: usize = 20;

#[derive(Debug, Clone, Serialize)]
pub struct Status {
    pub name: String,
    pub at: Moment,
    pub orphans: Tally,
    pub retries: Tally,
    pub dead: Tally,
    pub skipped: Tally,
    /// Among the skipped.
    pub conflicts: u64,
    pub delivered: Tally,
    pub blocked: Blocked,
    pub versions: Versions,
    /// The first of them.
    pub damaged: Vec<Damaged>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Tally {
    pub count: u64,
    /// When the oldest row began to wait or was settled.
    pub oldest: Option<Moment>,
    /// For retries and dead letters: the commonest, in that order.
    pub causes: Vec<Failure>,
    /// How many rows the causes were counted among.
    pub examined: u64,
}

/// The rows of one kind, reason and HTTP status.
#[derive(Debug, Clone, Serialize)]
pub struct Failure {
    pub count: u64,
    /// The first of them.
    pub example: Row,
}

pub async fn status(store: &mut Store, now: Time) -> Result<Status> {
    Ok(Status {
        name: store.settings().name.clone(),
        at: Moment(now),
        orphans: tally(store, State::Orphan).await?,
        retries: failures(store, State::Retry).await?,
        dead: failures(store, State::Dead).await?,
        skipped: tally(store, State::Skipped).await?,
        conflicts: store.count_conflicts().await?,
        delivered: tally(store, State::Delivered).await?,
        blocked: blocked(store).await?,
        versions: versions(store).await?,
        damaged: damaged(store).await?,
    })
}

async fn tally(store: &mut Store, state: State) -> Result<Tally> {
    let mut first = store.page(state, None, 1).await?;
    if state == State::Skipped {
        first.extend(
            store
                .page(state, Some(&Cursor::before(state, 0)), 1)
                .await?,
        );
    }
    Ok(Tally {
        count: store.count(state).await?,
        oldest: first.iter().map(since).min(),
        ..Tally::default()
    })
}

async fn failures(store: &mut Store, state: State) -> Result<Tally> {
    let mut tally = tally(store, state).await?;
    let (mut causes, mut after) = (HashMap::default(), None);
    while tally.examined < EXAMINED {
        let page = store.page(state, after.as_ref(), PAGE).await?;
        tally.examined += page.len() as u64;
        tally.oldest = page.iter().map(since).chain(tally.oldest).min();
        for Stored { key, entry } in &page {
            let status = last_status(entry);
            let cause = causes.entry((key.kind().to_owned(), entry.hold.reason, status));
            cause
                .or_insert_with(|| Failure {
                    count: 0,
                    example: Row::of(key, entry, None),
                })
                .count += 1;
        }
        if page.len() < PAGE {
            break;
        }
        after = page.last().map(Stored::cursor);
    }
    tally.causes = causes.into_values().collect();
    tally
        .causes
        .sort_by_key(|cause| (Reverse(cause.count), cause.example.arrived));
    tally.causes.truncate(CAUSES);
    Ok(tally)
}

fn since(stored: &Stored) -> Moment {
    match stored.entry.hold.state {
        State::Retry => Moment(stored.entry.since),
        _ => Moment(stored.entry.hold.at),
    }
}
