//! Answers the rules' questions about other entities: from this relay's tasks, the store or the service.

use std::time::Instant;

use super::lookups::Asked;
use super::parents::Parents;
use super::reads::Needs;
use super::task::Tasks;
use crate::message::{Key, Message};
use crate::rules::{Entry, EntryId, Next, Standing, Surroundings, Time};

/// One task's view while it is judged.
pub(super) struct Resolver<'a> {
    pub key: &'a Key,
    /// When the task was last given work. What was read of parents before that may be out of date.
    pub touched: Time,
    /// The answer to the last question about its children's deletes.
    pub children_held: &'a mut Option<bool>,
    /// The parents for which it has asked for a placeholder, where its kind has them.
    pub stood_in: Option<&'a mut Vec<Key>>,
    pub others: Others<'a>,
    pub needs: &'a mut Needs,
}

pub(super) struct Others<'a> {
    /// Without the one that is judged.
    pub tasks: &'a Tasks,
    pub parents: &'a mut Parents,
    /// Takes the parents to make placeholders for, each with its child's message.
    pub placeholders: Option<&'a mut Vec<(Key, Message)>>,
    pub now: Instant,
}

impl Resolver<'_> {
    fn standing(&self, parent: &Key, child: &Entry) -> Option<Standing> {
        // A stored child's id may come from a replica that is a little ahead.
        let since = child.id.arrived.min(self.touched);
        self.others.parents.standing(parent, since)
    }

    fn ask(&mut self, parent: &Key) -> Asked {
        self.others.parents.lookups.ask(parent, self.others.now)
    }

    fn wait(&mut self, parent: &Key) -> bool {
        self.others.parents.wait(self.key, parent)
    }
}

impl Surroundings for Resolver<'_> {
    fn is_present(&mut self, parent: &Key, child: &Entry) -> Option<bool> {
        let standing = self.standing(parent, child);
        let present = standing.is_some_and(Standing::is_present);
        let in_hand = self.others.tasks.get(parent).is_some_and(|task| {
            task.will_delete_before(child.id)
                || !present && (standing.is_some() || !task.is_present())
        });
        if in_hand && self.wait(parent) {
            return None;
        }
        match standing {
            None => {
                self.needs.parents.push(parent.clone());
                None
            }
            Some(Standing::Unknown) if self.ask(parent) == Asked::Waiting => {
                (!self.wait(parent)).then_some(false)
            }
            Some(_) => Some(present),
        }
    }

    fn stand_in(&mut self, parent: &Key, child: &Entry) -> Option<Next> {
        // A placeholder must neither undo a delete nor overwrite what a failed lookup would have found.
        let wanted = !self.stood_in.as_ref()?.contains(parent)
            && self.standing(parent, child) == Some(Standing::Unknown)
            && self.ask(parent) == Asked::No;
        if !wanted {
            return None;
        }
        let Some(message) = &child.message else {
            return Some(Next::Message(child.id));
        };
        self.stood_in.as_mut()?.push(parent.clone());
        let placeholders = self.others.placeholders.as_mut()?;
        placeholders.push((parent.clone(), message.clone()));
        self.wait(parent).then_some(Next::Pending)
    }

    fn any_held(&mut self, spans: &[(EntryId, EntryId)]) -> Option<bool> {
        // Once they are gone they stay gone, so that answer is good for the next look too.
        let held = (self.children_held.take_if(|held| *held)).or(*self.children_held);
        if held.is_none() {
            self.needs.spans = spans.to_vec();
        }
        held
    }
}
