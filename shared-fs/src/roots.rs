//! The folders and buckets that a process may read, and where the coordinator's paths lie among them.

use std::path::{Component, Path, PathBuf};

use crate::{Error, Result, bucket::Address, is_url};

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Folder(PathBuf),
    Bucket(Address),
}

/// A folder of the coordinator's, and where it is on this machine.
#[derive(Clone, Debug)]
pub struct Mount {
    remote: PathBuf,
    local: Place,
}

impl Mount {
    /// A folder that is at the same path everywhere, or a URL.
    pub fn shared(path: &Path) -> Result<Self> {
        Self::mapped(&if is_url(path) { path.to_owned() } else { resolve(path)? }, path)
    }

    pub fn mapped(remote: &Path, local: &Path) -> Result<Self> {
        let local = match Address::of(local)? {
            Some(address) => Place::Bucket(address),
            None => Place::Folder(resolve(local)?),
        };
        Ok(Self { remote: remote.to_owned(), local })
    }
}

/// Every read goes through one of these, so nothing outside them is touched.
#[derive(Clone, Debug)]
pub enum Roots {
    /// A coordinator's `--data` folders.
    Data(Vec<Mount>),
    /// An agent's `--mount` folders.
    Mounts(Vec<Mount>),
    /// Whatever the user can read, with some folders whose entries are tables.
    Anywhere(Vec<Mount>),
}

impl Roots {
    fn mounts(&self) -> &[Mount] {
        let (Self::Data(mounts) | Self::Mounts(mounts) | Self::Anywhere(mounts)) = self;
        mounts
    }

    pub(crate) fn folders(&self) -> impl Iterator<Item = &Path> {
        self.mounts().iter().filter_map(|mount| match &mount.local {
            Place::Folder(folder) => Some(folder.as_path()),
            Place::Bucket(_) => None,
        })
    }

    pub(crate) fn buckets(&self) -> impl Iterator<Item = &Address> {
        self.mounts().iter().filter_map(|mount| match &mount.local {
            Place::Folder(_) => None,
            Place::Bucket(address) => Some(address),
        })
    }

    /// Refuses a URL that leaves the roots.
    pub(crate) fn confine_url(&self, url: &str) -> Result<Address> {
        match Address::parse(url) {
            parsed if matches!(self, Self::Anywhere(_)) => parsed,
            Ok(address) if self.buckets().any(|root| root.relative(&address).is_some()) => Ok(address),
            _ => Err(Error::Outside(url.to_owned())),
        }
    }

    fn allow(&self, path: &Path) -> bool {
        matches!(self, Self::Anywhere(_)) || self.folders().any(|folder| path.starts_with(folder))
    }

    /// Resolves a path on this machine, symlinks and all, and refuses one that leaves the roots.
    pub(crate) fn confine(&self, path: &Path) -> Result<PathBuf> {
        let outside = || Error::Outside(path.display().to_string());
        match resolve(path) {
            Ok(real) if self.allow(&real) => Ok(real),
            Ok(_) => Err(outside()),
            // Whether something outside the roots exists is not told either.
            Err(error) => match path.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()) {
                Some(real) if self.allow(&real) && !path.components().any(|part| part == Component::ParentDir) => {
                    Err(error)
                }
                _ if matches!(self, Self::Anywhere(_)) => Err(error),
                _ => Err(outside()),
            },
        }
    }

    /// Finds a path written in SQL. A relative one is tried in each root.
    pub(crate) fn find(&self, written: &Path) -> Result<PathBuf> {
        let here = matches!(self, Self::Anywhere(_)).then_some(Path::new("."));
        let mut tries = here.into_iter().chain(self.folders()).map(|base| self.confine(&base.join(written)));
        let first = tries.next().unwrap_or_else(|| Err(Error::Outside(written.display().to_string())));
        first.or_else(|error| tries.find_map(Result::ok).ok_or(error))
    }

    /// The mount that holds the coordinator's `path`, and the rest of the path.
    fn mount_of<'a>(&self, path: &'a str) -> Option<(&Place, &'a Path)> {
        self.mounts().iter().find_map(|mount| Some((&mount.local, Path::new(path).strip_prefix(&mount.remote).ok()?)))
    }

    /// A path or URL without the root that it starts with, if any.
    pub(crate) fn beneath<'a>(&self, path: &'a str) -> &'a str {
        self.mount_of(path).and_then(|(_, rest)| rest.to_str()).unwrap_or(path)
    }

    pub(crate) fn is_mounted(&self, path: &str) -> bool {
        match self {
            Self::Mounts(_) => matches!(self.mount_of(path), Some((Place::Folder(_), _))),
            _ => !is_url(path),
        }
    }

    /// Opens the coordinator's `path` if it is within a folder here with no symlink on the way. That
    /// saves resolving it, which is a fifth of the work on a small file.
    #[cfg(target_os = "linux")]
    pub(crate) fn open_unlinked(&self, path: &str) -> Option<std::fs::File> {
        use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
        let here = match (self, self.mount_of(path)) {
            (Self::Mounts(_), Some((Place::Folder(folder), rest))) => folder.join(rest),
            (Self::Mounts(_), _) => return None,
            _ => PathBuf::from(path),
        };
        if !here.is_absolute() || !self.allow(&here) || here.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        openat2(CWD, &here, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).ok().map(Into::into)
    }

    /// Where the coordinator's `path` is for this machine.
    pub(crate) fn locate(&self, path: &str) -> Result<Place> {
        match self {
            Self::Mounts(_) => match self.mount_of(path).ok_or_else(|| Error::Outside(path.to_owned()))? {
                (Place::Folder(folder), rest) => self.confine(&folder.join(rest)).map(Place::Folder),
                (Place::Bucket(root), rest) => root.join(text(rest)?).map(Place::Bucket),
            },
            _ if is_url(path) => self.confine_url(path).map(Place::Bucket),
            _ => self.confine(Path::new(path)).map(Place::Folder),
        }
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| Error::unreadable(path.display(), cause))
}

pub(crate) fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::unreadable(path.display(), "its name is not UTF-8"))
}
