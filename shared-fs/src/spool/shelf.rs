//! The part of the spool that is in a bucket: pieces gathered into objects of a few megabytes.

use std::{
    ops::Range,
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use bytes::Bytes;
use futures::{TryFutureExt, channel::oneshot};
use tokio::sync::Semaphore;

use crate::{
    Error, Result,
    bucket::{Address, Fault, detach},
    workspace::stamp,
};

/// Each is written by one request, so a crash leaves no unfinished upload that a listing would miss.
pub(super) const BUNDLE_BYTES: u64 = 4 << 20;

/// A large query's end must leave the next one its turn.
static DELETIONS: Semaphore = Semaphore::const_new(8);
static BUNDLES: AtomicU64 = AtomicU64::new(0);

/// An object that is deleted when it is dropped.
pub(super) struct Bundle(Address);

fn failed(place: &Address, fault: Fault) -> Error {
    Error::Spool { path: place.to_string(), cause: fault.to_string() }
}

impl Bundle {
    pub(super) async fn write(folder: &Address, pieces: Vec<Bytes>) -> Result<Arc<Self>> {
        let bundle = Arc::new(Self(folder.join(&format!("{}-{}", stamp(), BUNDLES.fetch_add(1, Relaxed)))?));
        // The write is never cancelled, since the store might then take the object after its deletion.
        let (done, written) = oneshot::channel();
        detach(async move { _ = done.send(bundle.0.put(pieces).await.map(|()| bundle.clone())) })
            .map_err(|fault| failed(folder, fault))?;
        let written = written.await.map_err(|cause| Error::unwritten(folder, cause))?;
        written.map_err(|fault| failed(folder, fault))
    }

    pub(super) fn read(self: Arc<Self>, ranges: Vec<Range<u64>>) -> impl Future<Output = Result<Vec<Bytes>>> {
        self.0.fetch(None, ranges).map_err(move |fault| failed(&self.0, fault))
    }
}

impl Drop for Bundle {
    fn drop(&mut self) {
        let object = self.0.clone();
        _ = detach(async move {
            let _turn = DELETIONS.acquire().await;
            if let Err(fault) = object.delete().await {
                tracing::warn!("cannot delete {object} until the next start: {fault}");
            }
        });
    }
}

/// Deletes what is left under a spool's URL, which must be a folder of the spool's own.
pub async fn empty_bucket(url: &Path) -> Result<()> {
    let folder = Address::parse(crate::roots::text(url)?)?;
    folder.delete_folder().await.map_err(|fault| failed(&folder, fault))
}
