//! Gives a file's column the type that its table has.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, ListArray, MapArray, StringArray, StructArray, new_null_array},
    buffer::OffsetBuffer,
    compute::{CastOptions, cast_with_options},
    datatypes::{DataType, Decimal128Type, FieldRef},
    error::{ArrowError, Result},
    util::display::{ArrayFormatter, FormatOptions},
};

use crate::widen::item;

/// Fields of structs are matched by name. A value that the type cannot hold is an error.
pub fn conform(values: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (values.data_type(), wanted) {
        (stored, _) if stored == wanted => values.clone(),
        (DataType::Null, _) => new_null_array(wanted, values.len()),
        (DataType::Dictionary(_, plain), _) if plain.is_nested() => conform(&cast(values, plain)?, wanted)?,
        (DataType::RunEndEncoded(_, plain), _) => conform(&cast(values, plain.data_type())?, wanted)?,
        (DataType::Struct(_), DataType::Struct(fields)) => {
            let stored = values.as_struct();
            let column = |field: &FieldRef| match stored.column_by_name(field.name()) {
                Some(column) => conform(column, field.data_type()),
                None => Ok(new_null_array(field.data_type(), stored.len())),
            };
            let columns = fields.iter().map(column).collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(fields.clone(), columns, stored.nulls().cloned(), stored.len())?)
        }
        (DataType::Map(..), DataType::Map(entry, sorted)) if let DataType::Struct(fields) = entry.data_type() => {
            let map = values.as_map();
            let columns = map.entries().columns().iter().zip(fields).map(|(it, field)| conform(it, field.data_type()));
            let entries = StructArray::try_new(fields.clone(), columns.collect::<Result<_>>()?, None)?;
            Arc::new(MapArray::try_new(entry.clone(), map.offsets().clone(), entries, map.nulls().cloned(), *sorted)?)
        }
        (stored, DataType::List(field)) if let Some(item) = item(stored) => {
            let list = cast(values, &DataType::new_list(item.clone(), true))?;
            let list = list.as_list::<i32>();
            // A slice of a list still holds all of the items.
            let (first, last) = (list.offsets()[0], list.offsets()[list.len()]);
            let items = conform(&list.values().slice(first as usize, (last - first) as usize), field.data_type())?;
            let offsets = OffsetBuffer::from_lengths(list.offsets().lengths());
            Arc::new(ListArray::try_new(field.clone(), offsets, items, list.nulls().cloned())?)
        }
        (stored, _) if stored.is_nested() && wanted.is_string() => {
            let (formatter, nulls) =
                (ArrayFormatter::try_new(values, &FormatOptions::new().with_null("NULL"))?, values.logical_nulls());
            let text = |row| {
                let is_valid = nulls.as_ref().is_none_or(|nulls| nulls.is_valid(row));
                is_valid.then(|| formatter.value(row).try_to_string()).transpose()
            };
            cast(&(0..values.len()).map(text).collect::<Result<StringArray>>()?, wanted)?
        }
        (DataType::Int64 | DataType::UInt64, DataType::Float64) => {
            let whole = cast(values, &DataType::Decimal128(20, 0))?;
            if let Some(long) = whole.as_primitive::<Decimal128Type>().iter().flatten().find(|&n| n as f64 as i128 != n)
            {
                return Err(ArrowError::CastError(format!("a DOUBLE cannot hold {long}; declare the column's type")));
            }
            cast(values, wanted)?
        }
        _ => cast(values, wanted)?,
    })
}

fn cast(values: &dyn Array, wanted: &DataType) -> Result<ArrayRef> {
    cast_with_options(values, wanted, &CastOptions { safe: false, ..CastOptions::default() })
}
