//! Sets of queries: one bit for each. A column of them is binary of a fixed size.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray},
    buffer::{Buffer, ScalarBuffer},
    datatypes::DataType,
};
use datafusion::{common::internal_datafusion_err, error::Result};
use rkyv::{Archive, Deserialize, Serialize};

/// In one shared plan. More would make every row wider, for little gain.
pub const MOST_QUERIES: usize = 1024;

/// Runs `$body` with `$width` as a constant, so that sets stay in registers.
macro_rules! with_width {
    ($words:expr, $width:ident => $body:expr) => {
        $crate::shared::sets::with_width!($words, $width => $body, 2 4 8 16)
    };
    ($words:expr, $width:ident => $body:expr, $($known:literal)*) => {
        match $words {
            $($known => {
                const $width: usize = $known;
                $body
            })*
            words => datafusion::common::internal_err!("no set of queries has {words} words"),
        }
    };
}
pub(super) use with_width;

/// For planning. Those that meet are of one width.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct QuerySet(pub(super) Vec<u64>);

impl QuerySet {
    /// With room for `queries`.
    pub fn empty(queries: usize) -> Self {
        Self(vec![0; queries.div_ceil(64).next_power_of_two().max(2)])
    }

    /// Of the same width.
    pub fn of(&self, queries: impl IntoIterator<Item = usize>) -> Self {
        let mut set = Self(vec![0; self.words()]);
        queries.into_iter().for_each(|query| set.insert(query));
        set
    }

    pub fn words(&self) -> usize {
        self.0.len()
    }

    pub fn insert(&mut self, query: usize) {
        self.0[query / 64] |= 1 << (query % 64);
    }

    pub fn contains(&self, query: usize) -> bool {
        self.0[query / 64] >> (query % 64) & 1 == 1
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.count() == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.words()).filter(|&query| self.contains(query))
    }

    pub fn and(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a & b).collect())
    }

    pub fn or(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a | b).collect())
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(a, b)| a & !b).collect())
    }

    /// A column with each of `sets`, which are as wide as this one.
    pub fn column(&self, sets: &[Self]) -> Result<ArrayRef> {
        from_words(self.words(), flatten(sets))
    }

    pub(super) fn fixed<const W: usize>(&self) -> Set<W> {
        std::array::from_fn(|word| self.0[word])
    }
}

pub(super) fn flatten(sets: &[QuerySet]) -> Vec<u64> {
    sets.iter().flat_map(|set| &set.0).copied().collect()
}

pub(super) type Set<const W: usize> = [u64; W];

pub(super) trait Bits: Copy {
    const NONE: Self;
    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    fn without(self, other: Self) -> Self;
    fn any(self) -> bool;
    fn count(self) -> usize;
    fn only(query: usize) -> Self;
    fn each(self, visit: impl FnMut(usize));
}

impl<const W: usize> Bits for Set<W> {
    const NONE: Self = [0; W];

    #[inline]
    fn and(self, other: Self) -> Self {
        std::array::from_fn(|word| self[word] & other[word])
    }

    #[inline]
    fn or(self, other: Self) -> Self {
        std::array::from_fn(|word| self[word] | other[word])
    }

    #[inline]
    fn without(self, other: Self) -> Self {
        std::array::from_fn(|word| self[word] & !other[word])
    }

    #[inline]
    fn any(self) -> bool {
        self.iter().fold(0, |all, word| all | word) != 0
    }

    #[inline]
    fn count(self) -> usize {
        self.iter().map(|word| word.count_ones() as usize).sum()
    }

    #[inline]
    fn only(query: usize) -> Self {
        let mut set = Self::NONE;
        set[query / 64] = 1 << (query % 64);
        set
    }

    #[inline]
    fn each(self, mut visit: impl FnMut(usize)) {
        for (index, mut word) in self.into_iter().enumerate() {
            while word != 0 {
                visit(index * 64 + word.trailing_zeros() as usize);
                word &= word - 1;
            }
        }
    }
}

pub(super) fn set_type(words: usize) -> DataType {
    DataType::FixedSizeBinary(8 * words as i32)
}

pub(super) fn to_column<const W: usize>(sets: Vec<Set<W>>) -> Result<ArrayRef> {
    from_words(W, sets.into_flattened())
}

fn from_words(words: usize, all: Vec<u64>) -> Result<ArrayRef> {
    Ok(Arc::new(FixedSizeBinaryArray::try_new(8 * words as i32, Buffer::from_vec(all), None)?))
}

/// The words of a column of sets. NULL, which an outer join makes, is the empty set.
pub(super) fn words_of(column: &dyn Array) -> Result<ScalarBuffer<u64>> {
    let sets = column.as_fixed_size_binary_opt().ok_or_else(|| internal_datafusion_err!("a column holds no sets"))?;
    let width = sets.value_length() as usize / 8;
    let bytes = sets.values().slice_with_length(0, 8 * width * sets.len());
    if sets.null_count() == 0 && bytes.as_ptr().cast::<u64>().is_aligned() {
        return Ok(bytes.into());
    }
    let mut words: Vec<_> = bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
    words.chunks_mut(width).enumerate().filter(|(row, _)| sets.is_null(*row)).for_each(|(_, set)| set.fill(0));
    Ok(words.into())
}

/// For each query that `wanted` has room for, the rows of `column` that are its own.
pub fn rows_by_query(column: &dyn Array, wanted: &QuerySet) -> Result<Vec<Vec<u32>>> {
    let (words, mut rows) = (words_of(column)?, vec![Vec::new(); 64 * wanted.words()]);
    with_width!(wanted.words(), W => {
        let wanted = wanted.fixed::<W>();
        (0..).zip(words.as_chunks::<W>().0).for_each(|(row, set)| set.and(wanted).each(|query| rows[query].push(row)));
        Ok(rows)
    })
}
