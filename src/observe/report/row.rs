//! One stored entry, as an operator sees it.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::message::{Key, Order, Origin, Version};
use crate::rules::{Entry, Ledger, NEVER, Reason, Saved, Standing, State, Time};

/// Written in RFC 3339, in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment(pub Time);

impl Moment {
    /// How far it is from `now`, either way, in its two largest units: `3h 12m`.
    pub fn distance(self, now: Time) -> String {
        let seconds = self.0.abs_diff(now) / 1_000_000;
        let (minutes, hours, days) = (seconds / 60, seconds / 3600, seconds / 86_400);
        match seconds {
            ..60 => format!("{seconds}s"),
            60..3600 => format!("{minutes}m {}s", seconds % 60),
            3600..86_400 => format!("{hours}h {}m", minutes % 60),
            _ => format!("{days}d {}h", hours % 24),
        }
    }
}

/// To the microsecond, unless a precision is given.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = jiff::Timestamp::from_microsecond(self.0).unwrap_or(jiff::Timestamp::MAX);
        write!(f, "{time:.*}", f.precision().unwrap_or(6))
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// An entity, written `sku 101010`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Name {
    pub kind: String,
    pub id: String,
}

impl From<&Key> for Name {
    fn from(key: &Key) -> Self {
        Self {
            kind: key.kind().to_owned(),
            id: key.id().to_owned(),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.id)
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Row {
    /// Neither is there for a plain event, or for a message that names no entity readably.
    pub kind: Option<String>,
    pub id: Option<String>,
    pub op: Option<&'static str>,
    pub version: Option<String>,
    /// Its [list](list_name).
    pub state: &'static str,
    pub reason: &'static str,
    pub attempts: u32,
    pub arrived: Moment,
    /// When a retry is tried, unless it waits for the change before it.
    pub due: Option<Moment>,
    /// When it died, or was skipped or delivered.
    pub settled: Option<Moment>,
    pub waits_for: Option<Name>,
    /// The versions that a strict kind lacks before this one: `4`, `4 to 6`, or `the create`.
    pub gap: Option<String>,
    /// The HTTP status of its last failure.
    pub status: Option<u16>,
    /// With a status, the start of the service's answer. Without, what went wrong.
    pub detail: Option<String>,
    /// Tells it from every other, for `--row`.
    pub row: String,
}

impl Row {
    /// The entity's `ledger` is needed only to say what a gap lacks.
    pub fn of(key: &Key, entry: &Entry, ledger: Option<&Ledger>) -> Self {
        let (hold, facts) = (&entry.hold, &entry.facts);
        let failure = entry.tries.failure.as_ref().map(|(_, reply)| reply);
        let detail = match &facts.origin {
            _ if entry.is_damaged() && entry.saved != Saved::Damaged => {
                Some("its stored message cannot be decoded")
            }
            Origin::Ignored(cause) | Origin::Unreadable(cause) => Some(&cause[..]),
            _ => failure.map(|reply| &reply.text[..]),
        };
        let entity = !key.is_event();
        let settled = !matches!(hold.state, State::Orphan | State::Retry);
        let gap = ledger.filter(|_| hold.reason == Reason::Gap && facts.order == Order::Strict);
        Self {
            kind: entity.then(|| key.kind().to_owned()),
            id: entity.then(|| key.id().to_owned()),
            op: (entity && entry.saved != Saved::Damaged).then(|| facts.op.as_str()),
            version: facts
                .version
                .as_ref()
                .map(|version| version.as_str().to_owned()),
            state: list_name(hold.state),
            reason: hold.reason.as_str(),
            attempts: entry.tries.attempts,
            arrived: Moment(entry.id.arrived),
            due: (hold.state == State::Retry && hold.at != NEVER).then_some(Moment(hold.at)),
            settled: settled.then_some(Moment(hold.at)),
            waits_for: hold
                .awaits
                .as_ref()
                .filter(|awaited| *awaited != key)
                .map(Name::from),
            gap: gap.map(|ledger| lacking(entry, ledger)),
            status: last_status(entry),
            detail: detail.filter(|text| !text.is_empty()).map(str::to_owned),
            row: entry.id.to_string(),
        }
    }

    /// What it waits for or what went wrong, in a phrase. Empty where the reason says it all.
    pub fn explanation(&self) -> String {
        match (&self.waits_for, &self.gap, self.status, &self.detail) {
            (Some(parent), ..) => format!("waits for {parent}"),
            (_, Some(gap), ..) if gap == THE_CREATE => format!("waits for {gap}"),
            (_, Some(gap), ..) => format!("waits for version {gap}"),
            (.., Some(status), Some(answer)) => format!("{status} {answer}"),
            (.., Some(status), None) => status.to_string(),
            (.., None, cause) => cause.clone().unwrap_or_default(),
        }
    }
}

const THE_CREATE: &str = "the create";

fn lacking(entry: &Entry, ledger: &Ledger) -> String {
    let whole = |version: &Option<Version>| version.as_ref().and_then(Version::whole);
    let last = whole(&ledger.version).filter(|_| ledger.standing != Standing::Unknown);
    let (Some(last), Some(own)) = (last, whole(&entry.facts.version)) else {
        return THE_CREATE.to_owned();
    };
    match (last.saturating_add(1), own.saturating_sub(1)) {
        (first, last) if first < last => format!("{first} to {last}"),
        (_, last) => last.to_string(),
    }
}

pub(super) fn last_status(entry: &Entry) -> Option<u16> {
    let failure = entry.tries.failure.as_ref();
    failure.filter(|_| !entry.is_damaged())?.1.status
}

/// What the commands call the entries in `state`.
pub fn list_name(state: State) -> &'static str {
    match state {
        State::Orphan => "orphans",
        State::Retry => "retries",
        State::Dead => "dead",
        State::Skipped => "skipped",
        State::Delivered => "delivered",
        State::Kept => "kept",
    }
}
