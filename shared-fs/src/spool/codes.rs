//! Text that repeats, as codes of one byte.
//!
//! Arrow's builder hashes and compares the bytes of every value. Most that repeat are short enough
//! to lie whole in their views, where each of those is an instruction or two.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, DictionaryArray, StringArray, StringViewArray, UInt8Array};

const MOST_BYTES: usize = 1 << 10;
const MOST_IN_A_VIEW: u32 = 12;
/// Four times the codes, so that few values are not at their first place.
const PLACES: usize = 1024;

/// `None` if the values are too many, or too long.
pub(super) fn coded(text: &StringViewArray) -> Option<ArrayRef> {
    let mut places = [None::<(u128, u8)>; PLACES];
    let (mut values, mut codes) = (Vec::<&str>::new(), vec![0; text.len()]);
    for (row, (&view, code)) in text.views().iter().zip(&mut codes).enumerate() {
        if text.is_null(row) {
            continue;
        }
        let long = (view as u32 > MOST_IN_A_VIEW).then(|| text.value(row));
        // A longer value's view has its length and its beginning, and then where it happens to lie.
        let (key, hash) = match long {
            None => (view, mix(mix(0, view as u64), (view >> 64) as u64)),
            Some(value) if value.len() > MOST_BYTES => return None,
            Some(value) => (u128::from(view as u64), hash_of(value.as_bytes())),
        };
        let mut place = (hash >> (u64::BITS - PLACES.ilog2())) as usize;
        *code = loop {
            match places[place] {
                Some((known, code)) if known == key && long.is_none_or(|value| value == values[code as usize]) => {
                    break code;
                }
                Some(_) => place = (place + 1) % PLACES,
                None => {
                    places[place] = Some((key, values.len().try_into().ok()?));
                    values.push(text.value(row));
                }
            }
        };
    }
    let codes = UInt8Array::new(codes.into(), text.nulls().cloned());
    Some(Arc::new(DictionaryArray::try_new(codes, Arc::new(StringArray::from(values))).ok()?))
}

fn mix(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(26) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn hash_of(value: &[u8]) -> u64 {
    let words = value.as_chunks().0.iter().chain(value.last_chunk());
    words.fold(0, |hash, word| mix(hash, u64::from_le_bytes(*word)))
}

#[cfg(test)]
mod tests {
    use arrow::{compute::cast, datatypes::DataType};

    use super::*;

    #[test]
    fn up_to_256_values_come_back_however_alike_they_are() {
        for width in [0, 12, 13, 16, 40] {
            for count in [1, 3, 256, 257] {
                let value =
                    |row: usize| (row % 7 != 3).then(|| format!("{:é<width$}", row * 31 % count, width = width / 2));
                let padded = |row: usize| Some(format!("{:0width$}", row % count));
                for text in [(0..4000).map(value).collect::<StringViewArray>(), (0..4000).map(padded).collect()] {
                    let text = text.slice(5, 3990);
                    let back = coded(&text).map(|coded| cast(&coded, &DataType::Utf8View).unwrap().into_data());
                    assert_eq!(back, (count <= 256).then(|| text.into_data()));
                }
            }
        }
        assert_eq!(coded(&StringViewArray::new_null(100)).unwrap().null_count(), 100);
    }
}
