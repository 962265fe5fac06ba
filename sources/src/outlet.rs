//! Carries results out of the thread that talks to a database, one at a time.

use std::thread;

use futures::{StreamExt, stream::BoxStream};
use tokio::{runtime, sync::mpsc};

use crate::error::{Error, Result};

/// `None` marks the end, so that a reader that dies is not taken for one that finished.
pub(crate) struct Outlet<T>(mpsc::Sender<Result<Option<T>>>);

pub(crate) struct Results<T>(mpsc::Receiver<Result<Option<T>>>);

pub(crate) fn channel<T>() -> (Outlet<T>, Results<T>) {
    let (sender, receiver) = mpsc::channel(1);
    (Outlet(sender), Results(receiver))
}

/// Runs `work` on a new thread, which it should end soon after the results are dropped.
pub(crate) fn apart<T: Send + 'static>(
    work: impl AsyncFnOnce(&Outlet<T>) -> Result<()> + Send + 'static,
) -> Result<Results<T>> {
    let (outlet, results) = channel();
    // SQLite's parser recurses on deep views and expressions.
    thread::Builder::new().name("database".to_owned()).stack_size(8 << 20).spawn(move || {
        match runtime::Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(async { outlet.end(work(&outlet).await).await }),
            Err(error) => drop(outlet.0.try_send(Err(error.into()))),
        }
    })?;
    Ok(results)
}

impl<T> Outlet<T> {
    /// Waits while the last result has not been taken.
    pub(crate) async fn send(&self, result: T) -> Result<()> {
        self.0.send(Ok(Some(result))).await.map_err(|_| Error::Stopped)
    }

    pub(crate) async fn end(&self, outcome: Result<()>) {
        let _ = self.0.send(outcome.map(|()| None)).await;
    }

    pub(crate) async fn abandoned(&self) {
        self.0.closed().await;
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.0.is_closed()
    }
}

impl<T: Send + 'static> Results<T> {
    async fn next(&mut self) -> Result<Option<T>> {
        self.0.recv().await.ok_or(Error::Stopped)?
    }

    pub(crate) async fn first(&mut self) -> Result<T> {
        self.next().await?.ok_or(Error::Stopped)
    }

    pub(crate) fn stream(self) -> BoxStream<'static, Result<T>> {
        let step = async |mut results: Self| Ok(results.next().await?.map(|result| (result, results)));
        futures::stream::try_unfold(self, step).boxed()
    }
}
