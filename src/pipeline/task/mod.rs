//! One entity's work in hand.
//!
//! ```text
//! NeedsLock ─▶ Loading ─▶ Ready ─▶ Queued ─▶ Sending ─▶ Committing ─▶ Ready ─▶ Closing
//!                          ▲ ▼                              │ lost race
//!                        Waiting                            ▼
//!                                                       Reconciling ─▶ Committing ─▶ NeedsLock
//! ```
//!
//! A task that gives up its arrivals is `Spilling` until they are stored. One whose entity may be out
//! of date goes back to `NeedsLock`, once no request and no commit of its own is running.

mod loaded;
mod set;
mod view;

use std::collections::VecDeque;
use std::mem;

pub(super) use loaded::News;
pub(super) use set::Tasks;

use super::acks::Acks;
use super::backlog::DueRow;
use super::commits::Cargo;
use super::reads::{Needs, Ticket, Waiter};
use super::resolver::{Others, Resolver};
use super::{Arrival, Few};
use crate::message::{Key, Op};
use crate::rules::{
    Context, Entity, Entry, EntryId, Next, Sent, Settlement, Standing, Time, Write,
};
use crate::store::{Found, Query};
use loaded::Loaded;

/// Why a task is to give up its arrivals.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Spill {
    /// Another replica has the entity.
    Contended,
    /// They cannot be sent now, or must not go back to the broker.
    Stalled,
    /// They have been unacked for long, so this does not wait for a request to end.
    Overdue,
}

enum State {
    NeedsLock,
    Loading(Ticket),
    Ready(Box<Loaded>),
    /// For a read, or else for a parent's task or lookup.
    Waiting(Box<Loaded>, Option<Ticket>),
    /// For the other items of a batch, or else for a request slot.
    Queued(Box<Loaded>, Op, Option<EntryId>),
    Sending(Box<Loaded>, Op),
    /// With whether the commit records a request.
    Committing(Box<Loaded>, bool),
    /// The record of a request has lost a race, and the entity is read again.
    Reconciling(Box<Sent>, Option<Ticket>),
    Spilling,
    Closing(Closing),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Closing {
    Done,
    /// It has left its work undone, in the store or in the queue.
    GivenUp,
}

/// What a task wants of the pipeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    Nothing,
    Lock,
    /// Without waiting for the lock, as the revision guards what follows.
    Load,
    Judge,
    Spill(Spill),
    Close(Closing),
}

/// What came of judging.
#[expect(clippy::large_enum_variant, reason = "it is never kept")]
pub(super) enum Judged {
    /// The task waits to be told that it is [committed](Task::committed), even if the write is empty.
    Write(Write, Cargo),
    Send(EntryId, Option<EntryId>),
    Wait(Needs),
}

/// What a commit has made known of an entity.
pub(super) struct Recorded {
    /// `None` if the store may know better.
    pub standing: Option<Standing>,
    /// The service has it now, and did not before.
    pub appeared: bool,
    pub has_children: bool,
}

pub(super) struct Task {
    state: State,
    /// Not yet given to the entity, by arrival.
    pending: VecDeque<Arrival>,
    news: Vec<News>,
    due_row: Option<DueRow>,
    /// When it was last given work.
    touched: Time,
    /// The last delete among its arrivals, until that is settled.
    last_delete: Option<EntryId>,
    stood_in: Vec<Key>,
    /// An event that no other replica can know of, so there is nothing to lock or to read.
    anonymous: bool,
    /// To be acted on as soon as the state allows.
    spill: Option<Spill>,
    outdated: bool,
}

impl Task {
    fn new(now: Time) -> Self {
        Self {
            state: State::NeedsLock,
            pending: VecDeque::with_capacity(1),
            news: Vec::new(),
            due_row: None,
            touched: now,
            last_delete: None,
            stood_in: Vec::new(),
            anonymous: false,
            spill: None,
            outdated: false,
        }
    }

    pub fn push(&mut self, arrival: Arrival, anonymous: bool) {
        (self.touched, self.anonymous) = (arrival.entry.id.arrived, anonymous);
        if arrival.entry.facts.op == Op::Delete {
            self.last_delete = Some(arrival.entry.id);
        }
        self.pending.push_back(arrival);
        self.reopen();
    }

    pub fn tell(&mut self, news: News) {
        self.news.push(news);
        self.resume();
        self.reopen();
    }

    pub fn start_for(&mut self, row: DueRow) {
        self.due_row = Some(row);
    }

    fn reopen(&mut self) {
        if matches!(self.state, State::Closing(_)) {
            self.state = State::NeedsLock;
        }
    }

    /// What it was waiting for in memory has moved.
    pub fn resume(&mut self) {
        self.transition(|state| match state {
            State::Waiting(loaded, None) => State::Ready(loaded),
            state => state,
        });
    }

    /// Has the entity read again before anything more is sent.
    pub fn invalidate(&mut self) {
        match self.state {
            State::Sending(..) | State::Committing(..) => self.outdated = true,
            State::Reconciling(..) | State::Spilling | State::Closing(_) => {}
            _ => self.unload(State::NeedsLock),
        }
    }

    pub fn want_spill(&mut self, spill: Spill) {
        if self.spill != Some(Spill::Overdue) {
            self.spill = Some(spill);
        }
    }

    pub fn step(&self) -> Step {
        match (&self.state, self.spill) {
            (State::Reconciling(_, None), _) => Step::Load,
            (State::Sending(..), Some(Spill::Overdue)) => Step::Spill(Spill::Overdue),
            (
                State::Sending(..)
                | State::Committing(..)
                | State::Reconciling(..)
                | State::Spilling,
                _,
            ) => Step::Nothing,
            (State::Closing(closing), _) => Step::Close(*closing),
            (_, Some(spill)) => Step::Spill(spill),
            (State::NeedsLock, _) if self.anonymous => Step::Load,
            (State::NeedsLock, _) => Step::Lock,
            (State::Ready(_), _) => Step::Judge,
            (State::Loading(_) | State::Waiting(..) | State::Queued(..), _) => Step::Nothing,
        }
    }

    /// The entity, and all else that its changes are already known to need.
    pub fn load(&mut self, is_in_hand: impl Fn(&Key) -> bool, ask: impl FnOnce(Needs) -> Ticket) {
        let entries = || self.pending.iter().map(|arrival| &arrival.entry);
        let parents = entries().flat_map(|entry| &entry.facts.parents);
        let ticket = ask(Needs {
            entity: !self.anonymous,
            message: self.due_row.as_ref().and_then(|row| row.message),
            parents: parents.filter(|it| !is_in_hand(it)).cloned().collect(),
            receipts: entries().filter_map(|entry| entry.receipt()).collect(),
            ..Needs::default()
        });
        self.outdated = false;
        match &mut self.state {
            State::Reconciling(_, waits) => *waits = Some(ticket),
            state => *state = State::Loading(ticket),
        }
    }

    /// Takes its part of a read. Gives the write that reconciles a request, if that is what it was for.
    pub fn loaded(
        &mut self,
        waiter: &Waiter,
        (query, found): (&Query, &mut Found),
        acks: &mut Acks,
        cx: &mut Context,
    ) -> Option<(Write, Cargo)> {
        let ticket = Some(waiter.ticket);
        let (mut loaded, sent) = match mem::replace(&mut self.state, State::NeedsLock) {
            State::Waiting(loaded, waits) if waits == ticket => (loaded, None),
            State::Loading(waits) if waits == waiter.ticket => {
                (self.take_entity(waiter, found, acks), None)
            }
            State::Reconciling(sent, waits) if waits == ticket => {
                (self.take_entity(waiter, found, acks), Some(sent))
            }
            state => {
                self.state = state;
                return None;
            }
        };
        let complete = loaded.take_answers(waiter, query, found);
        if let Some(sent) = sent {
            loaded.reconcile(&sent, &mut self.pending, cx);
            // The rest waits until the lock is known to be held.
            self.outdated = true;
            return Some(self.save(loaded, Some(sent)));
        }
        self.state = State::Ready(loaded);
        // The due row may well have gone since its page was read.
        let expected = self.due_row.as_mut().and_then(|row| row.message.take()) != waiter.message;
        if !complete && expected {
            self.invalidate();
        }
        None
    }

    fn take_entity(&mut self, waiter: &Waiter, found: &mut Found, acks: &mut Acks) -> Box<Loaded> {
        let loaded = Box::new(Loaded::new(found.take_entity(&waiter.key)));
        // A commit that seemed to fail may have stored some of the arrivals.
        let stored = loaded.stored_ids();
        if !stored.is_empty() {
            self.remove_pending(acks, |arrival, _| stored.contains(&arrival.entry.id));
        }
        loaded
    }

    pub fn judge(&mut self, key: &Key, mut others: Others, cx: &mut Context) -> Option<Judged> {
        let State::Ready(mut loaded) = mem::replace(&mut self.state, State::NeedsLock) else {
            unreachable!("only a task that is ready is judged");
        };
        let mut needs = Needs::default();
        loaded.apply(mem::take(&mut self.news), cx);
        let next = loaded.judge(
            &mut self.pending,
            &mut needs,
            cx,
            |entity, children_held, needs, cx| {
                others.parents.stop_waiting(key);
                let mut resolver = Resolver {
                    key,
                    touched: self.touched,
                    children_held,
                    stood_in: others.placeholders.is_some().then_some(&mut self.stood_in),
                    others: Others {
                        tasks: others.tasks,
                        parents: others.parents,
                        placeholders: others.placeholders.as_deref_mut(),
                        now: others.now,
                    },
                    needs,
                };
                entity.next(&mut resolver, cx)
            },
        );
        if next != Next::Pending || loaded.has_news() {
            others.parents.stop_waiting(key);
        }
        if loaded.has_news() {
            let (write, cargo) = self.save(loaded, None);
            return Some(Judged::Write(write, cargo));
        }
        let (state, judged) = match (next, loaded.entity().front()) {
            (Next::Send(op), Some(front)) => {
                let (id, batch) = (front.id, front.batch);
                (
                    State::Queued(loaded, op, batch),
                    Some(Judged::Send(id, batch)),
                )
            }
            (Next::Pending, _) if needs.is_empty() => (State::Waiting(loaded, None), None),
            (Next::Pending, _) => {
                loaded.add_unknown_receipts(&self.pending, &mut needs);
                (State::Waiting(loaded, None), Some(Judged::Wait(needs)))
            }
            _ => (State::Closing(Closing::Done), None),
        };
        self.state = state;
        judged
    }

    pub fn wait_for(&mut self, ticket: Ticket) {
        if let State::Waiting(_, waits) = &mut self.state {
            *waits = Some(ticket);
        }
    }

    /// It has met the other items of `batch`. Gives its front and the op.
    pub fn leave_batch(&mut self, batch: EntryId) -> Option<(&Entry, Op)> {
        let State::Queued(loaded, op, waits) = &mut self.state else {
            return None;
        };
        waits.take_if(|waits| *waits == batch)?;
        Some((loaded.entity().front()?, *op))
    }

    /// Whether it waits for a slot to send the entry `id`.
    pub fn is_queued_with(&self, id: Option<EntryId>) -> bool {
        matches!(&self.state, State::Queued(loaded, _, None)
            if id.is_none() || loaded.entity().front().map(|it| it.id) == id)
    }

    pub fn start_sending(&mut self) -> Option<(&Entity, Op)> {
        self.transition(|state| match state {
            State::Queued(loaded, op, None) => State::Sending(loaded, op),
            state => state,
        });
        match &self.state {
            State::Sending(loaded, op) => Some((loaded.entity(), *op)),
            _ => None,
        }
    }

    pub fn answered(&mut self, settlement: &Settlement, cx: &mut Context) -> (Write, Cargo) {
        let State::Sending(mut loaded, op) = mem::replace(&mut self.state, State::NeedsLock) else {
            unreachable!("a task is sending until its answer comes");
        };
        let sent = loaded.answered(op, settlement, cx);
        self.save(loaded, sent.map(Box::new))
    }

    fn save(&mut self, mut loaded: Box<Loaded>, sent: Option<Box<Sent>>) -> (Write, Cargo) {
        let (write, cargo) = loaded.save();
        // Once an anonymous event is stored, other replicas can find it.
        if self.anonymous && loaded.entity().front().is_some_and(Entry::is_stored) {
            (self.anonymous, self.outdated) = (false, true);
        }
        self.state = State::Committing(loaded, sent.is_some());
        (write, Cargo { sent, ..cargo })
    }

    pub fn committed(&mut self, write: &Write) -> Recorded {
        let State::Committing(mut loaded, _) = mem::replace(&mut self.state, State::NeedsLock)
        else {
            unreachable!("a task is committing until its commit ends");
        };
        let mut recorded = loaded.committed(self.pending.len());
        recorded
            .standing
            .take_if(|_| self.outdated && write.ledger.is_none());
        let spent = self.pending.is_empty() && self.news.is_empty() && loaded.is_spent();
        self.state = State::Ready(loaded);
        if self.outdated {
            self.invalidate();
        } else if spent {
            self.state = State::Closing(Closing::Done);
        }
        self.forget_settled_delete();
        recorded
    }

    /// All that the write would have settled is judged again.
    pub fn lost_race(&mut self, mut cargo: Cargo) {
        debug_assert!(matches!(self.state, State::Committing(..)));
        self.unload(
            cargo
                .sent
                .map_or(State::NeedsLock, |it| State::Reconciling(it, None)),
        );
        self.news.append(&mut cargo.news);
        self.pending.extend(cargo.arrivals);
        self.pending.make_contiguous().sort_by_key(|it| it.entry.id);
    }

    /// Gives up all of its arrivals, as it is only together that they keep their order.
    pub fn spill(&mut self) -> Few<Arrival> {
        let mut arrivals = Few::new();
        match &mut self.state {
            State::Sending(loaded, _) => {
                arrivals = loaded.spill_front();
                (self.anonymous, self.outdated) = (false, true);
            }
            _ => self.unload(State::Spilling),
        }
        arrivals.extend(self.pending.drain(..));
        self.spill = None;
        arrivals
    }

    /// The arrivals are stored, or back in the queue. What it has been told is dropped, as the sweep
    /// or a doubt's own deadline will make up for that.
    pub fn spilled(&mut self) {
        if matches!(self.state, State::Spilling) {
            self.state = match self.pending.is_empty() {
                true => State::Closing(Closing::GivenUp),
                false => State::NeedsLock,
            };
        }
        self.forget_settled_delete();
    }

    /// Drops the arrivals that the broker will deliver again, except those that are under way.
    pub fn drop_lost(&mut self, acks: &mut Acks) {
        let is_lost = |arrival: &Arrival| acks.is_lost(arrival.handle);
        // They are the oldest.
        let oldest = self.arrivals().find(|arrival| arrival.handle.is_some());
        if !oldest.is_some_and(is_lost) {
            return;
        }
        let sent = match &self.state {
            State::Reconciling(sent, _) => Some(sent.id),
            _ => None,
        };
        if !matches!(self.state, State::Sending(..) | State::Committing(..)) {
            self.invalidate();
        }
        self.remove_pending(acks, |it, acks| {
            acks.is_lost(it.handle) && Some(it.entry.id) != sent
        });
    }

    fn remove_pending(&mut self, acks: &mut Acks, goes: impl Fn(&Arrival, &Acks) -> bool) {
        self.pending.retain(|arrival| {
            let goes = goes(arrival, acks);
            acks.ack(arrival.handle.filter(|_| goes));
            !goes
        });
        if !matches!(self.state, State::Committing(..) | State::Spilling) {
            self.forget_settled_delete();
        }
    }

    fn forget_settled_delete(&mut self) {
        let oldest = self.arrivals().next().map(|arrival| arrival.entry.id);
        self.last_delete
            .take_if(|id| oldest.is_none_or(|oldest| *id < oldest));
    }

    /// Drops what was read, and all that was made of it.
    fn unload(&mut self, next: State) {
        if let State::Ready(loaded)
        | State::Waiting(loaded, _)
        | State::Queued(loaded, ..)
        | State::Committing(loaded, _) = mem::replace(&mut self.state, next)
        {
            loaded.give_back(&mut self.pending, &mut self.news);
        }
    }

    fn transition(&mut self, next: impl FnOnce(State) -> State) {
        self.state = next(mem::replace(&mut self.state, State::NeedsLock));
    }
}
