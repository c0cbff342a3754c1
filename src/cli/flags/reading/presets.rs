//! The flags that `--preset` stands for.

use super::ReadingFlags;
use crate::cli::flags::per_kind::split_kind;
use crate::cli::flags::values::choice;

type Preset = &'static [(&'static str, &'static str)];

const PRESETS: [(&str, Preset); 5] = [
    ("debezium", DEBEZIUM),
    ("canal", CANAL),
    ("maxwell", MAXWELL),
    ("cloudevents", CLOUDEVENTS),
    ("masstransit", MASSTRANSIT),
];

/// Fields that start with `__` are those of the transform that flattens an event to its row.
const DEBEZIUM: Preset = &[
    ("--record-from", "connect:/after|connect:/before|connect:/"),
    ("--payload", "item"),
    (
        "--kind-from",
        "connect:/__table|connect:/source/table|key:-1|exchange#-1",
    ),
    ("--op-from", "connect:/__op|connect:/op"),
    ("--delete-when", "connect:/__deleted==true"),
    // `source/ts_ms` is left out: beside a position it would be a number of another scale.
    // PostgreSQL's incremental snapshots have their position only in `sequence`.
    (
        "--version-from",
        "connect:/source/lsn|connect:/source/sequence/1|\
         (connect:/source/file,connect:/source/pos,connect:/source/row)|\
         connect:/__source_ts_ms|connect:/__lsn|connect:/__source_lsn|none",
    ),
    ("--order", "clock"),
    ("--snapshot-when", "connect:/__op|connect:/op==r"),
    // The rows of a snapshot share one position.
    (
        "--dedupe-key",
        "connect:/source/lsn|connect:/source/pos,connect:/source,connect:/op,item",
    ),
    // Tombstones, as the RabbitMQ sink writes them and as others do.
    ("--ignore-when", "body==default"),
    ("--ignore-when", "!connect:/"),
    // Truncates and logical messages. From here on, a flattened row's own fields come first
    // among the alternatives, so that its columns are never taken for those of an envelope.
    ("--ignore-when", "connect:/__op==t,m"),
    (
        "--ignore-when",
        "connect:/op,connect:/__op|connect:/__table|connect:/__deleted|connect:/source=='t,{*','m,{*'",
    ),
    // Schema changes.
    (
        "--ignore-when",
        "connect:/__op|connect:/__table|connect:/__deleted|connect:/source,\
         connect:/ddl|connect:/tableChanges=={*",
    ),
    // Heartbeats and the bounds of transactions.
    (
        "--ignore-when",
        r#"connect:/__op|connect:/__table|connect:/__deleted|connect:/op|/id|connect:/=={"ts_ms":*}"#,
    ),
    (
        "--ignore-when",
        r#"connect:/__op|connect:/__table|connect:/__deleted|connect:/=={"status":*"event_count":*"data_collections":*}"#,
    ),
];

/// Nothing identifies a message: its `id` counts batches, and real changes share it.
const CANAL: Preset = &[
    ("--kind-from", "root:/table"),
    ("--items", "/data"),
    ("--items-beside", "/old"),
    ("--op-from", "root:/type"),
    ("--version-from", "root:/es"),
    ("--order", "clock"),
    ("--ignore-when", "root:/isDdl==true"),
    (
        "--ignore-when",
        "root:/type==QUERY,GTID,XACOMMIT,XAROLLBACK,MHEARTBEAT,TIDB_WATERMARK",
    ),
];

const MAXWELL: Preset = &[
    ("--record-from", "/data"),
    ("--payload", "item"),
    ("--kind-from", "root:/table"),
    ("--op-from", "root:/type"),
    ("--version-from", "root:/position|root:/ts"),
    ("--order", "clock"),
    ("--snapshot-when", "root:/type==bootstrap-insert"),
    // The last row of a transaction has `commit` in place of `xoffset`.
    (
        "--dedupe-key",
        "root:/xid,root:/xoffset|root:/commit,root:/ts,root:/table,item",
    ),
    (
        "--ignore-when",
        "root:/type==bootstrap-start,bootstrap-complete,table-*,database-*,heartbeat",
    ),
];

const CLOUDEVENTS: Preset = &[
    ("--record-from", "ce:data"),
    ("--kind-from", "ce:type#-2"),
    ("--op-from", "ce:type#-1"),
    ("--id-from", "ce:subject|/id"),
    ("--version-from", "ce:sequence|ce:time|none"),
    ("--dedupe-key", "ce:source|ce:type,ce:id"),
];

/// Without its envelope, a message has its types in a header.
const MASSTRANSIT: Preset = &[
    ("--record-from", "/message|body"),
    ("--payload", "item"),
    ("--kind-from", "root:/messageType|header:MT-MessageType"),
    (
        "--delete-when",
        "root:/messageType/0|header:MT-MessageType==\
         *Deleted,*DeletedEvent,*DeletedIntegrationEvent,*DeletedDomainEvent,*DeletedMessage,\
         *Deleted;*,*DeletedEvent;*,*DeletedIntegrationEvent;*,*DeletedDomainEvent;*,*DeletedMessage;*",
    ),
    (
        "--create-when",
        "root:/messageType/0|header:MT-MessageType==\
         *Created,*CreatedEvent,*CreatedIntegrationEvent,*CreatedDomainEvent,*CreatedMessage,\
         *Created;*,*CreatedEvent;*,*CreatedIntegrationEvent;*,*CreatedDomainEvent;*,*CreatedMessage;*",
    ),
    ("--version-from", "root:/sentTime|none"),
    ("--root-value", "00000000-0000-0000-0000-000000000000"),
    ("--dedupe-key", "prop:message_id|root:/messageId"),
    // A fault's type holds that of the message that failed, and would match its kind.
    (
        "--ignore-when",
        "root:/messageType==urn:message:MassTransit:Fault*",
    ),
];

impl ReadingFlags {
    /// Gives the flags that it added. Conditions and root values add to the user's.
    pub(super) fn apply_preset(&mut self) -> Result<Vec<(&'static str, &'static str)>, String> {
        let Some(name) = &self.preset else {
            return Ok(Vec::new());
        };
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
        let mut added = choice(name, &PRESETS)?.to_vec();
        added.retain(|&(flag, value)| match flag {
            "--kind-from" => set(&mut self.kind_from, value),
            "--record-from" => set(&mut self.record_from, value),
            "--dedupe-key" => set(&mut self.dedupe_key, value),
            "--id-from" => add_unless(&mut self.id_from, value, is_default),
            "--version-from" => add_unless(&mut self.version_from, value, is_default),
            "--order" => add_unless(&mut self.order, value, is_default),
            "--op-from" => add_unless(&mut self.op_from, value, is_default),
            "--payload" => add_unless(&mut self.payload, value, is_default),
            "--items" => add_unless(&mut self.items, value, is_default),
            "--items-beside" => add_unless(&mut self.items_beside, value, is_default),
            "--delete-when" => add_unless(&mut self.delete_when, value, |it| it.trim() == "none"),
            "--create-when" => add_unless(&mut self.create_when, value, |it| it.trim() == "none"),
            "--ignore-when" => add_unless(&mut self.ignore_when, value, |_| false),
            "--snapshot-when" => add_unless(&mut self.snapshot_when, value, |_| false),
            "--root-value" => add_unless(&mut self.root_value, value, |_| false),
            _ => unreachable!("a preset has {flag}"),
        });
        Ok(added)
    }
}
