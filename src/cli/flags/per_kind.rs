//! Flags of the form `[KIND=]VALUE`.

use super::{Mistakes, values};

/// The values of one such flag, each with its kind.
pub struct PerKind<T>(Vec<(Option<String>, T)>);

pub fn is_kind_name(name: &str) -> bool {
    name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
}

/// In `key==a` there is no kind, and in `sku=key==a` there is.
pub fn split_kind(text: &str) -> (Option<&str>, &str) {
    match text.split_once('=') {
        Some((kind, rest)) if is_kind_name(kind.trim()) && !rest.starts_with('=') => {
            (Some(kind.trim()), rest.trim())
        }
        _ => (None, text.trim()),
    }
}

/// Checks such flags against the declared kinds.
pub struct Kinds<'a> {
    pub declared: &'a [&'a str],
    pub mistakes: &'a mut Mistakes,
}

impl Kinds<'_> {
    /// A flag of which a kind may have any number.
    pub fn many<T>(
        &mut self,
        flag: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> PerKind<T> {
        let checked = texts.iter().filter_map(|text| {
            let (kind, value) = split_kind(text);
            let kind = kind.map(|kind| values::declared_kind(kind, self.declared));
            let kind = self.mistakes.check(flag, kind.transpose());
            let value = self.mistakes.check(flag, parse(value));
            Some((kind?.map(str::to_owned), value?))
        });
        PerKind(checked.collect())
    }

    /// A flag of which a kind has one. A second is a mistake, since the order of flags is not
    /// to matter.
    pub fn one<T: PartialEq>(
        &mut self,
        flag: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> PerKind<T> {
        let all = self.many(flag, texts, parse);
        for (n, (kind, value)) in all.0.iter().enumerate() {
            if all.0[..n].iter().any(|(k, v)| k == kind && v != value) {
                let whose = kind
                    .as_ref()
                    .map_or("without a kind".into(), |it| format!("for {it}"));
                self.mistakes
                    .add(flag, format!("it is given twice {whose}; keep one"));
            }
        }
        all
    }

    /// `KIND=OTHER:SEL`, as the other kind and what `parse` makes of the selector.
    pub fn relations<T>(
        &mut self,
        flag: &str,
        example: &str,
        texts: &[String],
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> PerKind<(String, T)> {
        let (formed, malformed): (Vec<_>, Vec<_>) = texts.iter().cloned().partition(|text| {
            let (kind, rest) = split_kind(text);
            kind.is_some()
                && rest
                    .split_once(':')
                    .is_some_and(|(it, _)| is_kind_name(it.trim()))
        });
        for text in malformed {
            let problem =
                format!("{text:?} does not name two kinds and a selector; write it like {example}");
            self.mistakes.add(flag, problem);
        }
        let declared = self.declared;
        self.many(flag, &formed, |text| {
            let (other, selector) = text.split_once(':').unwrap_or_default();
            match (
                values::declared_kind(other.trim(), declared),
                parse(selector),
            ) {
                (Err(first), Err(second)) => Err(format!("{first}; and {second}")),
                (other, selector) => Ok((other?.to_owned(), selector?)),
            }
        })
    }
}

impl<T: Clone> PerKind<T> {
    /// The values given for `kind`, or with `None` those given without one.
    pub fn all(&self, kind: Option<&str>) -> Vec<T> {
        let given = self.0.iter().filter(|(it, _)| it.as_deref() == kind);
        given.map(|(_, value)| value.clone()).collect()
    }

    pub fn own(&self, kind: &str) -> Option<T> {
        self.all(Some(kind)).pop()
    }

    pub fn default(&self) -> Option<T> {
        self.all(None).pop()
    }

    pub fn of(&self, kind: &str) -> Option<T> {
        self.own(kind).or_else(|| self.default())
    }
}
