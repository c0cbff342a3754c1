//! The text of `--exists-sql`, and where the id goes in it.

use crate::message::tuple;

/// A query cut at its parameters, which are written `?`, `$1` or `{id}` on any database.
#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    /// The text before each parameter, and the part of the id that the parameter takes.
    parameters: Vec<(String, usize)>,
    rest: String,
    /// Whether it counts, so that a 0 cannot be the id that was found.
    counts: bool,
}

impl Query {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim().trim_end_matches(';');
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let is =
            |word: &str, names: [&str; 2]| names.iter().any(|it| word.eq_ignore_ascii_case(it));
        let verb = words.find(|word| !word.is_empty()).unwrap_or_default();
        let counts = words.any(|word| is(word, ["count", "exists"]));

        let found = marks(text);
        // In PostgreSQL, `?` is an operator too.
        let numbered = found.iter().any(|(_, mark)| *mark != "?");
        let found = found.into_iter().filter(|it| !numbered || it.1 != "?");
        let (mut parameters, mut end) = (Vec::new(), 0);
        for (position, (at, mark)) in found.enumerate() {
            let part = match mark {
                "?" => position,
                "{id}" => 0,
                _ => mark[1..]
                    .parse::<u8>()
                    .map_or(usize::MAX, |n| usize::from(n).wrapping_sub(1)),
            };
            parameters.push((text[end..at].to_owned(), part));
            end = at + mark.len();
        }
        let is_used = |part: usize| parameters.iter().any(|(_, it)| *it == part);
        let gapless = parameters
            .iter()
            .all(|&(_, part)| part == 0 || is_used(part - 1));
        match is(verb, ["select", "with"]) && is_used(0) && gapless {
            true => Ok(Self {
                parameters,
                rest: text[end..].to_owned(),
                counts,
            }),
            false => Err(
                "write a SELECT with ? or $1 for the id, outside quotes, as in \
                          'product=SELECT 1 FROM products WHERE id = ?'"
                    .to_owned(),
            ),
        }
    }

    /// The query, with what `mark` gives for each parameter, counted from 0.
    pub fn text(&self, mark: impl Fn(usize) -> String) -> String {
        let parameters = self.parameters.iter().enumerate();
        let parts = parameters.map(|(n, (before, _))| before.clone() + &mark(n));
        parts.collect::<String>() + &self.rest
    }

    /// The value of each parameter: a part of a tuple, or else the whole id.
    pub fn values(&self, id: &str) -> Result<Vec<String>, String> {
        let taken = self.parameters.iter().map(|(_, part)| *part);
        let wanted = taken.clone().max().unwrap_or(0) + 1;
        let parts = tuple::split(id);
        match parts.len() {
            found if wanted == 1 || found == 1 => Ok(taken.map(|_| id.to_owned()).collect()),
            found if found == wanted => Ok(taken.map(|part| parts[part].clone()).collect()),
            found => Err(format!(
                "the id has {found} parts, and the query takes {wanted}"
            )),
        }
    }

    /// What a row of one column means, if that holds NULL, false or 0.
    pub fn zero_is_yes(&self, id: &str) -> bool {
        id == "0" && !self.counts
    }
}

/// The marks that stand outside quotes and comments, each with its place.
fn marks(text: &str) -> Vec<(usize, &str)> {
    let skipped = [
        ("'", "'"),
        ("\"", "\""),
        ("`", "`"),
        ("--", "\n"),
        ("/*", "*/"),
    ];
    let (mut found, mut at) = (Vec::new(), 0);
    while let Some(c) = text[at..].chars().next() {
        let rest = &text[at..];
        let digits = rest.bytes().skip(1).take_while(u8::is_ascii_digit).count();
        let mark = match c {
            '?' | '$' if digits > 0 => &rest[..=digits],
            '?' => "?",
            '{' if rest.starts_with("{id}") => "{id}",
            _ => "",
        };
        if !mark.is_empty() {
            found.push((at, mark));
        }
        at += match skipped.iter().find(|(open, _)| rest.starts_with(open)) {
            Some((open, close)) => {
                let inside = rest[open.len()..].find(close);
                inside.map_or(rest.len(), |length| open.len() + length + close.len())
            }
            None => mark.len().max(c.len_utf8()),
        };
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bound(text: &str, id: &str) -> Result<(String, Vec<String>), String> {
        let query = Query::parse(text)?;
        Ok((query.text(|n| format!("<{n}>")), query.values(id)?))
    }

    #[test]
    fn parameters_take_the_id_or_its_parts() {
        for (text, id, sql, values) in [
            ("select é = ?;", "a,b", "select é = <0>", &["a,b"][..]),
            ("SELECT '?', {id} -- ?", "7", "SELECT '?', <0> -- ?", &["7"]),
            ("SELECT ? OR ?", "7", "SELECT <0> OR <1>", &["7", "7"]),
            ("SELECT ?, ?", r"a\,b,c", "SELECT <0>, <1>", &["a,b", "c"]),
            (
                "SELECT $2, $1, a ? 'b'",
                "1,2",
                "SELECT <0>, <1>, a ? 'b'",
                &["2", "1"],
            ),
        ] {
            let (bound_sql, bound_values) = bound(text, id).unwrap();
            assert_eq!(bound_sql, sql);
            assert_eq!(bound_values, values);
        }
    }

    #[test]
    fn a_query_that_cannot_find_an_id_is_refused() {
        for text in [
            "",
            "SELECT 1",
            "SELECT '{id}'",
            "SELECT $2",
            "SELECT $0, $1",
            "DELETE ?",
        ] {
            assert!(Query::parse(text).is_err(), "{text}");
        }
        assert!(
            bound("SELECT ?, ?", "1,2,3")
                .unwrap_err()
                .contains("3 parts")
        );
    }
}
