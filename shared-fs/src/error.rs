//! What can go wrong with a file.

use std::fmt::Display;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is outside the folders given with --data")]
    Outside(String),
    #[error("{0} is not under any --mount of this agent")]
    NotMounted(String),
    #[error("no Parquet or CSV file matches {0}")]
    NoMatch(String),
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("{path} is damaged: {cause}")]
    Damaged { path: String, cause: String },
    /// Found on opening, when it may be only this machine's copy that differs.
    #[error("{0} has changed since the query began, or this machine has another copy of it")]
    Differs(String),
    #[error("{0} changed while the query was reading it")]
    Changed(String),
    #[error("{0} is outside the workspace, the only place where Gleaner writes")]
    NotWritable(String),
    #[error("{0} exists; add OPTIONS (overwrite true) to replace it")]
    Exists(String),
    #[error("cannot write {path}: {cause}")]
    Unwritten { path: String, cause: String },
    #[error("cannot write to the spool in {path}: {cause}")]
    Spool { path: String, cause: std::io::Error },
}

impl Error {
    /// Whether the same read could succeed on another machine.
    pub fn is_local(&self) -> bool {
        matches!(self, Self::NotMounted(_) | Self::Unreadable { .. } | Self::Differs(_))
    }

    pub fn damaged(path: &str, cause: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn unreadable(path: impl Display, cause: impl Display) -> Self {
        Self::Unreadable { path: path.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn storage(path: &str, error: &opendal::Error) -> Self {
        match std::error::Error::source(error) {
            Some(cause) => Self::unreadable(path, cause),
            None => Self::unreadable(path, error.message()),
        }
    }
}
