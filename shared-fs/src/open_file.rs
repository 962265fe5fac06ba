//! One version of a file, read from this machine or through the coordinator.
//!
//! A mounted file is read on the calling thread, not through opendal, whose hand-off to another
//! thread and zeroed buffers slow a scan by a tenth.

use std::{fs::File, io, ops::Range, os::unix::fs::MetadataExt, path::Path, sync::Arc};

use bytes::Bytes;
use futures::future::BoxFuture;
use gleaner_protocol::{Failure, FileVersion};
use rustix::{buffer::spare_capacity, io::pread};

use crate::{Cache, Error, Result};

/// A source of the bytes of files that this machine cannot see.
pub trait Relay: Send + Sync {
    fn read(
        &self,
        version: FileVersion,
        ranges: Vec<Range<u64>>,
    ) -> BoxFuture<'_, std::result::Result<Vec<Bytes>, Failure>>;
}

pub struct OpenFile {
    version: FileVersion,
    source: Source,
}

enum Source {
    Here(File),
    Relayed(Arc<dyn Relay>, Arc<Cache>),
}

impl OpenFile {
    /// Fails unless what is at `path` is that version.
    pub(crate) fn here(path: &Path, version: &FileVersion) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::unreadable(&version.path, cause))?;
        check(&file, version).map(|()| Self { version: version.clone(), source: Source::Here(file) })
    }

    pub(crate) fn relayed(version: &FileVersion, relay: Arc<dyn Relay>, cache: Arc<Cache>) -> Self {
        Self { version: version.clone(), source: Source::Relayed(relay, cache) }
    }

    pub fn version(&self) -> &FileVersion {
        &self.version
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_all(&[range]).await?.remove(0))
    }

    /// The version is checked after reading, so bytes of another version are never returned.
    pub async fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        if ranges.iter().any(|range| range.start > range.end || range.end > self.version.size.0) {
            return Err(Error::damaged(&self.version.path, "it points past its own end"));
        }
        // A unit that has been cancelled ends here.
        tokio::task::yield_now().await;
        match &self.source {
            Source::Here(file) => {
                let contents: io::Result<_> = ranges.iter().map(|range| read_exactly(file, range)).collect();
                check(file, &self.version)?;
                contents.map_err(|cause| Error::unreadable(&self.version.path, cause))
            }
            Source::Relayed(relay, cache) => {
                let cached: Vec<_> = ranges.iter().map(|range| cache.get(&self.version, range)).collect();
                let missing: Vec<_> =
                    ranges.iter().zip(&cached).filter(|(_, hit)| hit.is_none()).map(|(r, _)| r.clone()).collect();
                let fetched = if missing.is_empty() {
                    Vec::new()
                } else {
                    relay.read(self.version.clone(), missing.clone()).await?
                };
                missing.iter().zip(&fetched).for_each(|(range, bytes)| cache.put(&self.version, range, bytes));
                let mut fetched = fetched.into_iter();
                Ok(cached.into_iter().filter_map(|hit| hit.or_else(|| fetched.next())).collect())
            }
        }
    }
}

fn read_exactly(file: &File, range: &Range<u64>) -> io::Result<Bytes> {
    let length = (range.end - range.start) as usize;
    let mut bytes = Vec::with_capacity(length);
    while bytes.len() < length {
        let offset = range.start + bytes.len() as u64;
        if pread(file, spare_capacity(&mut bytes), offset)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    bytes.truncate(length);
    Ok(bytes.into())
}

fn check(file: &File, version: &FileVersion) -> Result<()> {
    let now = file.metadata().map_err(|cause| Error::unreadable(&version.path, cause))?;
    let modified_ns = i128::from(now.mtime()) * 1_000_000_000 + i128::from(now.mtime_nsec());
    let same = (now.len(), modified_ns) == (version.size.0, version.modified_ns);
    if same { Ok(()) } else { Err(Error::Changed(version.path.clone())) }
}
