//! Tells from an error whether another attempt could succeed.

use std::{error::Error, fmt};

use datafusion::{error::DataFusionError, sql::sqlparser::parser::ParserError};
use gleaner_protocol::Failure;

/// In a statement, counting lines and characters from 1. A message that names one ends with it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub fn named_in(message: &str) -> Option<Self> {
        let (line, column) = message.strip_suffix(')')?.rsplit_once(" (line ")?.1.split_once(", column ")?;
        Some(Self { line: line.parse().ok()?, column: column.parse().ok()? })
    }

    /// The parser gives its place only as text.
    fn take_from_parser(message: &str) -> Option<(&str, Self)> {
        let (cause, place) = message.rsplit_once(" at Line: ")?;
        let (line, column) = place.split_once(", Column: ")?;
        Some((cause, Self { line: line.parse().ok()?, column: column.parse().ok()? }))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "(line {}, column {})", self.line, self.column)
    }
}

/// Carries one of Gleaner's own errors through DataFusion, for [`classify`] to find.
pub fn external(error: impl Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The kind of failure, with the cause in one line.
pub fn classify(error: &DataFusionError) -> Failure {
    let line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
    let place = span.map(|span| Place { line: span.start.line as usize, column: span.start.column as usize });
    let placed = |cause: &str, place: Option<Place>| match place {
        Some(place) => Failure::Query(line(format!("{cause} {place}"))),
        None => Failure::Query(line(cause.to_owned())),
    };
    match error.find_root() {
        DataFusionError::External(cause) => match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(failure), _) => Failure::clone(failure),
            (_, Some(file)) => gleaner_shared_fs::Error::failure(file),
            _ => Failure::Query(line(cause.to_string())),
        },
        DataFusionError::ResourcesExhausted(cause) => Failure::Memory(line(format!("out of memory: {cause}"))),
        DataFusionError::IoError(cause) => Failure::Machine(line(cause.to_string())),
        DataFusionError::SQL(cause, _) => match &**cause {
            ParserError::ParserError(cause) | ParserError::TokenizerError(cause) => {
                let (cause, place) = Place::take_from_parser(cause).map_or((&**cause, place), |(a, b)| (a, Some(b)));
                placed(&format!("syntax: {cause}"), place)
            }
            ParserError::RecursionLimitExceeded => placed(&cause.to_string(), None),
        },
        DataFusionError::NotImplemented(cause) => Failure::Query(line(format!("not supported: {cause}"))),
        other => placed(&other.message(), place),
    }
}
