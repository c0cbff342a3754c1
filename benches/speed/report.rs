//! Samples, their medians, and the tables.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use crate::process::Usage;
use crate::rows::Row;
use crate::trial::{CONCURRENCY, Contender, Trial};

/// What every relay in the table of floors must fit in, unless its row says otherwise.
const MEMORY_MIB: f64 = 32.0;

/// One run of a trial.
#[derive(Default)]
pub struct Sample {
    /// Messages, or the changes in them where a message has many.
    pub count: u64,
    pub time: Duration,
    pub usage: Usage,
    /// The sum of the times for which the service held a request.
    pub service_time: Duration,
    /// From publishing to the request, in rising order.
    pub delays: Vec<Duration>,
}

impl Sample {
    fn seconds(&self) -> f64 {
        self.time.as_secs_f64()
    }

    fn rate(&self) -> f64 {
        self.count as f64 / self.seconds()
    }

    fn cpu_micros(&self) -> f64 {
        self.usage.cpu.as_secs_f64() * 1e6 / self.count as f64
    }

    fn mib(&self) -> f64 {
        self.usage.peak_kib as f64 / 1024.0
    }

    fn delay_ms(&self, percentile: usize) -> f64 {
        self.delays[self.delays.len() * percentile / 100].as_secs_f64() * 1e3
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3?}, ", self.time)?;
        if self.count > 0 {
            write!(f, "{:.0}/s, {:.0} µs, ", self.rate(), self.cpu_micros())?;
        }
        write!(f, "{:.1} MiB", self.mib())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Floors,
    Wide,
    Commands,
}

/// What a row makes of its trial, with the limit that it is held to.
pub enum Figure {
    /// Its rate over another trial's.
    Rate(Trial, f64),
    /// Its rate over what the concurrency allows at the service's measured pace.
    Busy(f64),
    /// Milliseconds of delay above another trial's, at a percentile.
    Delay(Trial, usize, f64),
    /// Its peak memory over that of a shorter trial.
    Flat(Trial, f64),
    /// Its peak memory in MiB.
    Memory(f64),
    /// Per cent of a core.
    Idle(f64),
    /// Its time for each change over that of a smaller trial.
    Growth(Trial),
    /// Its time over that on a smaller store.
    Wait(Trial),
}

impl Figure {
    pub fn table(&self) -> Table {
        match self {
            Self::Growth(_) => Table::Wide,
            Self::Wait(_) => Table::Commands,
            _ => Table::Floors,
        }
    }

    pub fn against(&self) -> Option<&Trial> {
        match self {
            Self::Rate(other, _)
            | Self::Delay(other, ..)
            | Self::Flat(other, _)
            | Self::Growth(other)
            | Self::Wait(other) => Some(other),
            Self::Busy(_) | Self::Memory(_) | Self::Idle(_) => None,
        }
    }
}

#[derive(Default)]
pub struct Results(HashMap<Trial, Vec<Sample>>);

impl Results {
    pub fn add(&mut self, trial: &Trial, sample: Sample) {
        self.0.entry(trial.clone()).or_default().push(sample);
    }

    /// A trial that failed once has no figures.
    pub fn strike(&mut self, trial: &Trial) {
        self.0.remove(trial);
    }

    pub fn has(&self, trial: &Trial) -> bool {
        self.0.contains_key(trial)
    }

    /// Not a number for a trial that failed or was not run.
    fn median(&self, trial: &Trial, of: impl Fn(&Sample) -> f64) -> f64 {
        let mut values = Vec::from_iter(self.0.get(trial).into_iter().flatten().map(of));
        values.sort_by(f64::total_cmp);
        values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
    }

    pub fn print(&self, table: Table, rows: &[&Row]) {
        if rows.is_empty() {
            return;
        }
        match table {
            Table::Floors => self.print_floors(rows),
            Table::Wide => self.print_wide(rows),
            Table::Commands => self.print_commands(rows),
        }
    }

    fn print_floors(&self, rows: &[&Row]) {
        head("row | messages/s | CPU µs a message | peak MiB | figure | floor | result");
        let mut peers = Vec::new();
        for peer in rows.iter().filter_map(|row| row.figure.against()) {
            let is_relay = matches!(peer.contender, Contender::Relays(_));
            if !is_relay && self.has(peer) && !peers.contains(&peer) {
                println!("| {peer} | {} | | | |", self.costs(peer));
                peers.push(peer);
            }
        }
        for row in rows {
            let costs = self.costs(&row.trial);
            println!("| {} | {costs} | {} |", row.name, self.verdict(row));
        }
    }

    fn verdict(&self, Row { trial, figure, .. }: &Row) -> String {
        let own = |of: &dyn Fn(&Sample) -> f64| self.median(trial, of);
        let mib = own(&Sample::mib);
        let (value, unit, limit) = match figure {
            Figure::Rate(other, least) => {
                let ratio = own(&Sample::rate) / self.median(other, Sample::rate);
                (ratio, format!("× {}", other.title()), least)
            }
            Figure::Busy(least) => {
                let running = own(&|run| run.service_time.div_duration_f64(run.time));
                let unit = "× what the concurrency allows".to_owned();
                (running / CONCURRENCY as f64, unit, least)
            }
            Figure::Delay(other, percentile, most) => {
                let delay = |run: &Sample| run.delay_ms(*percentile);
                let added = own(&delay) - self.median(other, delay);
                (added, format!("ms over {}", other.title()), most)
            }
            Figure::Flat(other, most) => {
                let unit = "× the memory at a tenth of the length".to_owned();
                (mib / self.median(other, Sample::mib), unit, most)
            }
            Figure::Memory(most) => (mib, "MiB".to_owned(), most),
            Figure::Idle(most) => {
                let share = own(&|run| run.usage.cpu.div_duration_f64(run.time));
                (share * 100.0, "% of a core".to_owned(), most)
            }
            Figure::Growth(_) | Figure::Wait(_) => unreachable!("these have no floor"),
        };
        let (sign, met) = match figure {
            Figure::Rate(..) | Figure::Busy(_) => ("≥", value >= *limit),
            _ => ("≤", value <= *limit),
        };
        let fits = mib <= MEMORY_MIB || matches!(figure, Figure::Memory(_));
        let result = match (met, fits) {
            _ if !self.has(trial) => "**failed**",
            _ if value.is_nan() => "",
            (true, true) => "met",
            (false, true) => "**missed**",
            (true, false) => "**missed** in memory",
            (false, false) => "**missed**, also in memory",
        };
        format!("{} {unit} | {sign} {limit} | {result}", number(value, 2))
    }

    fn print_wide(&self, rows: &[&Row]) {
        head(
            "row | small | changes/s | CPU µs a change | peak MiB \
             | large | changes/s | CPU µs a change | peak MiB | time a change, large over small",
        );
        for (row, small) in pairs(rows) {
            let half = |trial| {
                let count = self.median(trial, |run| run.count as f64);
                format!("{} | {}", number(count, 0), self.costs(trial))
            };
            let growth = self.median(small, Sample::rate) / self.median(&row.trial, Sample::rate);
            let (small, large, growth) = (half(small), half(&row.trial), number(growth, 2));
            println!("| {} | {small} | {large} | {growth} |", row.name);
        }
    }

    fn print_commands(&self, rows: &[&Row]) {
        head("row | ledger | ms | peak MiB | ledger | ms | peak MiB | time, large over small");
        for (row, small) in pairs(rows) {
            let seconds = |trial| self.median(trial, Sample::seconds);
            let half = |trial: &Trial, seconds: f64| {
                let mib = number(self.median(trial, Sample::mib), 1);
                let size = number(trial.size as f64, 0);
                format!("{size} | {} | {mib}", number(seconds * 1e3, 1))
            };
            let (short, long) = (seconds(small), seconds(&row.trial));
            let (small, large) = (half(small, short), half(&row.trial, long));
            let growth = number(long / short, 1);
            println!("| {} | {small} | {large} | {growth} |", row.name);
        }
    }

    fn costs(&self, trial: &Trial) -> String {
        let rate = number(self.median(trial, Sample::rate), 0);
        let cpu = number(self.median(trial, Sample::cpu_micros), 0);
        let mib = number(self.median(trial, Sample::mib), 1);
        format!("{rate} | {cpu} | {mib}")
    }
}

fn pairs<'a>(rows: &[&'a Row]) -> impl Iterator<Item = (&'a Row, &'a Trial)> {
    rows.iter()
        .filter_map(|&row| Some((row, row.figure.against()?)))
}

fn head(columns: &str) {
    let rule = "---|".repeat(columns.split('|').count());
    println!("\n| {columns} |\n|{rule}");
}

fn number(value: f64, decimals: usize) -> String {
    match value {
        _ if !value.is_finite() => "-".to_owned(),
        1000.0.. => indicatif::HumanCount(value.round() as u64).to_string(),
        _ => format!("{value:.decimals$}"),
    }
}
