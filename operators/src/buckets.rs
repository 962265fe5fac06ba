//! Finds each row's bucket.

use arrow::{
    array::{ArrayRef, RecordBatch},
    compute::SortOptions,
    error::ArrowError,
    row::{RowConverter, Rows, SortField},
};
use gleaner_protocol::{BucketRule, Bucketing, Direction};

use crate::{as_integers, hash::hash_rows};

/// For each bucket, its rows in order.
pub(crate) fn members(bucketing: &Bucketing, batch: &RecordBatch) -> Result<Vec<Vec<u32>>, ArrowError> {
    let keys: Vec<_> = bucketing.columns.iter().map(|&column| batch.column(column as usize).clone()).collect();
    let buckets: Vec<usize> = match &bucketing.rule {
        BucketRule::Hash { bits } => {
            let hashes = hash_rows(&keys, batch.num_rows())?;
            hashes.into_iter().map(|hash| hash.unbounded_shr(64 - u32::from(*bits)) as usize).collect()
        }
        BucketRule::Ranges { starts } => {
            let bucket = |key: i64| starts.partition_point(|&start| start <= key);
            as_integers(&keys[0])?.iter().map(|key| key.map_or(0, bucket)).collect()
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
