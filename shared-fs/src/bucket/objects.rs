//! What Gleaner asks of a bucket.

use std::ops::Range;

use bytes::Bytes;
use futures::TryStreamExt;
use gleaner_protocol::{ByteCount, FileVersion};
use opendal::{Buffer, ErrorKind, Metadata};

use super::{
    Address, Fault,
    client::Way::{Asking, Uploading},
    wait,
};
use crate::{Error, Result, listing::MOST_FILES};

/// Ranges this close are read as one: the bytes between cost less than another request.
const GAP_BYTES: usize = 256 << 10;
const CHUNK_BYTES: usize = 2 << 20;
const CHUNKS_AT_ONCE: usize = 4;

impl Address {
    /// Fails unless the folder can be listed.
    pub(crate) fn check(&self) -> Result<()> {
        let prefix = self.prefix();
        let first = self
            .call(Asking, move |bucket, _| async move { bucket.lister_with(&prefix).limit(1).await?.try_next().await });
        wait(first).map(drop).map_err(|fault| Error::unreadable(self, fault))
    }

    /// The object's present version, if there is such an object.
    pub(crate) async fn stat(&self) -> Result<Option<FileVersion>> {
        if self.key.is_empty() {
            return Ok(None);
        }
        match self.call(Asking, |bucket, key| async move { bucket.stat(&key).await }).await {
            Ok(found) => self.version(&found).map(Some),
            Err(fault) if fault.kind == ErrorKind::NotFound => Ok(None),
            Err(fault) => Err(Error::unreadable(self, fault)),
        }
    }

    pub(crate) fn version(&self, found: &Metadata) -> Result<FileVersion> {
        let tag = found.etag().ok_or_else(|| Error::unreadable(self, "the store gives it no ETag"))?;
        // A listing gives a fraction of a second, but a look at one object does not.
        let seconds = found.last_modified().map_or(0, |time| time.into_inner().as_second());
        Ok(FileVersion {
            path: self.to_string(),
            size: ByteCount(found.content_length()),
            modified_ns: i128::from(seconds) * 1_000_000_000,
            tag: tag.trim_matches('"').to_owned(),
            footer_hash: 0,
        })
    }

    /// What is in the folder, by name within it. A sub-folder's name ends with a slash.
    pub(crate) async fn list(&self, recursive: bool, enough: usize) -> Result<Vec<(String, Metadata)>> {
        let prefix = self.prefix();
        let listed = self.call(Asking, move |bucket, _| async move {
            let (mut entries, mut found) = (bucket.lister_with(&prefix).recursive(recursive).await?, Vec::new());
            while found.len() <= MOST_FILES.min(enough) {
                let Some((key, metadata)) = entries.try_next().await?.map(opendal::Entry::into_parts) else { break };
                found.extend(key.strip_prefix(&prefix).map(|name| (name.to_owned(), metadata)));
            }
            Ok(found)
        });
        let found = listed.await.map_err(|fault| Error::unreadable(self, fault))?;
        if found.len() > MOST_FILES { Err(Error::TooMany(self.to_string())) } else { Ok(found) }
    }

    /// With a `tag`, every request is on condition that the object still has it.
    pub(crate) fn fetch(
        &self,
        tag: Option<&str>,
        ranges: Vec<Range<u64>>,
    ) -> impl Future<Output = std::result::Result<Vec<Bytes>, Fault>> + use<> {
        let etag = tag.map(|tag| format!("\"{tag}\""));
        self.call(Asking, move |bucket, key| async move {
            let mut reader = bucket.reader_with(&key).gap(GAP_BYTES).chunk(CHUNK_BYTES).concurrent(CHUNKS_AT_ONCE);
            if let Some(etag) = &etag {
                reader = reader.if_match(etag);
            }
            Ok(reader.await?.fetch(ranges).await?.iter().map(Buffer::to_bytes).collect())
        })
    }

    pub(crate) async fn put(&self, parts: Vec<Bytes>) -> std::result::Result<(), Fault> {
        self.call(Uploading, |bucket, key| async move { bucket.write(&key, parts).await.map(drop) }).await
    }

    pub(crate) async fn delete(&self) -> std::result::Result<(), Fault> {
        self.call(Asking, |bucket, key| async move { bucket.delete(&key).await }).await
    }

    /// Deletes what is in the folder, and no key that merely begins alike.
    pub(crate) async fn delete_folder(&self) -> std::result::Result<(), Fault> {
        if self.key.is_empty() {
            return Err(Fault::new("Gleaner does not empty a whole bucket"));
        }
        self.call(Asking, |bucket, key| async move { bucket.delete_with(&format!("{key}/")).recursive(true).await })
            .await
    }
}
