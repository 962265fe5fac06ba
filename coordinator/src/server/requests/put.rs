//! A client's file on its way into the workspace.

use std::io;

use futures::{StreamExt, stream};
use gleaner_operators::classify;
use gleaner_protocol::transport::{MOST_PART_BYTES, Receiver, Reply};
use tokio_util::task::AbortOnDropHandle;

use super::{Error, Known, Result, Session};

impl Session {
    pub(super) async fn put(
        &self,
        known: &Known,
        name: String,
        overwrite: bool,
        mut receiver: Receiver,
    ) -> Result<Reply> {
        receiver.limit(MOST_PART_BYTES);
        // A stream that ends before its empty frame is an error, so part of a file never passes for all.
        let parts = stream::try_unfold(receiver, async |mut receiver| {
            let part = receiver.receive_bytes().await.map_err(io::Error::other)?;
            Ok((!part.is_empty()).then_some((part, receiver)))
        });
        let (catalog, file) = (self.shared.engine.catalog.clone(), name.clone());
        let writing =
            self.shared.engine.compute.spawn(async move { catalog.put_file(&file, overwrite, parts.boxed()).await });
        let written = AbortOnDropHandle::new(writing).await.map_err(|cause| Error::Refused(cause.to_string()))?;
        written.map_err(|cause| Error::Refused(classify(&cause).to_string()))?;
        tracing::info!(name, by = known.peer.name, "put a file");
        Ok(Reply::Ready)
    }
}
