//! The flags that `--preset` sets. What else it does is in [`Preset`].

use super::ReadingFlags;
use crate::cli::flags::per_kind::split_kind;
use crate::cli::flags::values::choice;
use crate::message::Preset;

type Flags = &'static [(&'static str, &'static str)];

const PRESETS: [(&str, Preset); 5] = [
    ("debezium", Preset::Debezium),
    ("canal", Preset::Canal),
    ("maxwell", Preset::Maxwell),
    ("cloudevents", Preset::CloudEvents),
    ("masstransit", Preset::MassTransit),
];

/// A database's log is in order, and an update in it may hold only a part of its row.
const LOG: Flags = &[("--deliver", "every"), ("--consumers", "one")];

/// Fields that start with `__` are those of the transform that flattens an event to its row.
const DEBEZIUM: Flags = &[
    ("--record-from", "connect:/after|connect:/before|connect:/"),
    ("--payload", "item"),
    (
        "--kind-from",
        "connect:/__table|connect:/source/table|key:-1|exchange#-1",
    ),
    ("--op-from", "connect:/__op|connect:/op"),
    ("--delete-when", "connect:/__deleted==true"),
    // The rows of a snapshot share one position.
    (
        "--dedupe-key",
        "connect:/source/lsn|connect:/source/pos,connect:/source,connect:/op,item",
    ),
];

/// Nothing identifies a message: its `id` counts batches, and real changes share it.
const CANAL: Flags = &[
    ("--kind-from", "root:/table"),
    ("--items", "/data"),
    ("--items-beside", "/old"),
    ("--op-from", "root:/type"),
];

const MAXWELL: Flags = &[
    ("--record-from", "/data"),
    ("--payload", "item"),
    ("--kind-from", "root:/table"),
    ("--op-from", "root:/type"),
    // The last row of a transaction has `commit` in place of `xoffset`.
    (
        "--dedupe-key",
        "root:/xid,root:/xoffset|root:/commit,root:/ts,root:/table,item",
    ),
];

const CLOUDEVENTS: Flags = &[
    ("--record-from", "ce:data"),
    ("--kind-from", "ce:type#-2"),
    ("--op-from", "ce:type#-1"),
    ("--id-from", "ce:subject|/id"),
    ("--dedupe-key", "ce:source|ce:type,ce:id"),
];

/// Without its envelope, a message has its types in a header.
const MASSTRANSIT: Flags = &[
    ("--record-from", "/message|body"),
    ("--payload", "item"),
    ("--kind-from", "root:/messageType|header:MT-MessageType"),
    ("--version-from", "root:/sentTime|none"),
    ("--root-value", "00000000-0000-0000-0000-000000000000"),
    ("--dedupe-key", "prop:message_id|root:/messageId"),
];

fn flags(preset: Preset) -> Vec<(&'static str, &'static str)> {
    match preset {
        Preset::Debezium => [DEBEZIUM, LOG].concat(),
        Preset::Canal => [CANAL, LOG].concat(),
        Preset::Maxwell => [MAXWELL, LOG].concat(),
        Preset::CloudEvents => CLOUDEVENTS.into(),
        Preset::MassTransit => MASSTRANSIT.into(),
    }
}

impl ReadingFlags {
    pub(super) fn preset(&self) -> Result<Option<Preset>, String> {
        let name = self.preset.as_deref();
        name.map(|name| choice(name, &PRESETS)).transpose()
    }

    /// Gives the flags that it added. Conditions and root values add to the user's.
    pub(super) fn apply_preset(&mut self) -> Vec<(&'static str, &'static str)> {
        fn set(slot: &mut Option<String>, value: &str) -> bool {
            let free = slot.is_none();
            slot.get_or_insert_with(|| value.into());
            free
        }
        fn add_unless(texts: &mut Vec<String>, value: &str, overrides: fn(&str) -> bool) -> bool {
            let free = !texts.iter().any(|text| overrides(text));
            texts.extend(free.then(|| value.into()));
            free
        }
        let is_default = |text: &str| split_kind(text).0.is_none();
        let mut added = self.preset().ok().flatten().map(flags).unwrap_or_default();
        added.retain(|&(flag, value)| match flag {
            "--kind-from" => set(&mut self.kind_from, value),
            "--record-from" => set(&mut self.record_from, value),
            "--dedupe-key" => set(&mut self.dedupe_key, value),
            "--consumers" => set(&mut self.consumers, value),
            "--id-from" => add_unless(&mut self.id_from, value, is_default),
            "--version-from" => add_unless(&mut self.version_from, value, is_default),
            "--deliver" => add_unless(&mut self.deliver, value, is_default),
            "--op-from" => add_unless(&mut self.op_from, value, is_default),
            "--payload" => add_unless(&mut self.payload, value, is_default),
            "--items" => add_unless(&mut self.items, value, is_default),
            "--items-beside" => add_unless(&mut self.items_beside, value, is_default),
            "--delete-when" => add_unless(&mut self.delete_when, value, |it| it.trim() == "none"),
            "--root-value" => add_unless(&mut self.root_value, value, |_| false),
            _ => unreachable!("a preset has {flag}"),
        });
        added
    }
}
