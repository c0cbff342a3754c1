//! Deliveries to changes.

use std::sync::Arc;

use super::batch::Batch;
use super::budget::Budget;
use super::guard::{guarded, or_unreadable};
use super::identity::{self, DedupeKey};
use super::json::Document;
use super::kind::cause;
use super::payload::{Focus, Frame, Parts};
use super::presets::{own_tables, rekey};
use super::scope::Scope;
use super::selector::Source;
use super::unit::Unit;
use super::warnings::{MAX_WARNED_CHARS, Warnings};
use super::{Change, Condition, Envelope, Kind, Message, Origin, Schema, Unmatched, unpack};

#[derive(Debug)]
pub struct Reader {
    pub(super) schema: Schema,
    warnings: Warnings,
}

type Inflated = Result<(), String>;

/// The reading of one delivery.
struct Reading<'r> {
    schema: &'r Schema,
    warnings: &'r Warnings,
    budget: &'r Budget,
    /// The position that the first item had in its batch.
    offset: u32,
}

/// What `--kind-from` makes of a message or an item.
#[derive(Clone)]
enum Match<'r> {
    Kind(&'r Kind),
    /// With the start of the value that was found.
    Nothing(Option<String>),
    Unreadable(String),
}

impl Reader {
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            warnings: Warnings::default(),
        }
    }

    /// Never fails: what cannot be read, or is to be skipped, is a change of that origin.
    pub fn read(&self, envelope: Envelope) -> Vec<Change> {
        let (frame, inflated) = self.frame(envelope, None);
        let record = String::new();
        let whole = || Parts::new(frame.clone(), Focus::Whole { record }).into();
        or_unreadable(|| self.read_frame(&frame, inflated, 0), whole)
    }

    /// Reads an unreadable or ignored change's message again, under today's flags.
    pub fn reread(&self, message: &Message) -> Vec<Change> {
        or_unreadable(|| self.reread_unguarded(message), || message.clone())
    }

    pub(super) fn reread_unguarded(&self, message: &Message) -> Vec<Change> {
        let offset = match message.parts.focus {
            Focus::Item { position, .. } => position,
            _ => 0,
        };
        let (frame, inflated) = self.frame(message.standalone(), message.parts.frame.position);
        self.read_frame(&frame, inflated, offset)
    }

    /// With what kept its body from being inflated.
    fn frame(&self, mut envelope: Envelope, position: Option<u32>) -> (Arc<Frame>, Inflated) {
        let inflated = guarded(|| unpack::inflate(&mut envelope, self.schema.max_body));
        let frame = Frame {
            charset: self.schema.charset,
            position,
            ..Frame::new(envelope)
        };
        (Arc::new(frame), inflated.and_then(|inflated| inflated))
    }

    fn read_frame(&self, frame: &Arc<Frame>, inflated: Inflated, offset: u32) -> Vec<Change> {
        let reading = Reading {
            schema: &self.schema,
            warnings: &self.warnings,
            budget: &Budget::default(),
            offset,
        };
        let mut changes = Vec::with_capacity(1);
        match inflated.and_then(|()| Ok(unpack::split(frame, reading.budget)?)) {
            Ok(None) => reading.message(frame.clone(), &mut changes),
            Ok(Some(frames)) => {
                for frame in frames {
                    reading.message(Arc::new(frame), &mut changes);
                }
            }
            // Stored as dead, a row of the store that is too long would come back longer.
            Err(_) if reading.drops(&Scope::new(&frame.body())) => {}
            Err(cause) => changes.push(reading.packed(frame.clone(), cause)),
        }
        if changes.len() > 1 {
            identity::merge_repeats(&mut changes);
        }
        changes
    }

    /// What it has warned of in the log.
    pub fn warnings(&self) -> Vec<String> {
        self.warnings.so_far(&self.schema.kind_from)
    }

    /// The declared kinds.
    pub fn kinds(&self) -> Vec<&str> {
        self.schema
            .kinds
            .iter()
            .map(|kind| &kind.name[..])
            .collect()
    }

    /// Whether changes of some kind name entities of `kind` as parents.
    pub fn is_parent(&self, kind: &str) -> bool {
        let mut parents = self.schema.kinds.iter().flat_map(|kind| &kind.parents);
        parents.any(|(parent, _)| parent == kind)
    }

    /// What the flags say.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }
}

impl<'r> Reading<'r> {
    /// Whether the message is about the relay's own tables, which it then warns of.
    fn drops(&self, scope: &Scope) -> bool {
        let own = own_tables::are_subject(self.schema, scope);
        if own {
            self.warnings.note_own_table();
        }
        own
    }

    /// A message whose body cannot be unpacked. Its headers may still name its entity.
    fn packed(&self, frame: Arc<Frame>, cause: String) -> Change {
        let bodiless = frame.bodiless();
        let body = bodiless.body();
        let unit = self.unit(Scope::new(&body), frame);
        let Match::Kind(kind) = self.kind(&unit.scope) else {
            return unit.aside(Origin::Unreadable(cause));
        };
        match kind.key(&unit.scope) {
            Ok(key) => unit.spoiled(key, cause),
            Err(_) => unit.nameless(kind, &cause),
        }
    }

    fn message(&self, frame: Arc<Frame>, changes: &mut Vec<Change>) {
        let body = frame.body();
        let record = self.schema.record_pointer(&Scope::new(&body));
        let scope = Scope {
            record: &record,
            ..Scope::new(&body)
        };
        if self.drops(&scope) {
            return;
        }
        let unit = self.unit(scope, frame.clone());
        if let Some(origin) = self.schema.preset.and_then(|it| it.screen(&scope)) {
            return changes.push(unit.aside(origin));
        }
        if let Some(condition) = self.ignoring(&scope, |it| !is_about_items(it, &scope)) {
            return changes.push(unit.ignored(condition));
        }
        let matched = self.kind(&scope);
        if let Match::Kind(kind) = matched
            && let Some(update) = rekey::Update::of(self.schema, &scope)
        {
            match update.rewrite(&frame, kind, self.warnings) {
                Ok(None) => {}
                Ok(Some(frames)) => {
                    return (frames.into_iter()).for_each(|it| self.message(Arc::new(it), changes));
                }
                Err(cause) => return changes.push(unit.nameless(kind, cause)),
            }
        }
        let batch = self.batch(&unit, &matched);
        if let Ok(Some(batch)) = &batch {
            return self.items(&unit, batch, &matched, changes);
        }
        changes.push(
            match (
                self.ignoring(&scope, |it| is_about_items(it, &scope)),
                batch,
            ) {
                (Some(condition), _) => unit.ignored(condition),
                (None, Err(origin)) => match (origin, matched) {
                    (Origin::Unreadable(cause), Match::Kind(kind)) => unit.nameless(kind, &cause),
                    (origin, _) => unit.aside(origin),
                },
                (None, Ok(_)) => self.change(unit, matched),
            },
        );
    }

    fn unit<'s, 'a>(&self, scope: Scope<'s, 'a>, frame: Arc<Frame>) -> Unit<'s, 'a>
    where
        'r: 's,
    {
        let record = scope.record.to_owned();
        Unit {
            schema: self.schema,
            budget: self.budget,
            warnings: self.warnings,
            scope,
            parts: Parts::new(frame, Focus::Whole { record }),
            dedupe_key: DedupeKey::read(&scope, self.schema.dedupe_key.as_ref()),
            rows_frame: None,
        }
    }

    /// A condition that cannot be tested does not hold.
    fn ignoring(
        &self,
        scope: &Scope,
        applies: impl Fn(&Condition) -> bool,
    ) -> Option<&'r Condition> {
        let mut conditions = self.schema.ignore_when.iter();
        conditions.find(|it| scope.holds(it) == Ok(true) && applies(it))
    }

    fn kind(&self, scope: &Scope) -> Match<'r> {
        let schema = self.schema;
        if schema.kinds.is_empty() {
            return Match::Nothing(None);
        }
        match scope.find(&schema.kind_from) {
            Ok(Some(found)) => match found.find_map(|value| schema.kind_on_wire(value)) {
                Some(kind) => Match::Kind(kind),
                None => Match::Nothing(Some(found.text().chars().take(MAX_WARNED_CHARS).collect())),
            },
            Ok(None) => Match::Nothing(None),
            Err(problem) => Match::Unreadable(cause("--kind-from", &schema.kind_from, problem)),
        }
    }

    fn batch<'s>(
        &self,
        whole: &Unit<'s, '_>,
        matched: &Match,
    ) -> Result<Option<Batch<'s>>, Origin> {
        let schema = self.schema;
        let find = |items| {
            Batch::find(
                &whole.scope,
                &whole.parts.frame,
                items,
                &schema.items_beside,
                self.budget,
            )
        };
        match (matched, &schema.items) {
            (Match::Kind(kind), _) => kind.items.as_ref().map_or(Ok(None), find),
            (_, Some(items)) if schema.kinds.is_empty() => find(items),
            // The message is of no kind, but its items may be.
            (Match::Nothing(value), Some(items)) if schema.kind_from.is_relative() => {
                let place = whole.scope.place(items, |json| json.is_array());
                let array = place
                    .ok()
                    .flatten()
                    .map(|it| it.json)
                    .filter(|it| it.is_array());
                let Some(array) = array else {
                    return Ok(None);
                };
                let names_kind = |item| {
                    let scope = Scope {
                        item: Some(item),
                        ..whole.scope
                    };
                    matches!(scope.find(&schema.kind_from), Ok(Some(_)))
                };
                let any_does = || array.members().map_or(true, |mut it| it.any(names_kind));
                match value.is_none() || any_does() {
                    true => find(items),
                    false => Ok(None),
                }
            }
            _ => Ok(None),
        }
    }

    fn items(&self, whole: &Unit, batch: &Batch, matched: &Match<'r>, changes: &mut Vec<Change>) {
        let schema = self.schema;
        let body = batch.frame.body();
        let frame = Scope {
            record: whole.scope.record,
            ..Scope::new(&body)
        };
        let has_lists = schema.kinds.iter().any(|kind| !kind.children.is_empty());
        let rows_frame = has_lists.then(|| Arc::new((*batch.frame).clone().anonymous()));
        let own_keys = schema.dedupe_key.as_ref().filter(|it| it.is_relative());
        let shared_key = whole
            .dedupe_key
            .clone()
            .map(|key| key.map(DedupeKey::shortened));
        // A kind that has an array of its own has said what its items are.
        let own_kinds = schema.kind_from.is_relative()
            && !matches!(matched, Match::Kind(kind) if kind.items != schema.items);

        changes.reserve(batch.items.len());
        for (n, item) in batch.items.iter().enumerate() {
            let document = Document::part(item.raw());
            let scope = Scope {
                item: Some(document.root()),
                ..frame
            };
            let unit = Unit {
                schema,
                budget: self.budget,
                warnings: self.warnings,
                scope,
                parts: Parts::new(
                    batch.frame.clone(),
                    batch.focus(n, self.offset, &whole.scope),
                ),
                dedupe_key: match DedupeKey::read(&scope, own_keys) {
                    Ok(None) => shared_key.clone(),
                    own => own,
                },
                rows_frame: rows_frame.as_ref(),
            };
            let applies = |condition: &Condition| {
                condition.selector.is_relative()
                    && (is_about_items(condition, &whole.scope) || is_present(condition, &scope))
            };
            changes.push(match self.ignoring(&scope, applies) {
                Some(condition) => unit.ignored(condition),
                None => match own_kinds.then(|| self.kind(&scope)) {
                    None | Some(Match::Nothing(None)) => self.change(unit, matched.clone()),
                    Some(own) => self.change(unit, own),
                },
            });
        }
    }

    fn change(&self, unit: Unit, matched: Match) -> Change {
        let Schema {
            kind_from,
            unmatched,
            ..
        } = self.schema;
        let value = match matched {
            Match::Kind(kind) => return unit.entity(kind),
            Match::Unreadable(cause) => return unit.aside(Origin::Unreadable(cause)),
            Match::Nothing(_) if self.schema.kinds.is_empty() => return unit.event(),
            Match::Nothing(value) => value,
        };
        self.warnings.note_unmatched(value, kind_from, *unmatched);
        let cause = || cause("--kind-from", kind_from, "no --kind matches");
        match unmatched {
            Unmatched::Send => unit.event(),
            Unmatched::Skip => unit.aside(Origin::Ignored(cause())),
            Unmatched::Dead => unit.aside(Origin::Unreadable(cause())),
        }
    }
}

/// Whether `condition`, if the message is a batch, is left to its items: it points at something
/// that the `message` does not have.
fn is_about_items(condition: &Condition, message: &Scope) -> bool {
    let selector = &condition.selector;
    selector.is(&Source::Pointer(String::new()))
        || selector.is_relative() && !is_present(condition, message)
}

fn is_present(condition: &Condition, scope: &Scope) -> bool {
    matches!(scope.find(&condition.selector), Ok(Some(_)))
}
