//! Debezium's events, in their envelope or flattened to the row by `ExtractNewRecordState`.

use super::{LogEntry, ignored, micros, noise, server, version};
use crate::message::found::Found;
use crate::message::json::Json;
use crate::message::scope::Scope;
use crate::message::selector::Source as Place;
use crate::message::{Origin, Selector, Source, Version, tuple};

pub const DESCRIPTION: &[&str] = &[
    "The version is the position in the log: `lsn` (PostgreSQL), `file,pos` (MySQL, MariaDB), \
     `commit_lsn,change_lsn,event_serial_no` (SQL Server) or `scn` (Oracle).",
    "Without one the order is queue, or clock under --consumers many.",
    "A flattened event's version is `__source_ts_ms` if it has no position, or under --consumers many.",
    "An event whose op is r is a row of a snapshot.",
    "A column that --version-from names never makes a delete stale.",
    "Schema changes, truncates and logical messages are skipped. \
     Tombstones, heartbeats and the bounds of transactions are only counted.",
];

/// What stands for a large column that an update left as it was.
const UNAVAILABLE: &str = "__debezium_unavailable_value";
const UNAVAILABLE_BASE64: &str = "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==";

/// The body, without Kafka Connect's wrapper.
#[derive(Clone, Copy)]
pub struct Event<'s> {
    json: Json<'s>,
    /// It has a field that flattening adds, so its others are columns, whatever their names.
    flattened: bool,
}

pub fn screen(scope: &Scope) -> Option<Origin> {
    // The RabbitMQ sink writes a null as this word.
    if scope.body.envelope.body.trim_ascii() == b"default" {
        return noise("a tombstone");
    }
    scope.body.json().ok()?;
    let Some(event) = Event::of(scope) else {
        return noise("a tombstone");
    };
    let enveloped = event.source().is_some();
    let has = |name| event.json.field(name).is_some();
    let op = event.op().filter(|_| enveloped || has("__op"));
    match op.map(Json::text).as_deref() {
        Some("t") => ignored("a truncate"),
        Some("m") => ignored("a logical message"),
        _ if event.flattened => None,
        _ if enveloped && (has("ddl") || has("tableChanges")) => ignored("a schema change"),
        _ if event.is_heartbeat() => noise("a heartbeat"),
        _ if event.is_transaction_bound() => noise("a transaction's bound"),
        _ => None,
    }
}

impl<'s> Event<'s> {
    pub fn of(scope: &Scope<'s, '_>) -> Option<Self> {
        let json = scope.json(&Place::Connect(String::new())).ok()?;
        let json = json.filter(|json| !json.is_null())?;
        let marks = ["__op", "__table", "__deleted"];
        let flattened = marks.iter().any(|name| json.field(name).is_some());
        Some(Self { json, flattened })
    }

    fn op(self) -> Option<Json<'s>> {
        self.json.field("__op").or_else(|| self.json.field("op"))
    }

    fn source(self) -> Option<Json<'s>> {
        let source = self.json.field("source").map(Json::opened);
        source.filter(|it| it.is_object() && !self.flattened)
    }

    /// A field of `source`, which flattening adds under either of two names.
    pub fn source_field(self, name: &str) -> Option<Json<'s>> {
        let added = |prefix| self.json.field(&[prefix, name].concat());
        match self.source() {
            Some(source) => source.field(name),
            None => added("__source_").or_else(|| added("__")),
        }
    }

    /// `__ts_ms` is when the connector read the change, so here only the full name will do.
    fn source_time(self, name: &str) -> Option<Json<'s>> {
        match self.source() {
            Some(source) => source.field(name),
            None => self.json.field(&["__source_", name].concat()),
        }
    }

    pub fn is_snapshot(self) -> bool {
        self.op().is_some_and(|op| op.text() == "r")
    }

    fn is_heartbeat(self) -> bool {
        let is_time = |name: &str| matches!(name, "ts_ms" | "ts_us" | "ts_ns");
        self.json.field("ts_ms").is_some() && self.json.fields().all(|(name, _)| is_time(&name))
    }

    fn is_transaction_bound(self) -> bool {
        let has = |pointer| matches!(self.json.at(pointer), Ok(Some(_)));
        (self.json.says("status", "BEGIN") || self.json.says("status", "END"))
            && has("/event_count")
            && has("/data_collections")
    }

    pub fn log_entry(self) -> LogEntry {
        let time = micros(self.source_time("ts_us"), 1);
        LogEntry {
            position: self.position(),
            time: self.flattened_time(),
            source: Source {
                server: server(self.source_field("server_id")),
                time: time.or_else(|| micros(self.source_time("ts_ms"), 1_000)),
            },
        }
    }

    /// An envelope's time is no version: beside a position it would be a number of another scale.
    fn flattened_time(self) -> Option<Version> {
        version(self.json.field("__source_ts_ms"))
    }

    fn position(self) -> Option<Version> {
        // Db2, Informix and Cassandra use some of these names for values that sort otherwise.
        let connector = self.source_field("connector").map(Json::text);
        let may_be = |name| connector.as_deref().is_none_or(|it| it == name);
        let binlog = may_be("mysql") || may_be("mariadb") || self.source_field("row").is_some();
        (self.postgres_position())
            .or_else(|| binlog.then(|| self.binlog_position())?)
            .or_else(|| may_be("sqlserver").then(|| self.sql_server_position())?)
            .or_else(|| may_be("oracle").then(|| self.oracle_position())?)
    }

    fn part(self, name: &str) -> Option<Version> {
        version(self.source_field(name))
    }

    /// An incremental snapshot has its position only in `sequence`.
    fn postgres_position(self) -> Option<Version> {
        (self.part("lsn")).or_else(|| version(self.source_field("sequence")?.field("1")))
    }

    /// `row` is left out, as it restarts within a compressed transaction.
    fn binlog_position(self) -> Option<Version> {
        joined(&[self.part("file")?, self.part("pos")?])
    }

    /// A snapshot has only `commit_lsn`.
    fn sql_server_position(self) -> Option<Version> {
        let names = ["commit_lsn", "change_lsn", "event_serial_no"];
        let parts = Vec::from_iter(names.into_iter().map_while(|name| self.part(name)));
        let widths = parts.first()?.as_str().split(':').map(str::len);
        widths.eq([8, 8, 4]).then(|| joined(&parts))?
    }

    /// A row stays locked until its change commits, so the change's own SCN orders it. Snapshots
    /// have that too, and no `commit_scn`.
    fn oracle_position(self) -> Option<Version> {
        self.part("scn")
    }

    /// What stands for the version in the identity of a snapshot's row, where stored receipts
    /// were made from another text.
    pub fn snapshot_label(self) -> Option<Version> {
        let with_row = || joined(&[self.part("file")?, self.part("pos")?, self.part("row")?]);
        self.flattened_time().or_else(with_row)
    }

    /// Whether `selector` may find a dummy. Unless the database logs whole old rows, a delete has
    /// zeros and empty texts in the columns outside its key.
    pub fn may_hold_dummy_at(self, selector: &Selector) -> bool {
        let is_metadata = |place: &Place| match place {
            Place::Pointer(pointer) | Place::Root(pointer) | Place::Connect(pointer) => {
                let pointer = pointer.strip_prefix("/payload").unwrap_or(pointer);
                let in_envelope =
                    !matches!(place, Place::Pointer(_)) && pointer.starts_with("/ts_");
                pointer.starts_with("/__")
                    || self.source().is_some() && (in_envelope || pointer.starts_with("/source/"))
            }
            place => !place.is_in_body(),
        };
        let deleted = self.op().is_some_and(|op| op.text() == "d");
        (deleted || self.json.says("__deleted", "true")) && !selector.reads_only(is_metadata)
    }
}

fn joined(parts: &[Version]) -> Option<Version> {
    Version::read(&tuple::join(parts.iter().map(Version::as_str))).ok()?
}

/// Whether `value` is the placeholder, as text, as bytes, or as an array of texts or of integers.
pub fn is_unavailable(value: &Found) -> bool {
    let spelled = |members: &[Found]| {
        let bytes = members.iter().map(|it| it.text().parse().ok());
        bytes.eq(UNAVAILABLE.bytes().map(Some))
    };
    match (value, value.members()) {
        (Found::Tuple(parts), _) => parts.iter().any(is_unavailable),
        (_, Some(Ok(members))) => spelled(&members) || members.iter().any(is_unavailable_scalar),
        _ => is_unavailable_scalar(value),
    }
}

fn is_unavailable_scalar(value: &Found) -> bool {
    matches!(&*value.text(), UNAVAILABLE | UNAVAILABLE_BASE64)
}
