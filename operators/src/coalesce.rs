//! Gathers an input's small batches into full ones.

use arrow::{array::RecordBatch, compute::BatchCoalescer, datatypes::SchemaRef};
use datafusion::error::Result;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

pub(crate) const BATCH_ROWS: usize = 8192;

/// This also copies sparse text out of its pages, which would otherwise stay in memory for as long
/// as a hash table holds one row of them.
pub(crate) fn coalesce(
    batches: BoxStream<'static, Result<RecordBatch>>,
    schema: SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let coalescer = BatchCoalescer::new(schema, BATCH_ROWS).with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 4));
    let coalesced = stream::try_unfold((batches.fuse(), coalescer), |(mut batches, mut coalescer)| async move {
        while !coalescer.has_completed_batch() && !batches.is_done() {
            match batches.try_next().await? {
                Some(batch) => coalescer.push_batch(batch)?,
                None => coalescer.finish_buffered_batch()?,
            }
        }
        Ok(coalescer.next_completed_batch().map(|batch| (batch, (batches, coalescer))))
    });
    coalesced.boxed()
}
