use std::time::{Duration, Instant};

use super::fitness::{Assessor, Condition, Fitness};
use super::roster::{Profile, Report, Role, Roster};
use crate::rules::Time;

const SECOND: Time = 1_000_000;
const LEASE: Time = 10 * SECOND;
const HEARTBEAT_TIMEOUT: Time = 16 * SECOND;

fn replica(token: u64, role: Role, queues: usize) -> Report {
    Report {
        token,
        profile: Profile {
            queues: (0..queues).map(|queue| queue.to_string()).collect(),
            role,
            fitness: Fitness::Well,
            heartbeat_timeout: HEARTBEAT_TIMEOUT,
        },
        lease: LEASE,
        last_id: 0,
        left: Vec::new(),
        exiting: false,
    }
}

fn held(roster: &Roster, report: &Report) -> usize {
    let queues = report.profile.queues.iter();
    queues
        .filter_map(|it| roster.turn_of(report.token, it))
        .count()
}

/// A step in which the replica has let go of what it was told to. Says how many that was.
fn step(roster: &mut Roster, report: &Report, now: Time) -> usize {
    let leaving = |queue: &&String| {
        let turn = roster.turn_of(report.token, queue);
        turn.is_some_and(|turn| turn.leaving)
    };
    let left = report.profile.queues.iter().filter(leaving);
    let report = Report {
        left: left.map(|queue| (queue.clone(), 0)).collect(),
        ..report.clone()
    };
    roster.step(&report, now);
    report.left.len()
}

fn rounds(roster: &mut Roster, reports: &[Report], now: Time) -> Vec<usize> {
    for report in reports.iter().cycle().take(4 * reports.len()) {
        step(roster, report, now);
    }
    reports.iter().map(|it| held(roster, it)).collect()
}

#[test]
fn queues_spread_evenly_over_the_fittest_and_then_stay() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (queues, mut roster, mut now) = (random.usize(1..9), Roster::default(), SECOND);
        let mut reports = Vec::new();
        for _ in 0..random.usize(1..6) {
            let mut report = replica(random.u64(..), Role::Sharing, queues);
            report.profile.fitness = [Fitness::Paused, Fitness::Well][random.usize(..4).min(1)];
            reports.push(report);
            for _ in 0..random.usize(..6) {
                step(&mut roster, &reports[random.usize(..reports.len())], now);
            }
        }
        for round in 0..40 {
            now += SECOND / 4;
            random.shuffle(&mut reports);
            let moved: usize = reports.iter().map(|it| step(&mut roster, it, now)).sum();
            assert!(round < 20 || moved == 0, "seed {seed}");
        }
        let best = reports.iter().map(|it| it.profile.fitness).max();
        reports.retain(|it| Some(it.profile.fitness) == best);
        let loads = Vec::from_iter(reports.iter().map(|it| held(&roster, it)));
        assert_eq!(loads.iter().sum::<usize>(), queues, "seed {seed}");
        let fair = queues / loads.len();
        let even = loads.iter().all(|load| [fair, fair + 1].contains(load));
        assert!(even, "seed {seed}: {loads:?}");
    }
}

#[test]
fn a_turn_passes_only_once_its_holder_has_let_go() {
    let mut roster = Roster::default();
    let [mut first, second] = [1, 2].map(|token| replica(token, Role::Sharing, 1));
    roster.step(&first, SECOND);
    first.profile.fitness = Fitness::Paused;
    for report in [&second, &first, &second, &first, &second] {
        roster.step(report, SECOND);
    }
    assert!(roster.turn_of(1, "0").unwrap().leaving);
    first.last_id = 77 * SECOND;
    assert_eq!(rounds(&mut roster, &[first, second], SECOND), [0, 1]);
    assert_eq!(roster.highest_id, 77 * SECOND);
}

#[test]
fn replicas_that_are_alike_unwell_keep_their_turns() {
    for fitness in [Fitness::Paused, Fitness::Unable] {
        let mut roster = Roster::default();
        let mut reports = [1, 2].map(|token| replica(token, Role::Sharing, 1));
        roster.step(&reports[0], SECOND);
        for report in &mut reports {
            report.profile.fitness = fitness;
        }
        assert_eq!(rounds(&mut roster, &reports, SECOND), [1, 0]);
    }
}

#[test]
fn a_silent_holder_is_followed_after_its_lease_its_connection_and_its_ids() {
    let mut roster = Roster::default();
    let [mut first, second] = [1, 2].map(|token| replica(token, Role::Sharing, 1));
    first.last_id = 3600 * SECOND;
    roster.step(&first, 0);
    roster.step(&second, LEASE - 1);
    assert_eq!(held(&roster, &second), 0);
    roster.step(&second, LEASE);
    let clear_at = roster.turn_of(2, "0").unwrap().clear_at;
    assert_eq!(clear_at, LEASE + HEARTBEAT_TIMEOUT);
    assert_eq!(roster.highest_id, first.last_id + LEASE);
}

#[test]
fn whoever_has_the_file_follows_a_dead_holder_at_once() {
    let mut roster = Roster::default();
    let [first, second] = [2, 1].map(|token| replica(token, Role::SoleByLock, 2));
    roster.step(&first, 0);
    roster.step(&second, 1);
    assert_eq!(held(&roster, &second), 2);
    assert!(roster.turn_of(1, "0").unwrap().clear_at < SECOND);
}

#[test]
fn a_sole_relay_gives_way_only_to_a_fitter_standby() {
    let mut roster = Roster::default();
    let mut reports = [replica(1, Role::Sole, 4), replica(2, Role::Standby, 4)];
    assert_eq!(rounds(&mut roster, &reports, SECOND), [4, 0]);
    assert!(!roster.is_outranked(&reports[0].profile));
    reports[0].profile.fitness = Fitness::Paused;
    assert_eq!(rounds(&mut roster, &reports, SECOND), [0, 0]);
    assert!(roster.is_outranked(&reports[0].profile));
    (reports[0].profile.role, reports[1].profile.role) = (Role::Standby, Role::Sole);
    assert_eq!(rounds(&mut roster, &reports, SECOND), [0, 4]);
}

#[test]
fn a_short_fault_does_not_count_and_nor_does_a_pause_that_nothing_tests() {
    let start = Instant::now();
    let mut assessor = Assessor::new(Duration::from_secs(30), start);
    for (millis, condition, fitness) in [
        (0, Condition::Well, Fitness::Well),
        (500, Condition::Unable, Fitness::Well),
        (600, Condition::Well, Fitness::Well),
        (1600, Condition::Probing, Fitness::Paused),
        (31_000, Condition::Unprobed, Fitness::Paused),
        (32_000, Condition::Unprobed, Fitness::Well),
        (33_000, Condition::Probing, Fitness::Paused),
    ] {
        assessor.observe(condition, start + Duration::from_millis(millis));
        assert_eq!(assessor.fitness(), fitness, "at {millis}");
    }
}
