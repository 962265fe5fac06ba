//! What a footer's statistics can be trusted to say of a column.

use std::ops::Range;

use arrow::{
    array::{ArrayRef, BooleanArray, UInt64Array, new_null_array},
    compute::nullif,
    datatypes::Field,
};
use parquet::{
    arrow::arrow_reader::statistics::StatisticsConverter,
    basic::{SortOrder, Type},
    file::metadata::ColumnChunkMetaData,
};

use crate::Footer;

/// One entry for each split. NULL means unknown, and so "may match".
#[derive(Clone, Debug)]
pub struct Bounds {
    pub min: ArrayRef,
    pub max: ArrayRef,
    pub nulls: UInt64Array,
}

impl Bounds {
    pub fn unknown(field: &Field, splits: usize) -> Self {
        let unknown = new_null_array(field.data_type(), splits);
        Self { min: unknown.clone(), max: unknown, nulls: UInt64Array::new_null(splits) }
    }
}

impl Footer {
    pub fn bounds(&self, field: &Field, splits: Range<usize>) -> Bounds {
        self.stated_bounds(field, splits.clone()).unwrap_or_else(|| Bounds::unknown(field, splits.len()))
    }

    fn stated_bounds(&self, field: &Field, splits: Range<usize>) -> Option<Bounds> {
        let stored = self.schema().field_with_name(field.name()).ok()?.data_type();
        // NaN lies outside a float's bounds, and a cast need not keep order.
        if stored != field.data_type() || stored.is_floating() || stored.is_nested() {
            return None;
        }
        let groups = &self.parquet().row_groups()[splits];
        let converter = StatisticsConverter::try_new(field.name(), self.schema(), self.arrow.parquet_schema()).ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);
        let leaf = converter.parquet_column_index()?;
        let doubtful: BooleanArray = groups.iter().map(|group| Some(is_doubtful(group.column(leaf)))).collect();
        let required = self.arrow.parquet_schema().column(leaf).max_def_level() == 0;
        Some(Bounds {
            min: nullif(&converter.row_group_mins(groups).ok()?, &doubtful).ok()?,
            max: nullif(&converter.row_group_maxes(groups).ok()?, &doubtful).ok()?,
            nulls: if required {
                vec![0; groups.len()].into()
            } else {
                converter.row_group_null_counts(groups).ok()?
            },
        })
    }
}

/// Old writers compared every type as signed, and INT96 has no defined order.
fn is_doubtful(chunk: &ColumnChunkMetaData) -> bool {
    let signed_integer = matches!(chunk.column_type(), Type::INT32 | Type::INT64)
        && chunk.column_descr().sort_order() == SortOrder::SIGNED;
    let deprecated = chunk.statistics().is_some_and(|statistics| statistics.is_min_max_deprecated());
    chunk.column_type() == Type::INT96 || deprecated && !signed_integer
}
