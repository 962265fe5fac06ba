//! Which types stand for which.

use std::sync::Arc;

use arrow::datatypes::{
    DataType::{self, *},
    FieldRef,
};

/// A type as plans hold it. Views have no 32-bit offsets for a batch of rasters to overflow.
pub fn held(kind: &DataType) -> DataType {
    with_bytes_as(kind, &Utf8View, &BinaryView)
}

/// A type as functions see it, in the layouts that every library knows.
pub(crate) fn passed(kind: &DataType) -> DataType {
    with_bytes_as(kind, &Utf8, &Binary)
}

fn with_bytes_as(kind: &DataType, text: &DataType, bytes: &DataType) -> DataType {
    let inner = |field: &FieldRef| {
        Arc::new(field.as_ref().clone().with_data_type(with_bytes_as(field.data_type(), text, bytes)))
    };
    match kind {
        Utf8 | Utf8View => text.clone(),
        Binary | BinaryView => bytes.clone(),
        List(item) => List(inner(item)),
        FixedSizeList(item, size) => FixedSizeList(inner(item), *size),
        Map(entries, sorted) => Map(inner(entries), *sorted),
        Struct(fields) => Struct(fields.iter().map(inner).collect()),
        other => other.clone(),
    }
}

/// Whether an argument may be cast without being asked. A fraction is never cut to a whole number.
pub fn accepts(wanted: &DataType, given: &DataType) -> bool {
    match (wanted, given) {
        (_, Null) => true,
        (_, Dictionary(_, values)) => accepts(wanted, values),
        (List(wanted) | FixedSizeList(wanted, _), List(given) | LargeList(given) | FixedSizeList(given, _)) => {
            accepts(wanted.data_type(), given.data_type())
        }
        (Map(wanted, _), Map(given, _)) => match (wanted.data_type(), given.data_type()) {
            (Struct(wanted), Struct(given)) => {
                wanted.iter().zip(given).all(|(wanted, given)| accepts(wanted.data_type(), given.data_type()))
            }
            _ => false,
        },
        (Struct(wanted), Struct(given)) => {
            let is_given = |field: &FieldRef| {
                given.find(field.name()).is_some_and(|(_, given)| accepts(field.data_type(), given.data_type()))
            };
            wanted.len() == given.len() && wanted.iter().all(is_given)
        }
        (Binary | BinaryView, Binary | LargeBinary | BinaryView | FixedSizeBinary(_)) => true,
        (Timestamp(..), Timestamp(..) | Date32 | Date64) | (Time64(_), Time32(_) | Time64(_)) => true,
        _ if wanted.is_integer() => given.is_integer(),
        _ if wanted.is_numeric() => given.is_numeric(),
        _ => wanted == given || given.is_string() && (wanted.is_string() || wanted.is_temporal()),
    }
}
