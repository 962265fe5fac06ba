//! Opens files at pinned versions, and remembers their footers.

use std::{collections::HashMap, sync::Arc};

use gleaner_protocol::FileVersion;
use parking_lot::Mutex;

use crate::{
    Cache, Error, Footer, OpenFile, Relay, Result, Roots,
    bucket::{Direct, Outages},
    roots::Place,
};

/// When the cached footers pass this size they are all dropped.
const FOOTER_CACHE_BYTES: usize = 256 << 20;
/// Past this many footers, those of small files are not kept: each is larger than its file.
const MANY_FOOTERS: usize = 1024;
const SMALL_FILE_BYTES: u64 = 1 << 20;

pub struct Storage {
    pub(crate) roots: Arc<Roots>,
    /// Only a storage with a cache turns to a relay.
    cache: Option<Arc<Cache>>,
    outages: Arc<Outages>,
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
        // An agent can do without its bucket, and a user's first statement will tell.
        if let Roots::Data(_) = roots {
            roots.buckets().try_for_each(|root| root.check())?;
        }
        Ok(Self { roots: Arc::new(roots), cache: None, outages: Arc::default(), footers: Mutex::default() })
    }

    pub fn with_cache(self, cache: Cache) -> Self {
        Self { cache: Some(Arc::new(cache)), ..self }
    }

    /// Whether the file should be in a folder of this machine's. Nothing is opened to find out.
    pub fn is_mounted(&self, version: &FileVersion) -> bool {
        self.roots.is_mounted(&version.path)
    }

    /// Opens the coordinator's file: directly if this machine can read that version, or else through `relay`.
    pub fn open(&self, version: &FileVersion, relay: Option<Arc<dyn Relay>>) -> Result<OpenFile> {
        #[cfg(target_os = "linux")]
        if let Some(Ok(file)) = self.roots.open_unlinked(&version.path).map(|file| OpenFile::opened(file, version)) {
            return Ok(file);
        }
        let direct = self.roots.locate(&version.path).and_then(|place| match place {
            Place::Folder(path) => OpenFile::here(&path, version),
            Place::Bucket(object) => {
                let relay = relay.clone().filter(|_| self.cache.is_some());
                let direct = Direct { object, relay, outages: self.outages.clone() };
                Ok(OpenFile::far(version, Arc::new(direct), self.cache.clone()))
            }
        });
        direct.or_else(|error| self.relayed(version, relay).ok_or(error))
    }

    fn relayed(&self, version: &FileVersion, relay: Option<Arc<dyn Relay>>) -> Option<OpenFile> {
        Some(OpenFile::far(version, relay?, Some(self.cache.clone()?)))
    }

    /// Likewise, with the footer. A copy here counts only if its footer's hash is the version's,
    /// unless the version has none yet.
    pub async fn open_parquet(
        &self,
        version: &FileVersion,
        relay: Option<Arc<dyn Relay>>,
    ) -> Result<(OpenFile, Arc<Footer>)> {
        let fits = |footer: &Footer| {
            (footer.version.size, footer.version.modified_ns, &footer.version.tag)
                == (version.size, version.modified_ns, &version.tag)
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
        if footers.by_path.len() >= MANY_FOOTERS && version.size.0 < SMALL_FILE_BYTES {
            return Ok((file, footer));
        }
        if footers.bytes > FOOTER_CACHE_BYTES {
            *footers = Footers::default();
        }
        footers.bytes += footer.parquet().memory_size();
        footers.by_path.insert(version.path.clone(), (footer.clone(), is_impostor));
        Ok((file, footer))
    }
}
