//! Everything that is wrong with a command line.

use std::fmt::{self, Display};

#[derive(Debug, Default)]
pub struct Mistakes(Vec<String>);

impl Mistakes {
    /// `problem` says what is wrong and how to mend it. It repeats no secret.
    pub fn add(&mut self, flag: &str, problem: impl Display) {
        self.0.push(format!("{flag}: {problem}"));
    }

    /// The value, or `None` with the mistake noted.
    pub fn check<T>(&mut self, flag: &str, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|problem| self.add(flag, problem)).ok()
    }

    /// The settings, if nothing was wrong. A check that gives `None` has noted why.
    pub fn or<T>(self, settings: Option<T>) -> Result<T, Self> {
        settings.filter(|_| self.0.is_empty()).ok_or(self)
    }
}

impl Display for Mistakes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .try_for_each(|line| writeln!(f, "error: {line}"))
    }
}

impl std::error::Error for Mistakes {}
