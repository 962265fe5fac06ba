//! Lists buckets, taking a slash in a key to end a folder's name.

use std::path::Path;

use super::{Entry, Format, Found, Kind, is_hidden, pattern::Pattern};
use crate::{Result, Roots, bucket::Address};

pub(super) async fn entries(root: &Address) -> Result<Vec<Entry>> {
    let entry = |name: String| {
        let is_table = name.ends_with('/') || Format::of(&name).is_some();
        let (location, name) = (format!("{root}/{name}"), name.trim_end_matches('/').to_owned());
        (is_table && !name.is_empty()).then_some(Entry { name, location })
    };
    Ok(root.list(false).await?.into_iter().filter_map(|(name, _)| entry(name)).collect())
}

/// A URL names an object, or else a folder, or else is a glob.
pub(super) async fn find(roots: &Roots, url: &str, kind: Kind) -> Result<Found> {
    let address = roots.confine_url(url)?;
    let object = if url.ends_with('/') { None } else { address.stat().await? };
    // Some tools mark a folder with an empty object of the same name.
    if object.as_ref().is_none_or(|object| object.size.0 == 0) {
        let files = walk(&address, &Pattern::default(), kind).await?;
        if !files.is_empty() {
            return Ok(files);
        }
    }
    match object {
        Some(object) => Ok(vec![(url.to_owned(), object)]),
        None => match Pattern::split(url)? {
            Some((base, pattern)) => walk(&roots.confine_url(base)?, &pattern, kind).await,
            None => Ok(Found::new()),
        },
    }
}

async fn walk(folder: &Address, pattern: &Pattern, kind: Kind) -> Result<Found> {
    let mut files = Found::new();
    for (name, found) in folder.list(pattern.depth() > 0).await? {
        let is_wanted = found.is_file()
            && !name.split('/').any(is_hidden)
            && kind.takes_name(Path::new(&name))
            && kind.takes_size(found.content_length())
            && pattern.matches(Path::new(&name));
        if is_wanted {
            let version = folder.join(&name)?.version(&found)?;
            files.push((name, version));
        }
    }
    Ok(files)
}
