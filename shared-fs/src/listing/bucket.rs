//! Lists buckets, taking a slash in a key to end a folder's name.

use std::path::Path;

use super::{Entry, Format, Found, Listed, Search, is_hidden, pattern::Pattern};
use crate::{Result, Roots, bucket::Address};

pub(super) async fn entries(root: &Address) -> Result<Vec<Entry>> {
    let entry = |name: String| {
        let is_table = name.ends_with('/') || Format::of(&name).is_some();
        let (location, name) = (format!("{root}/{name}"), name.trim_end_matches('/').to_owned());
        (is_table && !name.is_empty()).then_some(Entry { name, location })
    };
    Ok(root.list(false, usize::MAX).await?.into_iter().filter_map(|(name, _)| entry(name)).collect())
}

/// A URL names an object, or else a folder, or else is a glob.
pub(super) async fn find(roots: &Roots, url: &str, search: Search) -> Result<Found> {
    let address = roots.confine_url(url)?;
    let object = if url.ends_with('/') { None } else { address.stat().await? };
    // Some tools mark a folder with an empty object of the same name.
    if object.as_ref().is_none_or(|object| object.size.0 == 0) {
        let found = walk(&address, &Pattern::default(), search).await?;
        if found.files.len() + found.others > 0 {
            return Ok(found);
        }
    }
    match object {
        Some(object) => Ok(Found::only(url, object)),
        None => match Pattern::split(url)? {
            Some((base, pattern)) => walk(&roots.confine_url(base)?, &pattern, search).await,
            None => Ok(Found::default()),
        },
    }
}

async fn walk(folder: &Address, pattern: &Pattern, search: Search) -> Result<Found> {
    let (mut found, location) = (Found::default(), folder.to_string());
    for (name, object) in folder.list(pattern.depth() > 0, search.enough).await? {
        let mut steps = std::iter::once("").chain(name.split('/')).zip(name.split('/'));
        steps.try_for_each(|(within, step)| search.check_log(&location, pattern, within, step))?;
        let path = Path::new(&name);
        if !object.is_file() || name.split('/').any(is_hidden) || !pattern.matches(path) {
            continue;
        }
        match (search.takes_size(object.content_length()), search.takes_name(path)) {
            (true, true) => found.files.push(Listed { version: folder.join(&name)?.version(&object)?, name }),
            (true, false) => found.pass_over(path),
            (false, _) => {}
        }
    }
    Ok(found)
}
