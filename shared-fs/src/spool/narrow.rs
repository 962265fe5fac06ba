//! Smaller Arrow arrays for the same values, to travel in.
//!
//! Whole numbers, dates and decimals become their distances from the least, in as few bytes as
//! hold those. The bytes are laid out by significance, all lowest ones first, so that the rarely
//! changing ones compress. Views become plain text, or a dictionary if they repeat.
//! A field's metadata says how to undo this.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayData, ArrayRef, AsArray, FixedSizeBinaryArray, make_array},
    buffer::Buffer,
    compute::cast,
    datatypes::{ArrowNativeType, DataType, Field},
    error::ArrowError,
};

use super::codes::coded;

const WAS: &str = "gleaner";
const LEAST_ROWS: usize = 64;

trait Whole: ArrowNativeType + Ord + Into<i128> {
    fn wrapping(value: i128) -> Self;
}

macro_rules! whole {
    ($($kind:ty)*) => {$(
        impl Whole for $kind {
            #[inline]
            fn wrapping(value: i128) -> Self {
                value as Self
            }
        }
    )*};
}
whole!(i32 i64 i128);

pub(super) fn narrow(field: &Field, column: &ArrayRef) -> Result<(Field, ArrayRef), ArrowError> {
    let kind = column.data_type();
    let narrowed = match (kind, kind.primitive_width()) {
        (DataType::Utf8View, _)
            if column.len() >= LEAST_ROWS
                && let Some(coded) = coded(column.as_string_view()) =>
        {
            Some((0, coded))
        }
        (DataType::Utf8View, _) if column.as_string_view().total_buffer_bytes_used() < 1 << 30 => {
            Some((0, cast(column, &DataType::Utf8)?))
        }
        // IPC writes every buffer that a view array points into, however little of it is used.
        (DataType::Utf8View, _) => return Ok((field.clone(), Arc::new(column.as_string_view().gc()))),
        (DataType::BinaryView, _) => return Ok((field.clone(), Arc::new(column.as_binary_view().gc()))),
        _ if column.len() < LEAST_ROWS || kind.is_floating() => None,
        (_, Some(4)) => pack::<i32>(column)?,
        (_, Some(8)) if !matches!(kind, DataType::Interval(_)) => pack::<i64>(column)?,
        (DataType::Decimal128(..), _) => pack::<i128>(column)?,
        _ => None,
    };
    let Some((least, narrowed)) = narrowed else { return Ok((field.clone(), column.clone())) };
    let mut field = field.clone().with_data_type(narrowed.data_type().clone());
    field.metadata_mut().insert(WAS.to_owned(), format!("{least} {kind}"));
    Ok((field, narrowed))
}

pub(super) fn widen(field: &Field, column: &ArrayRef) -> Result<(Field, ArrayRef), ArrowError> {
    widen_to(field, column, DataType::Utf8View)
}

/// `text` is for what was a view.
pub(super) fn widen_to(field: &Field, column: &ArrayRef, text: DataType) -> Result<(Field, ArrayRef), ArrowError> {
    let mut field = field.clone();
    let Some(was) = field.metadata_mut().remove(WAS) else { return Ok((field, column.clone())) };
    let malformed = || ArrowError::IpcError(format!("a column cannot have been {was}"));
    let (least, kind) = was.split_once(' ').ok_or_else(malformed)?;
    let (least, kind): (i128, DataType) = (least.parse().map_err(|_| malformed())?, kind.parse()?);
    let kind = if kind == DataType::Utf8View { text } else { kind };
    let widened =
        match (column.as_fixed_size_binary_opt().filter(|packed| packed.value_length() <= 8), kind.primitive_width()) {
            (Some(packed), Some(4)) => unpack::<i32>(packed, least, &kind)?,
            (Some(packed), Some(8)) => unpack::<i64>(packed, least, &kind)?,
            (Some(packed), Some(16)) => unpack::<i128>(packed, least, &kind)?,
            _ => cast(column, &kind)?,
        };
    Ok((field.with_data_type(kind), widened))
}

fn pack<T: Whole>(column: &ArrayRef) -> Result<Option<(i128, ArrayRef)>, ArrowError> {
    let data = column.to_data();
    let values = &data.buffer::<T>(0)[..data.len()];
    let (least, most) = values.iter().fold((values[0], values[0]), |(least, most), &v| (least.min(v), most.max(v)));
    let least: i128 = least.into();
    let Ok(span) = u64::try_from(least.abs_diff(most.into())) else { return Ok(None) };
    let width = span.checked_ilog2().unwrap_or(0) as usize / 8 + 1;
    let distances: Vec<u64> = values.iter().map(|&value| (value.into() as u64).wrapping_sub(least as u64)).collect();
    let mut bytes = Vec::with_capacity(width * values.len());
    for plane in 0..width {
        bytes.extend(distances.iter().map(|distance| (distance >> (8 * plane)) as u8));
    }
    let packed = FixedSizeBinaryArray::try_new(width as i32, Buffer::from_vec(bytes), column.nulls().cloned())?;
    Ok(Some((least, Arc::new(packed))))
}

fn unpack<T: Whole>(packed: &FixedSizeBinaryArray, least: i128, kind: &DataType) -> Result<ArrayRef, ArrowError> {
    let mut distances = vec![0u64; packed.len()];
    for (plane, bytes) in
        packed.value_data().chunks(packed.len().max(1)).take(packed.value_length() as usize).enumerate()
    {
        distances.iter_mut().zip(bytes).for_each(|(distance, &byte)| *distance |= u64::from(byte) << (8 * plane));
    }
    let values: Vec<T> = distances.iter().map(|&distance| T::wrapping(least.wrapping_add(distance.into()))).collect();
    let data = ArrayData::builder(kind.clone()).len(values.len()).nulls(packed.nulls().cloned());
    Ok(make_array(data.add_buffer(Buffer::from_vec(values)).build()?))
}

#[cfg(test)]
mod tests {
    use arrow::array::{Int64Array, RecordBatch};

    use super::*;
    use crate::spool::{decode, encode};

    #[test]
    fn values_survive_whatever_their_type_and_spread() {
        let kinds = [
            "Int32",
            "Int64",
            "UInt64",
            "Date32",
            "Decimal128(38, 10)",
            "Float64",
            "Utf8View",
            "Timestamp(s, \"+01:00\")",
        ];
        for step in [0, 1, -300, 1 << 23, i64::MAX / 100] {
            let numbers: Int64Array = (-100..100).map(|n| (n % 9 != 0).then_some(n * step)).collect();
            let columns = kinds.map(|kind| (kind, cast(&numbers, &kind.parse().unwrap()).unwrap()));
            let batch = RecordBatch::try_from_iter(columns).unwrap().slice(3, 190);
            assert_eq!(decode(encode(&batch).unwrap()).unwrap(), batch);
        }
    }
}
