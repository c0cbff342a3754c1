//! The flags that say how messages are read.

mod combinations;
mod presets;
#[cfg(test)]
mod tests;

use super::Mistakes;
use super::per_kind::{Kinds, is_kind_name};
use super::values::{charset, choice};
use crate::message::{
    Condition, Consumers, Deliver, Key, Kind, Op, OpFrom, Order, Pattern, Reader, Schema, Selector,
    Unmatched, VersionFrom,
};

/// The largest message that RabbitMQ can be set to take.
const MAX_MAX_BODY: usize = 512 << 20;

#[derive(Debug, Clone, Default, clap::Args)]
#[command(next_help_heading = "Reading messages")]
pub struct ReadingFlags {
    /// The flags for a known producer: debezium, canal, maxwell, cloudevents or masstransit
    #[arg(long, value_name = "NAME")]
    preset: Option<String>,

    /// Declares a kind of entity, and what messages call it (`*` is anything); repeats
    #[arg(long, value_name = "NAME[=WIRE,...]")]
    kind: Vec<String>,

    /// Where the kind is: /json/pointer, header:NAME, prop:NAME, key:N, ... [default: key:0]
    #[arg(long, value_name = "SEL")]
    kind_from: Option<String>,

    /// Where the id is [default: /id]
    #[arg(long, value_name = "[KIND=]SEL")]
    id_from: Vec<String>,

    /// Where the version is; end with `|none` if it may be missing [default: none]
    #[arg(long, value_name = "[KIND=]SEL")]
    version_from: Vec<String>,

    /// counter, clock (real changes may share a version), strict (every step is delivered) or
    /// queue (nothing is stale; needs --consumers one)
    /// [default: counter for whole numbers below 10^9, else clock]
    #[arg(long, value_name = "[KIND=]ORDER")]
    order: Vec<String>,

    /// every (an update may be partial) or newer (a held change may give way to a later one)
    /// [default: newer]
    #[arg(long, value_name = "[KIND=]WHICH")]
    deliver: Vec<String>,

    /// one (replicas take turns on each queue, which keeps its order) or many [default: many]
    #[arg(long, value_name = "HOW_MANY")]
    consumers: Option<String>,

    /// Where the op is, or none [default: the routing key's word after the kind's]
    #[arg(long, value_name = "[KIND=]SEL")]
    op_from: Vec<String>,

    /// Also a delete: SEL==a,b, SEL!=a,b, SEL or !SEL; repeats
    #[arg(long, value_name = "[KIND=]COND")]
    delete_when: Vec<String>,

    /// Also a create, unless it is a delete; repeats
    #[arg(long, value_name = "[KIND=]COND")]
    create_when: Vec<String>,

    /// Skips a message or an item; repeats
    #[arg(long, value_name = "COND")]
    ignore_when: Vec<String>,

    /// A row of a snapshot, whose version makes no later change stale; repeats
    #[arg(long, value_name = "COND")]
    snapshot_when: Vec<String>,

    /// Changes of KIND wait for the PARENT whose id is at SEL; repeats
    #[arg(long, value_name = "KIND=PARENT:SEL")]
    parent: Vec<String>,

    /// A parent's id that means no parent, as null and "" do; repeats
    #[arg(long, value_name = "[KIND=]VALUE", allow_negative_numbers = true)]
    root_value: Vec<String>,

    /// The object in an envelope at which plain pointers start [default: the body]
    #[arg(long, value_name = "SEL")]
    record_from: Option<String>,

    /// The part that is sent and compared [default: the body, or the item of a batch]
    #[arg(long, value_name = "[KIND=]SEL")]
    payload: Vec<String>,

    /// The identity of a message, or none [default: its message id together with its content]
    #[arg(long, value_name = "SEL")]
    dedupe_key: Option<String>,

    /// For a message of no declared kind: send, skip or dead [default: send]
    #[arg(long, value_name = "WHAT")]
    unmatched: Option<String>,

    /// The array of a batch message, or none
    #[arg(long, value_name = "[KIND=]SEL")]
    items: Vec<String>,

    /// An array that runs beside the items and is cut down with them; repeats
    #[arg(long, value_name = "SEL")]
    items_beside: Vec<String>,

    /// each (a request an item) or together (a request a batch) [default: each]
    #[arg(long, value_name = "[KIND=]MODE")]
    batch: Vec<String>,

    /// Messages of KIND carry the full list of their CHILD rows at SEL; repeats
    #[arg(long, value_name = "KIND=CHILD:SEL")]
    children: Vec<String>,

    /// The charset of a body that declares none [default: UTF-8]
    #[arg(long, value_name = "NAME")]
    charset: Option<String>,

    /// A larger body, before or after inflating, is dead [default: 16MiB]
    #[arg(long, value_name = "SIZE")]
    max_body: Option<String>,
}

impl ReadingFlags {
    /// The flags and values that `--preset` adds, less those that the user's own override.
    pub fn preset_flags(&self) -> Vec<(&'static str, &'static str)> {
        self.clone().apply_preset()
    }

    /// The names that `--kind` declares, for checking other flags even when these have mistakes.
    pub fn kind_names(&self) -> Vec<String> {
        let name = |text: &String| text.split('=').next().unwrap_or_default().trim().to_owned();
        self.kind.iter().map(name).collect()
    }

    pub fn check(mut self, mistakes: &mut Mistakes) -> Option<Reader> {
        let own = self.clone();
        let preset = mistakes.check("--preset", self.preset()).flatten();
        self.apply_preset();
        if self.kind.is_empty() {
            // A plain event has no op, so a row that a preset cut out could be a deleted one.
            (self.payload, self.items) = (own.payload, own.items);
            self.items_beside = own.items_beside;
        }
        let declared = declare(&self.kind, mistakes);
        let names: Vec<_> = declared.iter().map(|(name, _)| &name[..]).collect();

        let kind_from = Selector::parse(self.kind_from.as_deref().unwrap_or("key:0"));
        let kind_from = mistakes.check("--kind-from", kind_from);
        let record_from = or_none(
            self.record_from.as_deref().unwrap_or("none"),
            Selector::parse_place,
        );
        let record_from = mistakes.check("--record-from", record_from);
        let dedupe_key = or_none(
            self.dedupe_key.as_deref().unwrap_or("none"),
            Selector::parse,
        );
        let dedupe_key = mistakes.check("--dedupe-key", dedupe_key);
        let policies = [
            ("send", Unmatched::Send),
            ("skip", Unmatched::Skip),
            ("dead", Unmatched::Dead),
        ];
        let unmatched = choice(self.unmatched.as_deref().unwrap_or("send"), &policies);
        let unmatched = mistakes.check("--unmatched", unmatched);
        let counts = [("one", Consumers::One), ("many", Consumers::Many)];
        let consumers = choice(self.consumers.as_deref().unwrap_or("many"), &counts);
        let consumers = mistakes.check("--consumers", consumers);
        let charset = mistakes.check(
            "--charset",
            charset(self.charset.as_deref().unwrap_or("UTF-8")),
        );
        let max_body = mistakes.check(
            "--max-body",
            size(self.max_body.as_deref().unwrap_or("16MiB")),
        );
        let ignore_when = mistakes.each("--ignore-when", &self.ignore_when, Condition::parse);
        let snapshot_when = mistakes.each("--snapshot-when", &self.snapshot_when, Condition::parse);
        let items_beside =
            mistakes.each("--items-beside", &self.items_beside, Selector::parse_place);

        let mut flags = Kinds {
            declared: &names,
            mistakes,
        };
        let orders = [
            ("counter", Order::Counter),
            ("clock", Order::Clock),
            ("strict", Order::Strict),
            ("queue", Order::Queue),
        ];
        let modes = [("each", false), ("together", true)];
        let id_from = flags.one("--id-from", &self.id_from, Selector::parse);
        let versions = flags.one("--version-from", &self.version_from, |it| {
            or_none(it, version_from)
        });
        let order = flags.one("--order", &self.order, |it| choice(it, &orders));
        let which = [("every", Deliver::Every), ("newer", Deliver::Newer)];
        let deliver = flags.one("--deliver", &self.deliver, |it| choice(it, &which));
        let op_from = flags.one("--op-from", &self.op_from, |it| {
            or_none(it, Selector::parse)
        });
        let payload = flags.one("--payload", &self.payload, |it| {
            or_none(it, Selector::parse)
        });
        let items = flags.one("--items", &self.items, |it| {
            or_none(it, Selector::parse_place)
        });
        let together = flags.one("--batch", &self.batch, |it| choice(it, &modes));
        let deletes = flags.many("--delete-when", &self.delete_when, |it| {
            or_none(it, Condition::parse)
        });
        let creates = flags.many("--create-when", &self.create_when, |it| {
            or_none(it, Condition::parse)
        });
        let root_values = flags.many("--root-value", &self.root_value, |it| Ok(it.to_owned()));
        let parents = flags.relations(
            "--parent",
            "sku=product:/product_id",
            &self.parent,
            Selector::parse,
        );
        let children = flags.relations(
            "--children",
            "order=line:/lines",
            &self.children,
            Selector::parse_place,
        );

        let default_id = Selector::parse("/id").ok()?;
        let preset_version = preset.filter(|it| it.finds_versions());
        let preset_version = preset_version.map(|_| VersionFrom::Preset);
        let kind = |(name, wires): &(String, Vec<Pattern>)| {
            let own = Some(&name[..]);
            let [create_when, delete_when] = [&creates, &deletes].map(|given| {
                let mut conditions = given.all(own);
                if !conditions.contains(&None) {
                    conditions.extend(given.all(None));
                }
                conditions.into_iter().flatten().collect()
            });
            let preset_ops = [(Op::Create, &creates), (Op::Delete, &deletes)].into_iter();
            let preset_ops = preset_ops
                .filter(|(_, given)| ![own, None].iter().any(|&it| given.all(it).contains(&None)));
            Kind {
                name: name.clone(),
                wires: wires.clone(),
                id_from: id_from.of(name).unwrap_or_else(|| default_id.clone()),
                version_from: versions.of(name).unwrap_or(preset_version.clone()),
                order: order.of(name),
                deliver: deliver.of(name).unwrap_or_default(),
                op_from: match op_from.of(name) {
                    None => OpFrom::Key,
                    Some(None) => OpFrom::Nowhere,
                    Some(Some(selector)) => OpFrom::Selector(selector),
                },
                create_when,
                delete_when,
                preset_ops: preset_ops.map(|(op, _)| op).collect(),
                parents: parents.all(own),
                root_values: [root_values.all(own), root_values.all(None)].concat(),
                payload: payload.of(name).flatten(),
                row_payload: payload.own(name).flatten(),
                items: items.of(name).flatten(),
                together: together.of(name).unwrap_or(false),
                children: children.all(own),
            }
        };
        let kinds: Vec<_> = declared.iter().map(kind).collect();
        self.check_combinations(&kinds, consumers, mistakes);

        Some(Reader::new(Schema {
            preset,
            kinds,
            kind_from: kind_from?,
            record_from: record_from?,
            ignore_when,
            snapshot_when,
            dedupe_key: dedupe_key?,
            unmatched: unmatched?,
            items: items.default().flatten(),
            items_beside,
            together: together.default().unwrap_or(false),
            payload: payload.default().flatten(),
            charset: charset?,
            max_body: max_body?,
            consumers: consumers?,
        }))
    }
}

/// Each kind once, with what messages call it.
fn declare(texts: &[String], mistakes: &mut Mistakes) -> Vec<(String, Vec<Pattern>)> {
    let mut kinds = Vec::<(String, Vec<Pattern>)>::new();
    for text in texts {
        let (name, wires) = text.split_once('=').unwrap_or((text, text));
        let name = name.trim();
        if !is_kind_name(name) || name.len() > Key::MAX_KIND {
            let problem = format!(
                "{name:?} is not a name of up to {} letters, digits and _ . -; repeat the flag \
                 for each kind, and write NAME=WIRE where messages call it otherwise",
                Key::MAX_KIND
            );
            mistakes.add("--kind", problem);
            continue;
        }
        let wires = mistakes
            .check("--kind", Pattern::list(wires))
            .unwrap_or_default();
        for wire in &wires {
            let value = wire.as_str();
            let taken = kinds
                .iter()
                .find(|(it, wires)| it != name && wires.contains(wire));
            if value.is_empty() {
                mistakes.add(
                    "--kind",
                    format!("{text:?} has an empty value; write NAME or NAME=WIRE,..."),
                );
            } else if let Some((other, _)) = taken {
                mistakes.add(
                    "--kind",
                    format!("{value:?} stands for both {other} and {name}; keep one"),
                );
            }
        }
        match kinds.iter_mut().find(|(it, _)| it == name) {
            Some((_, known)) => known.extend(wires),
            None => kinds.push((name.into(), wires)),
        }
    }
    kinds
}

fn or_none<T>(text: &str, parse: fn(&str) -> Result<T, String>) -> Result<Option<T>, String> {
    (text.trim() != "none").then(|| parse(text)).transpose()
}

fn version_from(text: &str) -> Result<VersionFrom, String> {
    let optional = text
        .rsplit_once('|')
        .filter(|(_, last)| last.trim() == "none");
    Ok(VersionFrom::Selector {
        selector: Selector::parse(optional.map_or(text, |(selector, _)| selector))?,
        optional: optional.is_some(),
    })
}

fn size(text: &str) -> Result<usize, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.bytes().take_while(u8::is_ascii_digit).count());
    let unit = match unit.trim_start() {
        "" | "b" => Some(1),
        "kb" => Some(1_000),
        "mb" => Some(1_000_000),
        "k" | "ki" | "kib" => Some(1 << 10),
        "m" | "mi" | "mib" => Some(1 << 20),
        _ => None,
    };
    let size = unit.and_then(|unit| number.parse::<usize>().ok()?.checked_mul(unit));
    size.filter(|size| (1..=MAX_MAX_BODY).contains(size))
        .ok_or_else(|| {
            format!("{text:?} is not a size of up to 512MiB; write it like 65536, 512KiB or 16MiB")
        })
}
