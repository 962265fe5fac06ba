//! One version of a file, read from this machine, from a bucket or through the coordinator.
//!
//! A mounted file is read on the calling thread, not through opendal, whose hand-off to another
//! thread and zeroed buffers slow a scan by a tenth.

use std::{
    fs::{File, Metadata},
    io,
    ops::Range,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::Arc,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use gleaner_protocol::{ByteCount, Failure, FileVersion};
use rustix::{buffer::spare_capacity, io::pread};
use tokio::{runtime::Handle, task::block_in_place};

use crate::{Cache, Error, Result, cache::Cached};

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
    Far(Arc<dyn Relay>),
    Cached(Cached),
}

impl OpenFile {
    /// Fails unless what is at `path` is that version.
    pub(crate) fn here(path: &Path, version: &FileVersion) -> Result<Self> {
        let file = File::open(path).map_err(|cause| Error::unreadable(&version.path, cause))?;
        Self::opened(file, version)
    }

    pub(crate) fn opened(file: File, version: &FileVersion) -> Result<Self> {
        check(&file, version).map(|()| Self { version: version.clone(), source: Source::Here(file) })
    }

    pub(crate) fn far(version: &FileVersion, origin: Arc<dyn Relay>, cache: Option<Arc<Cache>>) -> Self {
        let source = match cache {
            Some(cache) => Source::Cached(Cached::new(cache, origin, version)),
            None => Source::Far(origin),
        };
        Self { version: version.clone(), source }
    }

    pub fn is_far(&self) -> bool {
        !matches!(self.source, Source::Here(_))
    }

    pub fn version(&self) -> &FileVersion {
        &self.version
    }

    pub async fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.read_all(&[range]).await?.remove(0))
    }

    /// The version is checked after reading, so bytes of another version are never returned.
    pub async fn read_all(&self, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.check_within(ranges)?;
        let contents = match &self.source {
            Source::Here(file) => self.read_here(file, ranges)?,
            Source::Far(origin) => origin.read(self.version.clone(), ranges.to_vec()).await?,
            Source::Cached(cached) => cached.read(ranges).await?,
        };
        // A unit that has been cancelled ends here.
        tokio::task::yield_now().await;
        Ok(contents)
    }

    pub(crate) fn read_blocking(&self, range: Range<u64>) -> Result<Bytes> {
        let Source::Here(file) = &self.source else {
            return block_in_place(|| Handle::current().block_on(self.read(range)));
        };
        let ranges = [range];
        self.check_within(&ranges)?;
        Ok(self.read_here(file, &ranges)?.remove(0))
    }

    fn check_within(&self, ranges: &[Range<u64>]) -> Result<()> {
        let is_past = ranges.iter().any(|range| range.start > range.end || range.end > self.version.size.0);
        if is_past { Err(Error::damaged(&self.version.path, "it points past its own end")) } else { Ok(()) }
    }

    fn read_here(&self, file: &File, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        let contents: io::Result<_> = ranges.iter().map(|range| read_exactly(file, range)).collect();
        check(file, &self.version)?;
        contents.map_err(|cause| Error::unreadable(&self.version.path, cause))
    }
}

pub(crate) fn read_exactly(file: &File, range: &Range<u64>) -> io::Result<Bytes> {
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
    let same = (now.len(), modified_ns(&now)) == (version.size.0, version.modified_ns);
    if same { Ok(()) } else { Err(Error::Changed(version.path.clone())) }
}

fn modified_ns(found: &Metadata) -> i128 {
    i128::from(found.mtime()) * 1_000_000_000 + i128::from(found.mtime_nsec())
}

/// The present version of a file on this machine, short of its footer's hash.
pub(crate) fn version(path: String, found: &Metadata) -> FileVersion {
    // No program can set the change time, as `cp -p` and `tar` set the other.
    let tag = format!("{:x}.{:x}", found.ctime(), found.ctime_nsec());
    FileVersion { path, size: ByteCount(found.len()), modified_ns: modified_ns(found), tag, footer_hash: 0 }
}
