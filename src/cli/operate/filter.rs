//! The flags that pick rows.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use crate::cli::flags::{Mistakes, values};
use crate::clock::now;
use crate::message::Key;
use crate::observe::report::{Filter, list_name};
use crate::rules::{Reason, State, Time, micros};

pub const EVERY_STATE: [State; 5] = [
    State::Orphan,
    State::Retry,
    State::Dead,
    State::Skipped,
    State::Delivered,
];

/// Takes the name of one of `states`.
pub fn state(states: &'static [State]) -> impl TypedValueParser<Value = State> {
    let names = states
        .iter()
        .map(|&state| PossibleValue::new(list_name(state)));
    PossibleValuesParser::new(names).try_map(|name| {
        let found = states
            .iter()
            .find(|&&state| list_name(state).eq_ignore_ascii_case(&name));
        found.copied().ok_or("no such list")
    })
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Filters")]
pub struct FilterFlags {
    /// Rows of this kind; repeats
    #[arg(long)]
    kind: Vec<String>,

    /// Rows of the entity with this id
    #[arg(long, allow_hyphen_values = true)]
    id: Option<String>,

    /// Rows with this reason, such as rejected or conflict; repeats
    #[arg(long)]
    reason: Vec<String>,

    /// Rows whose last failure had this HTTP status
    #[arg(long, value_name = "CODE")]
    status: Option<String>,

    /// Orphans that wait for this parent
    #[arg(long, value_name = "KIND:ID")]
    waits_for: Option<String>,

    /// Rows from this time on: 2026-05-01T12:00Z, or 2h for two hours ago
    #[arg(long, value_name = "TIME")]
    since: Option<String>,

    /// Rows from before this time
    #[arg(long, value_name = "TIME")]
    until: Option<String>,

    /// One row, by the "row" of `list --json`; repeats
    #[arg(long)]
    row: Vec<String>,
}

impl FilterFlags {
    pub fn check(self, state: State, mistakes: &mut Mistakes) -> Option<Filter> {
        let reasons = self.reason.iter().flat_map(|list| list.split(','));
        let reasons = reasons.map(|name| mistakes.check("--reason", reason(name, state)));
        let reasons: Vec<_> = reasons.collect();
        let status = |text: &str| values::number(text, 100..=999);
        let status = mistakes.optional("--status", &self.status, status);
        let waits_for = mistakes.optional("--waits-for", &self.waits_for, |it| parent(it, state));
        let since = mistakes.optional("--since", &self.since, time);
        let until = mistakes.optional("--until", &self.until, time);
        let kinds = self.kind.iter().flat_map(|list| list.split(','));
        let mut kinds: Vec<_> = kinds.map(|kind| kind.trim().to_owned()).collect();
        kinds.sort();
        kinds.dedup();
        // An unset shell variable must not come to mean the plain events, whose kind is empty.
        if kinds.iter().any(String::is_empty) {
            mistakes.add("--kind", "it is empty; name a kind");
        }
        Some(Filter {
            kinds,
            id: self.id,
            reasons: Option::from_iter(reasons)?,
            status: status?,
            waits_for: waits_for?,
            since: since?,
            until: until?,
            rows: self.row.iter().map(|row| row.trim().to_owned()).collect(),
        })
    }
}

fn parent(text: &str, state: State) -> Result<Key, String> {
    if state != State::Orphan {
        return Err("only orphans wait for a parent".to_owned());
    }
    Key::parse(text.trim_start())
        .ok_or_else(|| format!("{text:?} is not KIND:ID; write it like product:1010"))
}

fn reason(name: &str, state: State) -> Result<Reason, String> {
    use Reason::*;
    let reasons: &[Reason] = match state {
        State::Orphan => &[MissingParent, Gap, Behind],
        State::Retry => &[
            Failed, Unanswered, Unwell, Behind, Children, Ready, Deferred, Repair,
        ],
        State::Dead => &[Rejected, Exhausted, Unreadable, OrphanTimeout],
        State::Skipped => &[
            Duplicate, Stale, Deleted, Conflict, Ignored, Existing, Absent,
        ],
        State::Delivered | State::Kept => &[Accepted, Absent],
    };
    let reasons = [reasons, &[Damaged]].concat();
    let found = reasons
        .iter()
        .find(|reason| reason.as_str().eq_ignore_ascii_case(name.trim()));
    found.copied().ok_or_else(|| {
        let names: Vec<_> = reasons.iter().map(|reason| reason.as_str()).collect();
        format!(
            "{name:?} is no reason among the {}; write {}",
            list_name(state),
            names.join(", ")
        )
    })
}

/// A date or a date and time, in UTC unless it has an offset, or a duration before now.
fn time(text: &str) -> Result<Time, String> {
    if let Ok(ago) = values::duration(text) {
        return Ok(now().saturating_sub(micros(ago)));
    }
    let instant = Pieces::parse(text.trim()).and_then(|pieces| {
        let zone = pieces
            .to_numeric_offset()
            .map_or(TimeZone::UTC, TimeZone::fixed);
        zone.to_timestamp(pieces.date().to_datetime(pieces.time().unwrap_or_default()))
    });
    instant.map(|instant| instant.as_microsecond()).map_err(|_| {
        format!("{text:?} is not a time; write it like 2026-05-01, 2026-05-01T12:00Z, or 2h for two hours ago")
    })
}
