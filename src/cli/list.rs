//! `kinrelay list`

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use foldhash::HashMap;
use serde::Serialize;

use super::flags::store::StoreFlags;
use super::flags::{Mistakes, values};
use super::operate::doubts;
use super::operate::filter::{self, EVERY_STATE, FilterFlags};
use super::operate::messages::{messages, portions};
use super::operate::rows::print_rows;
use super::operate::terminal::{self, OutputFlags};
use super::variables;
use crate::message::{Message, Properties};
use crate::observe::report::{Row, Selection, list_name};
use crate::rules::{NEVER, Reason, State};
use crate::store::{Cursor, Store, Stored};

const EXAMPLE: &str = "\
Example:
  kinrelay list dead --kind sku --since 2h
  kinrelay list dead --bodies > dead.jsonl";

const TABLE_ROWS: usize = 50;

/// List the orphans, retries, dead letters, skipped or delivered messages
#[derive(clap::Args)]
#[command(before_help = EXAMPLE, after_help = variables::help("list"))]
pub struct List {
    #[arg(value_parser = filter::state(&EVERY_STATE), ignore_case = true)]
    state: State,
    #[command(flatten)]
    filter: FilterFlags,
    #[command(flatten)]
    output: OutputFlags,

    /// Add each message's body, properties and headers; implies --json
    #[arg(long)]
    bodies: bool,

    /// Stop after this many rows [default: 50 in a table, all as JSON]
    #[arg(long, value_name = "N")]
    limit: Option<String>,

    /// Go on where an earlier page ended
    #[arg(long, value_name = "CURSOR")]
    after: Option<String>,

    #[command(flatten)]
    store: StoreFlags,
}

impl List {
    pub async fn execute(self) -> anyhow::Result<()> {
        let (state, json) = (self.state, self.output.json || self.bodies);
        let mut mistakes = Mistakes::default();
        let filter = self.filter.check(state, &mut mistakes);
        let limit = |text: &str| values::number(text, 1..=1_000_000_000);
        let limit = mistakes.optional("--limit", &self.limit, limit);
        let after = |text: &str| match text.parse::<Cursor>() {
            Ok(cursor) if !cursor.is_in(state) => Err("it is from another list"),
            parsed => parsed,
        };
        let after = mistakes.optional("--after", &self.after, after);
        let settings = self.store.check(&mut mistakes);
        let (((filter, limit), after), settings) =
            mistakes.or(filter.zip(limit).zip(after).zip(settings))?;

        let mut store = doubts::open_to_read(settings).await?;
        let mut selection = Selection::new(state, filter, NEVER, after);
        let mut room = limit.unwrap_or(if json { usize::MAX } else { TABLE_ROWS });
        let (mut table, mut last, mut more) = (Vec::new(), None, false);
        while !more && let Some(mut page) = selection.next_page(&mut store).await? {
            more = page.len() > room;
            page.truncate(room);
            room -= page.len();
            last = page.last().map(Stored::cursor).or(last);
            let rows = rows(&mut store, &page).await?;
            match (self.bodies, json) {
                (true, _) => export(&mut store, &page, &rows).await?,
                (_, true) => terminal::json_lines(&rows)?,
                _ => table.extend(rows),
            }
        }
        match table.is_empty() {
            false => print_rows(&table)?,
            true if json => {}
            true => terminal::note(format!("No rows among the {}.", list_name(state))),
        }
        if let Some(last) = last.filter(|_| more) {
            terminal::note(format!("There are more: add --after {last}"));
        }
        store.close().await;
        Ok(())
    }
}

async fn rows(store: &mut Store, page: &[Stored]) -> anyhow::Result<Vec<Row>> {
    let gaps = page
        .iter()
        .filter(|stored| stored.entry.hold.reason == Reason::Gap);
    let gaps = store
        .entities(gaps.map(|stored| stored.key.clone()).collect())
        .await?;
    let ledgers: HashMap<_, _> = gaps
        .iter()
        .map(|entity| (entity.key(), entity.ledger()))
        .collect();
    let row = |Stored { key, entry }: &Stored| Row::of(key, entry, ledgers.get(key).copied());
    Ok(page.iter().map(row).collect())
}

async fn export(store: &mut Store, page: &[Stored], rows: &[Row]) -> anyhow::Result<()> {
    for portion in portions(page.iter().map(|stored| &stored.entry)) {
        let entries = page[portion.clone()].iter().map(|stored| &stored.entry);
        let messages = messages(store, entries.clone()).await?;
        let pairs = entries.zip(&rows[portion]);
        terminal::json_lines(
            pairs.filter_map(|(entry, row)| Some(Export::of(row, messages.get(&entry.id)?))),
        )?;
    }
    Ok(())
}

#[derive(Serialize)]
struct Export<'a> {
    #[serde(flatten)]
    row: &'a Row,
    queue: Text,
    exchange: Text,
    routing_key: Text,
    properties: BTreeMap<&'static str, Text>,
    headers: BTreeMap<String, Option<Text>>,
    body: Text,
}

/// AMQP's strings and bodies need not be UTF-8, and an export loses no byte.
#[derive(Serialize)]
#[serde(untagged)]
enum Text {
    Utf8(String),
    Binary { base64: String },
}

impl Text {
    fn of(bytes: impl AsRef<[u8]>) -> Self {
        match str::from_utf8(bytes.as_ref()) {
            Ok(text) => Self::Utf8(text.to_owned()),
            Err(_) => Self::Binary {
                base64: STANDARD.encode(bytes),
            },
        }
    }
}

impl<'a> Export<'a> {
    fn of(row: &'a Row, message: &Message) -> Self {
        let envelope = message.standalone();
        let property = |name| Some((name, Text::of(envelope.properties.text(name)?)));
        let headers = envelope.headers.iter().map(|(name, value)| {
            (
                String::from_utf8_lossy(name).into_owned(),
                value.text().map(Text::of),
            )
        });
        Self {
            row,
            queue: Text::of(&envelope.queue),
            exchange: Text::of(&envelope.exchange),
            routing_key: Text::of(&envelope.routing_key),
            properties: Properties::NAMES.into_iter().filter_map(property).collect(),
            headers: headers.collect(),
            body: Text::of(&envelope.body),
        }
    }
}
