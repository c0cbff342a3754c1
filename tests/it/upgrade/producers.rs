//! One change, as each producer would publish it.

use jiff::Timestamp;
use lapin::types::AMQPValue;
use serde_json::{Value, json};

use crate::support::Message;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    Snapshot,
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug)]
pub struct Change {
    /// Its place in the history.
    pub serial: u64,
    /// Changes that share this have one log position and one time.
    pub moment: u64,
    /// Its place among the rows of its statement.
    pub row_number: u64,
    pub op: Op,
    pub kind: &'static str,
    pub row: Value,
}

impl Change {
    pub fn entity(&self) -> String {
        format!("{} {}", self.kind, self.row["id"])
    }

    /// Picks the word for a snapshot's row, a create, an update or a delete.
    fn op(&self, words: [&'static str; 4]) -> &'static str {
        words[self.op as usize]
    }

    fn seconds(&self) -> u64 {
        1_767_323_000 + self.moment
    }

    fn time(&self) -> String {
        let seconds = self.seconds().cast_signed();
        Timestamp::from_second(seconds).unwrap().to_string()
    }

    fn position(&self) -> u64 {
        88_100_000 + 400 * self.moment
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Producer {
    DebeziumPostgres,
    DebeziumMySql,
    FlatWithTime,
    FlatWithLsn,
    FlatWithTimeAndLsn,
    Canal,
    Maxwell,
    MaxwellWithPosition,
    CloudEventsWithSequence,
    CloudEventsWithTime,
    CloudEventsWithTimestamp,
    MassTransit,
}

use Producer::*;

impl Producer {
    /// The `--name` of its part of the store.
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn flags(self) -> String {
        let preset = match self {
            DebeziumPostgres | DebeziumMySql => "debezium",
            FlatWithTime | FlatWithLsn | FlatWithTimeAndLsn => "debezium",
            Canal => "canal",
            Maxwell | MaxwellWithPosition => "maxwell",
            CloudEventsWithSequence | CloudEventsWithTime | CloudEventsWithTimestamp => {
                "cloudevents --payload ce:data"
            }
            MassTransit => "masstransit",
        };
        format!(
            "--preset {preset} --kind category=*category* --kind product=*product* \
             --parent product=category:/category_id --remember 36500d"
        )
    }

    /// Whether the versions that 0.1.0 recorded still tell which of two changes is older.
    pub fn keeps_its_versions(self) -> bool {
        !matches!(self, FlatWithTime | FlatWithTimeAndLsn | Canal | Maxwell)
    }

    pub fn message(self, change: &Change) -> Message {
        let key = format!("shop.{}", change.kind);
        let json = |body| Message::json(&key, body);
        match self {
            DebeziumPostgres | DebeziumMySql => json(self.debezium(change)),
            FlatWithTime | FlatWithLsn | FlatWithTimeAndLsn => json(self.flat(change)),
            Canal => json(canal(change)),
            Maxwell | MaxwellWithPosition => json(self.maxwell(change)),
            CloudEventsWithSequence | CloudEventsWithTime => json(self.cloudevent(change)),
            CloudEventsWithTimestamp => {
                let event = self.cloudevent(change);
                let time = AMQPValue::Timestamp(change.seconds());
                let mut message = json(change.row.clone()).typed_header("cloudEvents_time", time);
                for name in ["specversion", "id", "source", "type", "subject"] {
                    let value = event[name].as_str().unwrap();
                    message = message.header(&format!("cloudEvents_{name}"), value);
                }
                message
            }
            MassTransit => {
                let id = format!("7c1e4a52-93bd-4f06-8a11-{:012}", change.serial);
                let op = change.op(["Changed", "Created", "Changed", "Deleted"]);
                let body = json!({
                    "messageId": id,
                    "messageType": [format!("urn:message:Shop:{}{op}", change.kind)],
                    "message": change.row,
                    "sentTime": change.time(),
                });
                json(body).id(&id)
            }
        }
    }

    fn debezium(self, change: &Change) -> Value {
        let snapshot = change.op == Op::Snapshot;
        let mut source = json!({
            "name": "shop",
            "ts_ms": change.seconds() * 1000,
            "snapshot": snapshot.to_string(),
            "db": "shop",
            "table": change.kind,
        });
        if self == DebeziumPostgres {
            source["connector"] = json!("postgresql");
            source["txId"] = json!(9000 + change.moment);
            source["lsn"] = json!(change.position());
        } else {
            source["connector"] = json!("mysql");
            source["server_id"] = json!(if snapshot { 0 } else { 71 });
            source["file"] = json!("binlog.000041");
            source["pos"] = json!(change.position());
            source["row"] = json!(change.row_number);
        }
        let deleted = change.op == Op::Delete;
        json!({
            "before": deleted.then_some(&change.row),
            "after": (!deleted).then_some(&change.row),
            "source": source,
            "op": change.op(["r", "c", "u", "d"]),
            "ts_ms": change.seconds() * 1000 + 377,
        })
    }

    fn flat(self, change: &Change) -> Value {
        let mut row = change.row.clone();
        row["__deleted"] = json!((change.op == Op::Delete).to_string());
        row["__op"] = json!(change.op(["r", "c", "u", "d"]));
        row["__table"] = json!(change.kind);
        if self != FlatWithLsn {
            row["__source_ts_ms"] = json!(change.seconds() * 1000);
        }
        if self != FlatWithTime {
            row["__lsn"] = json!(change.position());
        }
        row
    }

    fn maxwell(self, change: &Change) -> Value {
        let mut body = json!({
            "database": "shop",
            "table": change.kind,
            "type": change.op(["bootstrap-insert", "insert", "update", "delete"]),
            "ts": change.seconds(),
            "data": change.row,
        });
        if change.op != Op::Snapshot {
            body["xid"] = json!(9000 + change.moment);
            body["xoffset"] = json!(change.serial);
            if self == MaxwellWithPosition {
                body["position"] = json!(format!("binlog.000041:{}", change.position()));
            }
        }
        body
    }

    fn cloudevent(self, change: &Change) -> Value {
        let op = change.op(["updated", "created", "updated", "deleted"]);
        let mut event = json!({
            "specversion": "1.0",
            "id": format!("e-{}", change.serial),
            "source": "/catalog",
            "type": format!("com.example.{}.{op}", change.kind),
            "subject": change.row["id"].to_string(),
            "time": change.time(),
            "data": change.row,
        });
        if self == CloudEventsWithSequence {
            event["sequence"] = json!(format!("{:010}", change.serial));
        }
        event
    }
}

fn canal(change: &Change) -> Value {
    json!({
        "data": [change.row],
        "database": "shop",
        "es": change.seconds() * 1000,
        "id": change.moment,
        "isDdl": false,
        "old": null,
        "pkNames": ["id"],
        "table": change.kind,
        "ts": change.seconds() * 1000 + 311,
        "type": change.op(["INSERT", "INSERT", "UPDATE", "DELETE"]),
    })
}
