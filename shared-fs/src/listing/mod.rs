//! Turns a file, folder, glob or URL into the files that it stands for.

mod bucket;
mod folder;
mod names;
mod pattern;

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use gleaner_protocol::FileVersion;
use tokio::task::spawn_blocking;

pub(crate) use self::names::stem;
pub use self::names::{Format, is_note};
use self::{
    names::{is_hidden, log_of},
    pattern::Pattern,
};
use crate::{Error, Result, Storage, bucket::wait, is_url};

/// A listing is held in memory.
pub(crate) const MOST_FILES: usize = 5_000_000;

/// Which of a folder's files are listed.
#[derive(Clone, Copy)]
pub struct Search {
    /// Only those that are named as a format's, and are not empty.
    pub data_only: bool,
    /// The search may stop once it has met so many.
    pub enough: usize,
}

impl Search {
    pub const DATA: Self = Self { data_only: true, enough: usize::MAX };
    pub const ALL: Self = Self { data_only: false, enough: usize::MAX };

    fn takes_name(self, name: &Path) -> bool {
        !self.data_only || Format::of(name).is_some()
    }

    /// A glob asks for the files as they are.
    fn check_log(self, location: &str, pattern: &Pattern, folder: &str, name: &str) -> Result<()> {
        match log_of(folder, name).filter(|_| self.data_only && !pattern.is_glob()) {
            Some(kind) => Err(Error::Logged { location: location.trim_end_matches('/').to_owned(), kind }),
            None => Ok(()),
        }
    }

    fn takes_size(self, size: u64) -> bool {
        !self.data_only || size > 0
    }
}

#[derive(Clone, Debug)]
pub struct Listed {
    /// The way by which it was found, with every `key=value` folder beneath a root.
    pub name: String,
    pub version: FileVersion,
}

#[derive(Default)]
pub struct Found {
    pub files: Vec<Listed>,
    /// How many files, other than notes, were passed over for their names.
    pub others: usize,
}

impl Found {
    fn only(name: &str, version: FileVersion) -> Self {
        Self { files: vec![Listed { name: name.to_owned(), version }], others: 0 }
    }

    fn pass_over(&mut self, name: &Path) {
        self.others += usize::from(!name.to_str().is_some_and(is_note));
    }
}

/// Something directly under a root.
struct Entry {
    name: String,
    location: String,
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

    /// The files at a location, in order of name, each confined to the roots. A file that is named
    /// outright is always among them.
    pub async fn list(&self, location: &str, search: Search) -> Result<Found> {
        fn by_folder(file: &Listed) -> impl Iterator<Item = u8> {
            file.name.bytes().map(|byte| if byte == b'/' { 0 } else { byte })
        }
        let mut found = self.find(location, search).await?;
        found.files.sort_unstable_by(|a, b| by_folder(a).cmp(by_folder(b)));
        let base = Pattern::split(location).ok().flatten().map_or(location, |(base, _)| base);
        match (&mut found.files[..], self.roots.beneath(base)) {
            ([only], _) if only.name == location => only.name = self.roots.beneath(location).to_owned(),
            (files, base) if base.contains('=') => {
                files.iter_mut().for_each(|file| file.name = format!("{base}/{}", file.name));
            }
            _ => {}
        }
        Ok(found)
    }

    /// Every regular file at a location, empty or not, in order of path. A link to a file keeps
    /// its own path, and must lead into the roots.
    pub async fn list_all(&self, location: &str) -> Result<Vec<FileVersion>> {
        let mut files: Vec<_> =
            self.find(location, Search::ALL).await?.files.into_iter().map(|file| file.version).collect();
        files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
        Ok(files)
    }

    /// A relative location is tried in the folders, and then in the buckets.
    async fn find(&self, location: &str, search: Search) -> Result<Found> {
        if is_url(location) {
            return bucket::find(&self.roots, location, search).await;
        }
        let (roots, written) = (self.roots.clone(), location.to_owned());
        let walking = spawn_blocking(move || {
            folder::resolve(&roots, &written)
                .map(|(base, pattern)| folder::walk(&roots, &written, base, &pattern, search))
        });
        let mut absent = match walking.await.map_err(|cause| Error::unreadable(location, cause))? {
            Ok(Ok(found)) if found.files.is_empty() => Ok(found),
            Ok(walked) => return walked,
            Err(error @ Error::Outside(_)) if self.roots.folders().next().is_some() => return Err(error),
            Err(error) => Err(error),
        };
        for root in self.roots.buckets().filter(|root| root.join(location).is_ok()) {
            let found = bucket::find(&self.roots, &format!("{root}/{location}"), search).await?;
            if !found.files.is_empty() {
                return Ok(found);
            }
            absent = Ok(Found { others: found.others + absent.map_or(0, |earlier| earlier.others), ..found });
        }
        absent
    }
}
