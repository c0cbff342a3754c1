//! All that happened in a run, in words.

use kinrelay::message::Key;
use kinrelay::rules::Time;

use crate::plan::MS;

/// Lines in the history of a failure.
const SHORT: usize = 80;

#[derive(PartialEq)]
enum Subject {
    Entity(Key),
    /// Part of every entity's history.
    Everyone,
    /// Only in the whole trace.
    Detail,
}

#[derive(PartialEq)]
struct Line(Time, Subject, String);

#[derive(Default)]
pub struct Trace(Vec<Line>);

impl Trace {
    pub fn entity(&mut self, now: Time, key: &Key, text: String) {
        self.0.push(Line(now, Subject::Entity(key.clone()), text));
    }

    pub fn everyone(&mut self, now: Time, text: String) {
        self.0.push(Line(now, Subject::Everyone, text));
    }

    pub fn detail(&mut self, now: Time, text: String) {
        self.0.push(Line(now, Subject::Detail, text));
    }

    pub fn all(&self) -> String {
        self.0.iter().map(Line::print).collect()
    }

    /// The history of one entity, or else of all. A long one loses its middle.
    pub fn about(&self, entity: Option<&Key>) -> String {
        let concerns = |line: &&Line| match &line.1 {
            Subject::Entity(key) => entity.is_none_or(|it| it == key),
            subject => *subject == Subject::Everyone,
        };
        let mut lines = Vec::from_iter(self.0.iter().filter(concerns).map(Line::print));
        if lines.len() > SHORT {
            let middle = SHORT / 2..lines.len() - SHORT / 2;
            let gap = format!("  ({} more lines; --trace has all)\n", middle.len());
            lines.splice(middle, [gap]);
        }
        lines.concat()
    }

    pub fn difference(&self, other: &Self) -> Option<String> {
        let mut places = 0..self.0.len().max(other.0.len());
        let place = places.find(|&it| self.0.get(it) != other.0.get(it))?;
        let [a, b] = [self, other].map(|it| it.0.get(place).map(Line::print));
        Some(format!("two runs differ: {a:?} and {b:?}"))
    }
}

impl Line {
    fn print(&self) -> String {
        let subject = match &self.1 {
            Subject::Entity(key) => key.as_str(),
            Subject::Everyone => "*",
            Subject::Detail => "",
        };
        let millis = self.0 as f64 / MS as f64;
        format!("{millis:>10.2} {subject:<11} {}\n", self.2)
    }
}
