//! Which requests may have an outcome that was never recorded. Nothing else excuses a repeat or
//! disorder on the way, and nothing at all excuses a wrong final state.

use std::time::{Duration, Instant};

use super::Evidence;
use crate::faults::Fault;
use crate::plan::TIMEOUT;
use crate::support::Request;

/// How long a relay may take to commit an outcome, on a busy machine.
const COMMIT: Duration = Duration::from_millis(1500);
/// How long it may take once its store is back.
const RECOVERY: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    Crash,
    LostLock,
    /// Answers may not get through.
    Unanswered,
    /// Outcomes wait for longer to be committed. By itself it excuses nothing.
    StoreAway,
}

pub struct Incident {
    pub fault: Option<Fault>,
    pub effect: Effect,
    pub relays: Vec<usize>,
    pub from: Instant,
    pub to: Option<Instant>,
}

impl Incident {
    pub fn begin(fault: Option<Fault>, effect: Effect, relays: Vec<usize>) -> Self {
        Self {
            fault,
            effect,
            relays,
            from: Instant::now(),
            to: None,
        }
    }

    /// A relay learns that it has lost a lock at its next renewal, within the lease.
    pub fn is_unnoticed(&self, at: Instant, lease: Duration) -> bool {
        self.to.is_none_or(|to| at <= to + lease)
    }

    pub fn ended(self) -> Self {
        let to = Some(self.from);
        Self { to, ..self }
    }
}

impl Evidence<'_> {
    /// Whether by then a relay has had cause to doubt requests that the service has no record of.
    /// One that died or lost its locks may have sent whatever it had, for all that the others know.
    /// And a request can be cut before the service has read it.
    pub fn has_unseen_doubts(&self, by: Instant) -> bool {
        let raises = |it: &Incident| it.effect != Effect::StoreAway && it.from <= by;
        self.stalled || self.incidents.iter().any(raises)
    }
}

/// Each cause is the index of an incident.
#[derive(Clone, Copy, Default)]
pub struct Doubt {
    pub crash: Option<usize>,
    pub lost_lock: Option<usize>,
    pub cut: Option<usize>,
    /// The service gave no answer, or gave it so late that the relay may have stopped waiting.
    pub silent: bool,
}

impl Doubt {
    pub fn about(request: &Request, evidence: &Evidence) -> Self {
        let relay = request.path[1..]
            .parse()
            .expect("the path is a relay's index");
        let (started, ended) = (request.started, request.ended.unwrap_or_else(Instant::now));
        let mut doubt = Self {
            silent: request.status.is_none() || ended - started > TIMEOUT / 2,
            ..Self::default()
        };
        let mut committed = ended + COMMIT;
        for (index, incident) in evidence.incidents.iter().enumerate() {
            if incident.from > committed || !incident.relays.contains(&relay) {
                continue;
            }
            let to = incident.to.unwrap_or_else(Instant::now);
            match incident.effect {
                Effect::Crash => doubt.crash = Some(index),
                Effect::LostLock if incident.is_unnoticed(started, evidence.lease) => {
                    doubt.lost_lock.get_or_insert(index);
                }
                Effect::Unanswered if started <= to + COMMIT / 3 => doubt.cut = Some(index),
                Effect::StoreAway if started <= to + RECOVERY => {
                    committed = committed.max(to + RECOVERY);
                }
                _ => {}
            }
        }
        doubt
    }

    /// The relay knows that it had no answer.
    pub fn unanswered(self) -> bool {
        self.silent || self.cut.is_some()
    }

    /// The store may hold no trace of the request.
    pub fn untraced(self) -> bool {
        self.crash.or(self.lost_lock).is_some()
    }

    pub fn any(self) -> bool {
        self.unanswered() || self.untraced()
    }
}
