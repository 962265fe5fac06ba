//! Turns a file, folder, glob or URL into the files that it stands for.

mod bucket;
mod folder;
mod pattern;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use gleaner_protocol::FileVersion;
use tokio::task::spawn_blocking;

use crate::{Error, Result, Storage, bucket::wait, is_url};

/// A listing is held in memory.
pub(crate) const MOST_FILES: usize = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Parquet,
    Csv,
}

impl Format {
    /// The format that an extension or a `STORED AS` word names.
    pub fn named(word: &str) -> Option<Self> {
        match word.to_ascii_lowercase().as_str() {
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "csv" | "tsv" => Some(Self::Csv),
            _ => None,
        }
    }

    pub fn of(path: impl AsRef<Path>) -> Option<Self> {
        Self::named(path.as_ref().extension()?.to_str()?)
    }
}

/// Which of a folder's files are listed.
#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// Parquet and CSV files that are not empty.
    Data,
    All,
}

impl Kind {
    fn takes_name(self, name: &Path) -> bool {
        self == Self::All || Format::of(name).is_some()
    }

    fn takes_size(self, size: u64) -> bool {
        self == Self::All || size > 0
    }
}

/// Files, each with the name by which it was found.
type Found = Vec<(String, FileVersion)>;

/// Something directly under a root.
struct Entry {
    name: String,
    location: String,
}

/// Marker and scratch files, such as `_SUCCESS` and `.part.crc`.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

/// The name of the table that an entry of a root is.
pub(crate) fn stem(name: &str) -> &str {
    name.rsplit_once('.').filter(|_| Format::of(name).is_some()).map_or(name, |(stem, _)| stem)
}

impl Storage {
    /// The files and folders directly under the roots, by stem. A stem may stand for several.
    pub fn entries(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let folders = self.roots.folders().collect::<BTreeSet<_>>().into_iter().map(folder::entries);
        let buckets = self.roots.buckets().collect::<BTreeSet<_>>().into_iter().map(|root| wait(bucket::entries(root)));
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for found in folders.chain(buckets) {
            for Entry { name, location } in found?.into_iter().filter(|entry| !is_hidden(&entry.name)) {
                entries.entry(stem(&name).to_owned()).or_default().push(location);
            }
        }
        Ok(entries)
    }

    /// The data files at a location, in order of name, each confined to the roots.
    pub async fn list(&self, location: &str) -> Result<Vec<(FileVersion, Option<Format>)>> {
        let mut files = self.find(location, Kind::Data).await?;
        if files.is_empty() {
            return Err(Error::NoMatch(location.to_owned()));
        }
        files.sort_unstable_by(|(a, _), (b, _)| Path::new(a).cmp(Path::new(b)));
        Ok(files.into_iter().map(|(name, file)| (file, Format::of(name))).collect())
    }

    /// Every regular file at a location, empty or not, in order of path. A link to a file keeps
    /// its own path, and must lead into the roots.
    pub async fn list_all(&self, location: &str) -> Result<Vec<FileVersion>> {
        let mut files: Vec<_> = self.find(location, Kind::All).await?.into_iter().map(|(_, file)| file).collect();
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// A relative location is tried in the folders, and then in the buckets.
    async fn find(&self, location: &str, kind: Kind) -> Result<Found> {
        if is_url(location) {
            return bucket::find(&self.roots, location, kind).await;
        }
        let (roots, written) = (self.roots.clone(), location.to_owned());
        let walking = spawn_blocking(move || {
            folder::resolve(&roots, &written)
                .map(|(base, pattern)| folder::walk(&roots, &written, base, &pattern, kind))
        });
        let mut absent = match walking.await.map_err(|cause| Error::unreadable(location, cause))? {
            Ok(Ok(found)) if found.is_empty() => Ok(found),
            Ok(walked) => return walked,
            Err(error @ Error::Outside(_)) if self.roots.folders().next().is_some() => return Err(error),
            Err(error) => Err(error),
        };
        for root in self.roots.buckets().filter(|root| root.join(location).is_ok()) {
            let found = bucket::find(&self.roots, &format!("{root}/{location}"), kind).await?;
            if !found.is_empty() {
                return Ok(found);
            }
            absent = Ok(found);
        }
        absent
    }
}
