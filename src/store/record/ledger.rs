//! `kinrelay_ledger.record`. Fields never change, and variants are only added at the end.

use serde::{Deserialize, Serialize};

use super::entry::{Id, Log};
use super::{Record, Result};
use crate::message::stored::{Source, stored_enum};
use crate::message::{Digest, Key, Version};
use crate::rules::{self, Ledger};

stored_enum!(Standing for rules::Standing: Unknown, Assumed, Placeholder, Live, Deleted);

#[derive(Serialize, Deserialize)]
pub(super) struct Ledger1 {
    revision: i64,
    standing: Standing,
    version: Option<Version>,
    undated: bool,
    first: Option<Digest>,
    last: Option<Digest>,
    accepted: u64,
    arrived: i64,
    updated: i64,
    master: Option<Key>,
    children: Vec<(Key, Digest)>,
    removals: Vec<(Id, Id)>,
}

#[derive(Default, Serialize, Deserialize)]
struct Ledger2 {
    source: Option<Source>,
    log: Option<Log>,
    stale: u32,
    absent: bool,
    resent: u64,
    doubts: Vec<Doubt>,
    repaired: i64,
}

#[derive(Serialize, Deserialize)]
struct Doubt {
    request: Option<u64>,
    effect: Option<Digest>,
    deletes: bool,
    runs: bool,
    undoes_from: i64,
    until: i64,
    suspected: Option<(i64, i64)>,
}

impl Record for Ledger {
    fn encode(&self, bytes: Vec<u8>) -> Result<Vec<u8>> {
        let Ledger {
            revision,
            standing,
            version,
            undated,
            first,
            last,
            accepted,
            arrived,
            updated,
            master,
            children,
            removals,
            source,
            log,
            stale,
            absent,
            resent,
            doubts,
            repaired,
            damaged,
        } = self.clone();
        if let Some(record) = damaged {
            return Ok([&bytes[..], &record].concat());
        }
        let first = Ledger1 {
            revision,
            standing: standing.into(),
            version,
            undated,
            first,
            last,
            accepted,
            arrived,
            updated,
            master,
            children,
            removals: spans(removals),
        };
        let second = Ledger2 {
            source: source.map(Source::from),
            log: log.map(Log::from),
            stale,
            absent,
            resent,
            doubts: Vec::from_iter(doubts.into_iter().map(Doubt::from)),
            repaired,
        };
        super::encode(first, second, bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let (first, second): (Ledger1, Ledger2) = super::decode(bytes)?;
        Ok(Self {
            revision: first.revision,
            standing: first.standing.into(),
            version: first.version,
            undated: first.undated,
            first: first.first,
            last: first.last,
            accepted: first.accepted,
            arrived: first.arrived,
            updated: first.updated,
            master: first.master,
            children: first.children,
            removals: spans(first.removals),
            source: second.source.map(Source::into),
            log: second.log.map(Log::into),
            stale: second.stale,
            absent: second.absent,
            resent: second.resent,
            doubts: Vec::from_iter(second.doubts.into_iter().map(Doubt::into)),
            repaired: second.repaired,
            damaged: None,
        })
    }
}

impl From<rules::Doubt> for Doubt {
    fn from(doubt: rules::Doubt) -> Self {
        Self {
            request: doubt.request,
            effect: doubt.effect,
            deletes: doubt.deletes,
            runs: doubt.runs,
            undoes_from: doubt.undoes_from,
            until: doubt.until,
            suspected: doubt.suspected,
        }
    }
}

impl From<Doubt> for rules::Doubt {
    fn from(doubt: Doubt) -> Self {
        Self {
            request: doubt.request,
            effect: doubt.effect,
            deletes: doubt.deletes,
            runs: doubt.runs,
            undoes_from: doubt.undoes_from,
            until: doubt.until,
            suspected: doubt.suspected,
        }
    }
}

fn spans<A: Into<B>, B>(spans: Vec<(A, A)>) -> Vec<(B, B)> {
    Vec::from_iter(spans.into_iter().map(|(a, b)| (a.into(), b.into())))
}
