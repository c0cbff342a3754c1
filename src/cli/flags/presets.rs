//! The flags that `--preset` stands for.

pub type Preset = &'static [(&'static str, &'static str)];

pub const PRESETS: [(&str, Preset); 5] = [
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
        "connect:/__table|connect:/source/table|header:__table|key:-1",
    ),
    ("--op-from", "connect:/__op|header:__op|connect:/op"),
    ("--delete-when", "connect:/__deleted==true"),
    // `source/ts_ms` is left out: beside a position it would be a number of another scale.
    (
        "--version-from",
        "connect:/source/lsn|(connect:/source/file,connect:/source/pos,connect:/source/row)|\
         connect:/__lsn|connect:/__source_lsn|connect:/__source_ts_ms|none",
    ),
    ("--order", "clock"),
    // The rows of a snapshot share one position.
    ("--dedupe-key", "connect:/source,connect:/op,item"),
    // Tombstones, as the RabbitMQ sink writes them and as others do.
    ("--ignore-when", "body==default,null"),
    // Truncates and logical messages.
    (
        "--ignore-when",
        "connect:/__op|(connect:/op,connect:/source/connector)==t,m,'t,*','m,*'",
    ),
    (
        "--ignore-when",
        "connect:/source,connect:/ddl|connect:/tableChanges",
    ),
    // Heartbeats and the bounds of transactions.
    (
        "--ignore-when",
        r#"connect:/op|connect:/__op|/id|connect:/=={"ts_ms":*}"#,
    ),
    (
        "--ignore-when",
        r#"connect:/=={"status":*"event_count":*"data_collections":*}"#,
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

const MASSTRANSIT: Preset = &[
    ("--record-from", "/message"),
    ("--payload", "item"),
    ("--kind-from", "root:/messageType"),
    ("--delete-when", "root:/messageType/0==*Deleted"),
    ("--version-from", "root:/sentTime"),
    ("--root-value", "00000000-0000-0000-0000-000000000000"),
    ("--dedupe-key", "root:/messageId"),
    // A fault's type holds that of the message that failed, and would match its kind.
    (
        "--ignore-when",
        "root:/messageType==urn:message:MassTransit:Fault*",
    ),
];
