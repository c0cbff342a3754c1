//! Whose turn it is on each queue. Each replica reads the roster, takes a [`Roster::step`] for itself
//! and writes it back unless another has meanwhile. Times are by the store's clock.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::fitness::Fitness;
use crate::broker::REQUEUE_TIME;
use crate::rules::{Time, micros};

/// This is a stored format, in JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    members: BTreeMap<u64, Member>,
    turns: BTreeMap<String, Slot>,
    /// No former holder has given an arrival a higher id.
    pub highest_id: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Member {
    profile: Profile,
    until: Time,
    /// What its ids may reach before then.
    highest_id: Time,
}

/// What a replica tells the others of itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Profile {
    pub queues: Vec<String>,
    pub role: Role,
    pub fitness: Fitness,
    /// How long the broker may take to notice that its connection is dead.
    pub heartbeat_timeout: Time,
}

/// How a replica stands to the name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    /// It has the name together with others.
    Sharing,
    /// It has the name alone, for a lease.
    Sole,
    /// It has the name by a lock on the store's file, so no former holder is still running under it.
    SoleByLock,
    /// It does not have the name.
    Standby,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    holder: Option<u64>,
    /// The holder is giving it up.
    pub leaving: bool,
    /// By then the deliveries of all former holders are back in the queue.
    pub clear_at: Time,
}

/// What a replica brings to a step.
#[derive(Debug, Clone)]
pub struct Report {
    pub token: u64,
    pub profile: Profile,
    pub lease: Time,
    pub last_id: Time,
    /// The queues that it has let go of, each with how long its deliveries may take to be back.
    pub left: Vec<(String, Time)>,
    /// It is its last step.
    pub exiting: bool,
}

impl Roster {
    pub fn step(&mut self, report: &Report, now: Time) {
        self.expire(report, now);
        for (queue, wait) in &report.left {
            if self.turn_of(report.token, queue).is_some() {
                self.vacate(queue, now + wait, report.last_id);
            }
        }
        if report.exiting {
            self.members.remove(&report.token);
        } else {
            let current = self.members.get(&report.token).is_some_and(|member| {
                member.profile == report.profile
                    && member.until > now + report.lease * 3 / 4
                    && member.highest_id > report.last_id + report.lease / 2
            });
            if !current {
                self.renew(report, now);
            }
            self.give_way(report);
            self.take(report, now);
        }
        self.turns
            .retain(|_, slot| slot.holder.is_some() || slot.clear_at > now);
    }

    pub fn turn_of(&self, token: u64, queue: &str) -> Option<&Slot> {
        self.turns.get(queue).filter(|it| it.holder == Some(token))
    }

    /// When its turns end unless it renews them.
    pub fn until(&self, token: u64) -> Option<Time> {
        self.members.get(&token).map(|member| member.until)
    }

    /// Whether a fitter replica could do its work in the store.
    pub fn is_outranked(&self, own: &Profile) -> bool {
        let shares = |profile: &Profile| profile.role == Role::Sharing;
        let mut profiles = self.members.values().map(|member| &member.profile);
        profiles.any(|other| shares(other) == shares(own) && other.fitness > own.fitness)
    }

    /// A relay that cannot share the name leaves it to a fitter one, and all queues with it.
    fn may_hold(&self, own: &Profile) -> bool {
        match own.role {
            Role::Sharing => true,
            Role::Sole | Role::SoleByLock => !self.is_outranked(own),
            Role::Standby => false,
        }
    }

    fn expire(&mut self, report: &Report, now: Time) {
        for (token, member) in self.members.clone() {
            let held = self.held_by(token);
            let dead = report.profile.role == Role::SoleByLock
                && token != report.token
                && !held.is_empty();
            let clear_at = match dead {
                // The system has closed its socket.
                true => now + micros(REQUEUE_TIME),
                false if member.until <= now => member.until + member.profile.heartbeat_timeout,
                false => continue,
            };
            self.members.remove(&token);
            for queue in held {
                self.vacate(&queue, clear_at, member.highest_id);
            }
        }
    }

    fn held_by(&self, token: u64) -> Vec<String> {
        let held = self.turns.iter().filter(|(_, it)| it.holder == Some(token));
        held.map(|(queue, _)| queue.clone()).collect()
    }

    fn vacate(&mut self, queue: &str, clear_at: Time, highest_id: Time) {
        let slot = self.turns.entry(queue.to_owned()).or_default();
        (slot.holder, slot.leaving) = (None, false);
        slot.clear_at = slot.clear_at.max(clear_at);
        self.highest_id = self.highest_id.max(highest_id);
    }

    fn renew(&mut self, report: &Report, now: Time) {
        let member = Member {
            profile: report.profile.clone(),
            until: now + report.lease,
            highest_id: report.last_id.max(self.highest_id) + report.lease,
        };
        self.members.insert(report.token, member);
    }

    /// A queue goes to a fitter replica, or to one as fit that has at least two fewer.
    fn give_way(&mut self, report: &Report) {
        let (own, mut plan) = (&report.profile, self.clone());
        plan.fill();
        let unentitled = !self.may_hold(own);
        for queue in self.held_by(report.token) {
            if self.turns[&queue].leaving {
                continue;
            }
            // With the queue vacant, the holder has one fewer. It keeps the queue in a tie.
            plan.turns.remove(&queue);
            let better = plan.best_for(&queue).filter(|&best| {
                own.role == Role::Sharing && plan.rank(best) > plan.rank(report.token)
            });
            plan.assign(&queue, better.unwrap_or(report.token));
            self.turns.entry(queue).or_default().leaving = unentitled || better.is_some();
        }
    }

    fn take(&mut self, report: &Report, now: Time) {
        if !self.may_hold(&report.profile) {
            return;
        }
        let mut plan = self.clone();
        plan.fill();
        for queue in plan.held_by(report.token) {
            if self.turns.get(&queue).is_none_or(|it| it.holder.is_none()) {
                self.assign(&queue, report.token);
                self.renew(report, now);
            }
        }
    }

    /// Gives each queue that is vacant, or soon will be, to the replica that is to take it.
    fn fill(&mut self) {
        self.turns
            .retain(|_, slot| slot.holder.is_some() && !slot.leaving);
        let queues = self.members.values().flat_map(|it| &it.profile.queues);
        let mut queues = Vec::from_iter(queues.cloned());
        queues.sort();
        for queue in queues {
            if !self.turns.contains_key(&queue)
                && let Some(best) = self.best_for(&queue)
            {
                self.assign(&queue, best);
            }
        }
    }

    fn assign(&mut self, queue: &str, token: u64) {
        self.turns.entry(queue.to_owned()).or_default().holder = Some(token);
    }

    fn best_for(&self, queue: &str) -> Option<u64> {
        let able = self.members.iter().filter(|(_, Member { profile, .. })| {
            profile.role != Role::Standby
                && profile.fitness > Fitness::Unable
                && profile.queues.iter().any(|other| other == queue)
        });
        // Of two that say they have the name alone, one has died with it.
        let latest =
            |member: &Member| (member.profile.role != Role::Sharing).then_some(member.until);
        let best = able.max_by_key(|(token, member)| (latest(member), self.rank(**token)));
        best.map(|(token, _)| *token)
    }

    /// Higher for the fitter, and then for the one with fewer queues.
    fn rank(&self, token: u64) -> impl Ord + use<> {
        let fitness = self.members.get(&token).map(|it| it.profile.fitness);
        let held = self.turns.values().filter(|it| it.holder == Some(token));
        (fitness, std::cmp::Reverse(held.count()))
    }
}
