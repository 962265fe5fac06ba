//! Lists this machine's folders.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::{Entry, Format, Found, Kind, MOST_FILES, is_hidden, pattern::Pattern};
use crate::{Error, Result, Roots, open_file::version, roots::text};

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::unreadable(path.display(), cause)
}

pub(super) fn entries(root: &Path) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for entry in root.read_dir().map_err(unreadable(root))? {
        let entry = entry.map_err(unreadable(root))?;
        let (path, is_file) = (entry.path(), entry.file_type().is_ok_and(|kind| kind.is_file()));
        if let Ok(name) = entry.file_name().into_string()
            && (Format::of(&name).is_some() || !is_file && path.is_dir())
        {
            entries.push(Entry { name, location: text(&path)?.to_owned() });
        }
    }
    Ok(entries)
}

/// A location is a glob only if nothing has that very name.
pub(super) fn resolve(roots: &Roots, location: &str) -> Result<(PathBuf, Pattern)> {
    roots.find(Path::new(location)).map(|base| (base, Pattern::default())).or_else(|error| {
        let (base, pattern) = Pattern::split(location)?.ok_or(error)?;
        Ok((roots.find(Path::new(base))?, pattern))
    })
}

pub(super) fn walk(roots: &Roots, location: &str, base: PathBuf, pattern: &Pattern, kind: Kind) -> Result<Found> {
    match base.metadata().map_err(unreadable(&base))? {
        found if found.is_dir() => {}
        found if found.is_file() => return Ok(vec![(location.to_owned(), version(text(&base)?.to_owned(), &found))]),
        _ => return Err(Error::Unsupported(format!("{location} is not a regular file"))),
    }
    let (mut files, depth) = (Found::new(), pattern.depth());
    // Symlinks can make a cycle of folders.
    let mut seen = BTreeSet::from([base.clone()]);
    let mut pending = vec![(base, PathBuf::new())];
    while let Some((folder, relative)) = pending.pop() {
        for entry in folder.read_dir().map_err(unreadable(&folder))? {
            let entry = entry.map_err(unreadable(&folder))?;
            let leaf = entry.file_name();
            if is_hidden(&leaf.to_string_lossy()) {
                continue;
            }
            let (mut path, name) = (folder.join(&leaf), relative.join(&leaf));
            let sort = entry.file_type().map_err(unreadable(&path))?;
            if sort.is_dir() || sort.is_symlink() && path.is_dir() {
                if name.components().count() <= depth {
                    let real = if sort.is_dir() { path } else { roots.confine(&path)? };
                    if seen.insert(real.clone()) {
                        pending.push((real, name));
                    }
                }
            } else if kind.takes_name(&name) && pattern.matches(&name) {
                let real = sort.is_symlink().then(|| roots.confine(&path)).transpose()?;
                let found = match real.as_ref().map_or_else(|| entry.metadata(), |real| real.metadata()) {
                    Err(cause) if cause.kind() == io::ErrorKind::NotFound => continue,
                    found => found.map_err(unreadable(&path))?,
                };
                if kind == Kind::Data {
                    path = real.unwrap_or(path);
                }
                if found.is_file() && kind.takes_size(found.len()) {
                    files.push((text(&name)?.to_owned(), version(text(&path)?.to_owned(), &found)));
                }
                if files.len() > MOST_FILES {
                    return Err(Error::TooMany(location.to_owned()));
                }
            }
        }
    }
    Ok(files)
}
