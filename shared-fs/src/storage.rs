//! Reads files at pinned versions, and remembers their footers.
//!
//! opendal lists files and describes them. A mounted file's bytes are read on the calling thread
//! instead: opendal's hand-off to another thread and its zeroed buffers slow a scan by a tenth.

use std::{collections::HashMap, fs::File, io, ops::Range, os::unix::fs::MetadataExt, sync::Arc};

use bytes::Bytes;
use gleaner_protocol::{ByteCount, FileVersion};
use opendal::{Operator, services::Fs};
use parking_lot::Mutex;
use rustix::{buffer::spare_capacity, io::pread};

use crate::{Error, Footer, Result, Roots};

/// When the cached footers pass this size they are all dropped.
const FOOTER_CACHE_BYTES: usize = 256 << 20;

pub struct Storage {
    pub(crate) operator: Operator,
    pub(crate) roots: Roots,
    footers: Mutex<Footers>,
}

#[derive(Default)]
struct Footers {
    by_path: HashMap<String, Arc<Footer>>,
    bytes: usize,
}

impl Storage {
    pub fn new(roots: Roots) -> Result<Self> {
        let operator = Operator::new(Fs::default().root("/")).map_err(|error| Error::storage("/", &error))?;
        Ok(Self { operator, roots, footers: Mutex::default() })
    }

    /// The present version of a file on this machine, short of its footer's hash.
    pub(crate) async fn stat(&self, path: &str) -> Result<FileVersion> {
        let found = self.operator.stat(path).await.map_err(|error| Error::storage(path, &error))?;
        Ok(version(path, &found))
    }

    /// Opens the coordinator's file, if this machine has that version of it.
    pub async fn open(&self, version: &FileVersion) -> Result<OpenFile> {
        let file =
            File::open(self.roots.locate(&version.path)?).map_err(|cause| Error::unreadable(&version.path, cause))?;
        let file = OpenFile { version: version.clone(), file };
        if file.is_current()? { Ok(file) } else { Err(Error::Differs(version.path.clone())) }
    }

    /// A Parquet file's footer. Its hash must be the version's, unless the version has none yet.
    pub async fn footer(&self, version: &FileVersion) -> Result<Arc<Footer>> {
        let fits = |footer: &Footer| {
            (footer.version.size, footer.version.modified_ns) == (version.size, version.modified_ns)
                && [0, footer.version.footer_hash].contains(&version.footer_hash)
        };
        if let Some(footer) = self.footers.lock().by_path.get(&version.path).filter(|footer| fits(footer)) {
            return Ok(footer.clone());
        }
        let footer = Arc::new(Footer::read(&self.open(version).await?).await?);
        if !fits(&footer) {
            return Err(Error::Differs(version.path.clone()));
        }
        let mut footers = self.footers.lock();
        if footers.bytes > FOOTER_CACHE_BYTES {
            *footers = Footers::default();
        }
        footers.bytes += footer.parquet().memory_size();
        footers.by_path.insert(version.path.clone(), footer.clone());
        Ok(footer)
    }
}

pub struct OpenFile {
    version: FileVersion,
    file: File,
}

impl OpenFile {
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
        let contents: io::Result<_> = ranges.iter().map(|range| self.read_exactly(range)).collect();
        if !self.is_current()? {
            return Err(Error::Changed(self.version.path.clone()));
        }
        contents.map_err(|cause| Error::unreadable(&self.version.path, cause))
    }

    fn read_exactly(&self, range: &Range<u64>) -> io::Result<Bytes> {
        let length = (range.end - range.start) as usize;
        let mut bytes = Vec::with_capacity(length);
        while bytes.len() < length {
            let offset = range.start + bytes.len() as u64;
            if pread(&self.file, spare_capacity(&mut bytes), offset)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        bytes.truncate(length);
        Ok(bytes.into())
    }

    fn is_current(&self) -> Result<bool> {
        let now = self.file.metadata().map_err(|cause| Error::unreadable(&self.version.path, cause))?;
        let modified_ns = i128::from(now.mtime()) * 1_000_000_000 + i128::from(now.mtime_nsec());
        Ok((now.len(), modified_ns) == (self.version.size.0, self.version.modified_ns))
    }
}

pub(crate) fn version(path: &str, found: &opendal::Metadata) -> FileVersion {
    FileVersion {
        path: path.to_owned(),
        size: ByteCount(found.content_length()),
        modified_ns: found.last_modified().map_or(0, |time| time.into_inner().as_nanosecond()),
        footer_hash: 0,
    }
}
