//! Lists this machine's folders.

use std::{
    collections::BTreeSet,
    fs::DirEntry,
    io,
    panic::resume_unwind,
    path::{Path, PathBuf},
    thread,
};

use super::{Entry, Format, Found, Listed, MOST_FILES, Search, is_hidden, pattern::Pattern};
use crate::{Error, Result, Roots, open_file::version, roots::text};

/// Asking after each file is most of a large folder's listing, and mostly waiting on a network mount.
const THREAD_FILES: usize = 1024;
const MOST_THREADS: usize = 8;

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

pub(super) fn walk(roots: &Roots, location: &str, base: PathBuf, pattern: &Pattern, search: Search) -> Result<Found> {
    match base.metadata().map_err(unreadable(&base))? {
        found if found.is_dir() => {}
        found if found.is_file() => return Ok(Found::only(location, version(text(&base)?.to_owned(), &found))),
        _ => return Err(Error::Unsupported(format!("{location} is not a regular file"))),
    }
    let (mut found, depth) = (Found::default(), pattern.depth());
    // Symlinks can make a cycle of folders.
    let mut seen = BTreeSet::from([base.clone()]);
    let mut pending = vec![(base, PathBuf::new())];
    while let Some((folder, relative)) = pending.pop() {
        let (mut wanted, within) = (Vec::new(), relative.file_name().unwrap_or_default().to_string_lossy());
        for entry in folder.read_dir().map_err(unreadable(&folder))? {
            if found.files.len() + found.others + wanted.len() >= search.enough {
                pending.clear();
                break;
            }
            let entry = entry.map_err(unreadable(&folder))?;
            let leaf = entry.file_name();
            search.check_log(location, pattern, &within, &leaf.to_string_lossy())?;
            if is_hidden(&leaf.to_string_lossy()) {
                continue;
            }
            let (path, name) = (folder.join(&leaf), relative.join(&leaf));
            let sort = entry.file_type().map_err(unreadable(&path))?;
            if sort.is_dir() || sort.is_symlink() && path.is_dir() {
                if name.components().count() <= depth {
                    let real = if sort.is_dir() { path } else { roots.confine(&path)? };
                    if seen.insert(real.clone()) {
                        pending.push((real, name));
                    }
                }
            } else if !pattern.matches(&name) {
                continue;
            } else if !search.takes_name(&name) {
                found.pass_over(&name);
            } else {
                wanted.push((entry, name));
                if found.files.len() + wanted.len() > MOST_FILES {
                    return Err(Error::TooMany(location.to_owned()));
                }
            }
        }
        let describe = |share: &[(DirEntry, PathBuf)]| -> Result<Vec<Listed>> {
            share.iter().filter_map(|(entry, name)| describe(roots, entry, name, search).transpose()).collect()
        };
        if wanted.len() <= THREAD_FILES {
            found.files.extend(describe(&wanted)?);
            continue;
        }
        let shares = wanted.chunks(wanted.len().div_ceil(MOST_THREADS).max(THREAD_FILES));
        thread::scope(|scope| {
            let threads: Vec<_> = shares.map(|share| scope.spawn(|| describe(share))).collect();
            let mut shares =
                threads.into_iter().map(|thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
            shares.try_for_each(|share| share.map(|share| found.files.extend(share)))
        })?;
    }
    Ok(found)
}

/// `None` for what has gone since it was listed, or is not a file that is sought.
fn describe(roots: &Roots, entry: &DirEntry, name: &Path, search: Search) -> Result<Option<Listed>> {
    let path = entry.path();
    let is_link = entry.file_type().map_err(unreadable(&path))?.is_symlink();
    let real = is_link.then(|| roots.confine(&path)).transpose()?;
    let found = match real.as_ref().map_or_else(|| entry.metadata(), |real| real.metadata()) {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        found => found.map_err(unreadable(&path))?,
    };
    if !found.is_file() || !search.takes_size(found.len()) {
        return Ok(None);
    }
    let path = real.filter(|_| search.data_only).unwrap_or(path);
    Ok(Some(Listed { name: text(name)?.to_owned(), version: version(text(&path)?.to_owned(), &found) }))
}
