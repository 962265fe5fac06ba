//! The commonest numbers and dates, read eight bytes at a time: most of a CSV file's cost is here.

use super::number::EXACT_DIGITS;

const ZEROS: u64 = u64::from_le_bytes([b'0'; 8]);

/// A number in its commonest form: perhaps a minus, then digits with at most one point or comma among them.
#[derive(Clone, Copy)]
pub(super) struct Short {
    pub(super) negative: bool,
    /// Without the mark.
    pub(super) digits: i64,
    pub(super) whole_digits: usize,
    /// 0 if there is none.
    pub(super) mark: u8,
    pub(super) scale: usize,
    pub(super) leading_zero: bool,
}

impl Short {
    #[inline(always)]
    pub(super) fn parse(text: &[u8]) -> Option<Self> {
        let (negative, text) = text.strip_prefix(b"-").map_or((false, text), |rest| (true, rest));
        let (digits, whole_digits, mark) = match text.len() {
            1..=8 => at_once(text)?,
            9..=18 => in_turn(text)?,
            _ => return None,
        };
        let scale = text.len().saturating_sub(whole_digits + 1);
        let is_short = whole_digits > 0 && (mark == 0 || (scale > 0 && text.len() <= EXACT_DIGITS + 1));
        is_short.then(|| Self { negative, digits, whole_digits, mark, scale, leading_zero: text[0] == b'0' })
    }

    /// As `007` is.
    #[inline(always)]
    pub(super) fn is_padded(self) -> bool {
        self.leading_zero & (self.whole_digits > 1)
    }

    #[inline(always)]
    pub(super) fn whole(self) -> i64 {
        if self.negative { -self.digits } else { self.digits }
    }

    /// Both operands are exact, so the quotient is the nearest double.
    #[inline(always)]
    pub(super) fn double(self) -> f64 {
        const POWERS: [f64; 16] =
            [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];
        let size = self.digits as f64 / POWERS[self.scale];
        if self.negative { -size } else { size }
    }
}

/// The digits as one number, how many precede the mark, and the mark.
#[inline(always)]
fn at_once(text: &[u8]) -> Option<(i64, usize, u8)> {
    let (length, unused_bits) = (text.len(), 64 - 8 * text.len());
    let bytes = match (text.first_chunk(), text.last_chunk()) {
        (Some(&first), Some(&last)) => {
            u64::from(u32::from_le_bytes(first)) | u64::from(u32::from_le_bytes(last)) << (32 - unused_bits)
        }
        _ => [0, length / 2, length - 1].iter().fold(0, |bytes, &at| bytes | u64::from(text[at]) << (8 * at)),
    };
    let digits = (bytes ^ ZEROS) << unused_bits;
    let others = non_digits(digits);
    if others == 0 {
        return Some((value(digits), length, 0));
    }
    let shift = others.trailing_zeros() - 7;
    let (mark, before) = ((digits >> shift) as u8 ^ b'0', (1 << shift) - 1);
    let closed_up = (digits & before) << 8 | digits & (!before << 8);
    (others & (others - 1) == 0 && matches!(mark, b'.' | b','))
        .then(|| (value(closed_up), (shift as usize - unused_bits) / 8, mark))
}

#[inline(always)]
fn in_turn(text: &[u8]) -> Option<(i64, usize, u8)> {
    let (mut digits, mut whole_digits, mut mark) = (0, text.len(), 0);
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' | b',' if mark == 0 => (whole_digits, mark) = (at, byte),
            _ => return None,
        }
    }
    Some((digits, whole_digits, mark))
}

/// The top bit of each byte over 9, and perhaps of the byte after one over 137.
#[inline(always)]
fn non_digits(digits: u64) -> u64 {
    (digits | digits.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080
}

/// Of eight digits, the first in the lowest byte: pairs are joined, then fours, then all.
#[inline(always)]
fn value(digits: u64) -> i64 {
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    i64::from((fours.wrapping_mul(10_000) + (fours >> 32)) as u32)
}

/// Days since 1970 of a date such as `2024-01-31`. It leaves 29 February and the year 0 to the general reader.
#[inline(always)]
pub(super) fn iso_days(text: &[u8]) -> Option<i32> {
    const DAYS_BEFORE: [u32; 13] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365];
    const DAYS_TO_1970: i32 = 719_162;
    let &[a, b, c, d, b'-', e, f, b'-', g, h] = text else { return None };
    let digits = u64::from_le_bytes([a, b, c, d, e, f, g, h]) ^ ZEROS;
    let [century, _, year, _, month, _, day, _] = digits.wrapping_mul(10).wrapping_add(digits >> 8).to_le_bytes();
    let (years, day) = ((u32::from(century) * 100 + u32::from(year)).checked_sub(1)?, u32::from(day).checked_sub(1)?);
    let &[first, next, ..] = DAYS_BEFORE.get(usize::from(month).checked_sub(1)?..)? else { return None };
    let leap_years = years + u32::from(month > 2);
    let days = years * 365 + leap_years / 4 - leap_years / 100 + leap_years / 400 + first + day;
    (non_digits(digits) == 0 && first + day < next).then_some(days as i32 - DAYS_TO_1970)
}
