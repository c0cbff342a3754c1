//! Judges each shop against the stream, and prints them side by side.

use std::collections::BTreeMap;

use serde::Deserialize;

/// An event of the stream, or the row that it left in a shop.
#[derive(Deserialize)]
pub struct Row {
    event: String,
    /// Unique across kinds in this catalogue, and sorting as text puts each below its parent.
    id: u64,
    name: String,
    version: u64,
    category_id: Option<u64>,
    product_id: Option<u64>,
}

#[derive(Deserialize)]
pub struct Shop {
    requests: usize,
    refused: usize,
    rows: Vec<Row>,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Right,
    Missing,
    Outdated,
    Undeleted,
}

/// The relay's counts, by outcome and reason.
pub struct Outcomes(BTreeMap<(String, String), usize>);

impl Row {
    fn is_delete(&self) -> bool {
        self.event.ends_with(".deleted")
    }

    fn branch(&self) -> &str {
        match (self.category_id, self.product_id) {
            (_, Some(_)) => "    ",
            (Some(_), _) => "  ",
            _ => "",
        }
    }
}

impl Shop {
    pub fn matches(&self, stream: &[Row]) -> bool {
        newest(stream)
            .iter()
            .all(|row| self.judge(row) == Finding::Right)
    }

    fn find(&self, id: u64) -> Option<&Row> {
        self.rows.iter().find(|row| row.id == id)
    }

    fn judge(&self, newest: &Row) -> Finding {
        match (self.find(newest.id), newest.is_delete()) {
            (None, true) => Finding::Right,
            (None, false) => Finding::Missing,
            (Some(_), true) => Finding::Undeleted,
            (Some(row), false) if row.version < newest.version => Finding::Outdated,
            (Some(_), false) => Finding::Right,
        }
    }

    fn describe(&self, newest: &Row) -> String {
        let version = self.find(newest.id).map(|row| format!(" v{}", row.version));
        let remark = match self.judge(newest) {
            Finding::Right if newest.is_delete() => " (deleted)".to_owned(),
            Finding::Right => String::new(),
            Finding::Missing => "  ! missing".to_owned(),
            Finding::Outdated => format!("  ! should be v{}", newest.version),
            Finding::Undeleted => "  ! should be deleted".to_owned(),
        };
        format!(
            "{}{}{}{remark}",
            newest.branch(),
            newest.name,
            version.unwrap_or_default()
        )
    }
}

impl Outcomes {
    pub fn from_metrics(page: &str) -> Self {
        let mut counts = BTreeMap::new();
        for line in page
            .lines()
            .filter(|line| line.starts_with("kinrelay_outcomes_total{"))
        {
            let label = |name: &str| {
                let (_, rest) = line.split_once(&format!("{name}=\"")).unwrap_or_default();
                rest.split('"').next().unwrap_or_default().to_owned()
            };
            let count = line.rsplit(' ').next().and_then(|count| count.parse().ok());
            *counts
                .entry((label("outcome"), label("reason")))
                .or_default() += count.unwrap_or(0);
        }
        Self(counts)
    }

    /// How many messages the relay has finished with.
    pub fn settled(&self) -> usize {
        self.total("accepted") + self.total("skipped") + self.total("dead")
    }

    fn reasons(&self, outcome: &str) -> impl Iterator<Item = (&str, usize)> {
        let counts = self
            .0
            .iter()
            .filter(move |(key, count)| key.0 == outcome && **count > 0);
        counts.map(|((_, reason), count)| (reason.as_str(), *count))
    }

    fn total(&self, outcome: &str) -> usize {
        self.reasons(outcome).map(|(_, count)| count).sum()
    }
}

/// The last change of each entity, in the order of the tree.
fn newest(stream: &[Row]) -> Vec<&Row> {
    let mut by_version = Vec::from_iter(stream);
    by_version.sort_by_key(|row| row.version);
    let by_id = BTreeMap::from_iter(by_version.into_iter().map(|row| (row.id.to_string(), row)));
    by_id.into_values().collect()
}

pub fn print(stream: &[Row], behind_relay: &Shop, alone: &Shop, outcomes: &Outcomes) {
    let both =
        |cell: &dyn Fn(&Shop) -> String| println!("{:<36}{}", cell(behind_relay), cell(alone));
    let newest = newest(stream);

    println!(
        "\n{:<36}The same shop, no relay",
        "The shop behind kinrelay"
    );
    both(&|_| "-".repeat(32));
    for row in &newest {
        both(&|shop| shop.describe(row));
    }
    both(&|_| "-".repeat(32));
    both(&|shop| format!("{} requests, {} refused", shop.requests, shop.refused));
    both(&|shop| {
        let right = newest
            .iter()
            .filter(|row| shop.judge(row) == Finding::Right);
        format!("{} of {} rows right", right.count(), newest.len())
    });

    let skips = outcomes
        .reasons("skipped")
        .map(|(reason, count)| format!("{count} {reason}"));
    println!("\nWhat the relay did with {} messages", stream.len());
    for (outcome, meaning) in [
        ("parked", "until their parents came".to_owned()),
        ("released", "when they did".to_owned()),
        ("skipped", format!("({})", Vec::from_iter(skips).join(", "))),
        ("accepted", "by the shop".to_owned()),
        ("dead", String::new()),
    ] {
        println!(
            "{}",
            format!("{:>4} {outcome} {meaning}", outcomes.total(outcome)).trim_end()
        );
    }
}
