//! A source table's changes, as each sort of producer writes them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::message::Op;

const UNAVAILABLE: &str = "__debezium_unavailable_value";

const COLUMN: &str = "v";

pub type Row = Map<String, Value>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Producer {
    /// Only a time, and no identity.
    Canal,
    /// Only a time, and an identity for the last change of each transaction.
    Maxwell,
    /// A binlog position, which the changes of a transaction share.
    Debezium,
    /// An identity and nothing else, under `--order queue`.
    Events,
    /// Debezium, with a column as the version. That starts again with the row, and is a dummy in a delete.
    Column,
}

pub const PRODUCERS: [Producer; 5] = [
    Producer::Canal,
    Producer::Maxwell,
    Producer::Debezium,
    Producer::Events,
    Producer::Column,
];

/// What lies between a change and the one before it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Step {
    Later,
    SameTransaction,
    /// Its statement began earlier, and waited for a lock.
    LockWait,
    Failover,
    Restore,
}

#[derive(Debug, Clone)]
pub struct Captured {
    pub table: &'static str,
    pub op: Op,
    /// An update has the id and the columns that it sets.
    pub row: Row,
    server: u64,
    position: u64,
    seconds: u64,
    transaction: usize,
}

/// A log, and what a consumer has once it has applied each of its changes in turn.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub log: Vec<Captured>,
    pub rows: Rows,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rows(pub BTreeMap<String, Row>);

impl Rows {
    pub fn apply(&mut self, key: String, op: Op, row: &Row) {
        if op != Op::Update {
            self.0.remove(&key);
        }
        if op != Op::Delete {
            let known =
                (row.clone().into_iter()).filter(|(name, it)| name != COLUMN && it != UNAVAILABLE);
            self.0.entry(key).or_default().extend(known);
        }
    }
}

impl Source {
    pub fn change(&mut self, step: Step, table: &'static str, op: Op, row: Value) {
        let Value::Object(row) = row else {
            panic!("{row} is no row")
        };
        self.rows.apply(format!("{table}:{}", row["id"]), op, &row);
        let latest = self.log.iter().map(|it| it.seconds).max().unwrap_or(1000);
        let mut change = Captured {
            table,
            op,
            row,
            server: 1,
            position: 40,
            seconds: latest + 1,
            transaction: self.log.len(),
        };
        if let Some(last) = self.log.last() {
            (change.server, change.position) = (last.server, last.position + 10);
            match step {
                Step::Later => {}
                Step::SameTransaction => {
                    (change.position, change.seconds) = (last.position, last.seconds);
                    change.transaction = last.transaction;
                }
                // No statement outlasts a restore, which only its time tells from a replay.
                Step::LockWait => change.seconds = (last.seconds - 1).max(self.restored()),
                Step::Failover => {
                    (change.server, change.position, change.seconds) =
                        (last.server + 1, 15, last.seconds)
                }
                Step::Restore => change.position = last.position.saturating_sub(15),
            }
        }
        self.log.push(change);
    }

    fn restored(&self) -> u64 {
        let back = |pair: &&[Captured]| {
            pair[1].transaction != pair[0].transaction
                && pair[1].position <= pair[0].position
                && pair[1].server == pair[0].server
        };
        self.log
            .windows(2)
            .rfind(back)
            .map_or(0, |pair| pair[1].seconds)
    }

    fn column(&self, index: usize) -> usize {
        let change = &self.log[index];
        let own = |it: &&Captured| it.table == change.table && it.row["id"] == change.row["id"];
        let life = self.log[..=index].iter().rev().filter(own);
        life.take_while(|it| it.op != Op::Delete).count()
    }

    /// The routing key and the body of change `index`.
    pub fn message(&self, index: usize, producer: Producer) -> (String, String) {
        let change = &self.log[index];
        let Captured { table, seconds, .. } = change;
        let word = |words: [&'static str; 3]| words[change.op as usize];
        let mut row = change.row.clone();
        let body = match producer {
            Producer::Canal => json!({
                "table": table, "type": word(["INSERT", "UPDATE", "DELETE"]),
                "es": seconds * 1000, "data": [row], "old": null, "isDdl": false,
            }),
            Producer::Maxwell => {
                let next = self.log.get(index + 1);
                let commits = next.is_none_or(|next| next.transaction != change.transaction);
                json!({
                    "table": table, "type": word(["insert", "update", "delete"]), "ts": seconds,
                    "xid": change.transaction, "commit": commits.then_some(true), "data": row,
                })
            }
            Producer::Debezium | Producer::Column => {
                if change.op == Op::Update {
                    row.entry("text").or_insert(UNAVAILABLE.into());
                }
                // A compressed transaction numbers every row 0, which only a position can bear.
                let mut number = 0;
                if producer == Producer::Column {
                    number = index;
                    row.insert(COLUMN.to_owned(), self.column(index).into());
                }
                let side = if change.op == Op::Delete {
                    "before"
                } else {
                    "after"
                };
                json!({ side: row, "op": word(["c", "u", "d"]), "source": {
                    "connector": "mysql", "table": table, "ts_ms": seconds * 1000,
                    "server_id": change.server, "file": "binlog.000001", "pos": change.position, "row": number,
                }})
            }
            Producer::Events => json!({ "event": index, "row": row }),
        };
        (format!("{table}.{}", change.op.as_str()), body.to_string())
    }
}

impl Producer {
    pub fn flags(self) -> String {
        let own = match self {
            Producer::Canal => "--preset canal",
            Producer::Maxwell => "--preset maxwell",
            Producer::Debezium => "--preset debezium",
            Producer::Column => "--preset debezium --version-from /v",
            Producer::Events => {
                "--order queue --consumers one --deliver every --record-from /row --payload item \
                 --dedupe-key root:/event"
            }
        };
        format!("{own} --kind shelf --kind item --parent item=shelf:/shelf")
    }
}
