//! What happened in an imagined shop, and the messages that tell of it.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use kinrelay::message::{Envelope, Key, Op};
use kinrelay::rules::Time;
use serde_json::{Value, json};

use crate::plan::{MS, Plan, SECOND, Stream, TRAFFIC};
use crate::service::{Row, parent_of};

const COLUMNS: [&str; 3] = ["a", "b", "c"];

#[derive(Default)]
pub struct History {
    /// Each with the time at which it is published.
    pub messages: Vec<(Time, Envelope)>,
    /// The rows that the service has from the start, and that no message tells of.
    pub existing: BTreeMap<Key, Row>,
    /// The rows that it must have in the end.
    pub rows: BTreeMap<Key, Row>,
    /// The marks of the changes that it must have applied, whatever came after them.
    pub required: BTreeMap<u64, Key>,
    /// Entities whose only change it refuses for good.
    pub rejected: BTreeSet<Key>,
    /// Entities whose parent never comes.
    pub orphans: BTreeSet<Key>,
}

struct Author<'a> {
    plan: &'a Plan,
    random: Rng,
    history: History,
    versions: BTreeMap<Key, u64>,
    /// Those that have been deleted. No row names one again, as the service would then refuse a
    /// delete that comes late, and a plain consumer would be stuck too.
    deleted: BTreeSet<Key>,
    /// Each change has its own, in its body.
    mark: u64,
    now: Time,
}

impl History {
    pub fn new(plan: &Plan, random: Rng) -> Self {
        let mut author = Author {
            plan,
            random,
            history: Self::default(),
            versions: BTreeMap::new(),
            deleted: BTreeSet::new(),
            mark: 0,
            now: 0,
        };
        if plan.lookups {
            let existing = (Key::new("category", "9"), row(json!({"id": 9})));
            author.history.existing.extend([existing.clone()]);
            author.history.rows.extend([existing]);
        }
        author.single("category");
        let mut kinds = vec![
            "category", "product", "product", "sku", "sku", "review", "price", "stock", "order",
            "event", "odd",
        ];
        if plan.stream == Stream::Ordered {
            kinds.extend(["note", "note", "row", "row"]);
        }
        kinds.retain(|kind| *kind == "product" || author.random.bool());
        for _ in 0..plan.messages {
            // In bursts, so that changes race.
            if author.random.u8(..4) == 0 {
                author.now += author.random.i64(0..7 * TRAFFIC / plan.messages as i64);
            }
            match kinds[author.random.usize(..kinds.len())] {
                "price" => author.batch(),
                "event" => author.event(),
                "odd" => author.odd(),
                kind => author.single(kind),
            }
        }
        author.history.messages.sort_by_key(|(at, _)| *at);
        author.history
    }
}

impl Author<'_> {
    fn single(&mut self, kind: &str) {
        let key = Key::new(kind, &self.random.u8(1..=2).to_string());
        let delete = self.random.u8(..5) == 0 && self.may_delete(&key);
        if let Some((op, body)) = self.change(&key, delete) {
            // Without a version, only an id tells a copy from a change.
            let identified = matches!(kind, "note" | "row" | "review") || self.random.bool();
            self.publish(kind, op, body.into(), identified);
        }
    }

    fn batch(&mut self) {
        let delete = self.random.u8(..6) == 0;
        let mut items = Vec::new();
        for _ in 0..self.random.u8(1..5) {
            let key = Key::new("price", &self.random.u8(1..=4).to_string());
            if !delete || self.may_delete(&key) {
                items.extend(self.change(&key, delete).map(|(_, body)| body));
            }
        }
        let op = if delete { Op::Delete } else { Op::Update };
        let identified = self.random.bool();
        self.publish("price", op, json!({"prices": items}), identified);
    }

    fn event(&mut self) {
        self.mark += 1;
        self.history.required.insert(self.mark, Key::anonymous());
        let identified = self.random.bool();
        self.publish("event", Op::Create, json!({"mark": self.mark}), identified);
    }

    /// A SKU with one change, which is refused or names a product that never comes.
    fn odd(&mut self) {
        self.mark += 1;
        let id = 100 + self.mark;
        let key = Key::new("sku", &id.to_string());
        let mut body = row(json!({"id": id, "version": 1, "mark": self.mark}));
        if self.random.bool() {
            body.insert("invalid".into(), true.into());
            self.history.rejected.insert(key);
        } else {
            body.insert("parent".into(), 99.into());
            if self.plan.placeholders {
                let placeholder = (Key::new("product", "99"), row(json!({"id": 99})));
                self.history.rows.extend([placeholder, (key, body.clone())]);
            } else {
                self.history.orphans.insert(key);
            }
        }
        self.publish("sku", Op::Create, body.into(), false);
    }

    fn may_delete(&self, key: &Key) -> bool {
        let is_child = |(child, row): (&Key, &Row)| {
            child.kind() != "line" && parent_of(child, row).as_ref() == Some(key)
        };
        key.kind() != "category"
            && self.history.rows.contains_key(key)
            && !self.history.rows.iter().any(is_child)
    }

    /// `None` if the entity has ended for good.
    fn change(&mut self, key: &Key, delete: bool) -> Option<(Op, Row)> {
        let (kind, old) = (key.kind(), self.history.rows.get(key).cloned());
        if matches!(kind, "stock" | "order") && self.deleted.contains(key) {
            return None;
        }
        self.mark += 1;
        let version = self.versions.entry(key.clone()).or_default();
        *version += 1;
        let version = *version
            + if kind == "review" {
                1_700_000_000_000
            } else {
                0
            };
        let id: u64 = key.id().parse().unwrap();
        let mut body = row(json!({"id": id, "version": version, "mark": self.mark}));
        if kind == "stock" {
            self.history.required.insert(self.mark, key.clone());
        }
        let mut parent = old.as_ref().and_then(|old| old.get("parent").cloned());
        if delete {
            self.history
                .rows
                .retain(|child, row| child != key && parent_of(child, row).as_ref() != Some(key));
            self.deleted.insert(key.clone());
            body.extend(parent.map(|id| ("parent".into(), id)));
            return Some((Op::Delete, body));
        }
        if old.is_none() || self.random.u8(..5) == 0 {
            parent = self.parent_for(key).or(parent);
        }
        body.insert("parent".into(), parent.into());
        let partial = old.is_some() && self.plan.has_partial_updates() && kind != "price";
        for column in COLUMNS {
            if !partial || self.random.u8(..3) == 0 {
                body.insert(column.into(), self.mark.into());
            }
        }
        if kind == "order" {
            body.insert("lines".into(), self.lines(id).into());
        }
        let stored = self.history.rows.entry(key.clone()).or_default();
        stored.extend(body.clone());
        Some((old.map_or(Op::Create, |_| Op::Update), body))
    }

    fn parent_for(&mut self, child: &Key) -> Option<Value> {
        let kind = parent_of(child, &row(json!({"parent": 0})))?;
        let fits = |it: &&Key| it.kind() == kind.kind() && it.id() != "99";
        let parents = self.history.rows.keys().filter(fits);
        let parents = Vec::from_iter(parents.filter(|it| !self.deleted.contains(it)));
        Some(
            self.random
                .choice(parents)?
                .id()
                .parse::<u64>()
                .ok()?
                .into(),
        )
    }

    /// Edits an order's lines, and gives them all.
    fn lines(&mut self, order: u64) -> Vec<Row> {
        let mut lines = Vec::new();
        for id in order * 10..order * 10 + 3 {
            let key = Key::new("line", &id.to_string());
            match self.random.u8(..4) {
                0 => _ = self.history.rows.remove(&key),
                1 | 2 => {
                    let line = row(json!({"id": id, "parent": order, "mark": self.mark}));
                    self.history.rows.insert(key.clone(), line);
                }
                _ => {}
            }
            lines.extend(self.history.rows.get(&key).cloned());
        }
        lines
    }

    fn publish(&mut self, kind: &str, op: Op, body: Value, identified: bool) {
        let mut envelope = Envelope {
            queue: "shop".into(),
            routing_key: format!("{kind}.{}d", op.as_str()).into(),
            body: body.to_string().into(),
            ..Envelope::default()
        };
        envelope.properties.message_id = identified.then(|| format!("m{}", self.mark).into());
        let copies = 1 + u8::from(self.random.u8(..6) == 0 && (identified || kind != "event"));
        for _ in 0..copies {
            let delay = match (self.plan.stream, self.random.u8(..8)) {
                (Stream::Ordered, _) => 0,
                (_, 0) => self.random.i64(0..SECOND),
                _ => self.random.i64(0..20 * MS),
            };
            let at = (self.now + delay).min(TRAFFIC);
            self.history.messages.push((at, envelope.clone()));
        }
    }
}

fn row(object: Value) -> Row {
    serde_json::from_value(object).unwrap()
}
