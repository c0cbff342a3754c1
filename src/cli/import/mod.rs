//! `kinrelay import`

mod cell;
mod layout;
mod records;
mod text;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{anyhow, bail};
use encoding_rs::Encoding;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::flags::store::StoreFlags;
use super::flags::{Mistakes, values};
use super::operate::doubts::{doubt_kind, doubt_name};
use super::operate::entity::kind_name;
use super::operate::mend::{Tally, group, mend};
use super::operate::terminal::{self, OutputFlags, count};
use super::variables;
use crate::clock::now;
use crate::message::Key;
use crate::store::Store;
use layout::Wanted;
use records::{Record, Records};
use text::Text;

const EXAMPLE: &str = "\
Example:
  psql shop --csv -c 'SELECT id, version FROM products' | kinrelay import product
  kinrelay import sku skus.csv --id-column 'Article no'";

/// Ids in one commit.
const PAGE: usize = 2048;
const BETWEEN_NUDGES: Duration = Duration::from_secs(2);

type Source = Box<dyn Iterator<Item = Result<Record, String>>>;

/// Record entities that the service already has, so that their children do not wait
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("import"))]
pub struct Import {
    /// The kind of the entities
    kind: String,

    /// A list of ids, or CSV with a header [default: standard input]
    file: Option<PathBuf>,

    /// Record this one id, and read no file
    #[arg(
        long,
        allow_hyphen_values = true,
        help_heading = "Input",
        conflicts_with = "file"
    )]
    id: Option<String>,

    /// The ids' column, by name or number; A,B for a tuple [default: id, or KIND_id]
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    id_column: Option<String>,

    /// The versions' column, or none [default: version, if there is one]
    #[arg(long, value_name = "COLUMN", help_heading = "Input")]
    version_column: Option<String>,

    /// Take each line as one id, exactly as it is
    #[arg(long, help_heading = "Input", conflicts_with_all = ["id_column", "version_column"])]
    verbatim: bool,

    /// The encoding of a file with no byte-order mark
    #[arg(
        long,
        value_name = "NAME",
        default_value = "utf-8",
        help_heading = "Input"
    )]
    charset: String,

    #[command(flatten)]
    output: OutputFlags,

    /// Print what would be recorded, as JSON, and open no store
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    store: StoreFlags,
}

impl Import {
    pub async fn execute(self) -> anyhow::Result<()> {
        let mut mistakes = Mistakes::default();
        let kind = mistakes.check("KIND", kind_name(&self.kind));
        let charset = mistakes.check("--charset", values::charset(&self.charset));
        let settings = match self.dry_run {
            true => Some(None),
            false => self.store.clone().check(&mut mistakes).map(Some),
        };
        let ((kind, charset), settings) = mistakes.or(kind.zip(charset).zip(settings))?;

        let progress = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
        let mut source = self.source(kind, charset, &progress)?;
        let Some(settings) = settings else {
            return source.try_for_each(|record| {
                terminal::json_lines([record.map_err(|cause| anyhow!(cause))?])
            });
        };
        let mut store = Store::open(settings).await?;
        if let Some(doubt) = doubt_name(&mut store).await? {
            terminal::note(format!(
                "warning: {doubt}, unless its relay has yet to start"
            ));
        }
        doubt_kind(&mut store, kind).await?;
        let mut tally = Tally::default();
        let work = record(&mut store, kind, source, &mut tally).await;
        progress.finish_and_clear();
        let nudged = store.nudge().await;
        store.close().await;
        let told = match self.output.json {
            true => terminal::json_lines([tally]),
            false => terminal::line(format!(
                "Imported {}; {} known already.",
                count(tally.changed, "id"),
                tally.left
            )),
        };
        work.and(nudged.map_err(Into::into)).and(told)
    }

    fn source(
        &self,
        kind: &str,
        charset: &'static Encoding,
        progress: &ProgressBar,
    ) -> anyhow::Result<Source> {
        if let Some(id) = &self.id {
            let record = Record::exact(id).map_err(|cause| anyhow!("--id: {cause}"))?;
            return Ok(Box::new([Ok(record)].into_iter()));
        }
        let mut template = "{spinner} {bytes}, {elapsed}";
        let input: Box<dyn Read> = match self.file.as_ref().filter(|path| path.as_os_str() != "-") {
            Some(path) => {
                let file =
                    File::open(path).map_err(|error| anyhow!("cannot read {path:?}: {error}"))?;
                if let Some(size) = file.metadata().ok().filter(|about| about.is_file()) {
                    progress.set_length(size.len());
                    template = "{wide_bar} {percent}%, {eta} left";
                }
                Box::new(file)
            }
            None if io::stdin().is_terminal() => {
                bail!("name a FILE, pipe the ids in, or give --id")
            }
            None => Box::new(io::stdin()),
        };
        progress.set_style(ProgressStyle::with_template(template)?);
        let text = Text::new(Box::new(progress.wrap_read(input)), charset);
        if self.verbatim {
            return Ok(Box::new(records::verbatim(text)));
        }
        let wanted = Wanted {
            kind,
            id: self.id_column.as_deref(),
            version: self.version_column.as_deref(),
        };
        Ok(Box::new(
            Records::new(text, &wanted).map_err(|cause| anyhow!(cause))?,
        ))
    }
}

/// A page that has a mistake is left out whole, so a short file is imported entirely or not at all.
async fn record(
    store: &mut Store,
    kind: &str,
    mut source: Source,
    tally: &mut Tally,
) -> anyhow::Result<()> {
    let mut nudged = Instant::now();
    loop {
        let page: Result<Vec<Record>, _> = source.by_ref().take(PAGE).collect();
        let page = page.map_err(|cause| anyhow!(cause))?;
        if page.is_empty() {
            return Ok(());
        }
        let work = group(
            page.into_iter()
                .map(|record| (Key::new(kind, &record.id), record.version)),
        );
        let now = now();
        let recorded = mend(store, work, |entity, versions| {
            let news = versions
                .iter()
                .filter(|&version| entity.assume(version.clone(), now))
                .count()
                .min(1);
            Tally::of(news, versions.len() - news)
        });
        *tally += recorded.await?;
        if nudged.elapsed() >= BETWEEN_NUDGES {
            store.nudge().await?;
            nudged = Instant::now();
        }
    }
}
