//! `s3://bucket/key`, checked so that it means the same to Gleaner, to HTTP and to the store.

use std::{fmt, path::Path};

use crate::{Error, Result, roots::text};

/// Whether a location is a URL, of any scheme, and so not a path on this machine.
pub fn is_url(location: impl AsRef<Path>) -> bool {
    location.as_ref().to_str().is_some_and(|text| text.contains("://"))
}

/// An object, or the folder of those whose keys go on from it with a slash.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address {
    pub(super) bucket: String,
    /// With no slash at either end. Empty for the whole bucket.
    pub(super) key: String,
}

impl Address {
    pub(crate) fn parse(url: &str) -> Result<Self> {
        // What is refused here is not repeated, since it may hold a password.
        let refused = |why: &str| Error::Unsupported(why.to_owned());
        let rest = url.strip_prefix("s3://").ok_or_else(|| refused("a URL must begin with s3://"))?;
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_named = bucket.starts_with(|c: char| c.is_ascii_alphanumeric())
            && bucket.chars().all(|c| c.is_ascii_alphanumeric() || ".-_".contains(c));
        if !is_named {
            return Err(refused("s3:// must be followed by a bucket's name; AWS_ENDPOINT_URL names the server"));
        }
        Self { bucket: bucket.to_owned(), key: String::new() }.join(key)
    }

    /// `None` for a path on this machine.
    pub(crate) fn of(location: &Path) -> Result<Option<Self>> {
        is_url(location).then(|| Self::parse(text(location)?)).transpose()
    }

    pub(crate) fn join(&self, name: &str) -> Result<Self> {
        if name.is_empty() {
            return Ok(self.clone());
        }
        let name = name.strip_suffix('/').unwrap_or(name);
        let key = self.prefix() + name;
        // opendal trims a key and drops its empty parts, and HTTP resolves dots: each reaches another object.
        if key != key.trim() || name.split('/').any(|part| matches!(part, "" | "." | "..")) {
            let why = "a key cannot have an empty part, a part that is . or .., or a space at either end";
            return Err(Error::Unsupported(format!("cannot use '{self}/{name}': {why}")));
        }
        Ok(Self { bucket: self.bucket.clone(), key })
    }

    /// What the keys in this folder begin with.
    pub(super) fn prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }

    /// The name of `other` within this folder, if it is there. The folder's own is empty.
    pub(crate) fn relative<'a>(&self, other: &'a Self) -> Option<&'a str> {
        let name = if self.key == other.key { Some("") } else { other.key.strip_prefix(&self.prefix()) };
        name.filter(|_| self.bucket == other.bucket)
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s3://{}{}{}", self.bucket, if self.key.is_empty() { "" } else { "/" }, self.key)
    }
}
