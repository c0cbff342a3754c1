//! Rows as a table.

use super::terminal;
use crate::clock::now;
use crate::observe::report::Row;

pub fn print_rows(rows: &[Row]) -> anyhow::Result<()> {
    let now = now();
    let mixed = rows.windows(2).any(|pair| pair[0].state != pair[1].state);
    let cells = |row: &Row| {
        let due = row.due.map(|due| match due.0 > now {
            true => format!("in {}", due.distance(now)),
            false => "now".to_owned(),
        });
        [
            row.kind.as_deref().unwrap_or("-").to_owned(),
            row.id.as_deref().unwrap_or("-").to_owned(),
            row.op.unwrap_or_default().to_owned(),
            row.version.clone().unwrap_or_default(),
            if mixed { row.state } else { "" }.to_owned(),
            row.reason.to_owned(),
            row.attempts.to_string(),
            format!("{:.0}", row.settled.unwrap_or(row.arrived)),
            due.unwrap_or_default(),
            row.explanation(),
        ]
    };
    let header = [
        "KIND", "ID", "OP", "VERSION", "STATE", "REASON", "ATTEMPTS", "TIME", "DUE", "DETAIL",
    ];
    terminal::table(header, &rows.iter().map(cells).collect::<Vec<_>>())
}
