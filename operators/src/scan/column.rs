//! A column of one split, as the tests of a scan see it.

use std::ops::Range;

use arrow::{
    array::{ArrayRef, UInt32Array, new_null_array},
    compute::take,
    datatypes::DataType,
};
use datafusion::{common::ScalarValue, error::Result};

/// Some rows of a window. Windows only move forward, but one may be read many times.
pub(super) struct Rows {
    /// Counted from the start of the split.
    pub(super) window: Range<usize>,
    /// Ascending, and counted from the start of the window; `None` for all of it.
    pub(super) picked: Option<Vec<u32>>,
}

impl Rows {
    pub(super) fn len(&self) -> usize {
        self.picked.as_ref().map_or(self.window.len(), Vec::len)
    }

    /// The picked ones among a whole window's `values`.
    pub(super) fn pick(&self, values: &ArrayRef) -> Result<ArrayRef> {
        match &self.picked {
            None => Ok(values.clone()),
            Some(picked) => Ok(take(values, &UInt32Array::from(picked.clone()), None)?),
        }
    }
}

pub(super) trait Column: Send {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef>;

    /// Each row's position in [`Self::dictionary`], if the window is stored so and the dictionary
    /// is much shorter than the split.
    fn codes(&mut self, _rows: &Rows) -> Result<Option<Vec<u32>>> {
        Ok(None)
    }

    /// The values that `codes` stand for, NULL among them if the column may hold it.
    fn dictionary(&self) -> Result<Option<ArrayRef>> {
        Ok(None)
    }
}

/// One value for all of a file's rows.
pub(super) struct Constant(pub(super) ScalarValue);

impl Column for Constant {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        self.0.to_array_of_size(rows.len())
    }
}

/// A column of the table that this file lacks.
pub(super) struct Absent(pub(super) DataType);

impl Column for Absent {
    fn values(&mut self, rows: &Rows) -> Result<ArrayRef> {
        Ok(new_null_array(&self.0, rows.len()))
    }
}
