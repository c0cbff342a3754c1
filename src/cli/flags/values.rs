//! Values that several flags take.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

use encoding_rs::Encoding;

/// A positive length of time: `250ms`, `30s`, `1h30m`, `7d`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let span = text
        .trim()
        .parse::<jiff::Span>()
        .and_then(|span| span.to_duration(days));
    span.ok()
        .and_then(|span| Duration::try_from(span).ok())
        .filter(|span| !span.is_zero())
        .ok_or_else(|| {
            format!("{text:?} is not a duration above zero; write it like 250ms, 30s or 7d")
        })
}

pub fn number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, String>
where
    T: FromStr + PartialOrd + Display,
{
    let number = text
        .trim()
        .parse()
        .ok()
        .filter(|number| range.contains(number));
    number.ok_or_else(|| {
        format!(
            "{text:?} is not a number from {} to {}",
            range.start(),
            range.end()
        )
    })
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("{text:?} is not one of {}", names.join(", "))
    })
}

pub fn charset(text: &str) -> Result<&'static Encoding, String> {
    Encoding::for_label_no_replacement(text.as_bytes()).ok_or_else(|| {
        format!(
            "{text:?} is not a known charset; write it like UTF-8, GBK, Shift_JIS or ISO-8859-1"
        )
    })
}

/// `text` itself or, for `@path`, what that file holds, less the white space around it.
pub fn secret(text: &str) -> Result<String, String> {
    let Some(path) = text.strip_prefix('@') else {
        return Ok(text.trim().to_owned());
    };
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {path:?}: {error}"))?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.trim().to_owned())
}

/// `kind`, if it is among the `declared`.
pub fn declared_kind<'a>(kind: &'a str, declared: &[&str]) -> Result<&'a str, String> {
    match declared.contains(&kind) {
        true => Ok(kind),
        false => Err(format!(
            "{kind:?} is not a declared kind; add --kind {}",
            kind.escape_debug()
        )),
    }
}
