//! What happened in an imagined shop, and the disordered messages that tell of it.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use fastrand::Rng;
use kinrelay::message::Key;

use crate::support::Message;

pub const FLAGS: &str = "--kind category --kind product --kind sku --kind review --kind price \
    --kind stock --kind order --kind line --version-from /version --version-from line=none \
    --parent product=category:/parent --parent sku=product:/parent --parent review=product:/parent \
    --parent price=sku:/parent --parent stock=sku:/parent \
    --order review=clock --items price=/prices --order stock=strict --children order=line:/lines";

/// A line's id is its order's times this, plus a serial number.
pub const LINES_AN_ORDER: u64 = 10_000;
/// Precedes the index of a change in its text, where it survives any escaping.
pub const MARK: &str = "mark-";
/// Changes go to entities this recent, so that they race one another.
const RECENT: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Kind {
    Category,
    Product,
    Sku,
    /// Its versions are times.
    Review,
    /// Comes in batches.
    Price,
    /// Under strict order.
    Stock,
    /// Lists its lines.
    Order,
    Line,
    /// Plain, with a message id.
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Entity(pub Kind, pub u64);

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0.name(), self.1)
    }
}

impl Entity {
    /// Of its row in the service.
    pub fn key(self) -> Key {
        Key::new(&self.0.name(), &self.1.to_string())
    }
}

impl Kind {
    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn parent(self) -> Option<Self> {
        match self {
            Self::Product => Some(Self::Category),
            Self::Sku | Self::Review => Some(Self::Product),
            Self::Price | Self::Stock => Some(Self::Sku),
            Self::Category | Self::Order | Self::Line | Self::Event => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Good,
    /// The service answers 422.
    Rejected,
    /// The service answers 500 until it is mended.
    Failing,
    Unreadable,
}

#[derive(Clone)]
pub struct Change {
    pub entity: Entity,
    pub version: u64,
    create: bool,
    pub delete: bool,
    pub parent: Option<Entity>,
    /// An order's lines, each with the version of the order at which it last changed.
    pub lines: BTreeMap<u64, u64>,
    pub fate: Fate,
    pub text: String,
}

impl Change {
    pub fn published_version(&self) -> u64 {
        match self.entity.0 {
            Kind::Review => 1_700_000_000_000 + self.version,
            _ => self.version,
        }
    }
}

pub struct History {
    /// By mark.
    pub changes: Vec<Change>,
    /// The mark of each entity's last change.
    pub newest: HashMap<Entity, usize>,
    by_kind: HashMap<Kind, Vec<Entity>>,
    random: Rng,
}

impl History {
    /// Gives `count` messages: a sixth are copies, all are a little out of place, and some far.
    pub fn generate(count: usize, random: Rng) -> (Self, Vec<Message>) {
        let mut history = Self {
            changes: Vec::new(),
            newest: HashMap::new(),
            by_kind: HashMap::new(),
            random,
        };
        let mut placed = Vec::new();
        while placed.len() < count {
            let (message, place) = (history.next_message(), placed.len());
            let copies = if history.random.u8(..5) == 0 { 2 } else { 1 };
            for _ in 0..copies.min(count - place) {
                let reach = if history.random.u8(..10) == 0 {
                    count / 4
                } else {
                    60
                };
                placed.push((place + history.random.usize(..=reach), message.clone()));
            }
        }
        placed.sort_by_key(|(place, _)| *place);
        (history, placed.into_iter().map(|(_, it)| it).collect())
    }

    /// A message that waits for nothing, with its mark.
    pub fn single(&mut self, kind: Kind, fate: Fate) -> (usize, Message) {
        let change = Change {
            fate,
            ..self.first(kind)
        };
        let mark = self.record(change);
        (mark, self.message(mark))
    }

    /// A SKU of a product of its own, which never comes.
    pub fn orphan(&mut self) -> Message {
        let mut change = self.first(Kind::Sku);
        change.parent = Some(Entity(Kind::Product, change.entity.1));
        let mark = self.record(change);
        self.message(mark)
    }

    fn next_message(&mut self) -> Message {
        // The kind, and how often in 100 its change is a new entity's.
        let (kind, new) = match self.random.u8(..100) {
            0..3 => (Kind::Category, 50),
            3..20 => (Kind::Product, 45),
            20..60 => (Kind::Sku, 45),
            60..68 => (Kind::Review, 40),
            68..80 => (Kind::Stock, 25),
            80..87 => (Kind::Order, 35),
            87..90 => return self.batch(),
            _ => (Kind::Event, 100),
        };
        let change = self.step(kind, new);
        let mark = self.record(change);
        self.message(mark)
    }

    fn batch(&mut self) -> Message {
        let delete = self.random.u8(..8) == 0;
        let mut items = Vec::new();
        for _ in 0..self.random.u8(1..12) {
            let change = self.step(Kind::Price, 40);
            let mark = self.record(Change { delete, ..change });
            items.push(self.changes[mark].text.clone());
        }
        let key = if delete {
            "price.deleted"
        } else {
            "price.updated"
        };
        let message = Message::new(key, format!(r#"{{"prices":[{}]}}"#, items.join(",")));
        self.sometimes_identified(message)
    }

    fn step(&mut self, kind: Kind, new: u8) -> Change {
        let known = self.recent(kind).filter(|_| self.random.u8(..100) >= new);
        let last = known.map(|entity| self.changes[self.newest[&entity]].clone());
        let lasting = matches!(kind, Kind::Stock | Kind::Order);
        let Some(mut change) = last.filter(|last| !(last.delete && lasting)) else {
            let first = self.first(kind);
            self.by_kind.entry(kind).or_default().push(first.entity);
            return first;
        };
        // A deleted parent holds back a whole tree, so those are rarer.
        let deletes = match kind {
            Kind::Category | Kind::Product => 4,
            _ => 15,
        };
        change.version += 1;
        change.create = change.delete;
        change.delete = !change.delete && self.random.u8(..100) < deletes;
        if !lasting && self.random.u8(..5) == 0 {
            change.parent = self.parent_for(kind);
        }
        if kind == Kind::Order {
            self.edit_lines(&mut change);
        }
        change
    }

    fn first(&mut self, kind: Kind) -> Change {
        let mut change = Change {
            entity: Entity(kind, self.changes.len() as u64 + 1),
            version: 1,
            create: true,
            delete: false,
            parent: self.parent_for(kind),
            lines: BTreeMap::new(),
            fate: Fate::Good,
            text: String::new(),
        };
        if kind == Kind::Order {
            self.edit_lines(&mut change);
        }
        change
    }

    fn edit_lines(&mut self, order: &mut Change) {
        order.lines.retain(|_, changed| {
            if self.random.u8(..4) == 0 {
                *changed = order.version;
            }
            !order.delete && self.random.u8(..4) > 0
        });
        let first = order.entity.1 * LINES_AN_ORDER + order.version * 4;
        let added = if order.delete {
            0
        } else {
            self.random.u64(..4)
        };
        let lines = (first..first + added).map(|id| (id, order.version));
        order.lines.extend(lines);
    }

    /// Now and then one that never comes.
    fn parent_for(&mut self, kind: Kind) -> Option<Entity> {
        let kind = kind.parent()?;
        let recent = self.recent(kind).filter(|_| self.random.u8(..200) > 0);
        Some(recent.unwrap_or(Entity(kind, 0)))
    }

    fn recent(&mut self, kind: Kind) -> Option<Entity> {
        let all = self.by_kind.get(&kind)?;
        Some(
            all[self
                .random
                .usize(all.len().saturating_sub(RECENT)..all.len())],
        )
    }

    fn record(&mut self, mut change: Change) -> usize {
        let (mark, id, fate) = (self.changes.len(), change.entity.1, change.fate);
        let version = change.published_version();
        let parent = change
            .parent
            .map_or("null".to_owned(), |it| it.1.to_string());
        let line = |(id, changed)| format!(r#"{{"id":{id},"changed":{changed}}}"#);
        let lines = Vec::from_iter(change.lines.iter().map(line)).join(",");
        change.text = format!(
            r#"{{"mark":"{MARK}{mark}","id":{id},"version":{version},"parent":{parent},"fate":"{fate:?}","lines":[{lines}]}}"#
        );
        if fate == Fate::Unreadable {
            change.text.truncate(change.text.len() - 20);
        }
        self.newest.insert(change.entity, mark);
        self.changes.push(change);
        mark
    }

    fn message(&mut self, mark: usize) -> Message {
        let change = &self.changes[mark];
        let op = match (change.delete, change.create) {
            (true, _) => "deleted",
            (_, true) => "created",
            _ => "updated",
        };
        let kind = change.entity.0;
        let message = Message::new(&format!("{}.{op}", kind.name()), change.text.clone());
        match kind {
            Kind::Event | Kind::Review => message.id(&format!("id-{mark}")),
            _ => self.sometimes_identified(message),
        }
    }

    /// Some producers reuse their ids.
    fn sometimes_identified(&mut self, message: Message) -> Message {
        match self.random.u8(..4) {
            0 => message.id(&format!("id-{}", self.changes.len())),
            1 => message.id("reused"),
            _ => message,
        }
    }
}

/// The marks in a request's body or a stored row.
pub fn marks(text: &str) -> impl Iterator<Item = usize> {
    let number = |rest: &str| {
        rest.split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    };
    text.split(MARK).skip(1).filter_map(number)
}
