//! What an operator waits for, on a full store.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::report::Sample;
use crate::stores::{FIRST_MISSING, FIRST_ORPHAN, orphans_of};
use crate::streams::{Stream, first_id};
use crate::support::{Port, get};
use crate::trial::{Stage, usage};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Errand {
    Status,
    Why,
    /// The first page of the orphans.
    List,
    ListAll,
    Metrics,
    Console,
    /// Of one dead letter for every 100 entities in the ledger.
    Replay,
    /// Of one id for every five entities in the ledger.
    Import,
}

impl Errand {
    pub async fn time(self, stage: &Stage<'_>) -> Result<Sample> {
        let (size, first) = (stage.trial.size, first_id(stage.serial));
        let (orphan, missing) = (FIRST_ORPHAN.to_string(), FIRST_MISSING.to_string());
        match self {
            Self::Status => command(stage, "status --json", &orphans_of(size).to_string(), 1).await,
            Self::Why => command(stage, &format!("why sku {orphan}"), &missing, 1).await,
            Self::List => command(stage, "list orphans", "missing-parent", 1).await,
            Self::ListAll => {
                command(
                    stage,
                    "list orphans --json",
                    "missing-parent",
                    orphans_of(size),
                )
                .await
            }
            Self::Metrics => page(stage, "--listen", "/metrics", "kinrelay_").await,
            Self::Console => page(stage, "--console", "/", "kinrelay").await,
            Self::Replay => {
                stage.store.add_dead(first..first + size / 100).await?;
                let sample = command(stage, "replay dead --all", "", 0).await?;
                let left = stage.kinrelay("list dead --json")?.output().await?;
                ensure!(!left.contains("rejected"), "dead letters are left");
                // A relay that is started later would send them.
                stage.kinrelay("discard retries --all")?.output().await?;
                Ok(sample)
            }
            Self::Import => {
                let file = NamedTempFile::new()?;
                let mut ids = BufWriter::<&File>::new(file.as_file());
                (first..first + size / 5).try_for_each(|id| writeln!(ids, "{id}"))?;
                ids.flush()?;
                let ledger = || stage.store.database.count("kinrelay_ledger");
                let before = ledger().await;
                let line = format!("import sku {}", file.path().display());
                let sample = command(stage, &line, "", 0).await?;
                let added = (ledger().await - before).cast_unsigned();
                ensure!(added == size / 5, "{added} ids were imported");
                Ok(sample)
            }
        }
    }
}

/// Its output must have `sign` at least `times` times.
async fn command(stage: &Stage<'_>, line: &str, sign: &str, times: u64) -> Result<Sample> {
    let process = stage.kinrelay(line)?;
    let started = Instant::now();
    let usage = process.watch();
    let time = started.elapsed();
    let output = process.output().await?;
    let found = output.matches(sign).count() as u64;
    ensure!(
        found >= times,
        "{sign:?} is there {found} times: {output:.2000}"
    );
    Ok(Sample {
        time,
        usage,
        ..Sample::default()
    })
}

/// The first request to a relay that has just started, which no cache can have answered before.
async fn page(stage: &Stage<'_>, flag: &str, path: &str, sign: &str) -> Result<Sample> {
    let port = Port::reserve();
    let flags = format!("{} {flag} {}", Stream::default().flags, port.address());
    let processes = stage.start_consuming(&flags).await?;
    let started = Instant::now();
    let page = get(port.address(), path).await.context("no answer")?;
    let (time, usage) = (started.elapsed(), usage(&processes)?);
    stage.stop(processes).await?;
    let whole = page.status == 200 && page.text.contains(sign);
    ensure!(whole, "{path} gave {}: {:.2000}", page.status, page.text);
    Ok(Sample {
        time,
        usage,
        ..Sample::default()
    })
}
