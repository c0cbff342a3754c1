//! A line for each round, and the campaign's figures.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::checker::Tally;
use crate::plan::Plan;
use crate::round::Outcome;

/// What an operator would call a prompt recovery.
const AIM: Duration = Duration::from_secs(15);
const SHOWN: usize = 8;

#[derive(Default)]
pub struct Report {
    rounds: usize,
    failed: Vec<u64>,
    messages: usize,
    faults: usize,
    tally: Tally,
    /// By fault, and by whether the round ran at the defaults.
    kinds: BTreeMap<(bool, String), Figures>,
}

#[derive(Default)]
struct Figures {
    resumes: Vec<Duration>,
    repeats: Vec<usize>,
}

impl Report {
    pub fn add(&mut self, plan: &Plan, outcome: Outcome) {
        let verdict = &outcome.verdict;
        let mut faults = 0;
        for episode in &outcome.episodes {
            faults += episode.faults.len();
            let incidents = episode.incidents.iter().flat_map(Clone::clone);
            let repeats = Vec::from_iter(incidents.filter_map(|it| verdict.repeats.get(&it)));
            // A dead relay's entities wait for its locks, while others flow at once.
            let last = repeats.iter().map(|repeats| repeats.last).max();
            let name = match episode.faults[..] {
                [fault] => fault.to_string(),
                _ => "several together".to_owned(),
            };
            let figures = self.kinds.entry((plan.defaults, name)).or_default();
            let resumed = episode.resumed.max(last.unwrap_or(episode.resumed));
            let wait = resumed - episode.healed;
            if wait > AIM {
                println!(
                    "round {} took {wait:.1?} to resume after {:?}",
                    plan.number, episode.faults
                );
            }
            figures.resumes.push(wait);
            figures
                .repeats
                .push(repeats.iter().map(|it| it.count).sum());
        }
        self.rounds += 1;
        self.faults += faults;
        self.messages += plan.messages;
        self.tally.add(&verdict.tally);
        let (tally, took) = (&verdict.tally, outcome.took);
        print!(
            "{plan}: {faults} faults, {} requests, {} repeats, {} repairs, {took:.0?}: ",
            tally.requests, tally.repeats, tally.repairs
        );
        let Some(folder) = outcome.kept else {
            return println!("kept");
        };
        self.failed.push(plan.number);
        println!(
            "{} BREACHES, in {}",
            verdict.breaches.len(),
            folder.display()
        );
        for breach in verdict.breaches.iter().take(SHOWN) {
            println!("  {breach}");
        }
    }

    pub fn passed(&self) -> bool {
        self.rounds > 0 && self.failed.is_empty()
    }

    pub fn print(&self, seed: u64, took: Duration) {
        println!(
            "\n| fault | lease | times | seconds to resume, median | longest | repeats, median | most |"
        );
        println!("|---|---|---|---|---|---|---|");
        for ((defaults, name), figures) in &self.kinds {
            let (usual, longest) = median_and_most(&figures.resumes);
            let (repeats, most) = median_and_most(&figures.repeats);
            let lease = if *defaults { "default" } else { "short" };
            let slow = if longest > AIM { " **slow**" } else { "" };
            let (usual, longest) = (usual.as_secs_f64(), longest.as_secs_f64());
            let times = figures.resumes.len();
            println!(
                "| {name} | {lease} | {times} | {usual:.1} | {longest:.1}{slow} | {repeats} | {most} |"
            );
        }
        let Tally {
            requests,
            repeats,
            regrouped,
            overlaps,
            reversals,
            repairs,
            conflicts,
            orphans,
        } = self.tally;
        let Self {
            rounds,
            faults,
            messages,
            ..
        } = self;
        println!(
            "\nSeed {seed}: {rounds} rounds, {faults} faults, {messages} messages and {requests} requests in {took:.0?}."
        );
        println!("Changes that rightly stay parked: {orphans}.");
        println!(
            "After an unrecorded outcome: {repeats} repeats ({regrouped} in a batch of other items), {overlaps} overlaps, {reversals} older versions."
        );
        println!("Repairs: {repairs}. Conflicts within the stated limits: {conflicts}.");
        match &self.failed[..] {
            [] if self.rounds == 0 => println!("No round was judged."),
            [] => println!("Every promise was kept."),
            failed => println!("Promises were BROKEN in rounds {failed:?}."),
        }
    }
}

fn median_and_most<T: Copy + Ord>(values: &[T]) -> (T, T) {
    let mut values = values.to_vec();
    values.sort();
    (values[values.len() / 2], values[values.len() - 1])
}
