//! Versions that are numbers in another base than ten. As text, with its runs of digits compared
//! by value, `0x0A` would come before `0x09`.

use base64::prelude::{BASE64_STANDARD, Engine};

/// The value of a rowversion, a log sequence number, a UUID, an ObjectId or a ULID.
pub(super) fn code(text: &str) -> Option<u128> {
    if let Some(digits) = text.strip_prefix("0x") {
        return hex(digits);
    }
    if let Some((high, low)) = text.split_once('/')
        && high.len().max(low.len()) <= 8
        && let Some((high, low)) = hex(high).zip(hex(low))
    {
        return Some(high << 32 | low);
    }
    match text.len() {
        12 if text.starts_with("AAA") => base64(text),
        22 => grouped(text, ':', &[8, 8, 4]),
        24 => hex(text),
        26 => ulid(text),
        36 => grouped(text, '-', &[8, 4, 4, 4, 12]),
        _ => None,
    }
}

fn hex(digits: &str) -> Option<u128> {
    u128::from_str_radix(digits, 16).ok()
}

fn grouped(text: &str, mark: char, widths: &[usize]) -> Option<u128> {
    let fits = text.split(mark).map(str::len).eq(widths.iter().copied());
    fits.then(|| hex(&text.replace(mark, "")))?
}

/// Eight bytes, as .NET writes a rowversion in JSON.
fn base64(text: &str) -> Option<u128> {
    let bytes = BASE64_STANDARD.decode(text).ok()?;
    Some(u64::from_be_bytes(bytes.try_into().ok()?).into())
}

fn ulid(text: &str) -> Option<u128> {
    const DIGITS: &str = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
    text.chars().try_fold(0_u128, |value, c| {
        Some(value.checked_mul(32)? + DIGITS.find(c.to_ascii_uppercase())? as u128)
    })
}
