//! Versions that are decimal numbers, compared without a float.

use std::cmp::Ordering;

use super::is_digits;

/// A decimal of any size, as 0.`digits` × 10^`point`.
pub(super) struct Number<'a> {
    /// -1, 0 or 1.
    sign: i8,
    /// In two pieces, as written around the point, without zeros at either end.
    digits: [&'a str; 2],
    point: i64,
}

impl<'a> Number<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, "0"));
        if !is_digits(whole) || !is_digits(fraction) {
            return None;
        }
        let whole = whole.trim_start_matches('0');
        let point = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?);
        let (digits, point) = match (whole, fraction.trim_end_matches('0')) {
            (whole, "") => ([whole.trim_end_matches('0'), ""], point),
            ("", fraction) => {
                let digits = fraction.trim_start_matches('0');
                ([digits, ""], point - (fraction.len() - digits.len()) as i64)
            }
            (whole, fraction) => ([whole, fraction], point),
        };
        let sign = match digits[0] {
            "" => 0,
            _ if text.starts_with('-') => -1,
            _ => 1,
        };
        Some(Self {
            sign,
            digits,
            point,
        })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.digits[0].bytes().chain(self.digits[1].bytes())
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        let size =
            || (self.point.cmp(&other.point)).then_with(|| self.digits().cmp(other.digits()));
        self.sign.cmp(&other.sign).then_with(|| match self.sign {
            0 => Ordering::Equal,
            1 => size(),
            _ => size().reverse(),
        })
    }

    pub fn whole(&self) -> Option<i128> {
        if self.sign == 0 {
            return Some(0);
        }
        let zeros = u32::try_from(self.point - self.digits().count() as i64).ok()?;
        let value: i128 = self.digits.concat().parse().ok()?;
        value.checked_mul(10i128.checked_pow(zeros)? * i128::from(self.sign))
    }
}
