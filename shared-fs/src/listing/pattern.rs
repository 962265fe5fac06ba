//! The part of a location that chooses among a folder's files.

use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};

use crate::{Error, Result};

/// By default, everything beneath the folder.
#[derive(Default)]
pub(super) struct Pattern(Option<GlobMatcher>);

impl Pattern {
    /// The folder above the first wildcard, and the rest. `None` if there is no wildcard.
    pub(super) fn split(location: &str) -> Result<Option<(&str, Self)>> {
        let Some(wild) = location.find(['*', '?', '[', '{']) else { return Ok(None) };
        let (base, pattern) = location.split_at(location[..wild].rfind('/').map_or(0, |slash| slash + 1));
        let glob = GlobBuilder::new(pattern).literal_separator(true).build();
        let glob = glob.map_err(|error| Error::Unsupported(error.to_string()))?;
        Ok(Some((base, Self(Some(glob.compile_matcher())))))
    }

    pub(super) fn is_glob(&self) -> bool {
        self.0.is_some()
    }

    /// How many folders deep a match may lie.
    pub(super) fn depth(&self) -> usize {
        let glob = self.0.as_ref().map(|matcher| matcher.glob().glob());
        glob.filter(|glob| !glob.contains("**")).map_or(usize::MAX, |glob| glob.matches('/').count())
    }

    pub(super) fn matches(&self, name: &Path) -> bool {
        self.0.as_ref().is_none_or(|matcher| matcher.is_match(name))
    }
}
