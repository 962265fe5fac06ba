//! Gathers what a column's values show of its type.

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use super::{
    Rules,
    extent::{Extent, NEAR_DAYS},
    number::{Numeral, unbounded},
    seen::*,
    usual::{Short, iso_days},
};
use crate::{Bounds, error::shown, widen};

/// All that a column's values have shown of its type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {
    pub(super) seen: u32,
    pub(super) extent: Extent,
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

impl Evidence {
    /// Text that may spell anything, as in CSV or XML. Empty text counts as NULL.
    pub(crate) fn see(&mut self, text: &[u8], line: u64, rules: &Rules) {
        self.see_one(text, 0, &|_| line, rules);
    }

    /// As [`Self::see`]. `line` is asked for that of a value, by its index, only where it must be kept.
    pub(crate) fn see_all<'a>(
        &mut self,
        texts: impl Iterator<Item = &'a [u8]>,
        line: impl Fn(usize) -> u64,
        rules: &Rules,
    ) {
        const POINTED: u32 = FRACTION | NOT_COMMA;
        let mut texts = texts.enumerate();
        // Once a value has shown the column's kind, the rest need only be shown to be alike.
        while let Some((index, text)) = texts.next() {
            self.see_one(text, index, &line, rules);
            match self.seen {
                seen if seen & TEXT != 0 => return,
                _ if !rules.is_usual() => {}
                seen if seen & POINTED == POINTED => {
                    return self.see_alike(
                        texts,
                        &line,
                        rules,
                        #[inline(always)]
                        |extent, text| {
                            let short = Short::parse(text).filter(|short| short.mark == b'.' && !short.is_padded())?;
                            extent.measure(short.whole_digits, short.scale);
                            Some(())
                        },
                    );
                }
                seen if seen & !MISSING == WHOLE => {
                    return self.see_alike(
                        texts,
                        &line,
                        rules,
                        #[inline(always)]
                        |extent, text| {
                            let short = Short::parse(text).filter(|short| short.mark == 0 && !short.is_padded());
                            short.map(|short| extent.bound(short.whole()))
                        },
                    );
                }
                seen if seen & !MISSING == DATE => {
                    return self.see_alike(
                        texts,
                        &line,
                        rules,
                        #[inline(always)]
                        |extent, text| {
                            iso_days(text).filter(|days| days.abs() <= NEAR_DAYS).map(|days| extent.bound(days.into()))
                        },
                    );
                }
                _ => {}
            }
        }
    }

    /// `alike` takes in a value that shows nothing new.
    #[inline(never)]
    fn see_alike<'a>(
        &mut self,
        texts: impl Iterator<Item = (usize, &'a [u8])>,
        line: &dyn Fn(usize) -> u64,
        rules: &Rules,
        alike: impl Fn(&mut Extent, &[u8]) -> Option<()>,
    ) {
        // Apart from `self`, so that it stays in registers.
        let mut extent = Extent::default();
        for (index, text) in texts {
            if alike(&mut extent, text).is_none() {
                self.see_one(text, index, line, rules);
            }
        }
        self.extent.merge(extent);
    }

    #[inline(never)]
    fn see_one(&mut self, text: &[u8], index: usize, line: &dyn Fn(usize) -> u64, rules: &Rules) {
        let seen = if text.is_empty() || self.seen & TEXT != 0 {
            return;
        } else if rules.is_usual()
            && let Some(short) = Short::parse(text)
        {
            self.extent.short(short)
        } else if rules.is_usual()
            && let Some(days) = iso_days(text)
        {
            self.extent.days(days)
        } else {
            self.extent.any(text.trim_ascii(), true, rules)
        };
        self.note(seen, text, index, line);
    }

    /// What the format calls a string, as in JSON: a date, a timestamp or text, but never a number.
    pub(crate) fn see_string(&mut self, text: &[u8], line: u64, rules: &Rules) {
        if self.seen & TEXT == 0 {
            let seen = self.extent.any(text.trim_ascii(), false, rules);
            self.note(seen, text, 0, &|_| line);
        }
    }

    /// What the format calls a number, in JSON's syntax: `1.234` is in no doubt.
    pub(crate) fn see_number(&mut self, text: &[u8]) {
        let seen = if let Some(short) = Short::parse(text) {
            self.extent.short(short)
        } else if let Some(numeral) = Numeral::parse(text, false) {
            self.extent.numeral(&numeral)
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
        let Extent { least, greatest, bounded, .. } = self.extent;
        let bounds = Bounds { dates: seen == DATE, least, greatest, may_hold_null: bounded < rows };
        (matches!(seen, WHOLE | DATE) && self.rare.is_none()).then_some(bounds)
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.seen |= other.seen;
        self.extent.merge(other.extent);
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

    fn note(&mut self, seen: u32, text: &[u8], index: usize, line: &dyn Fn(usize) -> u64) {
        if seen & !self.seen & (LONE | UNORDERED) != 0 {
            self.rare.get_or_insert_default().doubt.get_or_insert_with(|| (line(index), shown(text.trim_ascii())));
        }
        self.seen |= seen;
    }
}
