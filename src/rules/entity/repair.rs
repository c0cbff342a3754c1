//! While some request of the entity is in [doubt](Doubt), the changes that the service accepts are
//! kept. Once that request is over they are sent again, so that the service ends with them.

use std::mem;

use super::{Context, Entity, Outcome, Row};
use crate::message::{Op, Origin};
use crate::rules::{
    Doubt, Entry, Hold, NEVER, Reason, Replay, Reply, Saved, State, Time, Tries, Unended,
};

/// Kept changes count their stretches from here, and so go before all else in the line.
const FIRST_STRETCH: i64 = i64::MIN / 2;
/// At a doubt that cannot be acted on yet.
const NEXT_LOOK: Time = 1_000_000;

pub(super) const DELTA: &str =
    "an earlier request may have been applied after this, and a delta is not sent twice";
const CASCADE: &str =
    "an earlier delete may have been applied after this, and have cascaded to its children";

impl Entity {
    pub fn keeps_any(&self) -> bool {
        !self.kept.is_empty()
    }

    /// Whether the service may be working on an earlier try of the front.
    pub fn first_try_runs(&self, now: Time) -> bool {
        let mut running = self
            .ledger
            .doubts
            .iter()
            .filter(|it| it.runs && it.until > now);
        running.any(|doubt| self.front().is_some_and(|front| doubt.is_of(front)))
    }

    /// Without an answer, `request` may still be running.
    pub fn listening_ended(&mut self, request: u64, answered: bool) {
        for doubt in &mut self.ledger.doubts {
            if answered && doubt.request == Some(request) {
                // By any clock.
                (doubt.until, self.revised) = (0, true);
            }
        }
    }

    /// The stretch that `entry` would be kept in, if it were accepted at `sequence`.
    pub(super) fn kept_stretch(entry: &Entry, sequence: u64) -> i64 {
        let own = entry.stretch.filter(|_| entry.replay == Replay::Repair);
        own.unwrap_or(FIRST_STRETCH.saturating_add_unsigned(sequence))
    }

    pub(super) fn doubt(&mut self, doubt: Doubt) {
        if !self.key().is_event() {
            doubt.add_to(&mut self.ledger.doubts);
            self.revised = true;
        }
    }

    /// The service is repaired once when the request is likely to be over, and again when it must be.
    pub(super) fn doubt_unended(&mut self, mut doubt: Doubt, unended: Unended) {
        (doubt.request, doubt.until) = (Some(unended.request), unended.runs_until);
        self.doubt(doubt);
        if unended.latest > unended.runs_until {
            (doubt.runs, doubt.until) = (false, unended.latest);
            self.doubt(doubt);
        }
    }

    /// The doubt about `entry`, if another relay may have sent it and then lost its lock or died.
    pub(super) fn suspect(&self, entry: &Entry, cx: &Context) -> Option<Doubt> {
        let until = cx
            .suspicion
            .lands_until
            .filter(|&it| it > self.ledger.repaired)?;
        let had_it = entry.redelivered || entry.is_stored() && entry.since < until;
        let tried = |front: &Entry| front.tries.maybe_applied && front.id != entry.id;
        let matters = until > cx.now || self.keeps_any() || self.front().is_some_and(tried);
        (had_it && matters && entry.facts.origin.is_sendable()).then(|| Doubt {
            suspected: Some((cx.now, cx.now)),
            ..Doubt::of(entry, i64::MIN, until)
        })
    }

    /// Once for the front that the entity was read with. An orphan whose parent has come is sent
    /// with no write before that, so it may have been running too.
    pub(super) fn suspect_front(&mut self, cx: &Context) {
        if !mem::replace(&mut self.front_suspected, true)
            && let Some(front) = self
                .front()
                .filter(|it| it.hold.state == State::Retry || it.hold.awaits.is_some())
            && let Some(doubt) = self.suspect(front, cx)
        {
            self.doubt(doubt);
        }
    }

    /// Keeps a copy of `entry`, which was accepted with `op`, if anything may yet undo it.
    pub(super) fn keep(&mut self, entry: &Entry, op: Op, cx: &mut Context) {
        let may_be_undone = self.keeps_any()
            || cx.suspicion.keeps_new
            || self.ledger.doubts.iter().any(|doubt| !doubt.is_of(entry));
        if !may_be_undone || self.key().is_event() || entry.facts.origin == Origin::Placeholder {
            return;
        }
        if op != Op::Update || entry.is_strict() || !cx.delivers_every(self.key()) {
            self.drop_kept();
        }
        let mut copy = copy_of(entry, cx);
        // A repair goes in a request of its own, leaves no receipt, and takes no turn in a log.
        copy.batch = entry.batch.map(|_| copy.id);
        (copy.facts.op, copy.facts.identity, copy.log) = (op, None, None);
        copy.stretch = Some(Self::kept_stretch(entry, self.ledger.sequence()));
        (copy.replay, copy.hold) = (
            Replay::Repair,
            Hold::new(State::Kept, Reason::Repair, NEVER),
        );
        if self.kept.is_empty() {
            copy.hold.at = self.kept_due(cx).unwrap_or(cx.now);
        }
        self.write
            .rows
            .push(Row::Insert(self.key().clone(), copy.clone()));
        (copy.saved, copy.message) = (Saved::Yes, None);
        self.kept.push(copy);
    }

    /// The service has taken a kept change again.
    pub(super) fn accept_repair(&mut self, entry: Box<Entry>, op: Op, cx: &mut Context) {
        self.keep(&entry, op, cx);
        self.ledger.resent += 1;
        self.write
            .outcomes
            .push((Outcome::Repaired, Reason::Repair));
        if op == Op::Create && cx.reader.is_parent(self.key().kind()) {
            self.report_copy(&entry, CASCADE, cx);
        }
        self.retire(entry, None);
    }

    /// Records a conflict in a row of its own, whatever becomes of `entry`.
    pub(super) fn report_copy(&mut self, entry: &Entry, cause: &str, cx: &mut Context) {
        self.report_conflict(copy_of(entry, cx), cause, cx.now);
    }

    pub(super) fn report_conflict(&mut self, mut entry: Box<Entry>, cause: &str, now: Time) {
        entry.tries.failure = Some((Reason::Conflict, Reply::cause(cause)));
        self.skip(entry, Reason::Conflict, now);
    }

    /// Acts on the doubts that have ended, once the line has no more to skip. Says whether that has
    /// put repairs at its front.
    pub(super) fn end_doubts(&mut self, cx: &Context) -> bool {
        if self.ledger.doubts.is_empty() && self.kept.is_empty() {
            return false;
        }
        for damaged in Vec::from_iter(self.kept.extract_if(.., |it| it.is_damaged())) {
            self.retire(damaged, None);
        }
        let doubts = self.ledger.doubts.len();
        self.ledger.doubts.retain(|it| !cx.suspicion.clears(it));
        for index in 0..self.ledger.doubts.len() {
            let doubt = &self.ledger.doubts[index];
            let undecided = doubt.until <= cx.now && cx.suspicion.may_clear(doubt);
            if undecided || cx.suspicion.end_of(doubt) <= cx.now && self.waits_for_front(doubt) {
                (self.ledger.doubts[index].until, self.revised) = (cx.now + NEXT_LOOK, true);
            }
        }
        let ended = Vec::from_iter(
            self.ledger
                .doubts
                .extract_if(.., |it| cx.suspicion.end_of(it) <= cx.now),
        );
        self.revised |= self.ledger.doubts.len() < doubts;
        // Another change may have been applied since the last try of the front, whose key must change.
        let other = |doubt: &Doubt| self.front().is_none_or(|front| !doubt.is_of(front));
        self.ledger.resent += u64::from(ended.iter().any(other));
        let harmful = Vec::from_iter(ended.iter().filter(|it| self.may_have_undone(it)));
        let repairs =
            !harmful.is_empty() && self.queue_repairs(harmful.iter().any(|it| it.deletes), cx.now);
        self.schedule_kept(cx);
        repairs
    }

    /// A repair would follow a later change that the service may have applied, so it waits until that
    /// is settled.
    fn waits_for_front(&self, doubt: &Doubt) -> bool {
        let tried = |it: &Entry| it.tries.maybe_applied && it.hold.state != State::Orphan;
        self.front().is_some_and(tried) && self.may_have_undone(doubt)
    }

    fn may_have_undone(&self, doubt: &Doubt) -> bool {
        // A change that is still waiting comes after all that is kept.
        let waits = |it: &Entry| it.replay != Replay::Repair && doubt.is_of(it);
        let undone = |it: &Entry| it.stretch >= Some(doubt.undoes_from) && !doubt.is_of(it);
        self.kept.iter().any(|it| undone(it)) && !self.line.iter().any(waits)
    }

    fn queue_repairs(&mut self, deleted: bool, now: Time) -> bool {
        self.ledger.repaired = now;
        if let Some(delta) = self.kept.pop_if(|it| it.is_strict()) {
            self.report_conflict(delta, DELTA, now);
            self.drop_kept();
            return false;
        }
        if let Some(first) = self.kept.first_mut().filter(|it| it.facts.op != Op::Delete) {
            first.facts.op = if deleted { Op::Create } else { Op::Update };
        }
        for entry in mem::take(&mut self.kept) {
            self.line.insert(entry);
        }
        for entry in self.line.iter_mut() {
            entry.set(entry.behind(State::Retry));
        }
        self.make_ready(now);
        self.shuffled = true;
        true
    }

    /// When what is kept must next be looked at; `None` if nothing calls for it any more.
    fn kept_due(&self, cx: &Context) -> Option<Time> {
        let first_end = self
            .ledger
            .doubts
            .iter()
            .map(|it| cx.suspicion.end_of(it))
            .min();
        first_end.or(Some(cx.suspicion.keep_until).filter(|&at| at > cx.now))
    }

    /// The first kept row falls due for them all.
    pub(super) fn schedule_kept(&mut self, cx: &Context) {
        match (self.kept_due(cx), self.kept.first_mut()) {
            (None, _) => self.drop_kept(),
            (Some(due), Some(first))
                if first.hold.at > due || first.hold.at <= cx.now && due > cx.now =>
            {
                first.hold.at = due;
                self.write.rows.push(Row::Update(first.clone()));
                self.revised = true;
            }
            _ => {}
        }
    }

    fn drop_kept(&mut self) {
        for entry in mem::take(&mut self.kept) {
            self.retire(entry, None);
        }
    }
}

/// For a row of its own.
fn copy_of(entry: &Entry, cx: &mut Context) -> Box<Entry> {
    Box::new(Entry {
        id: cx.ids.beside(entry.id, cx.now),
        tries: Tries::default(),
        as_create: false,
        parked: false,
        redelivered: false,
        saved: Saved::No,
        ..entry.clone()
    })
}
