//! The types of values that are written as text. A column gets a type only if all of its values have it.

use arrow::{array::ArrayRef, datatypes::DataType};
use serde::{Deserialize, Serialize};

use crate::{Bounds, Options};

/// What the options say of values.
#[derive(Clone, Debug)]
pub(crate) struct Rules {}

impl Rules {
    pub(crate) fn new(_options: &Options) -> Self {
        Self {}
    }

    /// Gives any type that a table may have. `None` is NULL, and so is empty text in all but a text
    /// column. A failure has the index among `values` and the cause, which shows the value.
    pub(crate) fn convert<'a>(
        &self,
        _values: impl ExactSizeIterator<Item = Option<&'a [u8]>>,
        _spelling: Spelling,
        _data_type: &DataType,
    ) -> Result<ArrayRef, (usize, String)> {
        Err((0, "no conversion".into()))
    }
}

/// How one file writes one column's numbers and dates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Spelling {}

/// All that a column's values have shown of its type.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Evidence {}

impl Evidence {
    /// Text that may spell anything, as in CSV or XML. Empty text counts as NULL.
    pub(crate) fn see(&mut self, _text: &[u8], _line: u64, _rules: &Rules) {}

    /// What the format calls a string, as in JSON: a date, a timestamp or text, but never a number.
    pub(crate) fn see_string(&mut self, _text: &[u8], _line: u64, _rules: &Rules) {}

    /// What the format calls a number, in JSON's syntax: `1.234` is in no doubt.
    pub(crate) fn see_number(&mut self, _text: &[u8]) {}

    /// A value, or a whole column, whose type the format states.
    pub(crate) fn see_type(&mut self, _data_type: &DataType) {}

    /// Of a split of `rows` rows, if this has seen just that split. Rows that it has not seen are NULL.
    pub(crate) fn bounds(&self, _rows: u64) -> Option<Bounds> {
        None
    }

    pub(crate) fn merge(&mut self, _other: &Self) {}

    pub(crate) fn move_down(&mut self, _lines: u64) {}

    pub fn data_type(&self) -> DataType {
        DataType::Utf8View
    }

    pub(crate) fn spelling(&self, _table: &Self, _data_type: &DataType) -> Result<Spelling, (u64, String)> {
        Ok(Spelling {})
    }
}

/// A header's cells as column names: trimmed, none empty and no two the same.
pub(crate) fn names<'a>(cells: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    cells.into_iter().map(str::to_owned).collect()
}
