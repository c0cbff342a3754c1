//! `kinrelay explain`

mod report;
mod sample;

use anyhow::ensure;

use self::report::Line;
use self::sample::SampleFlags;
use super::flags::Mistakes;
use super::flags::broker::BrokerFlags;
use super::flags::store::DEFAULT_NAME;
use super::operate::terminal::{self, OutputFlags};
use super::run::Run;
use crate::message::{Change, Origin, Preset};
use crate::observe::report::shell_word;
use crate::rules::{Entry, Ids, Ledger, idempotency_key};
use crate::target::{Request, Target};

pub const EXAMPLE: &str = r#"Example:
  echo '{"id":7,"category_id":3}' | kinrelay explain --routing-key product.created \
    --kind category --kind product --parent product=category:/category_id"#;

/// Takes a whole command line of `run`, and heeds the flags that shape a request.
#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    sample: SampleFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    run: Run,
}

impl Explain {
    pub fn execute(self) -> anyhow::Result<()> {
        let mut run = self.run;
        let preset = run.reading.preset_flags();
        let name = run.store.name.as_deref().map_or(DEFAULT_NAME, str::trim);
        let queue = run.broker.queue.first().map_or("sample", |it| it.trim());
        if run.request.to_queue.is_none() {
            run.request.to.get_or_insert("http://localhost/".to_owned());
        }

        let mut mistakes = Mistakes::default();
        let kinds = run.reading.kind_names();
        let kinds: Vec<&str> = kinds.iter().map(String::as_str).collect();
        let reader = run.reading.check(&mut mistakes);
        // The real broker's flags may name secrets that only the pod has.
        let broker = BrokerFlags {
            queue: vec![queue.to_owned()],
            ..BrokerFlags::default()
        };
        let broker = broker.check(&mut mistakes);
        let request = (run.request).check(&kinds, reader.as_ref(), broker.as_ref(), &mut mistakes);
        let mut envelope = self.sample.check(queue, &mut mistakes);
        let (reader, (target, _)) = mistakes.or(reader.zip(request))?;

        for line in preset_lines(&preset, reader.schema().preset) {
            match self.output.json {
                true => terminal::note(line),
                false => terminal::line(line)?,
            }
        }
        let Some(body) = self.sample.body(reader.schema().max_body)? else {
            ensure!(
                reader.schema().preset.is_some(),
                "name a file with a sample's body, or pipe one in"
            );
            return Ok(());
        };
        envelope.body = body.into();
        let lines = explain(reader.read(envelope), &target, name);
        match self.output.json {
            true => terminal::json_lines(&lines)?,
            false if lines.is_empty() => terminal::line(match reader.warnings().is_empty() {
                true => "no change: the batch is empty",
                false => "no change",
            })?,
            false => terminal::write(&Vec::from_iter(lines.iter().map(Line::text)).join("\n"))?,
        }
        for warning in reader.warnings() {
            terminal::note(format!("warning: {warning}"));
        }
        let dead = lines.iter().filter(|line| line.is_dead()).count();
        ensure!(dead == 0, "{dead} of {} changes would be dead", lines.len());
        Ok(())
    }
}

/// The flags as a shell takes them, and the rest in words.
fn preset_lines(flags: &[(&str, &str)], preset: Option<Preset>) -> Vec<String> {
    let line = |(flag, value): &(&str, &str)| format!("  {flag} {}", shell_word(value));
    let mut lines = Vec::from_iter(flags.iter().map(line));
    if let Some(preset) = preset {
        lines.insert(0, "--preset stands for".to_owned());
        lines.push("and, where no flag of yours says otherwise".to_owned());
        lines.extend(preset.description().iter().map(|it| format!("  {it}")));
        lines.push(String::new());
    }
    lines
}

/// Each change as if it were new and its parents there, and after a master, the rows it lists.
fn explain(changes: Vec<Change>, target: &Target, name: &str) -> Vec<Line> {
    let changes: Vec<Change> = changes.iter().flat_map(with_rows).collect();
    let mut lines: Vec<Line> = changes.iter().map(Line::of).collect();
    // The places of the changes that share a request, and for a batch, its route.
    let mut groups: Vec<(Vec<usize>, Option<usize>)> = Vec::new();
    for (
        place,
        Change {
            key,
            facts,
            message,
        },
    ) in changes.iter().enumerate()
    {
        match facts.origin {
            Origin::Ignored(_) | Origin::Noise(_) | Origin::Unreadable(_) => {}
            Origin::Batch => {
                let route = Some(target.route_of(key.kind(), facts.op));
                let beside = |place: usize| changes[place].message.shares_envelope(message);
                match groups
                    .iter_mut()
                    .rfind(|(places, it)| *it == route && beside(places[0]))
                {
                    Some((places, _)) => places.push(place),
                    None => groups.push((vec![place], route)),
                }
            }
            _ => groups.push((vec![place], None)),
        }
    }
    for (places, _) in groups {
        let request = request(places.iter().map(|&it| changes[it].clone()).collect(), name);
        match (target.preview(&request), places.last()) {
            (Ok(preview), Some(&last)) => lines[last].show(preview),
            (Err(reply), _) => places.iter().for_each(|&it| lines[it].reject(&reply.text)),
            (Ok(_), None) => {}
        }
    }
    lines
}

fn with_rows(change: &Change) -> Vec<Change> {
    let mut all = vec![change.clone()];
    for row in change.message.child_lists().iter().flat_map(|it| &it.rows) {
        all.extend(with_rows(row));
    }
    all
}

fn request(changes: Vec<Change>, name: &str) -> Request {
    let key = |change: &Change| {
        let (key, entry) = Entry::of(change.clone(), Ids::new(0).next(0));
        idempotency_key(name, &key, &entry, &Ledger::default())
    };
    Request {
        op: report::first_op(&changes[0]),
        attempt: 1,
        idempotency_key: Request::joint_key(&Vec::from_iter(changes.iter().filter_map(key))),
        traceparent: None,
        is_repair: false,
        first_try_runs: false,
        changes,
    }
}
