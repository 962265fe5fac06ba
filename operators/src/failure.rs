//! Tells from an error whether another attempt could succeed.

use std::error::Error;

use datafusion::error::DataFusionError;
use gleaner_protocol::Failure;

/// Carries one of Gleaner's own errors through DataFusion, for [`classify`] to find.
pub fn external(error: impl Error + Send + Sync + 'static) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// The kind of failure, with the cause in one line.
pub fn classify(error: &DataFusionError) -> Failure {
    let line = |text: String| text.split_whitespace().collect::<Vec<_>>().join(" ");
    match error.find_root() {
        DataFusionError::External(cause) => match (cause.downcast_ref(), cause.downcast_ref()) {
            (Some(failure), _) => Failure::clone(failure),
            (_, Some(file)) => gleaner_shared_fs::Error::failure(file),
            _ => Failure::Query(line(cause.to_string())),
        },
        DataFusionError::ResourcesExhausted(cause) => Failure::Memory(line(format!("out of memory: {cause}"))),
        DataFusionError::IoError(cause) => Failure::Machine(line(cause.to_string())),
        DataFusionError::SQL(cause, _) => Failure::Query(line(cause.to_string())),
        DataFusionError::NotImplemented(cause) => Failure::Query(line(format!("not supported: {cause}"))),
        other => Failure::Query(line(other.message().into_owned())),
    }
}
