//! Tells what one value is, and keeps how far a column's values reach.

use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};

use super::{
    Rules, boolean,
    moment::{Moment, time_of_day},
    number::{Numeral, unbounded},
    seen::*,
    usual::Short,
};

/// 64 bits of nanoseconds reach this far from 1970, and a little further.
pub(super) const NEAR_DAYS: i32 = 106_000;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Extent {
    /// The most digits before and after a decimal mark.
    pub(super) whole_digits: u8,
    pub(super) scale: u8,
    /// Of the whole numbers, or of the dates as days. `bounded` counts the values that they cover.
    pub(super) least: i64,
    pub(super) greatest: i64,
    pub(super) bounded: u64,
}

impl Default for Extent {
    fn default() -> Self {
        Self { whole_digits: 0, scale: 0, least: i64::MAX, greatest: i64::MIN, bounded: 0 }
    }
}

/// What takes in a value gives its bits of [`super::seen`].
impl Extent {
    #[inline(always)]
    pub(super) fn merge(&mut self, other: Self) {
        self.measure(other.whole_digits.into(), other.scale.into());
        (self.least, self.greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        self.bounded += other.bounded;
    }

    #[inline(never)]
    pub(super) fn any(&mut self, text: &[u8], is_untyped: bool, rules: &Rules) -> u32 {
        if rules.is_null(text) || rules.is_missing(text) {
            return if text.is_empty() { 0 } else { MISSING };
        }
        // As programs write doubles. No date is so, and with other than three decimals no other number is.
        if is_untyped
            && rules.is_usual()
            && let Some(numeral) =
                Numeral::pointed(text).filter(|numeral| numeral.fraction.is_some_and(|digits| digits.len() != 3))
        {
            return self.numeral(&numeral) | NOT_COMMA;
        }
        if let Some(moment) = Moment::parse_as_told(text, rules).or_else(|| Moment::parse(text, rules)) {
            return self.moment(&moment);
        }
        if !is_untyped {
            return TEXT;
        }
        if let Some(short) = Short::parse(text) {
            return self.short(short);
        }
        match (Numeral::parse(text, false), Numeral::parse(text, true)) {
            // A telephone number.
            (Some(_), Some(_)) if text.len() > 7 && text[0] == b'+' && text[1..].iter().all(u8::is_ascii_digit) => {
                WHOLE | AS_WRITTEN
            }
            (Some(point), Some(comma)) => match (point.fraction, comma.fraction) {
                (None, None) => self.numeral(&point),
                (Some(_), _) => self.numeral(&point) & !FRACTION | LONE_POINT,
                (_, Some(_)) => self.numeral(&comma) & !FRACTION | LONE_COMMA,
            },
            (Some(point), None) => self.numeral(&point) | NOT_COMMA,
            (None, Some(comma)) => self.numeral(&comma) | NOT_POINT,
            _ if unbounded(text).is_some() => FLOATING,
            _ if boolean(text).is_some() => BOOLEAN,
            _ if time_of_day(text).is_some() => TIME,
            _ => TEXT,
        }
    }

    #[inline(always)]
    pub(super) fn bound(&mut self, value: i64) {
        (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
        self.bounded += 1;
    }

    #[inline(always)]
    pub(super) fn measure(&mut self, whole_digits: usize, scale: usize) {
        self.whole_digits = self.whole_digits.max(whole_digits.min(255) as u8);
        self.scale = self.scale.max(scale.min(255) as u8);
    }

    #[inline(always)]
    pub(super) fn short(&mut self, short: Short) -> u32 {
        let padded = if short.is_padded() { AS_WRITTEN } else { 0 };
        if short.mark == 0 {
            self.bound(short.whole());
            return WHOLE | padded;
        }
        self.measure(short.whole_digits, short.scale);
        match (short.scale == 3 && short.whole_digits <= 3 && !short.leading_zero, short.mark) {
            (true, b'.') => LONE_POINT,
            (true, _) => LONE_COMMA,
            (false, b'.') => FRACTION | NOT_COMMA | padded,
            (false, _) => FRACTION | NOT_POINT | padded,
        }
    }

    pub(super) fn numeral(&mut self, numeral: &Numeral) -> u32 {
        let padded = if matches!(numeral.whole, [b'0', _, ..]) { AS_WRITTEN } else { 0 };
        let kind = match (numeral.fraction, numeral.exponent) {
            (None, []) => match lexical_core::parse(&numeral.plain()) {
                Ok(whole) => {
                    self.bound(whole);
                    return WHOLE | padded;
                }
                Err(_) => HUGE,
            },
            (Some(_), []) => FRACTION,
            _ => FLOATING,
        };
        let whole_digits = numeral.whole.iter().filter(|byte| byte.is_ascii_digit()).count();
        self.measure(whole_digits, numeral.fraction.map_or(0, <[u8]>::len));
        kind | padded | if numeral.is_double() { 0 } else { FINE }
    }

    #[inline(always)]
    pub(super) fn days(&mut self, days: i32) -> u32 {
        self.bound(days.into());
        if days.abs() > NEAR_DAYS { DATE | DISTANT } else { DATE }
    }

    fn moment(&mut self, moment: &Moment) -> u32 {
        let mut seen = match (moment.time, moment.zone) {
            (None, _) => DATE,
            (Some(_), None) => TIMESTAMP,
            (Some(_), Some(_)) => ZONED,
        };
        for (date, not_order) in moment.dates.into_iter().zip(NOT_ORDER) {
            seen |= date.map_or(not_order, |date| if (1678..2262).contains(&date.year()) { 0 } else { DISTANT });
        }
        match moment.date(None) {
            Some(date) => self.bound(date.to_epoch_days().into()),
            None => seen |= UNORDERED,
        }
        seen | if moment.time.is_some_and(|time| time.nanosecond() % 1000 != 0) { NANOSECONDS } else { 0 }
    }
}
