//! The store's tables, where the source captures them too. Whatever the relay wrote about such a
//! row would come back as another.

use super::{Preset, debezium};
use crate::message::Schema;
use crate::message::scope::Scope;

pub const DESCRIPTION: &str = "Rows of the relay's own tables (kinrelay_*) are dropped.";

const PREFIX: &str = "kinrelay_";
const TABLES: [&str; 8] = [
    "ledger",
    "messages",
    "migrations",
    "names",
    "notes",
    "parts",
    "receipts",
    "rosters",
];

/// Whether the message is about one of them.
pub fn are_subject(schema: &Schema, scope: &Scope) -> bool {
    let table = match schema.preset.filter(|it| it.captures_rows()) {
        None => return false,
        Some(Preset::Debezium) => {
            debezium::Event::of(scope).and_then(|it| it.source_field("table"))
        }
        Some(_) => scope.root().and_then(|it| it.field("table")),
    };
    if let Some(table) = table {
        return table.text().starts_with(PREFIX);
    }
    // A route may well be named after the relay, so there only a table's whole name counts.
    let envelope = scope.body.envelope;
    let kind = scope.find(&schema.kind_from).ok().flatten();
    [&envelope.routing_key, &envelope.exchange]
        .into_iter()
        .any(|route| str::from_utf8(route).is_ok_and(ends_in_table))
        || kind.is_some_and(|kind| ends_in_table(&kind.text()))
}

fn ends_in_table(name: &str) -> bool {
    let last = name.rsplit('.').next().unwrap_or(name);
    (last.strip_prefix(PREFIX)).is_some_and(|table| TABLES.contains(&table))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_table_of_the_store_is_listed() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/migrations/postgres");
        let mut created = Vec::new();
        for file in std::fs::read_dir(directory).unwrap() {
            let sql = std::fs::read_to_string(file.unwrap().path()).unwrap();
            for statement in sql.split("CREATE TABLE ").skip(1) {
                let (_, name) = statement.split_once(PREFIX).unwrap();
                created.extend(name.split(' ').next().map(str::to_owned));
            }
        }
        created.sort();
        assert_eq!(created, TABLES);
    }
}
