//! A change's version, and what that promises.

use super::kind::{self, cause};
use super::presets::{LogEntry, cloudevents, debezium};
use super::unit::Unit;
use super::{Consumers, Facts, Kind, Op, Order, Preset, Selector, Version, VersionFrom};

/// Above it, a whole number is taken for a time or a position in a log.
const MAX_COUNTER: i128 = 999_999_999;

impl Unit<'_, '_> {
    /// Fills in the version, the order and the source.
    pub fn read_order(&self, kind: &Kind, facts: &mut Facts) -> Result<(), String> {
        let log = self.schema.preset.and_then(|it| it.log_entry(&self.scope));
        if !matches!(kind.order, Some(Order::Counter | Order::Strict)) {
            facts.source = log.as_ref().map(|log| log.source);
        }
        let read = match (&kind.version_from, log) {
            (Some(VersionFrom::Selector { selector, optional }), log) => {
                let required = !optional && facts.op != Op::Delete;
                let read = self.selected_version(selector, required);
                read.map(|(version, order)| match order {
                    Order::Counter if log.is_some() => (version, Order::Clock),
                    order => (version, order),
                })
            }
            (Some(VersionFrom::Preset), Some(log)) => Ok(self.logged_version(kind, log)),
            (Some(VersionFrom::Preset), None) => {
                cloudevents::version(&self.scope, kind.order).map(|it| (it, Order::Clock))
            }
            (None, Some(_)) => Ok(self.logged_version(kind, LogEntry::default())),
            (None, None) => Ok((None, Order::Clock)),
        };
        let (version, implied) = match read {
            Err(_) if kind.order == Some(Order::Queue) => (None, Order::Queue),
            read => read?,
        };
        let order = match (kind.order.unwrap_or(implied), &version) {
            (Order::Queue, _) => Order::Queue,
            (_, None) => Order::Clock,
            _ if implied == Order::Floor => Order::Floor,
            (Order::Strict, Some(version)) if version.whole().is_none() => {
                let from = kind.version_from.as_ref().unwrap_or(&VersionFrom::Preset);
                return Err(format!(
                    "--version-from {from}: --order strict needs a whole number"
                ));
            }
            (Order::Strict, _) => Order::Strict,
            _ if self.is_snapshot(facts.op) => Order::Snapshot,
            (order, _) => order,
        };
        (facts.version, facts.order) = (version, order);
        // When a row was read out says nothing of how far the log has come.
        if let Some(source) = &mut facts.source
            && order == Order::Queue
            && self.is_snapshot(facts.op)
        {
            source.time = None;
        }
        Ok(())
    }

    /// For a row of a snapshot, the text that stands for its version in its identity.
    pub fn snapshot_label(&self, kind: &Kind, facts: &Facts) -> Option<Version> {
        let version = facts.version.as_ref()?;
        let queued = facts.order == Order::Queue && self.is_snapshot(facts.op);
        if facts.order != Order::Snapshot && !queued {
            return None;
        }
        let event = (self.debezium()).filter(|_| kind.version_from == Some(VersionFrom::Preset));
        let label = event.and_then(debezium::Event::snapshot_label);
        label.or_else(|| Some(version.clone()))
    }

    fn is_snapshot(&self, op: Op) -> bool {
        op != Op::Delete && self.schema.is_snapshot(&self.scope)
    }

    fn debezium(&self) -> Option<debezium::Event<'_>> {
        (self.schema.preset == Some(Preset::Debezium)).then(|| debezium::Event::of(&self.scope))?
    }

    /// With the order that holds unless `--order` names another.
    fn selected_version(
        &self,
        selector: &Selector,
        required: bool,
    ) -> Result<(Option<Version>, Order), String> {
        let fail = |problem: &str| cause("--version-from", selector, problem);
        let version = kind::version(&self.scope, selector);
        if (self.debezium()).is_some_and(|event| event.may_hold_dummy_at(selector)) {
            return Ok((version.ok().flatten(), Order::Floor));
        }
        match version.map_err(|problem| fail(&problem))? {
            Some(version) => match version.whole() {
                Some(..=MAX_COUNTER) => Ok((Some(version), Order::Counter)),
                _ => Ok((Some(version), Order::Clock)),
            },
            None if !required => Ok((None, Order::Clock)),
            None if self.scope.item.is_some() => Err(fail(
                "the item has no version; root:/pointer reads the envelope's",
            )),
            None => Err(fail("no version is there")),
        }
    }

    /// With the order that holds unless `--order` names another.
    fn logged_version(&self, kind: &Kind, log: LogEntry) -> (Option<Version>, Order) {
        let in_turn = self.schema.consumers == Consumers::One;
        // Ledgers may hold the time of a flattened event that has a position too. Only a reset
        // can take them from the one to the other.
        let may_reset = in_turn && matches!(kind.order, None | Some(Order::Queue));
        let keeps_time = self.schema.preset == Some(Preset::Debezium) && !may_reset;
        match (log.position, log.time) {
            (Some(_), Some(time)) if keeps_time => (Some(time), Order::Clock),
            (Some(position), _) => (Some(position), Order::Position),
            // A binlog's time is that of the statement's start, which is not the order of commits.
            (None, time) if in_turn => (time, Order::Queue),
            (None, time) => (time, Order::Clock),
        }
    }
}
