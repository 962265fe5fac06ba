//! Builds and tests key sets: a bitmap where keys are dense, a Bloom filter otherwise.

use std::slice::from_ref;

use arrow::{
    array::{Array, ArrayRef},
    buffer::BooleanBuffer,
    compute::{max, min},
    error::ArrowError,
};
use gleaner_protocol::KeySet;

use crate::{as_integers, hash::hash_rows, is_integer};

/// A bitmap this small is used however few keys it holds.
const FREE_BITMAP_BITS: u64 = 4 << 20;
const BLOOM_BITS_PER_KEY: u64 = 16;
/// A Bloom filter this small costs nothing to send, and has almost no false matches for few keys.
const LEAST_BLOOM_WORDS: u64 = 4096;

/// The set of `arrays`' values, and about how many distinct ones it holds.
pub fn key_set(arrays: &[ArrayRef]) -> Result<(KeySet, f64), ArrowError> {
    let count: u64 = arrays.iter().map(|array| array.len() as u64).sum();
    let bloom_words = (count * BLOOM_BITS_PER_KEY / 64).max(LEAST_BLOOM_WORDS);
    if arrays.iter().all(|array| is_integer(array.data_type())) {
        let integers = arrays.iter().map(|array| as_integers(array)).collect::<Result<Vec<_>, _>>()?;
        let first = integers.iter().filter_map(min).min().unwrap_or(0);
        let span = integers.iter().filter_map(max).max().unwrap_or(0).abs_diff(first);
        if span < FREE_BITMAP_BITS.max(bloom_words * 128) {
            let mut words = vec![0u64; span as usize / 64 + 1];
            for key in integers.iter().flatten().flatten() {
                let bit = key.abs_diff(first);
                words[bit as usize / 64] |= 1 << (bit % 64);
            }
            let distinct = words.iter().map(|word| f64::from(word.count_ones())).sum();
            return Ok((KeySet::Bitmap { first, words }, distinct));
        }
    }
    let mut words = vec![0; bloom_words as usize];
    let mut distinct = 0.0;
    for array in arrays {
        for hash in hash_rows(from_ref(array), array.len())? {
            let (word, bits) = place(hash, words.len());
            distinct += f64::from(words[word] & bits != bits);
            words[word] |= bits;
        }
    }
    Ok((KeySet::Bloom { words }, distinct))
}

#[inline]
fn place(hash: u64, words: usize) -> (usize, u64) {
    let bits = [0, 6, 12, 18].iter().fold(0, |bits, shift| bits | 1 << (hash >> shift & 63));
    ((((hash >> 32) * words as u64) >> 32) as usize, bits)
}

/// Which of `keys` may be in the set. NULL never is.
pub(crate) fn test(set: &KeySet, keys: &ArrayRef) -> Result<BooleanBuffer, ArrowError> {
    let found = match set {
        KeySet::Bitmap { first, words } => {
            let integers = as_integers(keys)?;
            let values = &integers.values()[..];
            BooleanBuffer::collect_bool(values.len(), |row| {
                let bit = values[row].wrapping_sub(*first) as u64;
                words.get((bit / 64) as usize).is_some_and(|word| word >> (bit % 64) & 1 == 1)
            })
        }
        KeySet::Bloom { words } => {
            let hashes = hash_rows(from_ref(keys), keys.len())?;
            BooleanBuffer::collect_bool(hashes.len(), |row| {
                let (word, bits) = place(hashes[row], words.len());
                words.get(word).is_some_and(|word| word & bits == bits)
            })
        }
    };
    Ok(keys.nulls().map_or_else(|| found.clone(), |nulls| &found & nulls.inner()))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::Int64Array;

    use super::*;

    #[test]
    fn holds_every_key_and_few_others() {
        for (stride, is_bitmap) in [(3, true), (i64::MAX / 5000, false)] {
            let keys = |offset| -> ArrayRef {
                Arc::new((-5000..5000).map(|key| key * stride + offset).collect::<Int64Array>())
            };
            let (set, distinct) = key_set(&[keys(0)]).unwrap();
            assert_eq!(matches!(set, KeySet::Bitmap { .. }), is_bitmap);
            assert!((9900.0..=10_000.0).contains(&distinct));
            assert_eq!(test(&set, &keys(0)).unwrap().count_set_bits(), 10_000);
            assert!(test(&set, &keys(1)).unwrap().count_set_bits() < 100);
        }
    }
}
