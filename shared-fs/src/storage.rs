//! Opens files at pinned versions, and remembers their footers.

use std::{collections::HashMap, sync::Arc};

use gleaner_protocol::{ByteCount, FileVersion};
use opendal::{Operator, services::Fs};
use parking_lot::Mutex;

use crate::{Cache, Error, Footer, OpenFile, Relay, Result, Roots};

/// When the cached footers pass this size they are all dropped.
const FOOTER_CACHE_BYTES: usize = 256 << 20;

pub struct Storage {
    pub(crate) operator: Operator,
    pub(crate) roots: Roots,
    /// Only a storage with a cache turns to a relay.
    cache: Option<Arc<Cache>>,
    footers: Mutex<Footers>,
}

#[derive(Default)]
struct Footers {
    /// With whether the copy here has the right size and time but another footer.
    by_path: HashMap<String, (Arc<Footer>, bool)>,
    bytes: usize,
}

impl Storage {
    pub fn new(roots: Roots) -> Result<Self> {
        let operator = Operator::new(Fs::default().root("/")).map_err(|error| Error::storage("/", &error))?;
        Ok(Self { operator, roots, cache: None, footers: Mutex::default() })
    }

    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache: Some(Arc::new(cache)), ..self }
    }

    /// The present version of a file on this machine, short of its footer's hash.
    pub(crate) async fn stat(&self, path: &str) -> Result<FileVersion> {
        let found = self.operator.stat(path).await.map_err(|error| Error::storage(path, &error))?;
        Ok(version(path, &found))
    }

    /// Opens the coordinator's file: here if this machine has that version, or else through `relay`.
    pub fn open(&self, version: &FileVersion, relay: Option<Arc<dyn Relay>>) -> Result<OpenFile> {
        let here = self.roots.locate(&version.path).and_then(|path| OpenFile::here(&path, version));
        here.or_else(|error| self.relayed(version, relay).ok_or(error))
    }

    fn relayed(&self, version: &FileVersion, relay: Option<Arc<dyn Relay>>) -> Option<OpenFile> {
        Some(OpenFile::relayed(version, relay?, self.cache.clone()?))
    }

    /// Likewise, with the footer. A copy here counts only if its footer's hash is the version's,
    /// unless the version has none yet.
    pub async fn open_parquet(
        &self,
        version: &FileVersion,
        relay: Option<Arc<dyn Relay>>,
    ) -> Result<(OpenFile, Arc<Footer>)> {
        let fits = |footer: &Footer| {
            (footer.version.size, footer.version.modified_ns) == (version.size, version.modified_ns)
                && [0, footer.version.footer_hash].contains(&version.footer_hash)
        };
        let changed = || Error::Changed(version.path.clone());
        let mut file = self.open(version, relay.clone())?;
        let known = self.footers.lock().by_path.get(&version.path).filter(|(footer, _)| fits(footer)).cloned();
        if let Some((footer, is_impostor)) = known {
            return Ok((if is_impostor { self.relayed(version, relay).ok_or_else(changed)? } else { file }, footer));
        }
        let mut footer = Footer::read(&file).await?;
        let is_impostor = !fits(&footer);
        if is_impostor {
            file = self.relayed(version, relay).ok_or_else(changed)?;
            footer = Some(Footer::read(&file).await?).filter(fits).ok_or_else(changed)?;
        }
        let (footer, mut footers) = (Arc::new(footer), self.footers.lock());
        if footers.bytes > FOOTER_CACHE_BYTES {
            *footers = Footers::default();
        }
        footers.bytes += footer.parquet().memory_size();
        footers.by_path.insert(version.path.clone(), (footer.clone(), is_impostor));
        Ok((file, footer))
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
