//! Requests whose end is not known. The service may yet apply one, after a later change.

use std::time::Duration;

use super::{Entry, Time};
use crate::message::{Digest, Op, Version};

/// A request that is applied later than this after it began is not repaired.
pub const LONGEST_REQUEST: Duration = Duration::from_secs(600);

/// Of one entity. Past this, the oldest two become one.
const MAX_DOUBTS: usize = 8;

/// What a relay knows of requests that other relays may have running without a lock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Suspicion {
    /// If there may be any, when they will be over.
    pub lands_until: Option<Time>,
    /// One may land after a change that is accepted now.
    pub keeps_new: bool,
    /// By then it will be known which entities they were for.
    pub keep_until: Time,
    /// How far the relay's time has lately stepped forward, and until when that matters.
    pub stepped: (Time, Time),
    /// No relay has died since then; `None` while one is taken for dead.
    pub clear_from: Option<Time>,
    /// The others have recorded all that they had sent without a lock by then.
    pub sound_at: Time,
}

impl Suspicion {
    /// A step of the clock brings no request nearer to its end.
    pub(super) fn end_of(&self, doubt: &Doubt) -> Time {
        let (step, matters_until) = self.stepped;
        (doubt.until.saturating_add(step).min(matters_until)).max(doubt.until)
    }

    /// No relay has been found dead since.
    pub(super) fn may_clear(&self, doubt: &Doubt) -> bool {
        (doubt.suspected).is_some_and(|(first, _)| self.clear_from.is_some_and(|it| it < first))
    }

    pub(super) fn clears(&self, doubt: &Doubt) -> bool {
        self.may_clear(doubt)
            && doubt
                .suspected
                .is_some_and(|(_, last)| last < self.sound_at)
    }
}

/// A request of the relay's own that had no answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Unended {
    pub request: u64,
    /// It is likely to be over by then, and is taken to be by `latest`.
    pub runs_until: Time,
    pub latest: Time,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Doubt {
    /// Set if a relay may still hear its answer.
    pub request: Option<u64>,
    /// Equal for requests that leave the service the same; `None` for several that differ.
    pub effect: Option<Digest>,
    pub deletes: bool,
    /// The service is likely to be working on it.
    pub runs: bool,
    /// It can undo only the kept changes from this stretch on.
    pub undoes_from: i64,
    pub until: Time,
    /// Set if no such request is known of: another relay might have had one running, from the
    /// first of these times to the last.
    pub suspected: Option<(Time, Time)>,
}

impl Doubt {
    pub(super) fn of(entry: &Entry, undoes_from: i64, until: Time) -> Self {
        Self {
            request: None,
            effect: Some(entry.effect()),
            deletes: entry.facts.op == Op::Delete,
            runs: true,
            undoes_from,
            until,
            suspected: None,
        }
    }

    pub(super) fn is_of(&self, entry: &Entry) -> bool {
        self.effect == Some(entry.effect())
    }

    pub(super) fn add_to(self, doubts: &mut Vec<Self>) {
        let kind = |it: &Self| (it.request, it.effect, it.runs, it.suspected.is_some());
        match doubts.iter_mut().find(|it| kind(it) == kind(&self)) {
            Some(same) => same.absorb(self),
            None => doubts.push(self),
        }
        if doubts.len() > MAX_DOUBTS {
            let oldest = doubts.remove(0);
            doubts[0].absorb(oldest);
        }
    }

    fn absorb(&mut self, other: Self) {
        self.request.take_if(|it| Some(*it) != other.request);
        self.effect.take_if(|it| Some(*it) != other.effect);
        self.deletes |= other.deletes;
        self.runs &= other.runs;
        self.undoes_from = self.undoes_from.min(other.undoes_from);
        self.until = self.until.max(other.until);
        let both = self.suspected.zip(other.suspected);
        self.suspected = both.map(|(one, other)| (one.0.min(other.0), one.1.max(other.1)));
    }
}

impl Entry {
    /// Equal for changes that leave the service the same.
    pub(super) fn effect(&self) -> Digest {
        let facts = &self.facts;
        let version = facts.version.as_ref().map_or("", Version::as_str);
        let deletes = u8::from(facts.op == Op::Delete);
        Digest::of(&[version.as_bytes(), &facts.content.0, &[deletes]])
    }
}
