//! `kinrelay status`

use super::flags::Mistakes;
use super::flags::store::StoreFlags;
use super::operate::doubts;
use super::operate::terminal::{self, OutputFlags, line, table};
use super::variables;
use crate::clock::now;
use crate::observe::report::{
    self, Blocked, ChangedSource, Damaged, Failure, StaleRun, Tally, Tree, Versions, shell_word,
};

const EXAMPLE: &str = "\
Example:
  kinrelay status --store postgres://relay@db/shop --name catalog";

/// Show what is held, for how long, and the missing parents that block the most
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("status"))]
pub struct Status {
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    store: StoreFlags,
}

impl Status {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let settings = self.store.check(&mut mistakes);
        let mut store = doubts::open_to_read(mistakes.or(settings)?).await?;
        let status = report::status(&mut store, now()).await?;
        store.close().await;
        if self.output.json {
            return terminal::json_lines([status]);
        }
        print_counts(&status)?;
        print_damaged(&status.damaged)?;
        print_versions(&status.versions)?;
        print_blocked(&status.blocked)?;
        print_causes("Retries", &status.retries)?;
        print_causes("Dead letters", &status.dead)
    }
}

fn print_counts(status: &report::Status) -> anyhow::Result<()> {
    let conflicts = match status.conflicts {
        0 => String::new(),
        count => format!("{count} to decide on: list skipped --reason conflict"),
    };
    let row = |name: &str, tally: &Tally, conflicts: &str| {
        let age = tally.oldest.map(|oldest| oldest.distance(status.at.0));
        [
            name.to_owned(),
            tally.count.to_string(),
            age.unwrap_or_default(),
            conflicts.to_owned(),
        ]
    };
    let rows = [
        row("orphans", &status.orphans, ""),
        row("retries", &status.retries, ""),
        row("dead", &status.dead, ""),
        row("skipped", &status.skipped, &conflicts),
        row("delivered", &status.delivered, ""),
    ];
    table(["STATE", "ROWS", "OLDEST", "CONFLICTS"], &rows)
}

fn print_damaged(damaged: &[Damaged]) -> anyhow::Result<()> {
    if damaged.is_empty() {
        return Ok(());
    }
    heading("Entities with a stored row that cannot be decoded", 0, 0)?;
    let mut rows = Vec::new();
    for Damaged { name, mends } in damaged {
        for mend in mends {
            let words = Vec::from_iter(mend.arguments.iter().map(|it| shell_word(it)));
            let command = format!("kinrelay {}", words.join(" "));
            rows.push([name.kind.clone(), name.id.clone(), command]);
        }
    }
    table(["KIND", "ID", "TO DROP IT"], &rows)
}

fn print_versions(versions: &Versions) -> anyhow::Result<()> {
    for ChangedSource { kind, was, .. } in &versions.changed_sources {
        line("")?;
        line(format!(
            "The --version-from of {kind} has changed; it was {was}."
        ))?;
        line(format!(
            "Unless the old versions compare with the new: kinrelay forget --versions {}",
            shell_word(kind)
        ))?;
    }
    if versions.stale.is_empty() {
        return Ok(());
    }
    let title = "Entities whose last several changes were all stale";
    heading(title, versions.stale.len() as u64, versions.stale_count)?;
    let row = |StaleRun { name, version, .. }: &StaleRun| {
        [&name.kind, &name.id, version].map(String::clone)
    };
    table(
        ["KIND", "ID", "LEDGER'S VERSION"],
        &Vec::from_iter(versions.stale.iter().map(row)),
    )?;
    line("If such a version is wrong: kinrelay forget --versions KIND [ID]")
}

fn print_blocked(blocked: &Blocked) -> anyhow::Result<()> {
    if !blocked.trees.is_empty() {
        heading(
            "Missing parents",
            blocked.trees.len() as u64,
            blocked.tree_count,
        )?;
        let row = |Tree { root, blocks, .. }: &Tree| {
            [
                blocks.to_string(),
                root.name.kind.clone(),
                root.name.id.clone(),
                root.summary.clone(),
            ]
        };
        table(
            ["BLOCKS", "KIND", "ID", "CAUSE"],
            &Vec::from_iter(blocked.trees.iter().map(row)),
        )?;
    }
    if !blocked.cycles.is_empty() {
        heading("Cycles", blocked.cycles.len() as u64, blocked.cycle_count)?;
    }
    for cycle in &blocked.cycles {
        let mut names: Vec<String> = cycle.members.iter().map(ToString::to_string).collect();
        if cycle.length > names.len() {
            names.push(format!("{} more", cycle.length - names.len()));
        }
        names.extend(names.first().cloned());
        line(format!("{} (blocks {})", names.join(" -> "), cycle.blocks))?;
    }
    Ok(())
}

fn print_causes(title: &str, tally: &Tally) -> anyhow::Result<()> {
    if tally.causes.is_empty() {
        return Ok(());
    }
    heading(&format!("{title} by cause"), tally.examined, tally.count)?;
    let row = |Failure { count, example }: &Failure| {
        [
            count.to_string(),
            example.kind.as_deref().unwrap_or("-").to_owned(),
            example.reason.to_owned(),
            example.id.clone().unwrap_or_default(),
            example.explanation(),
        ]
    };
    let rows = Vec::from_iter(tally.causes.iter().map(row));
    table(["ROWS", "KIND", "REASON", "FIRST ID", "DETAIL"], &rows)
}

fn heading(title: &str, shown: u64, all: u64) -> anyhow::Result<()> {
    line("")?;
    match shown < all {
        true => line(format!("{title} (the first {shown} of {all})")),
        false => line(title),
    }
}
