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

    /// For a flag that may be left out, which gives `Some(None)`.
    pub fn optional<T, E: Display>(
        &mut self,
        flag: &str,
        text: &Option<String>,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<Option<T>> {
        self.check(flag, text.as_deref().map(parse).transpose())
    }

    /// The values of a flag that repeats, less those that are noted as mistakes.
    pub fn each<T>(
        &mut self,
        flag: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Vec<T> {
        let checked = texts.iter().map(|text| self.check(flag, parse(text)));
        checked.flatten().collect()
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
