//! An index from one value to the queries whose comparisons with constants it passes.
//!
//! The `n` distinct constants cut the values into `2n + 1` rungs: below the first, the first itself,
//! between it and the next, and so on. All values on a rung pass for the same queries.

use arrow::{
    array::{Array, ArrayRef, AsArray, StringViewArray},
    buffer::ScalarBuffer,
    compute::cast,
    datatypes::{DataType, Decimal128Type, Float64Type},
};
use datafusion::{common::float_semantics::normalize_floats, error::Result, logical_expr::Operator};
use rkyv::{Archive, Deserialize, Serialize};

use super::sets::{Bits, QuerySet, Set, flatten};
use crate::{as_integers, is_integer};

/// Numbers that span no more than this are looked up with no search.
const MOST_DENSE: i128 = 1 << 15;

/// A value, in the order in which SQL compares it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Key {
    Number(i128),
    Text(String),
}

enum Values {
    Narrow(ScalarBuffer<i64>),
    Wide(ScalarBuffer<i128>),
    Texts(StringViewArray),
}

impl Values {
    fn of(array: &ArrayRef) -> Result<Option<Self>> {
        Ok(Some(match array.data_type() {
            kind if is_integer(kind) => Self::Narrow(as_integers(array)?.values().clone()),
            DataType::Decimal128(..) => Self::Wide(array.as_primitive::<Decimal128Type>().values().clone()),
            DataType::Float32 | DataType::Float64 => {
                let floats = normalize_floats(&cast(array, &DataType::Float64)?);
                let bits = floats.as_primitive::<Float64Type>().values().iter().map(|float| float.to_bits() as i64);
                Self::Narrow(bits.map(|bits| bits ^ ((bits >> 63) as u64 >> 1) as i64).collect())
            }
            kind if kind.is_string() => Self::Texts(cast(array, &DataType::Utf8View)?.as_string_view().clone()),
            _ => return Ok(None),
        }))
    }
}

/// `None` for a type that no ladder can hold.
pub fn keys(array: &ArrayRef) -> Result<Option<Vec<Option<Key>>>> {
    let key = |values: &Values, row: usize| match values {
        Values::Narrow(numbers) => Key::Number(numbers[row].into()),
        Values::Wide(numbers) => Key::Number(numbers[row]),
        Values::Texts(texts) => Key::Text(texts.value(row).to_owned()),
    };
    let all = |values| (0..array.len()).map(|row| array.is_valid(row).then(|| key(&values, row))).collect();
    Ok(Values::of(array)?.map(all))
}

#[inline]
fn rung(found: std::result::Result<usize, usize>) -> usize {
    found.map_or_else(|above| 2 * above, |at| 2 * at + 1)
}

/// A ladder being built.
#[derive(Clone, Debug)]
pub struct Rungs {
    pub keys: Vec<Key>,
    /// For each rung.
    pub sets: Vec<QuerySet>,
}

impl Rungs {
    /// Of `value <operator> constant`, for each of `queries` with its own constant.
    pub fn compare(operator: Operator, constants: &[Option<Key>], queries: &QuerySet) -> Option<Self> {
        let (if_less, if_equal, if_greater) = match operator {
            Operator::Eq => (false, true, false),
            Operator::NotEq => (true, false, true),
            Operator::Lt => (true, false, false),
            Operator::LtEq => (true, true, false),
            Operator::Gt => (false, false, true),
            Operator::GtEq => (false, true, true),
            _ => return None,
        };
        let mut known: Vec<_> = queries.iter().filter_map(|query| Some((constants[query].as_ref()?, query))).collect();
        known.sort_unstable();
        let none = queries.of([]);
        let (mut below, mut above) = (none.clone(), queries.of(known.iter().map(|(_, query)| *query)));
        let passing = |below: &QuerySet, equal: &QuerySet, above: &QuerySet| {
            let sides = [(if_greater, below), (if_equal, equal), (if_less, above)];
            sides.iter().filter(|(passes, _)| *passes).fold(none.clone(), |all, (_, set)| all.or(set))
        };
        let mut rungs = Self { keys: Vec::new(), sets: vec![passing(&below, &none, &above)] };
        for alike in known.chunk_by(|a, b| a.0 == b.0) {
            let equal = queries.of(alike.iter().map(|(_, query)| *query));
            above = above.without(&equal);
            rungs.keys.push(alike[0].0.clone());
            rungs.sets.push(passing(&below, &equal, &above));
            below = below.or(&equal);
            rungs.sets.push(passing(&below, &none, &above));
        }
        Some(rungs)
    }

    /// Two tests of the same value as one.
    pub fn combine(&self, other: &Self, both: fn(&QuerySet, &QuerySet) -> QuerySet) -> Self {
        let mut keys = [&self.keys[..], &other.keys].concat();
        keys.sort();
        keys.dedup();
        let mut sets = vec![both(&self.sets[0], &other.sets[0])];
        for key in &keys {
            let [own, others] = [self, other].map(|rungs| rung(rungs.keys.binary_search(key)));
            sets.push(both(&self.sets[own], &other.sets[others]));
            sets.push(both(&self.sets[own.next_multiple_of(2)], &other.sets[others.next_multiple_of(2)]));
        }
        Self { keys, sets }
    }

    pub fn ladder(&self) -> Ladder {
        let mut ladder = Ladder { sets: flatten(&self.sets), ..Ladder::default() };
        for key in &self.keys {
            match key {
                Key::Number(number) => ladder.numbers.push(*number),
                Key::Text(text) => ladder.texts.push(text.clone()),
            }
        }
        if let (Some(&first), Some(&last)) = (ladder.numbers.first(), ladder.numbers.last())
            && last.saturating_sub(first) < MOST_DENSE
            && first > i128::from(i64::MIN)
            && last < i128::from(i64::MAX)
        {
            let rungs = (first - 1..=last + 1).map(|number| rung(ladder.numbers.binary_search(&number)) as u32);
            ladder.dense = rungs.collect();
        }
        ladder
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Archive, Serialize, Deserialize)]
pub struct Ladder {
    numbers: Vec<i128>,
    texts: Vec<String>,
    /// The rung of each number, from the one before the first to the one after the last.
    dense: Vec<u32>,
    sets: Vec<u64>,
}

impl Ladder {
    pub(super) fn look_up<const W: usize>(&self, array: &ArrayRef) -> Result<Vec<Set<W>>> {
        let (sets, numbers, dense) = (self.sets.as_chunks::<W>().0, &self.numbers, &self.dense);
        let low = numbers.first().map_or(0, |first| first.saturating_sub(1));
        let high = numbers.last().map_or(0, |last| last.saturating_add(1));
        Ok(match Values::of(array)? {
            Some(Values::Narrow(values)) if !dense.is_empty() => {
                let (low, high) = (low as i64, high as i64);
                values.iter().map(|value| sets[dense[(value.clamp(&low, &high) - low) as usize] as usize]).collect()
            }
            Some(Values::Wide(values)) if !dense.is_empty() => {
                values.iter().map(|value| sets[dense[(value.clamp(&low, &high) - low) as usize] as usize]).collect()
            }
            Some(Values::Narrow(values)) => {
                let numbers: Vec<_> = numbers.iter().map(|&number| number as i64).collect();
                values.iter().map(|value| sets[rung(numbers.binary_search(value))]).collect()
            }
            Some(Values::Wide(values)) => values.iter().map(|value| sets[rung(numbers.binary_search(value))]).collect(),
            Some(Values::Texts(texts)) => {
                by_text(&texts, |text| sets[rung(self.texts.binary_search_by(|key| key.as_str().cmp(text)))])
            }
            None => return datafusion::common::internal_err!("no ladder holds {}", array.data_type()),
        })
    }
}

/// Text read from a dictionary repeats its views, so the answers for recent views are kept.
pub(super) fn by_text<const W: usize>(texts: &StringViewArray, mut find: impl FnMut(&str) -> Set<W>) -> Vec<Set<W>> {
    const KEPT_BITS: u32 = 9;
    // No view is all ones: that would be longer than its buffer.
    let mut kept = [(u128::MAX, Set::<W>::NONE); 1 << KEPT_BITS];
    let rows = texts.views().iter().enumerate().map(|(row, &view)| {
        let folded = (view as u64) ^ ((view >> 64) as u64).rotate_left(21);
        let place = &mut kept[(folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - KEPT_BITS)) as usize];
        if place.0 != view {
            *place = (view, find(texts.value(row)));
        }
        place.1
    });
    rows.collect()
}
