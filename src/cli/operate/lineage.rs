//! Parents first, among selected entities that are one another's parents.

use foldhash::{HashMap, HashSet};

use crate::message::Key;
use crate::observe::report::Selection;
use crate::rules::Entry;
use crate::store::Store;

pub struct Kin {
    pub key: Key,
    /// Its rows in the page. An ancestor from another page has none.
    pub paged: Vec<Entry>,
    /// A parent that the service lacks comes before it. One member of a cycle has none.
    pub follows: bool,
}

#[derive(Default)]
pub struct Lineage {
    /// The ancestors that earlier pages have put in order.
    placed: HashSet<Key>,
}

struct Node {
    parents: Vec<Key>,
    absent: bool,
}

impl Lineage {
    /// The entities of `page` and their selected ancestors, each after its parents.
    pub async fn order(
        &mut self,
        store: &mut Store,
        selection: &Selection,
        page: Vec<(Key, Vec<Entry>)>,
    ) -> anyhow::Result<Vec<Kin>> {
        let starts: Vec<Key> = page.iter().map(|(key, _)| key.clone()).collect();
        let nodes = self.read(store, selection, starts.clone()).await?;
        let mut paged: HashMap<Key, Vec<Entry>> = page.into_iter().collect();
        let is_missing = |parent: &&Key| nodes.get(*parent).is_some_and(|node| node.absent);

        // Depth first, on a stack of its own, as a chain may be of any length.
        let (mut order, mut entered, mut left) =
            (Vec::new(), HashSet::default(), HashSet::default());
        let mut stack: Vec<(&Key, bool)> = starts.iter().rev().map(|key| (key, false)).collect();
        while let Some((key, leaving)) = stack.pop() {
            let mut parents = nodes.get(key).into_iter().flat_map(|node| &node.parents);
            if leaving {
                let follows = parents.any(|parent| {
                    self.placed.contains(parent) || is_missing(&parent) && left.contains(parent)
                });
                let paged = paged.remove(key).unwrap_or_default();
                order.push(Kin {
                    key: key.clone(),
                    paged,
                    follows,
                });
                left.insert(key);
            } else if entered.insert(key) {
                stack.push((key, true));
                stack.extend(parents.filter(is_missing).map(|parent| (parent, false)));
            }
        }
        let ancestors = nodes
            .values()
            .flat_map(|node| &node.parents)
            .filter(is_missing);
        self.placed.extend(ancestors.cloned());
        Ok(order)
    }

    /// A generation at a time. An entity that has been released is still on its way, so it counts.
    async fn read(
        &self,
        store: &mut Store,
        selection: &Selection,
        mut keys: Vec<Key>,
    ) -> anyhow::Result<HashMap<Key, Node>> {
        let (mut nodes, mut asked) = (HashMap::default(), HashSet::from_iter(keys.clone()));
        while !keys.is_empty() {
            for entity in store.entities(std::mem::take(&mut keys)).await? {
                let concerned = |entry: &&Entry| {
                    !entry.waived.is_empty() || selection.includes(entity.key(), entry)
                };
                let mut rows = entity.held().filter(concerned).peekable();
                if rows.peek().is_none() {
                    continue;
                }
                let parents: Vec<Key> = rows
                    .flat_map(|entry| &entry.facts.parents)
                    .cloned()
                    .collect();
                let new = |parent: &&Key| {
                    !self.placed.contains(*parent) && asked.insert((*parent).clone())
                };
                keys.extend(parents.iter().filter(new).cloned());
                let absent = !entity.ledger().standing.is_present();
                nodes.insert(entity.key().clone(), Node { parents, absent });
            }
        }
        Ok(nodes)
    }
}
