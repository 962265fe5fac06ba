//! The folders that a process may read, and where the coordinator's paths lie among them.

use std::path::{Component, Path, PathBuf};

use crate::{Error, Result};

/// A folder of the coordinator's, and where it is on this machine.
#[derive(Clone, Debug)]
pub struct Mount {
    remote: PathBuf,
    local: PathBuf,
}

impl Mount {
    /// A folder that is at the same path everywhere.
    pub fn shared(path: &Path) -> Result<Self> {
        let local = resolve(path)?;
        Ok(Self { remote: local.clone(), local })
    }

    pub fn mapped(remote: &Path, local: &Path) -> Result<Self> {
        Ok(Self { remote: remote.to_owned(), local: resolve(local)? })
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
        self.mounts().iter().map(|mount| mount.local.as_path())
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

    /// Where the coordinator's `path` is on this machine.
    pub(crate) fn locate(&self, path: &str) -> Result<PathBuf> {
        let Self::Mounts(mounts) = self else { return self.confine(Path::new(path)) };
        let mapped = mounts.iter().find_map(|m| Some(m.local.join(Path::new(path).strip_prefix(&m.remote).ok()?)));
        self.confine(&mapped.ok_or_else(|| Error::Outside(path.to_owned()))?)
    }
}

fn resolve(path: &Path) -> Result<PathBuf> {
    path.canonicalize().map_err(|cause| Error::unreadable(path.display(), cause))
}

pub(crate) fn text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Error::unreadable(path.display(), "its name is not UTF-8"))
}
