//! Gathers an input's small batches into full ones, and cuts up those of very large values.

use arrow::{array::RecordBatch, compute::BatchCoalescer, datatypes::SchemaRef};
use datafusion::error::Result;
use futures::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};

use crate::volume::slices;

pub(crate) const BATCH_ROWS: usize = 8192;
pub(crate) const BATCH_BYTES: usize = 4 << 20;

/// This also copies sparse text out of its pages, which would otherwise stay in memory for as long
/// as a hash table holds one row of them.
pub(crate) fn coalesce(
    batches: BoxStream<'static, Result<RecordBatch>>,
    schema: SchemaRef,
) -> BoxStream<'static, Result<RecordBatch>> {
    let coalescer = BatchCoalescer::new(schema, BATCH_ROWS).with_biggest_coalesce_batch_size(Some(BATCH_ROWS / 4));
    let coalesced = stream::try_unfold((batches.fuse(), coalescer), |(mut batches, mut coalescer)| async move {
        let mut held = 0;
        while !coalescer.has_completed_batch() && !batches.is_done() {
            let Some(batch) = batches.try_next().await? else {
                coalescer.finish_buffered_batch()?;
                break;
            };
            for (slice, bytes) in slices(batch, BATCH_BYTES) {
                coalescer.push_batch(slice)?;
                held += bytes;
                if held >= BATCH_BYTES / 2 {
                    coalescer.finish_buffered_batch()?;
                    held = 0;
                }
            }
        }
        Ok(coalescer.next_completed_batch().map(|batch| (batch, (batches, coalescer))))
    });
    coalesced.boxed()
}
