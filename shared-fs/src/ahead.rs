//! Overlaps reading from afar with the work on what has been read.

use std::collections::VecDeque;

use futures::{
    FutureExt, Stream, StreamExt, TryStreamExt,
    future::RemoteHandle,
    stream::{self, BoxStream, Fuse},
};

/// Loads share a link evenly, so with many more of them the first would end little before the last.
const WINDOW_BYTES: u64 = 4 << 20;
const MOST_LOADS: usize = 32;

/// The results of `loads`, each given with its size, in order. If they are `far`, later ones run
/// on tasks of their own meanwhile. Dropping the stream cancels them.
pub fn read_ahead<T, E, F>(
    far: bool,
    loads: impl Stream<Item = Result<(u64, F), E>> + Send + 'static,
) -> BoxStream<'static, Result<T, E>>
where
    T: Send + 'static,
    E: Send + 'static,
    F: Future<Output = Result<T, E>> + Send + 'static,
{
    if !far {
        return loads.and_then(|(_, load)| load).boxed();
    }
    let window = Window { waiting: loads.boxed().fuse(), started: VecDeque::new() };
    let results = stream::try_unfold(window, |mut window| async move {
        window.fill().await?;
        let Some((_, load)) = window.started.pop_front() else { return Ok(None) };
        let loaded = load.await?;
        window.fill().await?;
        // The new loads send their requests before this thread turns to computing.
        tokio::task::yield_now().await;
        Ok(Some((loaded, window)))
    });
    results.boxed()
}

struct Window<T, E, F> {
    waiting: Fuse<BoxStream<'static, Result<(u64, F), E>>>,
    started: VecDeque<(u64, RemoteHandle<Result<T, E>>)>,
}

impl<T: Send + 'static, E: Send + 'static, F: Future<Output = Result<T, E>> + Send + 'static> Window<T, E, F> {
    async fn fill(&mut self) -> Result<(), E> {
        while self.started.len() < MOST_LOADS && self.bytes() < WINDOW_BYTES {
            let Some((bytes, load)) = self.waiting.try_next().await? else { break };
            let (task, result) = load.remote_handle();
            tokio::spawn(task);
            self.started.push_back((bytes.min(WINDOW_BYTES), result));
        }
        Ok(())
    }

    fn bytes(&self) -> u64 {
        self.started.iter().map(|(bytes, _)| bytes).sum()
    }
}
