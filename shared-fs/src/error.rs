//! What can go wrong with a file.

use std::fmt::Display;

use gleaner_protocol::Failure;

use crate::listing::MOST_FILES;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} is outside the folders given with --data")]
    Outside(String),
    #[error("no data file matches {0}")]
    NoMatch(String),
    #[error("{0} holds more than {MOST_FILES} files")]
    TooMany(String),
    #[error(
        "{location} holds a table of {kind}, whose log Gleaner does not read; '{location}/**/*.parquet' gives all its \
         files, with rows that were since deleted or replaced"
    )]
    Logged { location: String, kind: &'static str },
    #[error("{0}")]
    Unsupported(String),
    #[error("cannot read {path}: {cause}")]
    Unreadable { path: String, cause: String },
    #[error("{path} is damaged: {cause}")]
    Damaged { path: String, cause: String },
    #[error(transparent)]
    Relay(#[from] Failure),
    #[error("{0} changed after the query began")]
    Changed(String),
    #[error("{0} is outside the workspace, the only place where Gleaner writes")]
    NotWritable(String),
    #[error("{0} exists; add OPTIONS (overwrite true) to replace it")]
    Exists(String),
    #[error("writing {path} would make two tables of one name, with {other}; choose another name")]
    Clash { path: String, other: String },
    #[error("cannot write {path}: {cause}")]
    Unwritten { path: String, cause: String },
    #[error("cannot use the spool in {path}: {cause}")]
    Spool { path: String, cause: String },
}

impl Error {
    /// Whether the same read could succeed on another machine, or on this one later.
    pub fn failure(&self) -> Failure {
        match self {
            Self::Relay(failure) => failure.clone(),
            Self::Unreadable { .. } => Failure::Machine(self.to_string()),
            _ => Failure::Query(self.to_string()),
        }
    }

    pub fn damaged(path: &str, cause: impl Display) -> Self {
        Self::Damaged { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn unreadable(path: impl Display, cause: impl Display) -> Self {
        Self::Unreadable { path: path.to_string(), cause: cause.to_string() }
    }

    pub(crate) fn unwritten(path: impl Display, cause: impl Display) -> Self {
        Self::Unwritten { path: path.to_string(), cause: cause.to_string() }
    }
}
