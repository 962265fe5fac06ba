//! What the two languages have in common.

use arrow::{
    array::{ArrayRef, RecordBatch},
    error::ArrowError,
};
use gleaner_protocol::Failure;

use crate::{Entry, watch::Watch};

/// A function whose code is on this machine, ready to start.
pub(crate) trait Program: Send + Sync {
    /// `gpu` is the place of the instance among those that may use one.
    fn start(&self, gpu: Option<usize>, watch: &mut Watch) -> Result<Box<dyn Instance>, Fault>;
}

/// One running copy of a function, with its own state. Dropping it ends it.
pub(crate) trait Instance: Send {
    fn call(&mut self, entry: Entry, arguments: &RecordBatch, watch: &mut Watch) -> Result<ArrayRef, Fault>;

    /// Whether it can take another call after the last.
    fn is_sound(&self) -> bool;
}

/// Why a call gave no result.
#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// It threw, trapped, died or took too much memory.
    Raised(String),
    /// Its result has the wrong type or length.
    Misshapen(String),
    Late,
    /// The machine's memory does not hold so many instances.
    Crowded,
    GpuFull(String),
    /// The function is not to blame.
    Stopped(Failure),
}

impl Fault {
    pub(crate) fn machine(cause: impl ToString) -> Self {
        Self::Stopped(Failure::Machine(cause.to_string()))
    }

    pub(crate) fn cancelled() -> Self {
        Self::Stopped(Failure::Link("the attempt was cancelled".into()))
    }
}

impl From<ArrowError> for Fault {
    fn from(error: ArrowError) -> Self {
        Self::Stopped(Failure::Query(error.to_string()))
    }
}
