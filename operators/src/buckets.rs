//! Finds each row's bucket.

use arrow::{
    array::{Array, ArrayRef, Int64Array, RecordBatch},
    compute::{SortOptions, max, min},
    error::ArrowError,
    row::{RowConverter, Rows, SortField},
};
use gleaner_protocol::{BucketRule, Bucketing, Direction};

use crate::{as_integers, hash::hash_rows};

/// For each bucket, its rows.
pub(crate) fn members(bucketing: &Bucketing, batch: &RecordBatch) -> Result<Vec<Vec<u32>>, ArrowError> {
    let keys: Vec<_> = bucketing.columns.iter().map(|&column| batch.column(column as usize).clone()).collect();
    let buckets: Vec<usize> = match &bucketing.rule {
        BucketRule::Hash { bits } => {
            let hashes = hash_rows(&keys, batch.num_rows())?;
            hashes.into_iter().map(|hash| hash.unbounded_shr(64 - u32::from(*bits)) as usize).collect()
        }
        BucketRule::Ranges { starts } => {
            return Ok(by_range(&as_integers(&keys[0])?, starts));
        }
        BucketRule::Order { directions, starts } => {
            let heads: Vec<_> = starts.iter().map(|start| head(start)).collect();
            // Comparing the first bytes as one number settles nearly every step of the search.
            let bucket = |key: &[u8]| {
                let own = head(key);
                let below = heads.partition_point(|&start| start < own);
                let alike = heads[below..].iter().take_while(|&&start| start == own).count();
                below + starts[below..below + alike].partition_point(|start| start[..] <= *key)
            };
            order_keys(&keys, directions)?.iter().map(|key| bucket(key.data())).collect()
        }
    };
    let mut sizes = vec![0; bucketing.rule.buckets()];
    buckets.iter().for_each(|&bucket| sizes[bucket] += 1);
    let mut members: Vec<_> = sizes.into_iter().map(Vec::with_capacity).collect();
    (0..).zip(buckets).for_each(|(row, bucket)| members[bucket].push(row));
    Ok(members)
}

/// Rows come out nearly sorted, so their keys' high bytes compress and their probes share cache lines.
fn by_range(keys: &Int64Array, starts: &[i64]) -> Vec<Vec<u32>> {
    const BINS: u64 = 1 << 14;
    let (least, most) = (min(keys).unwrap_or(0), max(keys).unwrap_or(0));
    let shift = (most.abs_diff(least) / BINS).checked_ilog2().map_or(0, |bits| bits + 1);
    let bin = |key: i64| (key.abs_diff(least) >> shift).min(BINS - 1) as usize;
    let mut next = vec![0u32; BINS as usize];
    keys.values().iter().for_each(|&key| next[bin(key)] += 1);
    next.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    let mut order = vec![(0, 0); keys.len()];
    for (row, &key) in (0u32..).zip(keys.values()) {
        let place = &mut next[bin(key)];
        order[*place as usize] = (row, key);
        *place += 1;
    }
    let (mut members, mut bucket) = (vec![Vec::new(); starts.len() + 1], 0);
    for (row, key) in order {
        if starts.get(bucket).is_some_and(|&end| key >= end) || bucket > 0 && key < starts[bucket - 1] {
            bucket = starts.partition_point(|&start| start <= key);
        }
        members[if keys.is_valid(row as usize) { bucket } else { 0 }].push(row);
    }
    members
}

fn head(key: &[u8]) -> u128 {
    u128::from_be_bytes(
        key.first_chunk().copied().unwrap_or_else(|| std::array::from_fn(|i| *key.get(i).unwrap_or(&0))),
    )
}

/// Each row as bytes that compare as the row sorts.
pub fn order_keys(columns: &[ArrayRef], directions: &[Direction]) -> Result<Rows, ArrowError> {
    let field = |(column, direction): (&ArrayRef, &Direction)| {
        SortField::new_with_options(
            column.data_type().clone(),
            SortOptions::new(direction.descending, direction.nulls_first),
        )
    };
    RowConverter::new(columns.iter().zip(directions).map(field).collect())?.convert_columns(columns)
}
