//! What each `--preset` knows of its producer, beyond the flags that it sets.

mod canal;
pub(super) mod cloudevents;
pub(super) mod debezium;
mod masstransit;
mod maxwell;
pub(super) mod own_tables;
pub(super) mod rekey;

use super::json::Json;
use super::scope::Scope;
use super::{Op, Origin, Source, Version};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Preset {
    Debezium,
    Canal,
    Maxwell,
    CloudEvents,
    MassTransit,
}

/// What a captured change says of its place in the database's log.
#[derive(Default)]
pub(super) struct LogEntry {
    pub position: Option<Version>,
    /// The time as the producer writes it, where that may serve as a version.
    pub time: Option<Version>,
    pub source: Source,
}

impl Preset {
    /// What it does beyond its flags, in sentences.
    pub fn description(self) -> Vec<&'static str> {
        let own = match self {
            Self::Debezium => debezium::DESCRIPTION,
            Self::Canal => canal::DESCRIPTION,
            Self::Maxwell => maxwell::DESCRIPTION,
            Self::CloudEvents => cloudevents::DESCRIPTION,
            Self::MassTransit => masstransit::DESCRIPTION,
        };
        let shared = self.captures_rows().then_some(own_tables::DESCRIPTION);
        own.iter().copied().chain(shared).collect()
    }

    /// Whether it has code that finds the version where no `--version-from` does.
    pub fn finds_versions(self) -> bool {
        self != Self::MassTransit
    }

    fn captures_rows(self) -> bool {
        matches!(self, Self::Debezium | Self::Canal | Self::Maxwell)
    }

    /// What becomes of a message that is no change.
    pub(super) fn screen(self, scope: &Scope) -> Option<Origin> {
        match self {
            Self::Debezium => debezium::screen(scope),
            Self::Canal => canal::screen(scope.root()?),
            Self::Maxwell => maxwell::screen(scope.root()?),
            Self::CloudEvents => None,
            Self::MassTransit => masstransit::screen(scope),
        }
    }

    /// `None` for a producer that reads no database's log.
    pub(super) fn log_entry(self, scope: &Scope) -> Option<LogEntry> {
        let entry = match self {
            Self::Debezium => debezium::Event::of(scope).map(debezium::Event::log_entry),
            Self::Canal => scope.root().map(canal::log_entry),
            Self::Maxwell => scope.root().map(maxwell::log_entry),
            Self::CloudEvents | Self::MassTransit => return None,
        };
        Some(entry.unwrap_or_default())
    }

    pub(super) fn is_snapshot(self, scope: &Scope) -> bool {
        match self {
            Self::Debezium => debezium::Event::of(scope).is_some_and(debezium::Event::is_snapshot),
            Self::Maxwell => scope.root().is_some_and(maxwell::is_snapshot),
            _ => false,
        }
    }

    /// Whether the message's type says that it is an `op`.
    pub(super) fn implies(self, op: Op, scope: &Scope) -> bool {
        self == Self::MassTransit && masstransit::implies(op, scope)
    }
}

fn noise(what: &str) -> Option<Origin> {
    Some(Origin::Noise(format!("--preset: {what}")))
}

fn ignored(what: &str) -> Option<Origin> {
    Some(Origin::Ignored(format!("--preset: {what}")))
}

/// One that cannot be read is as good as absent: the change is real all the same.
fn version(value: Option<Json>) -> Option<Version> {
    let value = value.filter(|it| it.is_scalar())?;
    Version::read(&value.text()).ok()?
}

fn server(id: Option<Json>) -> Option<u64> {
    id?.text().parse().ok().filter(|&id| id != 0)
}

/// `time` counts units of so many microseconds.
fn micros(time: Option<Json>, unit: i64) -> Option<i64> {
    time?.text().parse::<i64>().ok()?.checked_mul(unit)
}
