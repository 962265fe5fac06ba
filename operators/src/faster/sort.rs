//! A sort that fits in memory, as a sort of plain numbers.
//!
//! Most bytes of a sort key are the same in every row. The first twelve that are not, followed by
//! the row's position, make one number; whole keys are compared only where those bytes tie.

use std::sync::Arc;

use arrow::{
    array::UInt32Array,
    compute::{SortOptions, concat_batches, take_record_batch},
    row::{Row, Rows},
};
use datafusion::{
    error::Result,
    execution::{TaskContext, memory_pool::MemoryConsumer},
    physical_plan::sorts::sort::SortExec,
};
use futures::{StreamExt, TryFutureExt, TryStreamExt, stream};
use gleaner_protocol::Direction;

use super::{Batches, Plan, evaluate, hand_back};
use crate::{coalesce::BATCH_ROWS, order_keys};

const HEAD_BYTES: usize = 12;
/// The batches, their copy in one, and the keys.
const COPIES: usize = 3;
/// Keeps positions and text offsets within 32 bits.
const MOST_BYTES: usize = 1 << 30;

pub(super) fn stand_in(node: &Plan, task: &Arc<TaskContext>) -> Result<Option<Batches>> {
    let Some(sort) = node.downcast_ref::<SortExec>().filter(|sort| sort.fetch().is_none()) else { return Ok(None) };
    let (node, task, keys) = (node.clone(), task.clone(), sort.expr().clone());
    let mut input = sort.input().execute(0, task.clone())?;
    let sorted = async move {
        let (memory, mut held) = (MemoryConsumer::new("sort").register(task.memory_pool()), Vec::new());
        while let Some(batch) = input.try_next().await? {
            let bytes = COPIES * batch.get_array_memory_size() + size_of::<u128>() * batch.num_rows();
            held.push(batch);
            if memory.try_grow(bytes).is_err() || memory.size() > COPIES * MOST_BYTES {
                return hand_back(node, stream::iter(held).map(Ok).chain(input).boxed(), task);
            }
        }
        let rows = concat_batches(&input.schema(), &std::mem::take(&mut held))?;
        let direction =
            |options: SortOptions| Direction { descending: options.descending, nulls_first: options.nulls_first };
        let directions: Vec<_> = keys.iter().map(|key| direction(key.options)).collect();
        let order = order(&order_keys(&evaluate(keys.iter().map(|key| &key.expr), &rows)?, &directions)?);
        let batches = (0..order.len()).step_by(BATCH_ROWS).map(move |start| {
            let _held = &memory;
            Ok(take_record_batch(&rows, &order.slice(start, BATCH_ROWS.min(order.len() - start)))?)
        });
        Ok(stream::iter(batches).boxed())
    };
    Ok(Some(sorted.try_flatten_stream().boxed()))
}

/// The rows' positions in order. Equal rows keep theirs.
fn order(keys: &Rows) -> UInt32Array {
    let Some(first) = keys.iter().next() else { return UInt32Array::new_null(0) };
    let (first, mut longest) = (first.data(), 0);
    let mut differences = vec![0; first.len()];
    for key in keys.iter().map(|key| key.data()) {
        longest = key.len().max(longest);
        differences.truncate(key.len());
        differences.iter_mut().zip(key.iter().zip(first)).for_each(|(seen, (byte, other))| *seen |= byte ^ other);
    }
    let differs = |place: &usize| differences.get(*place).is_none_or(|&seen| seen != 0);
    let places: Vec<_> = (0..longest).filter(differs).take(HEAD_BYTES + 1).collect();
    let number = |(position, key): (u128, Row)| {
        let byte = |&place: &usize| u128::from(key.data().get(place).copied().unwrap_or(0));
        places.iter().take(HEAD_BYTES).fold(0, |head, place| head << 8 | byte(place)) << 32 | position
    };
    let mut numbers: Vec<u128> = (0..).zip(keys.iter()).map(number).collect();
    numbers.sort_unstable();
    if places.len() > HEAD_BYTES || longest > differences.len() {
        for tied in numbers.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            tied.sort_by_key(|&number| keys.row(number as u32 as usize));
        }
    }
    numbers.into_iter().map(|number| number as u32).collect::<Vec<_>>().into()
}
