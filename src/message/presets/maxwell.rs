//! Maxwell's messages.

use super::{LogEntry, ignored, micros, noise, server, version};
use crate::message::json::Json;
use crate::message::{Origin, Source};

pub const DESCRIPTION: &[&str] = &[
    "The version is `position`, a position in the log.",
    "Without one it is `ts`, and the order is queue, or clock under --consumers many.",
    "A bootstrap-insert is a row of a snapshot.",
    "An update of the id is a delete of the old id and an insert of the new one.",
    "DDL is skipped. Heartbeats and the bounds of a bootstrap are only counted.",
];

pub fn screen(message: Json) -> Option<Origin> {
    match &*message.field("type")?.text() {
        "heartbeat" => noise("a heartbeat"),
        "bootstrap-start" | "bootstrap-complete" => noise("a bootstrap's bound"),
        it if it.starts_with("table-") || it.starts_with("database-") => ignored("a schema change"),
        _ => None,
    }
}

pub fn is_snapshot(message: Json) -> bool {
    message.says("type", "bootstrap-insert")
}

pub fn log_entry(message: Json) -> LogEntry {
    let time = message.field("ts");
    LogEntry {
        position: version(message.field("position")),
        time: version(time),
        source: Source {
            server: server(message.field("server_id")),
            time: micros(time, 1_000_000),
        },
    }
}
