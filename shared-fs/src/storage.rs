//! Reads files at pinned versions, and remembers their footers.

use std::{collections::HashMap, ops::Range, sync::Arc};

use bytes::Bytes;
use futures::future::try_join_all;
use gleaner_protocol::{ByteCount, FileVersion};
use opendal::{Operator, Reader, services::Fs};
use parking_lot::Mutex;

use crate::{Error, Footer, Result, Roots, roots::text};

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
    pub async fn open(self: &Arc<Self>, version: &FileVersion) -> Result<OpenFile> {
        let local = text(&self.roots.locate(&version.path)?)?.to_owned();
        let reader = self.operator.reader(&local).await.map_err(|error| Error::storage(&local, &error))?;
        let file = OpenFile { storage: self.clone(), version: version.clone(), local, reader };
        if file.is_current().await? { Ok(file) } else { Err(Error::Differs(version.path.clone())) }
    }

    /// A Parquet file's footer. Its hash must be the version's, unless the version has none yet.
    pub async fn footer(self: &Arc<Self>, version: &FileVersion) -> Result<Arc<Footer>> {
        let fits = |footer: &Footer| {
            same_on_disk(&footer.version, version) && [0, footer.version.footer_hash].contains(&version.footer_hash)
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
    storage: Arc<Storage>,
    version: FileVersion,
    local: String,
    reader: Reader,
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
        let buffers = try_join_all(ranges.iter().map(|range| self.reader.read(range.clone()))).await;
        if !self.is_current().await? {
            return Err(Error::Changed(self.version.path.clone()));
        }
        let buffers = buffers.map_err(|error| Error::storage(&self.local, &error))?;
        Ok(buffers.iter().map(opendal::Buffer::to_bytes).collect())
    }

    async fn is_current(&self) -> Result<bool> {
        Ok(same_on_disk(&self.storage.stat(&self.local).await?, &self.version))
    }
}

fn same_on_disk(a: &FileVersion, b: &FileVersion) -> bool {
    (a.size, a.modified_ns) == (b.size, b.modified_ns)
}

pub(crate) fn version(path: &str, found: &opendal::Metadata) -> FileVersion {
    FileVersion {
        path: path.to_owned(),
        size: ByteCount(found.content_length()),
        modified_ns: found.last_modified().map_or(0, |time| time.into_inner().as_nanosecond()),
        footer_hash: 0,
    }
}
