//! `kinrelay why`

use url::Url;

use super::flags::store::StoreFlags;
use super::operate::doubts;
use super::operate::entity::EntityFlags;
use super::operate::rows::print_rows;
use super::operate::terminal::{self, count, line};
use super::variables;
use crate::clock::now;
use crate::observe::report::{self, Cause, Link, shell_word};

const EXAMPLE: &str = "\
Example:
  kinrelay why sku 101010";

/// Say where one entity stands, what blocks it, and which command mends that
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("why"))]
pub struct Why {
    #[command(flatten)]
    entity: EntityFlags,
}

impl Why {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (key, settings) = self.entity.check()?;
        let mut store = doubts::open_to_read(settings).await?;
        doubts::doubt_kind(&mut store, key.kind()).await?;
        let why = report::why(&mut store, &key).await?;
        store.close().await;
        if self.entity.output.json {
            return terminal::json_lines([why]);
        }
        print_chain(&why)?;
        print_mends(&why, self.entity.store)?;
        print_record(&why)
    }
}

fn print_chain(why: &report::Why) -> anyhow::Result<()> {
    for Link { name, summary, .. } in &why.chain {
        line(format!("{name} {summary}"))?;
    }
    let root = why.stuck();
    match root.map(|row| (row.status, &row.detail)) {
        Some((Some(_), Some(answer))) => line(format!("  The service answered: {answer}"))?,
        Some((None, Some(cause))) => line(format!("  The cause: {cause}"))?,
        _ => {}
    }
    let due = root.and_then(|row| row.due).filter(|due| due.0 > now());
    match (why.cause, due) {
        (Cause::Cycle, _) => line("  This is a cycle, so none of them can go first.")?,
        (Cause::Retrying, Some(due)) => {
            line(format!("  The next try is in {}.", due.distance(now())))?
        }
        (Cause::Missing, _) => {
            line("  Its message may still be in the queue, or name another kind or id.")?;
            if why.chain.len() > 1 {
                line("  A lookup of it that fails shows only in the relay's log and metrics.")?;
            }
        }
        (Cause::Present, _) if why.chain.len() > 1 => {
            line("  Nothing blocks its orphans now, and a running relay sends them.")?;
        }
        _ => {}
    }
    for parent in &why.also_missing {
        line(format!("{parent} is missing too"))?;
    }
    Ok(())
}

fn print_mends(why: &report::Why, store: StoreFlags) -> anyhow::Result<()> {
    let (place, lacks_password) = place(store);
    for mend in &why.mends {
        let words: Vec<_> = mend
            .arguments
            .iter()
            .chain(&place)
            .map(|word| shell_word(word))
            .collect();
        line("")?;
        line(format!("{}:", mend.purpose))?;
        line(format!("  kinrelay {}", words.join(" ")))?;
    }
    if lacks_password && !why.mends.is_empty() {
        line("Add the password to --store, which is shown without it.")?;
    }
    Ok(())
}

/// The `--store` and `--name` that the environment does not give, and whether a password is left out.
fn place(flags: StoreFlags) -> (Vec<String>, bool) {
    let typed = |value: Option<String>, variable| {
        value.filter(|value| std::env::var(variable).as_ref() != Ok(value))
    };
    let (mut words, mut lacks_password) = (Vec::new(), false);
    if let Some(store) = typed(flags.store, "KINRELAY_STORE") {
        let stripped = without_password(&store);
        lacks_password = stripped.is_some();
        words.extend(["--store".to_owned(), stripped.unwrap_or(store)]);
    }
    if let Some(name) = typed(flags.name, "KINRELAY_NAME") {
        words.extend(["--name".to_owned(), name]);
    }
    (words, lacks_password)
}

/// `None` if it has none.
fn without_password(store: &str) -> Option<String> {
    let url = Url::parse(store).ok()?;
    let mut stripped = url.clone();
    _ = stripped.set_password(None);
    let (secret, open): (Vec<_>, Vec<_>) = url
        .query_pairs()
        .partition(|(name, _)| name.contains("password"));
    if !secret.is_empty() {
        stripped.query_pairs_mut().clear().extend_pairs(open);
    }
    (stripped != url).then(|| stripped.into())
}

fn print_record(why: &report::Why) -> anyhow::Result<()> {
    let mut ledger = format!("Ledger: {}", why.standing);
    ledger.extend(
        why.version
            .iter()
            .map(|version| format!(", version {version}")),
    );
    if why.accepted > 0 {
        ledger += &format!(", {} accepted", count(why.accepted, "change"));
    }
    ledger.extend(why.updated.map(|time| format!(", last written {time:.0}")));
    line("")?;
    line(ledger)?;
    let held = match why.held_count > why.held.len() {
        true => format!("Held (the first {} of {})", why.held.len(), why.held_count),
        false => "Held".to_owned(),
    };
    for (title, rows) in [
        (held.as_str(), &why.held),
        ("History, the latest first", &why.history),
    ] {
        if !rows.is_empty() {
            line("")?;
            line(title)?;
            print_rows(rows)?;
        }
    }
    Ok(())
}
