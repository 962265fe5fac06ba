//! The one hash behind buckets and Bloom filters. It depends on values alone: not on the
//! platform, nor on how an array lays its values out.

use arrow::{
    array::{Array, ArrayRef, AsArray},
    compute::cast,
    datatypes::{DataType, Decimal128Type, Float64Type, UInt64Type},
    error::ArrowError,
};

use crate::{as_integers, is_integer};

const NULL: u64 = 0x6a09_e667_f3bc_c908;

pub fn is_hashable(kind: &DataType) -> bool {
    use DataType::{Binary, BinaryView, Boolean, Decimal128, Dictionary, Float32, Float64, LargeBinary, UInt64};
    match kind {
        Dictionary(_, values) => is_hashable(values),
        Boolean | UInt64 | Float32 | Float64 | Decimal128(..) | Binary | LargeBinary | BinaryView => true,
        _ => is_integer(kind) || kind.is_string(),
    }
}

/// SplitMix64's finaliser.
#[inline]
fn mix(value: u64) -> u64 {
    let value = (value ^ value >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ value >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ value >> 31
}

#[inline]
fn absorb(state: u64, word: u64) -> u64 {
    mix(state).wrapping_add(word)
}

fn digest(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let state = words.iter().fold(bytes.len() as u64, |state, &word| absorb(state, u64::from_le_bytes(word)));
    if rest.is_empty() {
        state
    } else {
        absorb(state, rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)))
    }
}

/// One hash for each row of some [`is_hashable`] columns.
pub(crate) fn hash_rows(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>, ArrowError> {
    let mut hashes = vec![0x9e37_79b9_7f4a_7c15; rows];
    for column in columns {
        add_column(&mut hashes, column)?;
    }
    Ok(hashes)
}

fn add_column(hashes: &mut [u64], column: &dyn Array) -> Result<(), ArrowError> {
    fn add(hashes: &mut [u64], column: &dyn Array, words: impl Iterator<Item = u64>) {
        let pairs = hashes.iter_mut().zip(words);
        match column.nulls() {
            None => pairs.for_each(|(hash, word)| *hash = mix(hash.wrapping_add(word))),
            Some(nulls) => pairs.zip(nulls).for_each(|((hash, word), valid)| {
                *hash = mix(hash.wrapping_add(if valid { word } else { NULL }));
            }),
        }
    }
    match column.data_type() {
        kind if is_integer(kind) => add(hashes, column, as_integers(column)?.values().iter().map(|&v| v as u64)),
        DataType::UInt64 => add(hashes, column, column.as_primitive::<UInt64Type>().values().iter().copied()),
        DataType::Decimal128(..) => {
            add(hashes, column, column.as_primitive::<Decimal128Type>().values().iter().map(|&v| v as u64));
        }
        DataType::Float64 => {
            // Every NaN is one key, and so are both zeros.
            let word = |&value: &f64| if value.is_nan() { u64::MAX } else { (value + 0.0).to_bits() };
            add(hashes, column, column.as_primitive::<Float64Type>().values().iter().map(word));
        }
        DataType::Utf8View => add_column(hashes, &column.as_string_view().clone().to_binary_view())?,
        DataType::BinaryView => {
            let values = column.as_binary_view();
            let word = |(row, &view): (usize, &u128)| match view as u32 {
                // A short value lies in its view, padded with zeros.
                length @ 1..=8 => absorb(length.into(), (view >> 32) as u64),
                length @ 9..=12 => absorb(absorb(length.into(), (view >> 32) as u64), (view >> 96) as u64),
                _ => digest(values.value(row)),
            };
            add(hashes, column, values.views().iter().enumerate().map(word));
        }
        DataType::Utf8 | DataType::LargeUtf8 => add_column(hashes, &cast(column, &DataType::Utf8View)?)?,
        DataType::Binary | DataType::LargeBinary => add_column(hashes, &cast(column, &DataType::BinaryView)?)?,
        DataType::Boolean => add_column(hashes, &cast(column, &DataType::Int64)?)?,
        DataType::Float32 => add_column(hashes, &cast(column, &DataType::Float64)?)?,
        DataType::Dictionary(_, values) => add_column(hashes, &cast(column, values)?)?,
        other => return Err(ArrowError::InvalidArgumentError(format!("cannot hash {other}"))),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Float64Array, Int32Array, StringArray};

    use super::*;

    fn hashes(array: &ArrayRef, kind: DataType) -> Vec<u64> {
        hash_rows(&[cast(array, &kind).unwrap()], array.len()).unwrap()
    }

    #[test]
    fn layout_does_not_change_a_hash() {
        let text: ArrayRef = Arc::new(StringArray::from(vec![Some("a"), None, Some("longer than twelve bytes")]));
        let dictionary = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
        for kind in [DataType::LargeUtf8, DataType::Utf8View, DataType::Binary, dictionary] {
            assert_eq!(hashes(&text, kind), hashes(&text, DataType::Utf8));
        }
        let floats: ArrayRef = Arc::new(Float64Array::from(vec![0.0, -0.0, f64::NAN, -f64::NAN]));
        let floats = hashes(&floats, DataType::Float64);
        assert_eq!((floats[0], floats[2]), (floats[1], floats[3]));
    }

    #[test]
    fn zero_hashes_to_the_first_output_of_splitmix64() {
        let zero: ArrayRef = Arc::new(Int32Array::from(vec![0]));
        assert_eq!(hashes(&zero, DataType::Int64), [0xe220_a839_7b1d_cdaf]);
    }
}
