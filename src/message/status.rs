//! The values that a condition may compare an answer's status with.

use std::ops::RangeInclusive;

use super::Pattern;
use super::selector::{Source, Term};

const STATUSES: RangeInclusive<u16> = 100..=999;

/// `value` as patterns, with a class or a range of statuses spelled out. In a tuple, the status
/// can be told from the other parts only at either end.
pub(super) fn spell_out(subject: &Term, value: &Pattern) -> Result<Vec<Pattern>, String> {
    let (text, status) = (value.as_str(), Term::Source(Source::Status));
    let (start, end) = match subject {
        term if *term == status => (0, text.len()),
        Term::Tuple(_) if !text.contains([',', '*']) => {
            return Err(format!(
                "{text:?} is one part of a tuple; quote the whole, as in '400,duplicate'"
            ));
        }
        Term::Tuple(parts) if parts.first() == Some(&status) && text.contains(',') => {
            (0, text.find(',').unwrap_or_default())
        }
        Term::Tuple(parts) if parts.last() == Some(&status) && text.contains(',') => {
            (text.rfind(',').map_or(0, |at| at + 1), text.len())
        }
        _ => return Ok(vec![value.clone()]),
    };
    let whole = |status: String| Pattern::new([&text[..start], &status, &text[end..]].concat());
    Ok(statuses(&text[start..end])?
        .into_iter()
        .map(whole)
        .collect())
}

fn statuses(text: &str) -> Result<Vec<String>, String> {
    let all = || STATUSES.map(|status| status.to_string());
    let number = |text: &str| text.trim().parse().ok().filter(|it| STATUSES.contains(it));
    let found: Vec<String> = match text.split_once('-') {
        Some((low, high)) => {
            let range = number(low).zip(number(high)).into_iter();
            let range = range.flat_map(|(low, high): (u16, u16)| low..=high);
            range.map(|status| status.to_string()).collect()
        }
        None if text.contains('*') => {
            let pattern = Pattern::new(text.into());
            Vec::from_iter(all().any(|it| pattern.matches(&it)).then(|| text.into()))
        }
        None => {
            let same = |(own, digit): (u8, u8)| own == digit || own.eq_ignore_ascii_case(&b'x');
            let fits = |it: &String| text.len() == 3 && text.bytes().zip(it.bytes()).all(same);
            all().filter(fits).collect()
        }
    };
    match found.is_empty() {
        true => Err(format!(
            "{text:?} matches no status; write it like 409, 2xx or 500-599"
        )),
        false => Ok(found),
    }
}
