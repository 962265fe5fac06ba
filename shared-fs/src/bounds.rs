//! What a footer's statistics can be trusted to say of a column.

use std::ops::Range;

use arrow::{
    array::{ArrayRef, BooleanArray, UInt64Array, new_null_array},
    compute::{kernels::cmp::gt, nullif},
    datatypes::{DataType, Field},
};
use parquet::{
    arrow::arrow_reader::statistics::StatisticsConverter,
    basic::{ColumnOrder, SortOrder, Type},
    file::metadata::RowGroupMetaData,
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
        let schema = self.arrow.schema();
        let kind = schema.field_with_name(field.name()).ok()?.data_type();
        // NaN lies outside a float's bounds, and a cast need not keep order.
        if kind != field.data_type() || kind.is_floating() || kind.is_nested() || self.is_old_categorical(field) {
            return None;
        }
        let groups = &self.parquet().row_groups()[splits];
        let converter = StatisticsConverter::try_new(field.name(), schema, self.arrow.parquet_schema()).ok()?;
        let converter = converter.with_missing_null_counts_as_zero(false);
        let leaf = converter.parquet_column_index()?;
        let (min, max) = (converter.row_group_mins(groups).ok()?, converter.row_group_maxes(groups).ok()?);
        let crossed = gt(&min, &max).ok()?;
        let is_doubtful =
            |(group, crossed): (_, Option<bool>)| Some(crossed == Some(true) || !self.is_ordered(group, leaf, kind));
        let doubtful: BooleanArray = groups.iter().zip(&crossed).map(is_doubtful).collect();
        let required = self.arrow.parquet_schema().column(leaf).max_def_level() == 0;
        Some(Bounds {
            min: nullif(&min, &doubtful).ok()?,
            max: nullif(&max, &doubtful).ok()?,
            nulls: if required {
                vec![0; groups.len()].into()
            } else {
                converter.row_group_null_counts(groups).ok()?
            },
        })
    }

    /// Whether the writer can be taken to have compared a chunk's values as SQL does.
    fn is_ordered(&self, group: &RowGroupMetaData, leaf: usize, kind: &DataType) -> bool {
        let chunk = group.column(leaf);
        match (chunk.column_type(), chunk.column_descr().sort_order()) {
            (Type::INT32 | Type::INT64, SortOrder::SIGNED) => true,
            (Type::INT96, _) | (_, SortOrder::UNDEFINED) => false,
            // Arrow, Polars and ClickHouse have each compared these bytes wrongly.
            _ if kind.is_decimal() => false,
            // Old writers compared every type as signed.
            _ => {
                let orders = self.parquet().file_metadata().column_orders();
                matches!(orders.and_then(|orders| orders.get(leaf)), Some(ColumnOrder::TYPE_DEFINED_ORDER(_)))
                    && chunk.statistics().is_some_and(|statistics| !statistics.is_min_max_deprecated())
            }
        }
    }

    /// Before its version 12, Arrow's writer left values and NULLs of a categorical out of its statistics.
    fn is_old_categorical(&self, field: &Field) -> bool {
        let writer = self.parquet().file_metadata().created_by().filter(|writer| writer.starts_with("parquet-cpp"));
        let major = writer.and_then(|writer| writer.split_once("version ")?.1.split('.').next()?.parse::<u32>().ok());
        major.is_some_and(|major| major < 12)
            && self
                .stored
                .field_with_name(field.name())
                .is_ok_and(|it| matches!(it.data_type(), DataType::Dictionary(..)))
    }
}
