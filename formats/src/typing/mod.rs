//! The types of values that are written as text. A column gets a type only if all of its values have it.

mod convert;
mod evidence;
mod extent;
mod moment;
mod number;
mod seen;
mod usual;
mod verdict;

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

pub use evidence::Evidence;
pub(crate) use verdict::conclude;

use crate::{DateOrder, Options};

/// What the options say of values.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    nulls: Option<Vec<String>>,
    date_order: Option<DateOrder>,
    date_format: Option<String>,
}

/// How one file writes one column's numbers and dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Spelling {
    decimal_comma: bool,
    /// Without one, only a date that has a single meaning can be read.
    order: Option<DateOrder>,
}

impl Spelling {
    pub(crate) fn detected(self) -> Option<&'static str> {
        match self.order {
            Some(DateOrder::DayFirst) => Some("day first"),
            Some(DateOrder::MonthFirst) => Some("month first"),
            Some(DateOrder::YearFirst) => Some("year first"),
            None => self.decimal_comma.then_some("decimal comma"),
        }
    }
}

impl Rules {
    pub(crate) fn new(options: &Options) -> Self {
        Self { nulls: options.nulls.clone(), date_order: options.date_order, date_format: options.date_format.clone() }
    }

    /// Whether what looks like a number or a date is sure to be one.
    #[inline]
    fn is_usual(&self) -> bool {
        self.nulls.is_none() && self.date_format.is_none()
    }

    /// Whether the user said that `text` is NULL, even in a text column.
    #[inline]
    fn is_null(&self, text: &[u8]) -> bool {
        self.nulls.as_ref().is_some_and(|words| words.iter().any(|word| word.as_bytes() == text.trim_ascii()))
    }

    /// How R, pandas, spreadsheets and databases write a missing value. In a text column these are text.
    fn is_missing(&self, text: &[u8]) -> bool {
        let usual = matches!(text, b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"<NA>" | b"NaT" | b"None" | br"\N")
            || text.eq_ignore_ascii_case(b"null");
        text.is_empty() || (usual && self.nulls.is_none())
    }
}

fn boolean(text: &[u8]) -> Option<bool> {
    [false, true].into_iter().find(|&value| text.eq_ignore_ascii_case(if value { b"true" } else { b"false" }))
}

/// A header's cells as column names: trimmed, none empty and no two the same.
pub(crate) fn names<'a>(cells: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let cells: Vec<_> = cells.into_iter().map(str::trim).collect();
    let written: HashSet<_> = cells.iter().copied().collect();
    let mut taken = HashSet::new();
    let name = |(cell, number): (&&str, usize)| {
        if !cell.is_empty() && taken.insert((*cell).to_owned()) {
            return (*cell).to_owned();
        }
        let mut name = format!("{}_{number}", if cell.is_empty() { "column" } else { cell });
        while written.contains(&*name) || !taken.insert(name.clone()) {
            name = format!("{name}_{number}");
        }
        name
    };
    cells.iter().zip(1..).map(name).collect()
}
