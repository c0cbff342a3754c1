//! Canal's flat messages.

use super::{LogEntry, ignored, micros, noise, version};
use crate::message::json::Json;
use crate::message::{Origin, Source};

pub const DESCRIPTION: &[&str] = &[
    "The version is `es`. As that is only a time, the order is queue, or clock under --consumers many.",
    "An update of the id is a DELETE of the old id and an INSERT of the new one.",
    "DDL is skipped. Statements, transaction marks and heartbeats are only counted.",
];

pub fn screen(message: Json) -> Option<Origin> {
    if message.says("isDdl", "true") {
        return ignored("a schema change");
    }
    match &*message.field("type")?.text() {
        "QUERY" => noise("a statement's text"),
        "GTID" | "XACOMMIT" | "XAROLLBACK" => noise("a transaction's bound"),
        "MHEARTBEAT" | "TIDB_WATERMARK" => noise("a heartbeat"),
        _ => None,
    }
}

pub fn log_entry(message: Json) -> LogEntry {
    let time = message.field("es");
    LogEntry {
        position: None,
        time: version(time),
        source: Source {
            server: None,
            time: micros(time, 1_000),
        },
    }
}
