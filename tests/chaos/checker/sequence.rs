//! The promises about the order of requests.

use std::collections::{HashMap, HashSet};

use super::visit::Visit;
use super::{Effect, Evidence, Promise, Repeats, Verdict, Visits};
use crate::history::{Entity, Kind};
use crate::plan::CONCURRENCY;

/// The manual's bound on what one relay has in flight or uncommitted.
const MOST_UNRECORDED: usize = 3 * CONCURRENCY + 512;

pub fn check(evidence: &Evidence, visits: &Visits, verdict: &mut Verdict) {
    let mut checker = Checker {
        evidence,
        visits,
        verdict,
        repeated: HashMap::new(),
    };
    for (&entity, visits) in visits {
        for (index, visit) in visits.iter().enumerate() {
            let earlier = &visits[..index];
            match visit.is_repair() {
                true => checker.repair(entity, visit, earlier),
                false => checker.once(entity, visit, earlier),
            }
            checker.parents_first(entity, visit, earlier);
            checker.forward_only(entity, visit, earlier);
            checker.attempts(entity, visit, earlier);
        }
    }
    for ((incident, relay), keys) in checker.repeated {
        if keys.len() > MOST_UNRECORDED {
            let what = format!(
                "incident {incident} repeated {} requests of relay {relay}",
                keys.len()
            );
            verdict.breach(Promise::Once, None, what);
        }
    }
}

struct Checker<'a, 'v> {
    evidence: &'a Evidence<'a>,
    visits: &'a Visits<'a>,
    verdict: &'v mut Verdict,
    /// The keys of repeated requests, by the incident and the relay that first sent them.
    repeated: HashMap<(usize, &'a str), HashSet<&'a str>>,
}

fn key<'a>(visit: &Visit<'a>) -> &'a str {
    visit.request.header("idempotency-key")
}

impl<'a> Checker<'a, '_> {
    fn breach(&mut self, promise: Promise, entity: Entity, visit: &Visit, what: &str) {
        let (version, relay) = (visit.version, &visit.request.path[1..]);
        let what = format!("version {version} from relay {relay} {what}");
        self.verdict.breach(promise, Some(entity), what);
    }

    /// It needs a cause, and repeats a change under a key that only repairs have.
    fn repair(&mut self, entity: Entity, visit: &Visit, earlier: &[Visit]) {
        self.verdict.tally.repairs += 1;
        let is_same = |it: &&Visit| it.version == visit.version;
        if !earlier.iter().filter(is_same).any(Visit::taken) {
            self.breach(
                Promise::Faithful,
                entity,
                visit,
                "repairs what was never accepted",
            );
        }
        if earlier
            .iter()
            .any(|it| !it.is_repair() && key(it) == key(visit))
        {
            self.breach(
                Promise::Faithful,
                entity,
                visit,
                "is a repair under an old key",
            );
        }
        let caused = earlier.iter().any(|it| it.doubt.any())
            || self.evidence.has_unseen_doubts(visit.request.started);
        if !caused || matches!(entity.0, Kind::Stock | Kind::Event) {
            self.breach(Promise::Once, entity, visit, "is a repair without cause");
        }
    }

    fn once(&mut self, entity: Entity, visit: &Visit, earlier: &[Visit<'a>]) {
        let tries = earlier.iter().filter(|it| it.version == visit.version);
        let firsts = Vec::from_iter(tries.filter(|it| it.taken() && !it.is_repair()));
        let Some(last) = firsts.last() else { return };
        self.verdict.tally.repeats += 1;
        // A relay that has lost its lock may also come second.
        let recorded = firsts.iter().any(|first| !first.doubt.any());
        let lost_lock = visit.doubt.lost_lock.or(self.outraced(visit, earlier));
        if recorded && lost_lock.is_none() {
            self.breach(Promise::Once, entity, visit, "repeats a recorded request");
        }
        if key(last) != key(visit) && !self.may_change_key(entity, visit, last, earlier) {
            match last.request.body == visit.request.body || entity.0 != Kind::Price {
                true => self.breach(Promise::Once, entity, visit, "is repeated with another key"),
                false => self.verdict.tally.regrouped += 1,
            }
        }
        let cause = (last.doubt.crash.or(last.doubt.lost_lock).or(last.doubt.cut)).or(lost_lock);
        if let Some(incident) = cause.filter(|_| !last.doubt.silent) {
            let keys = self.repeated.entry((incident, &last.request.path[1..]));
            let new = keys.or_default().insert(key(last));
            let at = visit.request.started;
            let repeats = self.verdict.repeats.entry(incident);
            let repeats = repeats.or_insert(Repeats { count: 0, last: at });
            repeats.count += usize::from(new);
            repeats.last = repeats.last.max(at);
        }
    }

    /// Another relay, which has lost its lock, may commit an older version late and yet first.
    /// Then the newer is sent again.
    fn outraced(&self, visit: &Visit, earlier: &[Visit]) -> Option<usize> {
        let Evidence {
            incidents, lease, ..
        } = self.evidence;
        let rivals = earlier
            .iter()
            .filter(|it| it.request.path != visit.request.path);
        let older = rivals.filter(|it| it.version < visit.version && it.taken());
        let mut causes = older.filter_map(|it| it.doubt.lost_lock);
        causes.find(|&index| incidents[index].is_unnoticed(visit.request.started, *lease))
    }

    /// Whether another change may have been applied since the try `last`. Nothing passes a delta.
    fn may_change_key(
        &self,
        entity: Entity,
        visit: &Visit,
        last: &Visit,
        earlier: &[Visit],
    ) -> bool {
        let mut others = earlier.iter().filter(|it| it.version != last.version);
        let ran = others.any(|it| it.doubt.any() || !it.request.ended_before(last.request));
        // The relay cannot tell which of them a lost relay had sent.
        let mut changes = self.evidence.history.changes.iter();
        let mut has_others = || {
            entity.0 == Kind::Line
                || changes.any(|it| it.entity == entity && it.version != last.version)
        };
        entity.0 != Kind::Stock
            && (ran || self.evidence.has_unseen_doubts(visit.request.started) && has_others())
    }

    /// Nothing excuses a breach of these, except that a master's delete under a lost lock cannot
    /// know of a list that another relay has yet to record. Its rows must still end deleted.
    fn parents_first(&mut self, entity: Entity, visit: &Visit, earlier: &[Visit]) {
        let before = |it: &Visit| it.request.accepted() && it.request.ended_before(visit.request);
        if let Some(parent) = visit.parent.filter(|_| !visit.delete) {
            let mut visits = self.visits.get(&parent).into_iter().flatten();
            if !visits.any(|it| !it.delete && before(it)) {
                let what = format!("came before {parent}");
                self.breach(Promise::ParentsFirst, entity, visit, &what);
            }
        }
        let follows = |it: &Visit| it.version + 1 == visit.version && before(it);
        if entity.0 == Kind::Stock && visit.version > 1 && !earlier.iter().any(follows) {
            self.breach(Promise::ForwardOnly, entity, visit, "jumped a gap");
        }
        if entity.0 == Kind::Order && visit.delete && visit.doubt.lost_lock.is_none() {
            let first = Entity(Kind::Line, entity.1 * crate::history::LINES_AN_ORDER);
            let lines = self.visits.range(first..);
            for (line, visits) in lines.take_while(|(_, it)| it[0].parent == Some(entity)) {
                if !visits.iter().any(|it| it.delete && before(it)) {
                    let what = format!("came before the delete of {line}");
                    self.breach(Promise::ParentsFirst, entity, visit, &what);
                }
            }
        }
    }

    fn forward_only(&mut self, entity: Entity, visit: &Visit, earlier: &[Visit]) {
        let unlocked = visit.doubt.lost_lock.is_some();
        let running = earlier
            .iter()
            .filter(|it| !it.request.ended_before(visit.request));
        for other in running {
            match unlocked || other.doubt.any() {
                true => self.verdict.tally.overlaps += 1,
                false => self.breach(Promise::ForwardOnly, entity, visit, "overlaps another"),
            }
        }
        // A try that the relay knows to be unanswered must still make lower versions stale.
        let newer = earlier
            .iter()
            .filter(|it| it.taken() && it.version > visit.version);
        // A repair goes before such a try's repeat, though.
        let excused =
            |it: &Visit| unlocked || it.doubt.untraced() || visit.is_repair() && it.doubt.any();
        match newer.map(excused).min() {
            Some(true) => self.verdict.tally.reversals += 1,
            Some(false) => self.breach(Promise::ForwardOnly, entity, visit, "follows a newer one"),
            None => {}
        }
    }

    /// Only a 500, a 409 or a request without an answer may spend one.
    fn attempts(&mut self, entity: Entity, visit: &Visit, earlier: &[Visit]) {
        let attempt: usize = visit
            .request
            .header("kinrelay-attempt")
            .parse()
            .unwrap_or(0);
        let failed = |it: &&Visit| {
            it.version == visit.version
                && (matches!(it.request.status, Some(409 | 500)) || it.doubt.unanswered())
        };
        // A request can also be cut before the service has read it.
        let cuts = self.evidence.incidents.iter();
        let cuts =
            cuts.filter(|it| it.effect == Effect::Unanswered && it.from < visit.request.started);
        let most = 1 + earlier.iter().filter(failed).count() + cuts.count();
        // A batch has one number for items of different pasts.
        if !(1..=most).contains(&attempt)
            && crate::history::marks(visit.request.text()).count() <= 1
        {
            let what = format!("is at attempt {attempt}, with cause for {most}");
            self.breach(Promise::BadStopsOnlyItself, entity, visit, &what);
        }
    }
}
