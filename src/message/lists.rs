//! The lists of child rows that a master carries.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use foldhash::HashMap;

use super::budget::Budget;
use super::json::{Document, Json};
use super::kind;
use super::payload::{Focus, Frame, Parts};
use super::scope::{Place, Scope};
use super::unit::Unit;
use super::{Change, ChildList, Digest, Facts, Key, Kind, Op, Origin, Schema, Selector};

const MAX_DEPTH: usize = 16;

/// One of a master's lists, found but not yet read.
struct List<'s> {
    master: &'s Kind,
    child: &'s Kind,
    selector: &'s Selector,
    place: Place<'s>,
}

/// What the rows of one master share, at any depth.
struct Rows<'s> {
    schema: &'s Schema,
    budget: &'s Budget,
    frame: &'s Arc<Frame>,
    frame_size: usize,
}

impl Unit<'_, '_> {
    pub fn read_lists(&mut self, kind: &Kind, key: &Key, op: Op) -> Result<(), String> {
        if kind.children.is_empty() {
            return Ok(());
        }
        let lists = match find(self.schema, kind, &self.scope) {
            Err(_) if op == Op::Delete => Vec::new(),
            lists => lists?,
        };
        let frame = match (self.rows_frame, self.scope.body.json()) {
            (Some(shared), _) => shared.clone(),
            (None, Ok(Some(root))) => {
                let pointers: Vec<_> = lists.iter().map(|it| it.place.pointer.clone()).collect();
                Arc::new(self.parts.frame.without(root, &pointers).anonymous())
            }
            (None, _) => Arc::new(self.parts.frame.bodiless().anonymous()),
        };
        if op != Op::Delete {
            let rows = Rows {
                schema: self.schema,
                budget: self.budget,
                frame: &frame,
                frame_size: frame.size(),
            };
            self.parts.lists = rows.read_all(&lists, key, &Scope::new(&frame.body()), 1)?;
        }
        self.parts.rows_frame = Some(frame);
        Ok(())
    }
}

/// A null, like an absent list, leaves the children as they are.
fn find<'s>(
    schema: &'s Schema,
    master: &'s Kind,
    scope: &Scope<'s, '_>,
) -> Result<Vec<List<'s>>, String> {
    let mut lists = Vec::new();
    for (child, selector) in &master.children {
        let place = scope.place(selector, |_| true);
        let place = place.map_err(|problem| cause(master, child, selector, problem))?;
        if let Some(place) = place.filter(|place| !place.json.is_null())
            && let Some(child) = schema.kind(child)
        {
            lists.push(List {
                master,
                child,
                selector,
                place,
            });
        }
    }
    Ok(lists)
}

fn cause(master: &Kind, child: &str, selector: &Selector, problem: &str) -> String {
    format!("--children {}={child}:{selector}: {problem}", master.name)
}

impl Rows<'_> {
    fn read_all(
        &self,
        lists: &[List],
        master: &Key,
        frame: &Scope,
        depth: usize,
    ) -> Result<Vec<ChildList>, String> {
        let read = |list: &List| match self.read(list, master, frame, depth) {
            Ok(rows) => Ok(ChildList {
                kind: list.child.name.clone(),
                rows,
            }),
            Err(problem) => Err(cause(
                list.master,
                &list.child.name,
                list.selector,
                &problem,
            )),
        };
        lists.iter().map(read).collect()
    }

    /// Of two rows with one id the later counts. A row that is marked as deleted is not listed.
    fn read(
        &self,
        list: &List,
        master: &Key,
        frame: &Scope,
        depth: usize,
    ) -> Result<Vec<Change>, String> {
        if !list.place.json.is_array() {
            return Err("it is not an array".into());
        }
        let members = list.place.json.members()?;
        if depth > MAX_DEPTH && members.len() > 0 {
            return Err(format!("lists are nested more than {MAX_DEPTH} deep"));
        }
        self.budget.changes(members.len(), self.frame_size)?;
        let mut rows = Vec::with_capacity(members.len());
        let mut places = HashMap::default();
        for (n, member) in members.enumerate() {
            let document = Document::part(member.raw());
            let scope = Scope {
                item: Some(document.root()),
                master: Some(master.id()),
                ..*frame
            };
            let fail = |problem: String| format!("row {n}: {problem}");
            let key = list.child.key(&scope).map_err(fail)?;
            let row = match list.child.is_deleted(&scope).map_err(fail)? {
                true => None,
                false => Some(
                    self.row(list.child, &key, master, &scope, depth)
                        .map_err(fail)?,
                ),
            };
            match places.entry(key) {
                Entry::Occupied(place) => rows[*place.get()] = row,
                Entry::Vacant(place) => {
                    place.insert(rows.len());
                    rows.push(row);
                }
            }
        }
        Ok(rows.into_iter().flatten().collect())
    }

    fn row(
        &self,
        kind: &Kind,
        key: &Key,
        master: &Key,
        scope: &Scope,
        depth: usize,
    ) -> Result<Change, String> {
        if key == master {
            return Err("it is the master itself".into());
        }
        let json = scope.item.map_or("", Json::raw);
        let focus = Focus::Row {
            json: scope.body.share(json),
            master: master.clone(),
        };
        let mut parts = Parts::new(self.frame.clone(), focus);
        let selected = kind.row_payload.as_ref().map(|it| kind::payload(scope, it));
        let whole = || scope.item.map(|row| kind::json_payload(scope, row));
        if let Some(payload) = selected.transpose()?.flatten().or_else(whole) {
            parts.payload = payload;
        }
        parts.lists = self.read_all(&find(self.schema, kind, scope)?, key, scope, depth + 1)?;

        let origin = Origin::Listed {
            master: master.clone(),
        };
        // A change in a list of its own is a change of the row, whatever part of it is sent.
        let content = match kind.children.is_empty() {
            true => Digest::of(&[parts.payload()]),
            false => Digest::of(&[json.as_bytes()]),
        };
        let mut facts = Facts::plain(Op::Update, content, origin);
        facts.parents = kind.parents(scope, key, self.budget)?;
        facts.parents.retain(|parent| parent != master);
        Ok(Change {
            key: key.clone(),
            facts,
            message: parts.into(),
        })
    }
}
