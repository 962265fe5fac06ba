//! Turns a file, folder or glob into the files that it stands for.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use gleaner_protocol::FileVersion;
use globset::GlobBuilder;

use crate::{Error, Result, Storage, roots::text, storage::version};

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

/// Marker and scratch files, such as `_SUCCESS` and `.part.crc`.
fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

impl Storage {
    /// The files and folders directly under the roots, by stem. A stem may stand for several.
    pub fn entries(&self) -> Result<BTreeMap<String, Vec<String>>> {
        let mut entries = BTreeMap::<_, Vec<_>>::new();
        for root in self.roots.folders().collect::<BTreeSet<_>>() {
            let unreadable = |cause| Error::unreadable(root.display(), cause);
            for entry in root.read_dir().map_err(unreadable)? {
                let path = entry.map_err(unreadable)?.path();
                let stem = if Format::of(&path).is_some() {
                    path.file_stem()
                } else {
                    path.file_name().filter(|_| path.is_dir())
                };
                if let Some(stem) = stem.and_then(|stem| stem.to_str()).filter(|stem| !is_hidden(stem)) {
                    entries.entry(stem.to_owned()).or_default().push(text(&path)?.to_owned());
                }
            }
        }
        Ok(entries)
    }

    /// The data files at a location, in order of path, each confined to the roots.
    pub async fn list(&self, location: &str) -> Result<Vec<(FileVersion, Option<Format>)>> {
        if location.contains("://") {
            return Err(Error::Outside(location.to_owned()));
        }
        let (base, pattern) = match self.roots.find(Path::new(location)) {
            Ok(base) => (base, None),
            Err(error) => {
                let Some(wild) = location.find(['*', '?', '[', '{']) else { return Err(error) };
                let (base, pattern) = location.split_at(location[..wild].rfind('/').map_or(0, |slash| slash + 1));
                let glob = GlobBuilder::new(pattern).literal_separator(true).build();
                (self.roots.find(Path::new(base))?, Some(glob.map_err(|e| Error::Unsupported(e.to_string()))?))
            }
        };
        if !base.is_dir() {
            return Ok(vec![(self.stat(text(&base)?).await?, Format::of(location))]);
        }
        let depth = match &pattern {
            Some(glob) if !glob.glob().contains("**") => glob.glob().matches('/').count(),
            _ => usize::MAX,
        };
        let matcher = pattern.map(|glob| glob.compile_matcher());
        let wanted = |name: &Path| Format::of(name).is_some() && matcher.as_ref().is_none_or(|m| m.is_match(name));
        let files = self.walk(base, depth, wanted).await?;
        if files.is_empty() { Err(Error::NoMatch(location.to_owned())) } else { Ok(files) }
    }

    async fn walk(
        &self,
        base: PathBuf,
        depth: usize,
        wanted: impl Fn(&Path) -> bool,
    ) -> Result<Vec<(FileVersion, Option<Format>)>> {
        let mut files = BTreeMap::new();
        // Symlinks can make a cycle of folders.
        let mut seen = BTreeSet::from([base.clone()]);
        let mut pending = vec![(base, PathBuf::new())];
        while let Some((folder, relative)) = pending.pop() {
            for entry in self.children(&folder).await? {
                let leaf = entry.name().trim_end_matches('/');
                let (path, name) = (folder.join(leaf), relative.join(leaf));
                let found = entry.metadata();
                if found.is_dir() || !found.is_file() && path.is_dir() {
                    if name.components().count() <= depth {
                        let real = self.roots.confine(&path)?;
                        if seen.insert(real.clone()) {
                            pending.push((real, name));
                        }
                    }
                } else if wanted(&name) {
                    let file = match found.is_file() {
                        true => version(text(&path)?, found),
                        false => self.stat(text(&self.roots.confine(&path)?)?).await?,
                    };
                    if file.size.0 > 0 {
                        files.insert(name, (file, Format::of(leaf)));
                    }
                }
            }
        }
        Ok(files.into_values().collect())
    }

    async fn children(&self, folder: &Path) -> Result<Vec<opendal::Entry>> {
        let folder = format!("{}/", text(folder)?.trim_end_matches('/'));
        let mut entries = self.operator.list(&folder).await.map_err(|error| Error::storage(&folder, &error))?;
        let is_itself = |entry: &opendal::Entry| entry.path().trim_matches('/') == folder.trim_matches('/');
        entries.retain(|entry| !is_itself(entry) && !is_hidden(entry.name()));
        Ok(entries)
    }
}
