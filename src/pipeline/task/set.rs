//! All tasks, and those for which something has changed.

use std::collections::VecDeque;

use foldhash::fast::FixedState;

use super::Task;
use crate::message::Key;
use crate::pipeline::Map;
use crate::rules::Time;

pub(in crate::pipeline) struct Tasks {
    tasks: Map<Key, Box<Task>>,
    woken: VecDeque<Key>,
}

impl Tasks {
    pub fn new(hasher: &FixedState) -> Self {
        Self {
            tasks: Map::with_hasher(hasher.clone()),
            woken: VecDeque::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn get(&self, key: &Key) -> Option<&Task> {
        self.tasks.get(key).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Task> {
        self.tasks.get_mut(key).map(Box::as_mut)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Key, &Task)> {
        self.tasks.iter().map(|(key, task)| (key, &**task))
    }

    /// The entity's task, woken, and new if there was none.
    pub fn open(&mut self, key: &Key, now: impl FnOnce() -> Time) -> &mut Task {
        self.woken.push_back(key.clone());
        let task = self.tasks.entry(key.clone());
        task.or_insert_with(|| Box::new(Task::new(now())))
    }

    /// The entity's task, woken, if there is one.
    pub fn wake(&mut self, key: &Key) -> Option<&mut Task> {
        let task = self.tasks.get_mut(key)?;
        self.woken.push_back(key.clone());
        Some(task)
    }

    /// Wakes and changes those that `wanted` picks, in the order of their oldest arrivals.
    pub fn wake_where(&mut self, wanted: impl Fn(&Task) -> bool, change: impl Fn(&mut Task)) {
        let start = self.woken.len();
        for (key, task) in self.tasks.iter_mut().filter(|(_, task)| wanted(task)) {
            change(task);
            self.woken.push_back(key.clone());
        }
        let oldest = |key: &Key| self.tasks[key].arrivals().next().map(|it| it.entry.id);
        self.woken.make_contiguous()[start..].sort_by_cached_key(oldest);
    }

    pub fn any_woken(&self) -> bool {
        !self.woken.is_empty()
    }

    pub fn next_woken(&mut self) -> Option<Key> {
        self.woken.pop_front()
    }

    /// So that it can be changed while the others are looked at.
    pub fn take(&mut self, key: &Key) -> Option<Box<Task>> {
        self.tasks.remove(key)
    }

    pub fn put(&mut self, key: Key, task: Box<Task>) {
        self.tasks.insert(key, task);
    }
}
