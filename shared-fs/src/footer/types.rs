//! The Arrow types that a Parquet file's columns are read as, where the library's choice is slow or loses something.

use std::{slice::Iter, sync::Arc};

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, TimeUnit};
use parquet::{
    basic::{ConvertedType, LogicalType, Type},
    file::metadata::ParquetMetaData,
    schema::types::ColumnDescPtr,
};

/// What the library is asked to decode. Text and binary columns are views, which are the cheapest to filter.
pub(super) fn decoded(parquet: &ParquetMetaData, stored: &Schema) -> Schema {
    let file = parquet.file_metadata();
    let mut leaves = Leaves {
        parquet,
        columns: file.schema_descr().columns().iter(),
        from_arrow: file.key_value_metadata().into_iter().flatten().any(|entry| entry.key == "ARROW:schema"),
        from_impala: file.created_by().is_some_and(|writer| writer.starts_with("impala")),
    };
    let column = |field: &FieldRef| {
        let field = leaves.retype(field);
        with_type(&field, view(field.data_type()))
    };
    Schema::new(stored.fields().iter().map(column).collect::<Vec<_>>())
}

/// What a query sees: the same, with UUIDs as text.
pub(super) fn shown(parquet: &ParquetMetaData, decoded: &Schema) -> Schema {
    let roots = parquet.file_metadata().schema().get_fields();
    let is_uuid = |name: &str| {
        let mut uuids = roots.iter().filter(|it| it.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid));
        uuids.any(|root| root.name() == name)
    };
    let column = |field: &FieldRef| match field.data_type() {
        DataType::FixedSizeBinary(16) if is_uuid(field.name()) => with_type(field, DataType::Utf8View),
        _ => field.clone(),
    };
    Schema::new(decoded.fields().iter().map(column).collect::<Vec<_>>())
}

fn with_type(field: &FieldRef, kind: DataType) -> FieldRef {
    Arc::new(field.as_ref().clone().with_data_type(kind))
}

fn view(stored: &DataType) -> DataType {
    match stored {
        DataType::Utf8 | DataType::LargeUtf8 => DataType::Utf8View,
        DataType::Binary | DataType::LargeBinary => DataType::BinaryView,
        DataType::Dictionary(_, values) => view(values),
        other => other.clone(),
    }
}

/// Walks the Parquet leaves in step with the Arrow fields that they make up.
struct Leaves<'a> {
    parquet: &'a ParquetMetaData,
    columns: Iter<'a, ColumnDescPtr>,
    /// Then the file states the unit that its times and intervals had before they were written.
    from_arrow: bool,
    from_impala: bool,
}

impl Leaves<'_> {
    fn retype(&mut self, field: &FieldRef) -> FieldRef {
        let kind = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(fields.iter().map(|field| self.retype(field)).collect()),
            DataType::List(item) => DataType::List(self.retype(item)),
            DataType::LargeList(item) => DataType::LargeList(self.retype(item)),
            DataType::ListView(item) => DataType::ListView(self.retype(item)),
            DataType::LargeListView(item) => DataType::LargeListView(self.retype(item)),
            DataType::FixedSizeList(item, length) => DataType::FixedSizeList(self.retype(item), *length),
            DataType::Map(entries, sorted) => DataType::Map(self.retype(entries), *sorted),
            stored => self.leaf(stored).unwrap_or_else(|| stored.clone()),
        };
        with_type(field, kind)
    }

    fn leaf(&mut self, stored: &DataType) -> Option<DataType> {
        let leaf = self.parquet.file_metadata().schema_descr().num_columns() - self.columns.len();
        let column = self.columns.next()?;
        Some(match stored {
            // Nanoseconds wrap outside the years 1677 to 2262, and warehouses are full of 9999-12-31.
            DataType::Timestamp(..) if column.physical_type() == Type::INT96 && !self.from_arrow => {
                DataType::Timestamp(TimeUnit::Microsecond, None)
            }
            // The library would leave the months out.
            DataType::Interval(_) if !self.from_arrow => DataType::Interval(IntervalUnit::MonthDayNano),
            DataType::Date64 if column.physical_type() == Type::INT32 => DataType::Date32,
            DataType::Binary if column.converted_type() == ConvertedType::ENUM => DataType::Utf8,
            DataType::Binary if self.from_impala && self.may_be_text(leaf) => DataType::Utf8,
            &DataType::Decimal32(digits, scale) | &DataType::Decimal64(digits, scale) => {
                DataType::Decimal128(digits, scale)
            }
            _ => return None,
        })
    }

    /// Impala stores text and bytes alike, with no annotation.
    fn may_be_text(&self, leaf: usize) -> bool {
        let statistics = self.parquet.row_groups().iter().filter_map(|group| group.column(leaf).statistics());
        let mut bounds = statistics.flat_map(|it| [it.min_bytes_opt(), it.max_bytes_opt()]).flatten();
        bounds.all(|bound| str::from_utf8(bound).is_ok())
    }
}
