//! Shares the work on many files among this process's threads.

use datafusion::{common::runtime::SpawnedTask, error::Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::runtime::Handle;

use crate::external;

/// Reading from afar is mostly waiting.
const FAR_AT_ONCE: usize = 32;
const MOST_IN_BATCH: usize = 256;

/// What `work` gives for batches of `items`, joined in their order.
pub(super) async fn in_batches<T: Send, U: Send + 'static, F>(
    items: Vec<T>,
    far: bool,
    work: impl Fn(Vec<T>) -> F + Send,
) -> Result<Vec<U>>
where
    F: Future<Output = Result<Vec<U>>> + Send + 'static,
{
    let at_once = if far { FAR_AT_ONCE } else { Handle::current().metrics().num_workers() };
    let (count, size) = (items.len(), (items.len() / (16 * at_once)).clamp(1, MOST_IN_BATCH));
    let batches = stream::iter(items).chunks(size).enumerate().map(move |(index, batch)| {
        let task = SpawnedTask::spawn(work(batch));
        async move { task.join().await.map_err(external)?.map(|done| (index, done)) }
    });
    let mut done: Vec<_> = batches.buffer_unordered(at_once).boxed().try_collect().await?;
    done.sort_unstable_by_key(|(index, _)| *index);
    let mut all = Vec::with_capacity(count);
    all.extend(done.into_iter().flat_map(|(_, done)| done));
    Ok(all)
}
