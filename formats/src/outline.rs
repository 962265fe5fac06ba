//! What a survey learns of one file.

use std::ops::Range;

use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::{Evidence, Layout};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outline {
    pub layout: Layout,
    /// Their names differ. An empty file has none.
    pub columns: Vec<Column>,
    /// In the file's order. Each has a row or a reject.
    pub splits: Vec<Split>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub evidence: Evidence,
}

/// Whole records that can be read with no others.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Split {
    /// Its place, within the file's size. A file that cannot be cut has one split, of all of it.
    pub bytes: Range<u64>,
    /// For the format's own use: which stripe or batch this is.
    pub index: u64,
    /// Counted from 1; of no meaning in a format without lines.
    pub first_line: u64,
    /// Exact, and without the rejected ones.
    pub rows: u64,
    pub rejected: u64,
    /// By the file's columns; it may stop short. Reading does not need them.
    pub bounds: Vec<Option<Bounds>>,
}

/// The least and greatest of a split's whole numbers, or of its dates as days since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bounds {
    pub dates: bool,
    pub least: i64,
    pub greatest: i64,
    pub may_hold_null: bool,
}

impl Outline {
    pub fn rows(&self) -> u64 {
        self.splits.iter().map(|split| split.rows).sum()
    }

    pub fn rejected(&self) -> u64 {
        self.splits.iter().map(|split| split.rejected).sum()
    }
}

impl Split {
    /// Of the file's column at `position`, if they hold when it is read as `data_type`.
    pub fn bounds_of(&self, position: usize, data_type: &DataType) -> Option<Bounds> {
        let holds =
            |bounds: &Bounds| if bounds.dates { *data_type == DataType::Date32 } else { data_type.is_integer() };
        self.bounds.get(position).copied().flatten().filter(holds)
    }
}
