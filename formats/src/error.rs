//! Why a file cannot be read.

use std::{fmt::Display, io};

use crate::Source;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// What [`Source::read`] gave, unchanged: it may be one machine's trouble.
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
    /// The file's content is at fault, so trying again cannot help.
    #[error("cannot read {file}: {}{cause}", line.map(|line| format!("line {line}: ")).unwrap_or_default())]
    Malformed { file: String, line: Option<u64>, cause: String },
    /// The statement's options are at fault.
    #[error("{0}")]
    Options(String),
}

impl Error {
    pub(crate) fn malformed(source: &dyn Source, cause: impl Display) -> Self {
        Self::Malformed { file: source.name().to_owned(), line: None, cause: cause.to_string() }
    }

    pub(crate) fn at_line(source: &dyn Source, line: u64, cause: impl Display) -> Self {
        Self::Malformed { file: source.name().to_owned(), line: Some(line), cause: cause.to_string() }
    }

    /// Tells a source's error, which crossed an [`io::Read`], from a decoder's own.
    pub(crate) fn of_io(source: &dyn Source, error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|cause| Self::malformed(source, cause))
    }
}

/// A value as a message shows it: quoted, short, and with no raw control character.
pub(crate) fn shown(value: &[u8]) -> String {
    const SHOWN_BYTES: usize = 80;
    let mut text = String::from("'");
    for chunk in value[..value.len().min(SHOWN_BYTES)].utf8_chunks() {
        for letter in chunk.valid().chars() {
            if letter.is_control() { text.extend(letter.escape_default()) } else { text.push(letter) }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text + if value.len() > SHOWN_BYTES { "...'" } else { "'" }
}
