//! A test of one value of a message or an answer.

use std::fmt;

use super::found::Found;
use super::selector::Source;
use super::{Pattern, Selector, status};

/// `SEL==a,b`, `SEL!=a,b`, `SEL` or `!SEL`.
#[derive(Debug, Clone, PartialEq)]
pub struct Condition {
    text: Box<str>,
    pub(super) selector: Selector,
    /// Without them, the test is for presence.
    values: Option<Vec<Pattern>>,
    negated: bool,
}

impl Condition {
    /// A condition on messages. The error says how to mend `text`.
    pub fn parse(text: &str) -> Result<Self, String> {
        Self::parse_with(text, Selector::parse)
    }

    /// A condition on `status` or the body of an HTTP answer.
    pub fn parse_for_answer(text: &str) -> Result<Self, String> {
        let mut condition = Self::parse_with(text, Selector::parse_for_answer)?;
        if condition.reads_status()
            && let Some(values) = &mut condition.values
        {
            let spelled = values
                .iter()
                .map(|it| status::spell_out(&condition.selector.term, it));
            *values = spelled.collect::<Result<Vec<_>, _>>()?.concat();
        }
        Ok(condition)
    }

    fn parse_with(
        text: &str,
        selector: fn(&str) -> Result<Selector, String>,
    ) -> Result<Self, String> {
        let text = text.trim();
        let malformed =
            || format!("{text:?} is not a condition; write SEL==a,b, SEL!=a,b, SEL or !SEL");
        let mut signs = text.match_indices(['=', '<', '>']).map(|(at, _)| at);
        let (subject, values, negated) = match signs.find(|&at| !text[..at].ends_with('\\')) {
            None => match text.strip_prefix('!') {
                Some(subject) => (subject, None, true),
                None => (text, None, false),
            },
            Some(at) => {
                let (left, right) = text.split_at(at);
                let (subject, values, negated) = match left.strip_suffix('!') {
                    Some(subject) => (subject, right.strip_prefix('='), true),
                    None => (left, right.strip_prefix("=="), false),
                };
                let values = values.filter(|it| !it.starts_with('=') && !text.starts_with('!'));
                let values = Pattern::list(values.ok_or_else(malformed)?)?;
                (subject, Some(values), negated)
            }
        };
        Ok(Self {
            text: text.into(),
            selector: selector(subject)?,
            values,
            negated,
        })
    }

    /// Whether it tests an answer's status, alone or with other parts.
    pub fn reads_status(&self) -> bool {
        !self.selector.reads_only(|it| *it != Source::Status)
    }

    pub fn reads_body(&self) -> bool {
        !self.selector.reads_only(|it| !it.is_in_body())
    }

    /// An array equals a value if one of its members does. What is absent equals only `null`.
    pub(super) fn holds_for(&self, found: Option<&Found<'_>>) -> bool {
        let met = match (&self.values, found) {
            (None, found) => found.is_some(),
            (Some(values), None) => values.iter().any(|value| value.as_str() == "null"),
            (Some(values), Some(found)) => {
                let equal = |text: &str| values.iter().find(|value| value.matches(text));
                found.find_map(equal).is_some()
            }
        };
        met != self.negated
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
