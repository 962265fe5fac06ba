//! Gathers what a column's values show of its type.

use arrow::datatypes::DataType;
use chrono::{Datelike, Timelike};
use serde::{Deserialize, Serialize};

use super::{
    Rules, boolean,
    moment::{Moment, iso_days, time_of_day},
    number::{Numeral, Short, unbounded},
    seen::*,
};
use crate::{Bounds, error::shown, widen};

/// All that a column's values have shown of its type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub(super) seen: u32,
    /// The most digits before and after a decimal mark.
    pub(super) whole_digits: u8,
    pub(super) scale: u8,
    /// Of the whole numbers, or of the dates as days. `bounded` counts the values that they cover.
    pub(super) least: i64,
    pub(super) greatest: i64,
    bounded: u64,
    pub(super) rare: Option<Box<Rare>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Rare {
    /// The first value that has two meanings, with its line.
    pub(super) doubt: Option<(u64, String)>,
    /// The type that the format states, if it does.
    #[serde(with = "crate::widen::as_text")]
    pub(super) stated: Vec<DataType>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self { seen: 0, whole_digits: 0, scale: 0, least: i64::MAX, greatest: i64::MIN, bounded: 0, rare: None }
    }
}

impl Evidence {
    /// Text that may spell anything, as in CSV or XML. Empty text counts as NULL.
    pub(crate) fn see(&mut self, text: &[u8], line: u64, rules: &Rules) {
        self.see_all([text].into_iter(), |_| line, rules);
    }

    /// As [`Self::see`]. `line` is asked for that of a value, by its index, only where it must be kept.
    #[inline]
    pub(crate) fn see_all<'a>(
        &mut self,
        texts: impl Iterator<Item = &'a [u8]>,
        line: impl Fn(usize) -> u64,
        rules: &Rules,
    ) {
        let is_usual = rules.nulls.is_none() && rules.date_format.is_none();
        for (index, text) in texts.enumerate() {
            if self.seen & TEXT != 0 {
                return;
            }
            let seen = if is_usual && let Some(days) = iso_days(text) {
                self.days(days)
            } else if is_usual && let Some(short) = Short::parse(text) {
                self.short(short)
            } else {
                self.any(text.trim_ascii(), true, rules)
            };
            if seen & !self.seen != 0 {
                self.note(seen, text, || line(index));
            }
        }
    }

    /// What the format calls a string, as in JSON: a date, a timestamp or text, but never a number.
    pub(crate) fn see_string(&mut self, text: &[u8], line: u64, rules: &Rules) {
        if self.seen & TEXT == 0 {
            let seen = self.any(text.trim_ascii(), false, rules);
            self.note(seen, text, || line);
        }
    }

    /// What the format calls a number, in JSON's syntax: `1.234` is in no doubt.
    pub(crate) fn see_number(&mut self, text: &[u8]) {
        let seen = if let Some(short) = Short::parse(text) {
            self.short(short)
        } else if let Some(numeral) = Numeral::parse(text, false) {
            self.numeral(&numeral)
        } else {
            unbounded(text).map_or(TEXT, |_| FLOATING)
        };
        self.seen |= NOT_COMMA | if seen & LONE == 0 { seen } else { FRACTION };
    }

    /// A value, or a whole column, whose type the format states.
    pub(crate) fn see_type(&mut self, data_type: &DataType) {
        let stated = &mut self.rare.get_or_insert_default().stated;
        match stated.first_mut() {
            None => stated.push(data_type.clone()),
            Some(known) if known == data_type => {}
            Some(known) => match widen(known, data_type) {
                Some(wider) => *known = wider,
                None => self.seen |= TEXT,
            },
        }
    }

    /// Of a split of `rows` rows, if this has seen just that split. Rows that it has not seen are NULL.
    pub(crate) fn bounds(&self, rows: u64) -> Option<Bounds> {
        let seen = self.seen & !(MISSING | NOT_COMMA | DISTANT);
        let Self { least, greatest, bounded, .. } = *self;
        let bounds = Bounds { dates: seen == DATE, least, greatest, may_hold_null: bounded < rows };
        (matches!(seen, WHOLE | DATE) && self.rare.is_none()).then_some(bounds)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.seen |= other.seen;
        self.whole_digits = self.whole_digits.max(other.whole_digits);
        self.scale = self.scale.max(other.scale);
        (self.least, self.greatest) = (self.least.min(other.least), self.greatest.max(other.greatest));
        self.bounded += other.bounded;
        if let Some(rare) = &other.rare {
            rare.stated.iter().for_each(|stated| self.see_type(stated));
            let doubt = &mut self.rare.get_or_insert_default().doubt;
            *doubt = doubt.take().or_else(|| rare.doubt.clone());
        }
    }

    pub(crate) fn move_down(&mut self, lines: u64) {
        if let Some((line, _)) = self.rare.as_mut().and_then(|rare| rare.doubt.as_mut()) {
            *line += lines;
        }
    }

    #[cold]
    fn note(&mut self, seen: u32, text: &[u8], line: impl Fn() -> u64) {
        if seen & !self.seen & (LONE | UNORDERED) != 0 {
            self.rare.get_or_insert_default().doubt.get_or_insert_with(|| (line(), shown(text.trim_ascii())));
        }
        self.seen |= seen;
    }

    #[inline(never)]
    fn any(&mut self, text: &[u8], is_untyped: bool, rules: &Rules) -> u32 {
        if rules.is_null(text) || rules.is_missing(text) {
            return if text.is_empty() { 0 } else { MISSING };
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
    fn bound(&mut self, value: i64) {
        (self.least, self.greatest) = (self.least.min(value), self.greatest.max(value));
        self.bounded += 1;
    }

    #[inline(always)]
    fn measure(&mut self, whole_digits: usize, scale: usize) {
        self.whole_digits = self.whole_digits.max(whole_digits.min(255) as u8);
        self.scale = self.scale.max(scale.min(255) as u8);
    }

    #[inline(always)]
    fn short(&mut self, short: Short) -> u32 {
        let padded = if short.leading_zero & (short.whole_digits > 1) { AS_WRITTEN } else { 0 };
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

    fn numeral(&mut self, numeral: &Numeral) -> u32 {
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
        kind | padded | if self.seen & FINE != 0 || numeral.is_double() { 0 } else { FINE }
    }

    #[inline(always)]
    fn days(&mut self, days: i32) -> u32 {
        self.bound(days.into());
        if days.abs() > 106_000 { DATE | DISTANT } else { DATE }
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
