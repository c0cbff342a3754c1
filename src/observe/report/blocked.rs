//! The orphanage as a forest: each missing parent, with all that waits for it at any depth.
//!
//! The database counts the orphans of each parent. Only the orphans that are themselves waited
//! for are kept in memory, so a million leaves cost one pass over an index.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::why::entity;
use super::{Link, Name};
use crate::message::Key;
use crate::rules::Reason;
use crate::store::{Result, Store};

const PAGE: usize = 4096;
/// Of the trees, and of the cycles.
const RANKED: usize = 10;
/// How much of a tree is drawn.
const WIDTH: usize = 3;
const DEPTH: usize = 3;

#[derive(Debug, Clone, Default, Serialize)]
pub struct Blocked {
    /// Those that block the most, in that order.
    pub trees: Vec<Tree>,
    /// How many there are in all.
    pub tree_count: u64,
    pub cycles: Vec<Cycle>,
    pub cycle_count: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Tree {
    /// The missing parent, and why it is missing.
    #[serde(flatten)]
    pub root: Link,
    /// The entities that wait for it, at any depth.
    pub blocks: u64,
    /// A sample of them, each after its parent, the largest branches first.
    pub twigs: Vec<Twig>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Twig {
    #[serde(flatten)]
    pub name: Name,
    /// 1 for a child of the root.
    pub depth: usize,
    pub blocks: u64,
}

#[derive(Debug, Clone, Serialize)]
pub struct Cycle {
    /// The first of its members, each of which waits for the next.
    pub members: Vec<Name>,
    pub length: usize,
    /// Its members, and all that waits for them.
    pub blocks: u64,
}

pub async fn blocked(store: &mut Store) -> Result<Blocked> {
    let mut forest = Forest::read(store).await?;
    let cycles = forest.sum();
    let mut blocked = Blocked {
        tree_count: forest.root_count,
        cycle_count: cycles.len() as u64,
        cycles,
        ..Blocked::default()
    };
    blocked.cycles.sort_by_key(|cycle| Reverse(cycle.blocks));
    blocked.cycles.truncate(RANKED);
    for (key, blocks) in forest.rank(store).await? {
        let root = Link::of_parent(&entity(store, &key).await?);
        let twigs = forest.twigs(store, key).await?;
        blocked.trees.push(Tree {
            root,
            blocks,
            twigs,
        });
    }
    Ok(blocked)
}

/// An orphan that others wait for.
struct Branch {
    parent: Key,
    blocks: u64,
}

#[derive(Default)]
struct Forest {
    branches: HashMap<Key, Branch>,
    /// The roots with the most children of their own, the least of them on top.
    widest: BinaryHeap<(Reverse<u64>, Key)>,
    root_count: u64,
}

impl Forest {
    async fn read(store: &mut Store) -> Result<Self> {
        let (mut forest, mut after) = (Self::default(), None);
        loop {
            let page = store.count_awaited(after.as_ref(), PAGE).await?;
            let mut keys: Vec<Key> = page.iter().map(|(key, _)| key.clone()).collect();
            let held = store.entries_of(&keys, true).await?.into_iter();
            let fronts = held.filter(|stored| stored.entry.hold.reason == Reason::MissingParent);
            let mut parents: HashMap<Key, Key> = fronts
                .filter_map(|stored| Some((stored.key, stored.entry.hold.awaits?)))
                .collect();
            for (key, blocks) in page {
                match parents.remove(&key) {
                    Some(parent) => _ = forest.branches.insert(key, Branch { parent, blocks }),
                    None => forest.add_root(key, blocks),
                }
            }
            if keys.len() < PAGE {
                return Ok(forest);
            }
            after = keys.pop();
        }
    }

    fn add_root(&mut self, key: Key, children: u64) {
        self.root_count += 1;
        self.widest.push((Reverse(children), key));
        if self.widest.len() > RANKED {
            self.widest.pop();
        }
    }

    /// Adds what each branch blocks to its parent, from the tips inwards. What that never reaches
    /// lies on cycles.
    fn sum(&mut self) -> Vec<Cycle> {
        let mut unsummed: HashMap<Key, usize> =
            self.branches.keys().map(|key| (key.clone(), 0)).collect();
        for branch in self.branches.values() {
            if let Some(children) = unsummed.get_mut(&branch.parent) {
                *children += 1;
            }
        }
        let tips = unsummed.iter().filter(|(_, children)| **children == 0);
        let mut ready: VecDeque<Key> = tips.map(|(key, _)| key.clone()).collect();
        while let Some(key) = ready.pop_front() {
            unsummed.remove(&key);
            let Branch { parent, blocks } = &self.branches[&key];
            let (parent, blocks) = (parent.clone(), *blocks);
            if let Some((branch, children)) = self
                .branches
                .get_mut(&parent)
                .zip(unsummed.get_mut(&parent))
            {
                branch.blocks += blocks;
                *children -= 1;
                ready.extend((*children == 0).then_some(parent));
            }
        }
        let mut starts: Vec<Key> = unsummed.into_keys().collect();
        starts.sort_unstable();
        let mut seen = HashSet::default();
        let cycles = starts.iter().filter_map(|start| {
            let onward = std::iter::successors(Some(start), |key| Some(&self.branches[key].parent));
            let members: Vec<&Key> = onward.take_while(|key| seen.insert(*key)).collect();
            (!members.is_empty()).then(|| Cycle {
                length: members.len(),
                blocks: members.iter().map(|key| self.branches[*key].blocks).sum(),
                members: members.into_iter().take(RANKED).map(Name::from).collect(),
            })
        });
        cycles.collect()
    }

    /// The roots that block the most. One without branches can only be among the widest.
    async fn rank(&self, store: &mut Store) -> Result<Vec<(Key, u64)>> {
        let mut totals: HashMap<Key, u64> = HashMap::default();
        let limbs = self
            .branches
            .values()
            .filter(|branch| !self.branches.contains_key(&branch.parent));
        for limb in limbs {
            *totals.entry(limb.parent.clone()).or_default() += limb.blocks;
        }
        let mut roots: Vec<Key> = totals.keys().cloned().collect();
        let widest = self.widest.iter().map(|(_, key)| key);
        roots.extend(widest.filter(|key| !totals.contains_key(*key)).cloned());
        let mut ranked = store.count_orphans_of(&roots).await?;
        for (key, blocks) in &mut ranked {
            *blocks += totals.get(key).unwrap_or(&0);
        }
        ranked.sort_unstable_by(|a, b| (b.1, &a.0).cmp(&(a.1, &b.0)));
        ranked.truncate(RANKED);
        Ok(ranked)
    }

    async fn twigs(&self, store: &mut Store, root: Key) -> Result<Vec<Twig>> {
        let (mut twigs, mut stack) = (Vec::new(), vec![(root, 0, 1)]);
        while let Some((key, depth, blocks)) = stack.pop() {
            if depth > 0 {
                twigs.push(Twig {
                    name: Name::from(&key),
                    depth,
                    blocks,
                });
            }
            if depth < DEPTH && blocks > 0 {
                let children = self.children(store, &key).await?.into_iter().rev();
                stack.extend(children.map(|(Reverse(blocks), child)| (child, depth + 1, blocks)));
            }
        }
        Ok(twigs)
    }

    /// Its largest branches, and then its oldest leaves.
    async fn children(&self, store: &mut Store, key: &Key) -> Result<Vec<(Reverse<u64>, Key)>> {
        let branches = self
            .branches
            .iter()
            .filter(|(_, branch)| branch.parent == *key);
        let mut children: Vec<_> = branches
            .map(|(child, branch)| (Reverse(branch.blocks), child.clone()))
            .collect();
        children.sort_unstable();
        if children.len() < WIDTH {
            for orphan in store
                .orphans_of(std::slice::from_ref(key), None, 2 * WIDTH)
                .await?
            {
                if orphan.key != *key && children.iter().all(|(_, child)| *child != orphan.key) {
                    children.push((Reverse(0), orphan.key));
                }
            }
        }
        children.truncate(WIDTH);
        Ok(children)
    }
}
