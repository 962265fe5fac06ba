//! Thins a batch on its way to a sort that each query takes only the first rows of.

use arrow::{
    array::ArrayRef,
    compute::{SortColumn, SortOptions, lexsort_to_indices},
};
use datafusion::{common::float_semantics::normalize_floats, error::Result};

use super::sets::{Bits, Set};

/// Takes each query out of the rows that have `wanted` of its rows before them.
pub(super) fn first<const W: usize>(
    sets: &[Set<W>],
    keys: &[ArrayRef],
    directions: &[(bool, bool)],
    wanted: u64,
) -> Result<Vec<Set<W>>> {
    let column = |(key, &(descending, nulls_first))| SortColumn {
        values: normalize_floats(key),
        options: Some(SortOptions { descending, nulls_first }),
    };
    let order = lexsort_to_indices(&keys.iter().zip(directions).map(column).collect::<Vec<_>>(), None)?;
    let (mut kept, mut taken) = (vec![Set::NONE; sets.len()], vec![0; 64 * W]);
    let mut short = sets.iter().fold(Set::NONE, |all, set| all.or(*set));
    for &row in order.values() {
        let set = sets[row as usize].and(short);
        kept[row as usize] = set;
        set.each(|query| {
            taken[query] += 1;
            if taken[query] >= wanted {
                short = short.without(Set::only(query));
            }
        });
        if !short.any() {
            break;
        }
    }
    Ok(kept)
}
