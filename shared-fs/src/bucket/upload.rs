//! An object being written, in parts if it is large.

use std::io;

use bytes::Bytes;
use opendal::{ErrorKind, Writer};

use super::{
    Address, Fault,
    client::Way::{Asking, Uploading},
    detach, wait,
};
use crate::workspace::stamp;

/// S3 takes at most 10,000 parts.
const PART_BYTES: usize = 16 << 20;
const MOST_BYTES: u64 = 10_000 * PART_BYTES as u64;
const PARTS_AT_ONCE: usize = 2;
const MARK: &str = "gleaner-write";

/// Dropping it unfinished discards the parts.
pub(crate) struct Upload {
    object: Address,
    /// Tells this write's object from any other's.
    mark: String,
    /// `None` once it has ended.
    writer: Option<Writer>,
    bytes: u64,
}

impl Upload {
    pub(crate) fn begin(object: Address, overwrite: bool) -> Result<Self, Fault> {
        let mark = format!("{}-{}", stamp(), std::process::id());
        let metadata = [(MARK.to_owned(), mark.clone())];
        let writer = wait(object.call(Uploading, move |bucket, key| async move {
            let writer = bucket.writer_with(&key).chunk(PART_BYTES).concurrent(PARTS_AT_ONCE);
            writer.if_not_exists(!overwrite).user_metadata(metadata).await
        }))?;
        Ok(Self { object, mark, writer: Some(writer), bytes: 0 })
    }

    /// Writes `bytes`, or with none, closes the object.
    fn send(&mut self, bytes: Option<Bytes>) -> Result<(), Fault> {
        let mut writer = self.writer.take().ok_or_else(|| Fault::new("an earlier part failed"))?;
        self.writer = wait(self.object.call(Uploading, move |_, _| async move {
            let sent = match &bytes {
                Some(bytes) => writer.write(bytes.clone()).await,
                None => writer.close().await.map(drop),
            };
            if sent.is_err() {
                _ = writer.abort().await;
            }
            sent.map(|()| bytes.map(|_| writer))
        }))?;
        Ok(())
    }

    /// False if another object has the key and may not be replaced.
    pub(crate) fn finish(mut self) -> Result<bool, Fault> {
        let Err(fault) = self.send(None) else { return Ok(true) };
        // If only the answer was lost, the retry has met this write's own object.
        let found = wait(self.object.call(Asking, |bucket, key| async move { bucket.stat(&key).await }));
        if found.is_ok_and(|found| found.user_metadata().is_some_and(|marks| marks.get(MARK) == Some(&*self.mark))) {
            return Ok(true);
        }
        if fault.kind == ErrorKind::ConditionNotMatch { Ok(false) } else { Err(fault) }
    }
}

impl io::Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes += bytes.len() as u64;
        if self.bytes > MOST_BYTES {
            return Err(io::Error::other(format!("an object may have at most {} GiB", MOST_BYTES >> 30)));
        }
        self.send(Some(Bytes::copy_from_slice(bytes))).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(mut writer) = self.writer.take() {
            _ = detach(async move { _ = writer.abort().await });
        }
    }
}
